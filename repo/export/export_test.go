package export_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/export"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/catalog"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/catalogtest"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func exported(t *testing.T, from *repo.Catalog, names []string, compression export.Compression) []byte {
	t.Helper()
	var archive bytes.Buffer
	result, err := export.Write(t.Context(), &archive, from, names, export.Options{Compression: compression})
	require.NoError(t, err)
	require.EqualValues(t, archive.Len(), result.Bytes)
	return archive.Bytes()
}

// RKE2 and Rancher's agent read archives with go-containerregistry's tarball package.
func TestArchiveHoldsEveryImageUnderItsNameAndID(t *testing.T) {
	release := catalogtest.EveryForm()
	archive := exported(t, catalogtest.Open(t, release), release.Names(), export.None)
	for _, want := range release.Images() {
		tag, err := name.NewTag(want.Name)
		require.NoError(t, err)
		image, err := tarball.Image(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }, &tag)
		require.NoError(t, err, want.Name)
		id, err := image.ConfigName()
		require.NoError(t, err)
		assert.Equal(t, want.ID().String(), id.String())
		require.NoError(t, validate.Image(image), want.Name)
	}
	findings, err := catalog.Audit(t.Context(), bytes.NewReader(archive), "amd64")
	require.NoError(t, err)
	assert.Len(t, findings.Whole, len(release.Names()))
	assert.Empty(t, findings.Faults)
}

func TestCompressedArchivesHoldTheSameTar(t *testing.T) {
	_, release := repotest.Sample()
	from := catalogtest.Open(t, release)
	want := exported(t, from, release.Names(), export.CompressionFor("a.tar"))

	asRKE2Does, err := zstd.NewReader(bytes.NewReader(exported(t, from, release.Names(), export.CompressionFor("a.tar.zst"))), zstd.WithDecoderMaxMemory(32<<20))
	require.NoError(t, err)
	defer asRKE2Does.Close()
	gunzipped, err := gzip.NewReader(bytes.NewReader(exported(t, from, release.Names(), export.CompressionFor("a.TGZ"))))
	require.NoError(t, err)
	for _, decoder := range []io.Reader{asRKE2Does, gunzipped} {
		got, err := io.ReadAll(decoder)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(want, got))
	}
}

func TestFailedExportSparesTheOldFileAndLeavesNothing(t *testing.T) {
	_, release := repotest.Sample()
	release.Files = map[string][]byte{release.Archives[0].Path(): release.Archives[0].Bytes()[:999]}
	from, path := catalogtest.Open(t, release), filepath.Join(t.TempDir(), "out.tar")
	old := exported(t, from, release.Archives[1].Names()[:1], export.None)
	require.NoError(t, os.WriteFile(path, old, 0o644))
	require.NoError(t, os.WriteFile(path+".partial-0123456789abcdef", nil, 0o644))

	_, err := export.WriteFile(t.Context(), path, from, release.Names(), export.Options{})
	_, damaged := errors.AsType[*repo.ArchiveError](err)
	assert.True(t, damaged, err)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = export.WriteFile(ctx, path, from, release.Archives[1].Names(), export.Options{Progress: func(_, _ int64) { cancel() }})
	assert.ErrorIs(t, err, context.Canceled)

	left, err := filepath.Glob(path + "*")
	require.NoError(t, err)
	assert.Equal(t, []string{path}, left)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, old, content)
}
