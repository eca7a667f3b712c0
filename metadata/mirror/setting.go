package mirror

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/yamlerr"
)

const (
	settingName  = "containerd-registry"
	emptySetting = "apiVersion: harvesterhci.io/v1beta1\nkind: Setting\nmetadata:\n  name: " + settingName
)

var errNotTheSetting = errors.New("it is not the " + settingName + " Setting; give the output of `kubectl get settings.harvesterhci.io " + settingName + " -o yaml`")

// setting takes the Setting as kubectl prints it, or its bare value.
func (r *renderer) setting(existing string) (string, error) {
	manifest, value, err := parseSetting(existing)
	if err != nil {
		return "", err
	}
	g := merger{r, settingKeys, value, value.snapshot()}
	if err := g.checkIsConfiguration(); err != nil {
		return "", err
	}
	if err := g.merge(); err != nil {
		return "", err
	}
	mirrorsStay := len(r.config.Changes) > 0 && g.sameMirrors()
	g.restoreCredentials()
	encoded, err := value.json()
	if err != nil {
		return "", err
	}
	// resourceVersion stays, so that applying this fails if the Setting has changed since.
	manifest.edit().remove(field("status"))
	manifest.edit(field("metadata")).remove(field("managedFields"))
	manifest.set(field("value"), text(encoded))
	blockStyle(manifest.Node)
	if mirrorsStay {
		r.warn("Harvester takes new credentials and TLS settings only together with a change to the mirrors, and this makes none.")
	}
	if r.NodeCAFile != "" {
		r.warn("A CA file has no effect in this Setting, so it was left out. Make the nodes trust the CA, or let them skip the verification of certificates.")
	}
	if strings.TrimSpace(existing) == "" {
		r.warn("This replaces any mirrors and credentials that the Setting has now; merge with the present Setting to keep them.")
	} else if len(g.before.Content) == 0 {
		// kubectl prints the value last, so a file that is cut short looks just like this.
		r.warn("The merged Setting has no value. If the cluster's has one, the file is cut short or out of date, and this replaces any mirrors and credentials in it.")
	}
	r.warn("Changing the %s Setting can restart RKE2 on every node. Apply it before an upgrade, never during one.", settingName)
	return manifest.encode()
}

func parseSetting(existing string) (manifest, value tree, err error) {
	if manifest, err = parse(existing); err != nil {
		return manifest, value, err
	}
	read, source := manifest.snapshot(), existing
	switch {
	case read.has(field("kind")):
		if read.scalar(field("kind")) != "Setting" || read.mapping(field("metadata")).scalar(field("name")) != settingName {
			return manifest, value, errNotTheSetting
		}
		// A value that has slipped under another key would pass for an empty one.
		strays := read.keysOtherThan("apiVersion", "kind", "metadata", "value", "default", "status")
		if len(strays) > 0 {
			return manifest, value, fmt.Errorf("line %d: a Setting has no key %.80q, so %w", strays[0].Line, strays[0].Value, errNotTheSetting)
		}
		source = cmp.Or(read.scalar(field("value")), read.scalar(field("default")))
		if value, err = parseValue(source); err != nil {
			return manifest, value, fmt.Errorf("its value: %w", err)
		}
		return manifest, value, manifest.err
	case (read.has(fileKeys.mirrors) || read.has(fileKeys.configs)) && !strings.HasPrefix(strings.TrimSpace(source), "{"):
		return manifest, value, errIsRegistriesYAML
	case strings.TrimSpace(source) != "" && !strings.HasPrefix(strings.TrimSpace(source), "{"):
		return manifest, value, errNotTheSetting
	}
	if value, err = parseValue(source); err != nil {
		return manifest, value, err
	}
	manifest, err = parse(emptySetting)
	return manifest, value, err
}

var errIsRegistriesYAML = fmt.Errorf("%w: it is a registries.yaml, not a Setting", ErrOtherFormat)

// parseValue reads the Setting's value, which Harvester takes only as JSON.
func parseValue(source string) (tree, error) {
	if strings.TrimSpace(source) != "" {
		if err := json.Unmarshal([]byte(source), new(json.RawMessage)); err != nil {
			return tree{}, fmt.Errorf("not valid JSON: %w", err)
		}
	}
	value, err := parse(source)
	if err != nil {
		return value, err
	}
	value.anyCase = true
	mirrors := value.mapping(settingKeys.mirrors)
	if slices.ContainsFunc(mirrors.hostnames(), func(origin hostname) bool { return mirrors.mapping(origin).has(fileKeys.endpoints) }) {
		return value, errIsRegistriesYAML
	}
	return value, value.err
}

// sameMirrors reports whether the merge has left the mirrors as they were.
func (g merger) sameMirrors() bool {
	before, _ := g.before.mapping(g.keys.mirrors).json() // A fault here is met again with the whole value.
	after, _ := g.root.mapping(g.keys.mirrors).json()
	return before == after
}

func (t tree) json() (string, error) {
	// The value may hold keys of any Harvester version, which must all survive.
	var value map[string]any
	if t.err != nil {
		return "", t.err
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
