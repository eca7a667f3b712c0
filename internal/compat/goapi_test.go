//go:build compat

package compat

import (
	"go/types"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

func TestGoAPI(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, released, tree version) {
		report(t, apiBreaks(publicPackages(t, released), publicPackages(t, tree)))
	})
}

// publicPackages loads every package that another module can import.
func publicPackages(t *testing.T, v version) map[string]*types.Package {
	loaded, err := packages.Load(&packages.Config{
		Dir:        v.dir,
		Mode:       packages.NeedName | packages.NeedFiles | packages.NeedTypes,
		BuildFlags: []string{"-tags=integration,cluster,bench", "-buildvcs=false"},
	}, "./...")
	require.NoError(t, err)
	public := map[string]*types.Package{}
	for _, p := range loaded {
		require.Empty(t, p.Errors, "%s does not build in %s", p.PkgPath, v.dir)
		if p.Name != "main" && len(p.GoFiles) > 0 && !slices.Contains(strings.Split(p.PkgPath, "/"), "internal") {
			public[p.PkgPath] = p.Types
		}
	}
	require.NotEmpty(t, public)
	return public
}
