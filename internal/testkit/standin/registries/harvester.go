package registries

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v2"
)

// Harvester holds the Setting's value and the Secret behind it.
type Harvester struct {
	value, secret File
}

// Apply takes a new value. Harvester copies it to the Secret only if its mirrors differ, and then
// takes the credentials out of the Setting.
func (h *Harvester) Apply(value string) error {
	var given File
	if err := json.Unmarshal([]byte(value), &given); err != nil {
		return err
	}
	sameMirror := func(a, b Mirror) bool {
		return slices.Equal(a.Endpoints, b.Endpoints) && maps.Equal(a.Rewrites, b.Rewrites)
	}
	if reflect.ValueOf(h.secret).IsZero() || !maps.EqualFunc(given.Mirrors, h.secret.Mirrors, sameMirror) {
		h.secret = given
	}
	h.value = File{given.Mirrors, map[string]Config{}}
	for host, config := range given.Configs {
		h.value.Configs[host] = Config{TLS: config.TLS}
	}
	return nil
}

// ApplyManifest is Apply for the whole Setting.
func (h *Harvester) ApplyManifest(manifest string) error {
	var setting struct{ Value string }
	if err := yaml.Unmarshal([]byte(manifest), &setting); err != nil {
		return err
	}
	return h.Apply(setting.Value)
}

// Setting returns the Setting as kubectl prints it.
func (h *Harvester) Setting() string {
	value, _ := json.Marshal(h.value) // These types always encode.
	return fmt.Sprintf("apiVersion: harvesterhci.io/v1beta1\nkind: Setting\nmetadata:\n  name: containerd-registry\nstatus: {}\nvalue: %q\n", value)
}

// Secrets returns the list that kubectl prints when it is asked for the Secret in all namespaces.
func (h *Harvester) Secrets() string {
	file, _ := yaml.Marshal(h.secret) // These types always encode.
	return fmt.Sprintf("apiVersion: v1\nkind: List\nitems:\n- apiVersion: v1\n  kind: Secret\n"+
		"  metadata: {name: harvester-containerd-registry, namespace: harvester-system}\n  data:\n    registries.yaml: %s\n", base64.StdEncoding.EncodeToString(file))
}

// OnNodes returns the registries.yaml that Rancher makes of the Secret. Every host in it has a
// login, if only an empty one.
func (h *Harvester) OnNodes() File {
	file := File{h.secret.Mirrors, map[string]Config{}}
	for host, config := range h.secret.Configs {
		if config.Auth == nil {
			config.Auth = &struct{ Username, Password string }{}
		}
		file.Configs[host] = config
	}
	return file
}
