package server

import (
	"net/http"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/gorilla/mux"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestOpenAPIDescribesEveryRoute(t *testing.T) {
	source, err := isotool.Open(t.Context(), repotest.SampleISO(), isotool.Options{})
	require.NoError(t, err)
	defer source.Close()
	release, err := repo.ReadRelease(source)
	require.NoError(t, err)
	s, err := New(Config{Releases: []Release{{Release: release}}, CacheDir: t.TempDir(), LazyIndex: true})
	require.NoError(t, err)
	defer s.Close()

	var handled, described []string
	require.NoError(t, s.routing.Load().router.Walk(func(route *mux.Route, _ *mux.Router, _ []*mux.Route) error {
		pattern, _ := route.GetPathTemplate()
		methods, _ := route.GetMethods()
		for _, method := range methods {
			if strings.HasPrefix(pattern, "/api/") && method != http.MethodHead {
				handled = append(handled, method+" "+pattern)
			}
		}
		return nil
	}))
	spec, err := openapi3.NewLoader().LoadFromData(openAPI)
	require.NoError(t, err)
	for pattern, item := range spec.Paths.Map() {
		for method := range item.Operations() {
			described = append(described, method+" "+pattern)
		}
	}
	require.NotEmpty(t, handled)
	require.ElementsMatch(t, handled, described)
}
