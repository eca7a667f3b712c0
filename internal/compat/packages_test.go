package compat

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPIBreaks(t *testing.T) {
	const (
		box      = "type Box struct{ Size int `json:\"size\"` }\nfunc (*Box) Open(name string) error { return nil }\n"
		alias    = "import \"internal/inner\"\ntype Box = inner.Box\n"
		released = alias + "type Lid struct{}\nfunc Make() {}"
	)
	for name, c := range map[string]struct{ tree, inner, want string }{
		"an addition":                     {released + "\nfunc More() {}", box, ""},
		"a renamed parameter":             {released, strings.Replace(box, "name", "path", 1), ""},
		"a removed function":              {alias + "type Lid struct{}", box, "Make: removed"},
		"a type that became an alias":     {alias + "type Lid = inner.Lid\nfunc Make() {}", box + "type Lid struct{}", "Lid: changed"},
		"a renamed JSON key":              {released, strings.Replace(box, "size", "bytes", 1), "Box.Size JSON key: changed"},
		"a JSON key that may be left out": {released, strings.Replace(box, "size", "size,omitempty", 1), "always written: removed"},
		"an alias without a field":        {released, strings.Replace(box, "Size", "size", 1), "Box.Size: removed"},
		"an alias without a method":       {released, strings.Replace(box, "Open", "open", 1), "Box.Open: removed"},
		"an alias with another parameter": {released, strings.Replace(box, "name string", "name int", 1), "Box.Open: changed"},
	} {
		t.Run(name, func(t *testing.T) {
			breaks := apiBreaks(
				map[string]*types.Package{"p": typeCheck(t, "p", released, typeCheck(t, "internal/inner", box, nil))},
				map[string]*types.Package{"p": typeCheck(t, "p", c.tree, typeCheck(t, "internal/inner", c.inner, nil))})
			if c.want == "" {
				assert.Empty(t, breaks)
			} else {
				assert.Contains(t, strings.Join(breaks, "\n"), c.want)
			}
		})
	}
	assert.Equal(t, []string{"p: package removed"}, apiBreaks(map[string]*types.Package{"p": typeCheck(t, "p", "", nil)}, nil))
}

type onlyImport struct{ *types.Package }

func (i onlyImport) Import(string) (*types.Package, error) { return i.Package, nil }

func typeCheck(t *testing.T, path, source string, imported *types.Package) *types.Package {
	t.Helper()
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, "", "package "+strings.TrimPrefix(path, "internal/")+"\n"+source, 0)
	require.NoError(t, err)
	checked, err := (&types.Config{Importer: onlyImport{imported}}).Check(path, positions, []*ast.File{file}, nil)
	require.NoError(t, err)
	return checked
}
