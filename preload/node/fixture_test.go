//go:build linux

package node

import (
	"context"
	"io"
	"net/http/httptest"
	"runtime"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

// sample returns the sample releases for this machine's architecture.
func sample(t *testing.T) (old, release repotest.Release) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the sample releases are for amd64, and a node refuses another architecture")
	}
	return repotest.Sample()
}

// serve returns a client of a real server of the release.
func serve(t *testing.T, release repotest.Release) *repo.Client {
	t.Helper()
	source, err := isotool.Open(t.Context(), release.Dir(t), isotool.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, source.Close()) })
	opened, err := repo.ReadRelease(source)
	require.NoError(t, err)
	handler, err := server.New(server.Config{Releases: []server.Release{{Release: opened}}, CacheDir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, handler.Close()) })
	listening := httptest.NewServer(handler)
	t.Cleanup(listening.Close)
	client, err := repo.NewClient(listening.URL, listening.Client())
	require.NoError(t, err)
	return client
}

// roomy keeps the test machine's own disk use from refusing a preload.
var roomy = Options{Threshold: 100}

func requireClean(ctx context.Context, t *testing.T, n *Node, from Repo) {
	t.Helper()
	audit, err := n.Audit(ctx, from)
	require.NoError(t, err)
	require.Positive(t, audit.Checked)
	require.Empty(t, audit.Faults)
}

// interceptedRepo lets a test answer for a blob. A nil stream with no error passes the request on.
type interceptedRepo struct {
	Repo
	intercept func(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error)
}

func (r interceptedRepo) OpenBlob(ctx context.Context, image string, blob ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	if stream, err := r.intercept(ctx, blob); stream != nil || err != nil {
		return stream, err
	}
	return r.Repo.OpenBlob(ctx, image, blob, offset)
}
