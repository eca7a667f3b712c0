package server

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/gorilla/mux"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// describedServer fails a test on any answer that openapi.yaml does not describe.
type describedServer struct {
	*Server
	t    *testing.T
	spec *openapi3.T
}

func newDescribedServer(t *testing.T, releases ...repotest.Release) describedServer {
	t.Helper()
	config := Config{CacheDir: t.TempDir(), LazyIndex: true}
	for _, release := range releases {
		source, err := isotool.Open(t.Context(), release.Dir(t), isotool.Options{})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, source.Close()) })
		opened, err := repo.ReadRelease(source)
		require.NoError(t, err)
		config.Releases = append(config.Releases, Release{Release: opened})
	}
	s, err := New(config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })

	spec, err := openapi3.NewLoader().LoadFromData(openAPI)
	require.NoError(t, err)
	require.NoError(t, spec.Validate(t.Context()))
	for _, schema := range spec.Components.Schemas {
		forbidUndescribedFields(schema)
	}
	return describedServer{s, t, spec}
}

// forbidUndescribedFields is for this test alone: clients must expect new fields.
func forbidUndescribedFields(ref *openapi3.SchemaRef) {
	if ref == nil {
		return
	}
	if schema := ref.Value; len(schema.Properties) > 0 && schema.AdditionalProperties.Has == nil {
		schema.AdditionalProperties.Has = new(false)
	}
	for _, property := range ref.Value.Properties {
		forbidUndescribedFields(property)
	}
	forbidUndescribedFields(ref.Value.Items)
}

// ask sends a GET, or with a body a POST, and returns the answer's text.
func (s describedServer) ask(route, body string, status int) string {
	s.t.Helper()
	request := httptest.NewRequest(http.MethodGet, "/api/v1/"+route, nil)
	if body != "" {
		request = httptest.NewRequest(http.MethodPost, "/api/v1/"+route, strings.NewReader(body))
	}
	answer := httptest.NewRecorder()
	s.ServeHTTP(answer, request)
	text := answer.Body.String()
	require.Equal(s.t, status, answer.Code, "%s: %s", route, text)

	item := s.spec.Paths.Value(request.URL.Path)
	require.NoError(s.t, openapi3filter.ValidateResponse(s.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{
			Request: request, Route: &routers.Route{Spec: s.spec, PathItem: item, Operation: item.GetOperation(request.Method)},
		},
		Status: answer.Code, Header: answer.Header(), Body: io.NopCloser(answer.Body),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	}), route)
	return text
}

func answerOf[T any](s describedServer, route, body string) (answer T) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.ask(route, body, http.StatusOK)), &answer))
	return answer
}

func TestOpenAPIDescribesEveryRouteAndItsAnswer(t *testing.T) {
	old, release := repotest.Sample()
	release.Archives[0].Listed = append(release.Archives[0].Names(), "docker.io/rancher/unsaved:v1")
	s := newDescribedServer(t, release, old)
	router := mux.NewRouter()
	s.addRoutes(router, s.root)
	var handled, described []string
	require.NoError(t, router.Walk(func(route *mux.Route, _ *mux.Router, _ []*mux.Route) error {
		if pattern, _ := route.GetPathTemplate(); strings.HasPrefix(pattern, "/api/") {
			methods, _ := route.GetMethods()
			for _, method := range slices.DeleteFunc(slices.Clone(methods), func(m string) bool { return m == http.MethodHead }) {
				handled = append(handled, method+" "+pattern)
			}
		}
		return nil
	}))
	for pattern, item := range s.spec.Paths.Map() {
		for method := range item.Operations() {
			described = append(described, method+" "+pattern)
		}
	}
	require.ElementsMatch(t, handled, described)

	// Once with nothing indexed and once with every list filled.
	for range 2 {
		for _, operation := range described {
			if route, isGet := strings.CutPrefix(operation, "GET /api/v1/"); isGet {
				s.ask(route+"?from=v1.7.1", "", http.StatusOK)
			}
		}
		_ = s.Catalog().Wait(t.Context()) // the unsaved image is meant to be a fault
		for _, path := range []string{"/v2/rancher/absent/manifests/v1", "/v2/rancher/shell/manifests/v0.5.0", "/harvester-iso/rootfs.squashfs"} {
			s.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil))
		}
	}
	assert.Contains(t, s.ask("preload-plan", "{}", http.StatusConflict), "rancher/unsaved")
}

func TestPlanningRoutesStartNoIndex(t *testing.T) {
	_, release := repotest.Sample()
	// Harvester's build can leave this list empty, which would make every old image look obsolete.
	release.Files = map[string][]byte{"bundle/harvester/images-lists-archive/current/image_list_all.txt": {}}
	s := newDescribedServer(t, release)

	list := answerOf[api.Cleanup](s, "cleanup?from=v1.7.1", "")
	assert.Equal(t, release.Names(), list.Current)
	assert.Contains(t, list.Remove, "docker.io/rancher/kubectl:v1.33.1")
	assert.NotContains(t, list.Remove, "docker.io/rancher/shell:v0.5.0")
	assert.Equal(t, []string{"docker.io/longhornio/longhorn-engine:v1.10.1", "docker.io/rancher/harvester-upgrade:v1.7.1"}, list.Retained)
	assert.Equal(t, list.Remove, answerOf[api.Cleanup](s, "cleanup?from=all-previous", "").Remove)
	assert.Equal(t, list.Remove, answerOf[api.Diff](s, "diff?from=1.7.1", "").Cleanup)
	assert.Empty(t, answerOf[api.Cleanup](s, "cleanup?from=v1.8.0", "").Remove)
	assert.True(t, answerOf[api.Eligibility](s, "eligibility?from=v1.7.0", "").Eligible)
	assert.Equal(t, "below-minimum", answerOf[api.Eligibility](s, "eligibility?from=v1.6.1", "").Rule)
	assert.Equal(t, "architecture", answerOf[api.Eligibility](s, "eligibility?from=v1.7.1&arch=arm64", "").Rule)

	for _, route := range []string{"diff", "cleanup", "eligibility"} {
		s.ask(route, "", http.StatusBadRequest)
	}
	assert.Contains(t, s.ask("cleanup?from=v1.7.0", "", http.StatusNotFound), "ISO or a list file")
	for _, archive := range answerOf[api.Status](s, "status", "").Archives {
		assert.Equal(t, api.IndexPending, archive.State)
	}
}

func TestDiffUsesAnEarlierReleaseThatIsServedToo(t *testing.T) {
	old, release := repotest.Sample()
	release.Earlier = nil
	s := newDescribedServer(t, release, old)
	require.NoError(t, s.Catalog().Wait(t.Context()))
	diff := answerOf[api.Diff](s, "diff?from=v1.7.1", "")
	assert.Contains(t, diff.Components, api.ComponentChange{Name: "harvester", From: "v1.7.1", To: "v1.8.0"})
	require.NotNil(t, diff.Bytes)
	assert.Positive(t, diff.Bytes.Shared)
}

func TestPlanningRoutesRefuseANetInstallISO(t *testing.T) {
	_, release := repotest.Sample()
	release.Archives = []repotest.Archive{{Name: "harvester-repo-images-v1.8.0", Images: release.Archives[0].Images[:1]}}
	s := newDescribedServer(t, release)
	for _, route := range []string{"diff?from=v1.7.1", "cleanup?from=v1.7.1"} {
		assert.Contains(t, s.ask(route, "", http.StatusConflict), "net-install")
	}
	assert.Contains(t, s.ask("preload-plan", "{}", http.StatusConflict), "net-install")
	assert.Equal(t, api.RuleNetInstall, answerOf[api.Eligibility](s, "eligibility?from=v1.7.1", "").Rule)
}

func TestPreloadPlan(t *testing.T) {
	_, release := repotest.Sample()
	s := newDescribedServer(t, release)
	require.NoError(t, s.Catalog().Wait(t.Context()))
	empty := answerOf[api.PreloadPlan](s, "preload-plan", "{}")
	assert.Len(t, empty.Images, len(release.Names())-1, "the agent image is not loaded")
	assert.Zero(t, empty.BytesReused)

	shell, fleet := release.Archives[0].Images[0], release.Archives[0].Images[1]
	plan := answerOf[api.PreloadPlan](s, "preload-plan", `{"images": [{"name": "rancher/shell:v0.5.0"}, {"name": "`+fleet.Name+
		`", "id": "`+fleet.Layers[0].DiffID().String()+`"}], "layers": ["`+fleet.Layers[1].DiffID().String()+`"]}`)
	assert.Contains(t, plan.Images, api.PreloadImage{Name: shell.Name, ID: shell.ID(), State: api.ImagePresent})
	assert.Equal(t, api.ImageDifferent, plan.Images[slices.IndexFunc(plan.Images, func(i api.PreloadImage) bool { return i.Name == fleet.Name })].State)
	assert.EqualValues(t, len(shell.Layers[0])+len(shell.Layers[1])+len(fleet.Layers[1]), empty.BytesUnpacked-plan.BytesUnpacked)

	for _, body := range []string{"[", `{"imagez": []}`, `{"images": [{"name": "a b"}]}`, `{"layers": ["x"]}`, "{} {}"} {
		s.ask("preload-plan", body, http.StatusBadRequest)
	}
	s.ask("preload-plan", strings.Repeat(" ", MaxRequestBody+1), http.StatusRequestEntityTooLarge)
}
