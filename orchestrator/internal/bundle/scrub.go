package bundle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/redact"
)

// copies are the annotations in which kubectl and Rancher keep a copy of the whole object.
// Rancher's is compressed, so no credential in it could be found.
var copies = []string{corev1.LastAppliedConfigAnnotation, "objectset.rio.cattle.io/applied"}

// scrub takes the credentials out of a decoded JSON value, whose field has the given name. It
// works on values and not on their encoding, which may fold or escape a URL.
func scrub(name string, value any) any {
	switch value := value.(type) {
	case string:
		if value != "" && (redact.IsSecretName(name) || slices.Contains(copies, name)) {
			return redact.Mark
		}
		return redact.Text(value)
	case []any:
		for i, item := range value {
			value[i] = scrub(name, item)
			// A flag's value may be the next argument.
			if flag, is := value[max(i-1, 0)].(string); is && i > 0 && len(flag) > 0 && flag[0] == '-' {
				value[i] = scrub(flag, value[i])
			}
		}
	case map[string]any:
		for key, field := range value {
			value[key] = scrub(key, field)
		}
		// This is a variable of a container's environment.
		if variable, is := value["name"].(string); is && value["value"] != nil {
			value["value"] = scrub(variable, value["value"])
		}
	}
	return value
}
