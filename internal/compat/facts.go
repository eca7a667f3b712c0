package compat

import (
	"fmt"
	"maps"
	"slices"
)

// facts is what one version shows of itself: each flag, JSON key or field, with its type or value.
type facts map[string]string

// anyValue is the value of a fact that only has to exist, such as a JSON key that held null.
const anyValue = ""

// lost lists the released facts that the tree lacks or has changed. The tree may add facts.
func lost(released, tree facts) []string {
	var breaks []string
	for _, name := range slices.Sorted(maps.Keys(released)) {
		switch is, found := tree[name]; {
		case !found:
			breaks = append(breaks, name+": removed")
		case is != released[name] && released[name] != anyValue:
			breaks = append(breaks, fmt.Sprintf("%s: changed from %q to %q", name, released[name], is))
		}
	}
	return breaks
}
