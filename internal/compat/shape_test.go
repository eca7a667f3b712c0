package compat

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestJSONShapes(t *testing.T) {
	const released = `{"images": [{"name": "a", "size": 1}, {"name": "b", "error": "cut"}], "disk": null}`
	for name, c := range map[string]struct {
		tree string
		want []string
	}{
		"other values and more keys": {`{"images": [{"name": "c", "size": 2, "error": "", "id": 3}], "disk": {}, "ok": true}`, nil},
		"a key of one element":       {`{"images": [{"name": "a", "size": 1}], "disk": null}`, []string{"ls: JSON $.images[].error: removed"}},
		"a key that held null":       {`{"images": [{"name": "a", "size": 1, "error": ""}]}`, []string{"ls: JSON $.disk: removed"}},
		"another type": {
			`{"images": [{"name": "a", "size": "1", "error": null}], "disk": null}`,
			[]string{`ls: JSON $.images[].error: changed from "string" to ""`, `ls: JSON $.images[].size: changed from "number" to "string"`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			was, is := facts{}, facts{}
			require.NoError(t, was.addShape("ls", []byte(released)))
			require.NoError(t, is.addShape("ls", []byte(c.tree)))
			assert.Equal(t, c.want, lost(was, is))
		})
	}
	assert.Error(t, facts{}.addShape("ls", []byte("{}\nDone.")), "text after the JSON")
}
