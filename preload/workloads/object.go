package workloads

import (
	"fmt"
	"strings"
)

// object is a decoded mapping. It has no struct type, because a custom resource can have any shape.
type object map[string]any

// asObject converts any of the forms in which the JSON and YAML decoders give a mapping.
func asObject(value any) (object, bool) {
	switch mapping := value.(type) {
	case object:
		return mapping, true
	case map[string]any:
		return mapping, true
	case map[any]any:
		o := object{}
		for key, value := range mapping {
			o[fmt.Sprint(key)] = value
		}
		return o, true
	}
	return nil, false
}

// child is empty if the field is absent or is no mapping.
func (o object) child(key string) object {
	child, _ := asObject(o[key])
	return child
}

// text is empty if the field is absent or is no string.
func (o object) text(key string) string {
	text, _ := o[key].(string)
	return strings.TrimSpace(text)
}

// isList is false for a custom resource such as an AllowList, which has a spec.
func (o object) isList() bool { return strings.HasSuffix(o.text("kind"), "List") && o["spec"] == nil }

// apiGroup returns "apps" for "apps/v1", and "" for "v1".
func apiGroup(apiVersion string) string {
	if group, _, found := strings.Cut(apiVersion, "/"); found {
		return group
	}
	return ""
}
