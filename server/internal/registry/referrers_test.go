package registry_test

import (
	"net/http"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/ocilayout"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

func TestReferrers(t *testing.T) {
	l := ocilayout.New(t)
	image := l.Name("site.example/app:v1", l.Image("amd64"))
	sbom := l.Name("", l.Artifact("application/spdx+json", &image, []byte("sbom")))
	l.Name("", l.Artifact("example/signature", &image, []byte("signature")))
	s := servertest.Start(t, server.Config{Extras: []string{l.Dir()}, LazyIndex: true})
	path := "/v2/app/referrers/" + image.Digest.String()

	assert.Len(t, servertest.GetJSON[ocispec.Index](s, path).Manifests, 2)
	assert.Equal(t, ocispec.MediaTypeImageIndex, s.Get(path).Header.Get("Content-Type"))
	assert.Empty(t, s.Get(path).Header.Get("OCI-Filters-Applied"))
	sbom.ArtifactType, sbom.Annotations = "application/spdx+json", map[string]string{"made-by": "a test"}
	for _, filter := range []string{"?artifactType=application%2Fspdx%2Bjson", "?artifactType=application/spdx+json"} {
		assert.Equal(t, []ocispec.Descriptor{sbom}, servertest.GetJSON[ocispec.Index](s, path+filter).Manifests)
		assert.Equal(t, "artifactType", s.Get(path+filter).Header.Get("OCI-Filters-Applied"))
	}
	for _, none := range []string{"/v2/app/referrers/" + sbom.Digest.String(), "/v2/rancher/shell/referrers/" + image.Digest.String()} {
		assert.Contains(t, s.Get(none).Body, `"manifests":[]`)
	}
}

func TestAHaulIsServed(t *testing.T) {
	s := servertest.Start(t, server.Config{Extras: []string{testkit.Path("testdata/archives/haul.tar.zst")}})
	for _, path := range []string{
		"/v2/hauler/mon/manifests/1.0.0", "/v2/hauler/setup.sh/manifests/latest", "/v2/team/solo/manifests/v1",
		"/v2/team/solo/manifests/sha256-b7fe4fc2ef05348561461f59b51406f00b46e0d5c75136a2bf7089875e75b537.sig",
	} {
		assert.Equal(t, http.StatusOK, s.Get(path).Status, path)
	}
	s.AwaitStatus("/readyz/registry", http.StatusOK)
}
