package compat

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCRDSchemas(t *testing.T) {
	const released = `
metadata: {name: plans}
spec:
  names: {kind: Plan, shortNames: [up]}
  versions:
    - name: v1
      served: true
      schema:
        openAPIV3Schema:
          description: A plan.
          properties:
            phase: {type: string, enum: [Running, Done]}
            nodes: {type: array, items: {type: string}}
`
	for name, c := range map[string]struct{ old, new, want string }{
		"other words":       {"A plan.", "One upgrade.", ""},
		"a new field":       {"properties:", "properties:\n            force: {type: boolean}", ""},
		"a new value":       {"Done]", "Done, Paused]", ""},
		"a removed field":   {"nodes:", "hosts:", "Plan v1 $.nodes: removed"},
		"a removed value":   {", Done]", "]", `$.phase allows "Done": removed`},
		"another item type": {"items: {type: string}", "items: {type: integer}", "$.nodes[]: changed"},
		"a new list":        {"items: {type: string}", "items: {type: string, enum: [a]}", "$.nodes[] allows unlisted values: removed"},
		"a new requirement": {"description: A plan.", "required: [phase]", "Plan v1 $: changed"},
		"no short name":     {"[up]", "[]", "plans name up: removed"},
	} {
		t.Run(name, func(t *testing.T) {
			was, is := facts{}, facts{}
			require.NoError(t, was.addCRD([]byte(released)))
			require.NoError(t, is.addCRD([]byte(strings.Replace(released, c.old, c.new, 1))))
			if breaks := lost(was, is); c.want == "" {
				assert.Empty(t, breaks)
			} else {
				assert.Contains(t, strings.Join(breaks, "\n"), c.want)
			}
		})
	}
}
