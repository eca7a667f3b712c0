package metadata_test

import (
	"bytes"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

var someDigest = "sha256:" + strings.Repeat("ab", 32)

var listFile = `# In rancher-images.txt
  rancher/shell:v0.5.0	

// the same again
docker.io/rancher/shell:v0.5.0  # with a note
alpine // and another
host:5000/img
index.docker.io/library/busybox:1
ghcr.io/a/b:v1@` + someDigest + "\n"

func TestParseImageList(t *testing.T) {
	for form, data := range savedForms(t, listFile) {
		names, err := metadata.ParseImageList(bytes.NewReader(data))
		require.NoError(t, err, form)
		assert.Equal(t, []string{
			"docker.io/rancher/shell:v0.5.0", "docker.io/library/alpine:latest", "host:5000/img:latest",
			"docker.io/library/busybox:1", "ghcr.io/a/b@" + someDigest,
		}, names, form)
	}
}

func TestParseImageListGivesTheLineOfWhatIsNoName(t *testing.T) {
	for _, line := range []string{
		"two names:v1", "https://docker.io/a:v1", "rancher/Shell:v1", "a:v1docker.io/b:v2", someDigest, "<html>", "a@sha256:12",
	} {
		_, err := metadata.ParseImageList(strings.NewReader("# heading\r\n\r\n" + line + "\r\n"))
		assert.ErrorContains(t, err, "line 3", line)
	}
}

func TestParseImageListLimits(t *testing.T) {
	_, err := metadata.ParseImageList(endless{})
	assert.ErrorIs(t, err, metadata.ErrTooLarge)
	_, err = metadata.ParseImageList(strings.NewReader(strings.Repeat("a\n", metadata.MaxImageListNames+1)))
	assert.ErrorIs(t, err, metadata.ErrTooLarge)
}

func TestSplitName(t *testing.T) {
	for name, want := range map[string][2]string{
		"docker.io/rancher/shell:v1":     {"docker.io/rancher/shell", "v1"},
		"host:5000/img":                  {"host:5000/img", ""},
		"host:5000/img:v1@" + someDigest: {"host:5000/img", someDigest},
	} {
		repository, tag := metadata.SplitName(name)
		assert.Equal(t, want, [2]string{repository, tag})
	}
}

func TestListedVersions(t *testing.T) {
	iso := fstest.MapFS{metadata.ListArchiveDir + "/v1.2.0/other.txt": {}}
	for _, version := range []string{"v1.10.0", "current", "v1.9.0", "v1.9.0-rc1"} {
		iso[metadata.ListArchiveDir+"/"+version+"/image_list_all.txt"] = &fstest.MapFile{Data: []byte("app:" + version)}
	}
	versions, err := metadata.ListedVersions(iso)
	require.NoError(t, err)
	assert.Equal(t, []string{"v1.9.0-rc1", "v1.9.0", "v1.10.0"}, versions)

	names, err := metadata.ReadListedVersion(iso, "1.9.0")
	require.NoError(t, err)
	assert.Equal(t, []string{"docker.io/library/app:v1.9.0"}, names)

	for _, version := range []string{"v1.5.2", "current", "../images-lists"} {
		_, err = metadata.ReadListedVersion(iso, version)
		assert.ErrorIs(t, err, metadata.ErrVersionNotListed)
		assert.ErrorContains(t, err, "ISO or a list file")
	}
}

func FuzzParseImageList(f *testing.F) {
	for _, data := range savedForms(f, listFile) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		names, err := metadata.ParseImageList(bytes.NewReader(data))
		if err != nil {
			assert.NotContains(t, err.Error(), "\n")
			return
		}
		again, err := metadata.ParseImageList(strings.NewReader(strings.Join(names, "\n")))
		require.NoError(t, err)
		assert.Equal(t, names, again, "normalising twice must change nothing")
	})
}
