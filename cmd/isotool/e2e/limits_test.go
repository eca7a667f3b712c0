//go:build integration

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const hugeSize = 4 << 30

// capped runs isotool so that it dies if it asks for more than 512 MiB.
func capped(args ...string) *exec.Cmd {
	return exec.Command("prlimit", append([]string{fmt.Sprint("--data=", 512<<20), harness.Isotool}, args...)...)
}

// sampleWith writes the sample release with one file replaced. If data is nil, that file is huge.
func sampleWith(t *testing.T, name string, data []byte) string {
	_, release := repotest.Sample()
	dir := release.Dir(t)
	if data == nil {
		require.NoError(t, os.Truncate(filepath.Join(dir, name), hugeSize))
	} else {
		harness.WriteFile(t, filepath.Join(dir, name), string(data))
	}
	return dir
}

// xorrisoISO writes an ISO with the given xorriso commands.
func xorrisoISO(t *testing.T, commands ...string) string {
	iso := filepath.Join(t.TempDir(), "odd.iso")
	harness.Run(t, "xorriso", append([]string{"-report_about", "SORRY", "-outdev", iso}, commands...)...)
	return iso
}

// crowdedISO has 200 directories of the same files.
func crowdedISO(t *testing.T, filesInEach, nameLength int) string {
	files := t.TempDir()
	for i := range filesInEach {
		harness.WriteFile(t, filepath.Join(files, fmt.Sprintf("%0*d", nameLength, i)), "")
	}
	commands := []string{"-map", files, "/0"}
	for i := range 199 {
		commands = append(commands, "-clone", "/0", fmt.Sprint("/", i+1))
	}
	return xorrisoISO(t, commands...)
}

func aliasBomb() []byte {
	bomb := []byte("harvester: v1.8.0\nk0: &k0 [x, x, x, x, x, x, x, x, x]\n")
	for i := range 12 {
		bomb = fmt.Appendf(bomb, "k%d: &k%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*k%d,", i), 9))
	}
	return bomb
}

func TestInputPastALimitIsRefusedUnderAMemoryCap(t *testing.T) {
	_, sample := repotest.Sample()
	archive, list := sample.Archives[0].Path(), sample.Archives[0].ListPath()
	images := func(data []byte) []string {
		return []string{"images", sampleWith(t, archive, data), "--cache-dir", t.TempDir()}
	}
	huge := filepath.Join(sampleWith(t, list, nil), list)
	for name, c := range map[string]struct {
		args    []string
		message string
	}{
		"release file":    {[]string{"inspect", sampleWith(t, metadata.ReleasePath, nil)}, "harvester-release.yaml.*limit is 1"},
		"aliases":         {[]string{"inspect", sampleWith(t, metadata.ReleasePath, aliasBomb())}, "harvester-release.yaml.*too large"},
		"bundle metadata": {[]string{"inspect", sampleWith(t, metadata.BundlePath, nil)}, "metadata.yaml.*limit is 1"},
		"list size":       {[]string{"inspect", sampleWith(t, list, nil)}, "rancher-images.*limit is 16"},
		"list length":     {[]string{"inspect", sampleWith(t, list, bytes.Repeat([]byte("a\n"), 8<<20))}, "rancher-images.*100,?000"},
		"checksum file":   {[]string{"verify", repotest.SampleISO(), "--sha512", huge}, "limit is 1"},
		"workloads":       {[]string{"check", repotest.SampleISO(), "--workloads", huge}, "limit is 64"},
		"depth":           {[]string{"ls", xorrisoISO(t, "-mkdir", strings.Repeat("/d", 70), "--")}, "odd.iso.*64"},
		"entries":         {[]string{"ls", crowdedISO(t, 1000, 1)}, "odd.iso.*200,?000"},
		"window":          {images([]byte{0x28, 0xb5, 0x2f, 0xfd, 0, (31 - 10) << 3, 1, 0, 0}), "window is 2048 MiB and the limit is 128"},
		"manifest":        {images(repotest.Tar(repotest.File{Path: "manifest.json", Data: bytes.Repeat([]byte(" "), 9<<20)})), "manifest.json.*limit"},
		"members":         {images(repotest.ZstdFrame(bytes.Repeat(repotest.Tar(repotest.File{Path: "a"})[:512], 100_001), 1<<20)), "more than 100000 files"},
	} {
		var stderr bytes.Buffer
		cmd := capped(c.args...)
		cmd.Stderr = &stderr
		assert.Error(t, cmd.Run(), name)
		assert.Regexp(t, "(?m)^isotool: .*"+c.message+".*; .*\n\\z", stderr.String(), name)
	}
}

func TestARequestPastALimitIsRefusedUnderAMemoryCap(t *testing.T) {
	server := harness.StartServe(t, capped(harness.ServeCommand(t, repotest.SampleISO()).Args[1:]...))
	server.AwaitOK(t, "/readyz/registry")
	status := func(header string, body io.Reader) int {
		request, err := http.NewRequest(http.MethodPost, server.URL+"/api/v1/preload-plan", body)
		require.NoError(t, err)
		request.Header.Set("X-Padding", header)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	assert.Equal(t, http.StatusRequestEntityTooLarge, status("", strings.NewReader(strings.Repeat(" ", 4<<20+1))))
	assert.Equal(t, http.StatusRequestHeaderFieldsTooLarge, status(strings.Repeat("x", 80<<10), nil))
	assert.Equal(t, http.StatusOK, status("", strings.NewReader("{}")))
}
