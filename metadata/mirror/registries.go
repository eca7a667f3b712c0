package mirror

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/yamlerr"
)

const settingName = "containerd-registry"

// keyNames holds the keys of a registry configuration. The Setting and registries.yaml have the
// same structure, but spell the keys differently.
type keyNames struct {
	mirrors, endpoints, rewrites, configs, auth, username, password, tls, skipVerify string
}

var (
	settingKeys = keyNames{"Mirrors", "Endpoints", "Rewrites", "Configs", "Auth", "Username", "Password", "TLS", "InsecureSkipVerify"}
	fileKeys    = keyNames{"mirrors", "endpoint", "rewrite", "configs", "auth", "username", "password", "tls", "insecure_skip_verify"}
)

func (r *renderer) registriesYAML(existing string) (string, error) {
	root, err := parse(existing)
	if err != nil {
		return "", err
	}
	if root.get("kind") != nil || root.anyMirrorHas(settingKeys.endpoints) {
		return "", fmt.Errorf("%w: it is a Setting, not a registries.yaml", ErrOtherFormat)
	}
	r.merge(root, fileKeys)
	if r.NodeCAFile != "" {
		root.mapping(fileKeys.configs).mapping(r.server.Host).mapping(fileKeys.tls).set("ca_file", text(r.NodeCAFile))
	}
	r.warn("RKE2 reads /etc/rancher/rke2/registries.yaml when it starts. On Harvester, use the Setting instead, which Rancher rolls out to that file.")
	return root.encode()
}

// setting takes the Setting as kubectl prints it, or its bare value.
func (r *renderer) setting(existing string) (string, error) {
	manifest, err := parse(existing)
	if err != nil {
		return "", err
	}
	value := manifest
	if kind := manifest.get("kind"); kind == nil {
		if manifest, err = parse("apiVersion: harvesterhci.io/v1beta1\nkind: Setting\nmetadata:\n  name: " + settingName); err != nil {
			return "", err
		}
	} else if kind.Value != "Setting" || manifest.mapping("metadata").scalar("name") != settingName {
		return "", fmt.Errorf("it is not the %[1]s Setting; give the output of `kubectl get settings.harvesterhci.io %[1]s -o yaml`", settingName)
	} else if value, err = parse(cmp.Or(manifest.scalar("value"), manifest.scalar("default"))); err != nil {
		return "", fmt.Errorf("its value: %w", err)
	}
	if value.anyMirrorHas(fileKeys.endpoints) {
		return "", fmt.Errorf("%w: it is a registries.yaml, not a Setting", ErrOtherFormat)
	}
	r.merge(value, settingKeys)
	encoded, err := value.json()
	if err != nil {
		return "", err
	}
	// resourceVersion stays, so that applying this fails if the Setting has changed since.
	manifest.remove("status")
	manifest.mapping("metadata").remove("managedFields")
	manifest.set("value", text(encoded))
	blockStyle(manifest.Node)
	if r.NodeCAFile != "" {
		r.warn("A CA file has no effect in this Setting, so it was left out. Make the nodes trust the CA, or let them skip the verification of certificates.")
	}
	if strings.TrimSpace(existing) == "" {
		r.warn("This replaces any mirrors and credentials that the Setting has now; merge with the present Setting to keep them.")
	}
	r.warn("Changing the %s Setting can restart RKE2 on every node. Apply it before an upgrade, never during one.", settingName)
	return manifest.encode()
}

func (r *renderer) merge(root tree, keys keyNames) {
	for _, origin := range r.Origins {
		entry := root.mapping(keys.mirrors).mapping(origin)
		endpoints := entry.child(keys.endpoints, yaml.SequenceNode)
		others := slices.DeleteFunc(endpoints.Content, func(n *yaml.Node) bool { return strings.TrimRight(n.Value, "/") == r.endpoint() })
		endpoints.Content = slices.Insert(others, 0, text(r.endpoint()))

		if r.Prefix != "" {
			pattern, replacement := Rewrite(r.Prefix)
			entry.mapping(keys.rewrites).set(pattern, text(replacement))
			if len(others) > 0 || len(entry.mapping(keys.rewrites).Content) > 2 {
				r.warn("Rewrite rules apply to all endpoints of %s; check that its old and new ones agree.", origin)
			}
		} else if rules := entry.get(keys.rewrites); rules != nil && len(rules.Content) > 0 {
			r.warn("The rewrite rules of %s also apply to this server, which will not know the rewritten names.", origin)
		}
	}
	if r.Username != "" {
		auth := root.mapping(keys.configs).mapping(r.server.Host).mapping(keys.auth)
		auth.set(keys.username, text(r.Username))
		auth.set(keys.password, text(r.Password))
	}
	if r.InsecureSkipVerify {
		yes := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: "true"}
		root.mapping(keys.configs).mapping(r.server.Host).mapping(keys.tls).set(keys.skipVerify, yes)
	}
}

func (t tree) anyMirrorHas(key string) bool {
	mirrors := t.get(fileKeys.mirrors)
	return mirrors != nil && slices.ContainsFunc(mirrors.Content, func(entry *yaml.Node) bool { return tree{Node: entry}.get(key) != nil })
}

func (t tree) json() (string, error) {
	// The value may hold keys of any Harvester version, which must all survive.
	var value map[string]any
	if *t.err != nil {
		return "", *t.err
	}
	if err := t.Decode(&value); err != nil {
		return "", yamlerr.OneLine(err)
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSpace(out.String()), err
}
