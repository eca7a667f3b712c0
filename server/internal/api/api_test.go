package api_test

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
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

// describedServer fails a test on any answer that openapi.yaml does not describe.
type describedServer struct {
	*server.Server
	t    *testing.T
	spec *openapi3.T
}

func newDescribedServer(t *testing.T, releases ...repotest.Release) describedServer {
	t.Helper()
	config := server.Config{LazyIndex: true}
	for _, release := range releases {
		config.Releases = append(config.Releases, servertest.OpenRelease(t, release.Dir(t)))
	}
	s := servertest.New(t, config)

	spec, err := openapi3.NewLoader().LoadFromFile("../../openapi.yaml")
	require.NoError(t, err)
	require.NoError(t, spec.Validate(t.Context()))
	for _, schema := range spec.Components.Schemas {
		forbidUndescribedFields(schema)
	}
	return describedServer{s, t, spec}
}

// forbidUndescribedFields makes the schemas strict for this test. The published ones allow new fields.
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

func TestOpenAPIDescribesEveryAnswer(t *testing.T) {
	old, release := repotest.Sample()
	release.Archives[0].Listed = append(release.Archives[0].Names(), "docker.io/rancher/unsaved:v1")
	s := newDescribedServer(t, release, old)
	// The first round has nothing indexed. In the second, every list in the answers has entries.
	for range 2 {
		for path, item := range s.spec.Paths.Map() {
			if item.Get != nil {
				s.ask(strings.TrimPrefix(path, "/api/v1/")+"?from=v1.7.1", "", http.StatusOK)
			}
		}
		_ = s.Catalog().Wait(t.Context()) // This fails on purpose, because of the unsaved image.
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
	s.ask("preload-plan", strings.Repeat(" ", server.MaxRequestBody+1), http.StatusRequestEntityTooLarge)
}

func TestPreloadPlanBodyEncodings(t *testing.T) {
	s := newDescribedServer(t, servertest.NewSample)
	require.NoError(t, s.Catalog().Wait(t.Context()))
	const body = "{\"images\": [{\"name\": \"rancher/shell:v0.5.0\"}]}\r\n"
	want := s.ask("preload-plan", body, http.StatusOK)
	require.NotEqual(t, s.ask("preload-plan", "{}", http.StatusOK), want)
	encode := func(as encoding.Encoding) string {
		encoded, err := as.NewEncoder().String(body)
		require.NoError(t, err)
		return encoded
	}
	for _, withBOM := range []encoding.Encoding{
		unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		assert.Equal(t, want, s.ask("preload-plan", encode(withBOM), http.StatusOK))
	}
	assert.Contains(t, s.ask("preload-plan", encode(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)), http.StatusBadRequest), "UTF-8")
}
