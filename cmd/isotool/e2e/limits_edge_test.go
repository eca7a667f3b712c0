//go:build integration

package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// filled returns exactly size bytes: head, as many units as fit, spaces and tail. A %d in unit counts up.
func filled(size int, head, unit, tail string) []byte {
	text := append(make([]byte, 0, size+len(unit)+16), head...)
	for i, counts := 0, strings.Contains(unit, "%d"); ; i++ {
		before := len(text)
		if counts {
			text = fmt.Appendf(text, unit, i)
		} else {
			text = append(text, unit...)
		}
		if len(text)+len(tail) > size {
			return append(append(text[:before], bytes.Repeat([]byte(" "), size-before-len(tail))...), tail...)
		}
	}
}

func tempFile(t *testing.T, name string, data []byte) string {
	return harness.WriteFile(t, filepath.Join(t.TempDir(), name), string(data))
}

// withWindow makes a zstd frame ask for a window of 1<<log bytes.
func withWindow(data []byte, log byte) []byte {
	frame := repotest.ZstdFrame(data, 32<<10)
	frame[5] = (log - 10) << 3
	return frame
}

// Each input is of the shape that costs the most memory for its size, as far as we know.
func TestInputAtALimitIsTakenUnderAMemoryCap(t *testing.T) {
	_, sample := repotest.Sample()
	tree, first := sample.Tree(), sample.Archives[0]
	images := func(t *testing.T, members ...repotest.File) []string {
		return []string{"images", sampleWith(t, first.Path(), repotest.ZstdFrame(repotest.Tar(members...), 1<<20)), "--cache-dir", t.TempDir()}
	}
	check := func(t *testing.T, dump []byte) []string {
		return []string{"check", repotest.SampleISO(), "--from", "v1.7.1", "--workloads", tempFile(t, "dump", dump), "--cache-dir", t.TempDir()}
	}
	for name, args := range map[string]func(t *testing.T) []string{
		"release file": func(t *testing.T) []string {
			text := filled(1<<20, string(tree[metadata.ReleasePath]), "k%d: "+strings.Repeat("x", 98)+"\n", "\n")
			return []string{"inspect", sampleWith(t, metadata.ReleasePath, text)}
		},
		"objects in a dump": func(t *testing.T) []string {
			pod := `{"kind":"Pod","metadata":{"name":"pod-%06d","namespace":"defaults"},"spec":{"containers":[{"name":"a","image":"rancher/shell:v0.5.0"}]}},`
			return check(t, filled(64<<20, `{"items":[`, pod, `{"kind":"Service"}],"kind":"List"}`))
		},
		"a dump in flow style with a large object": func(t *testing.T) []string {
			large := `{kind: Pod, spec: {containers: [{image: "rancher/shell:v0.5.0"}], more: [` + strings.Repeat("a,", 499_000) + "]}},\r\n"
			small := `{kind: ConfigMap, metadata: {name: "a%d"}, data: {a: "` + strings.Repeat("x", 8<<10) + "\"}},\r\n"
			return check(t, filled(64<<20, "---\r\n{items: ["+large, small, "], kind: List}\r\n"))
		},
		"bundle metadata": func(t *testing.T) []string {
			return []string{"inspect", sampleWith(t, metadata.BundlePath, filled(1<<20, string(tree[metadata.BundlePath])+"more: [", "a,", "]\n"))}
		},
		"checksum file": func(t *testing.T) []string {
			iso, err := os.ReadFile(repotest.SampleISO())
			require.NoError(t, err)
			own := fmt.Sprintf("\n%x  %s\n", sha512.Sum512(iso), filepath.Base(repotest.SampleISO()))
			return []string{"verify", repotest.SampleISO(), "--sha512", tempFile(t, "sums", filled(1<<20, "", strings.Repeat("0", 128)+"  %d.iso\n", own))}
		},
		"Version": func(t *testing.T) []string {
			iso, err := os.ReadFile(repotest.SampleISO())
			require.NoError(t, err)
			head := fmt.Sprintf("apiVersion: harvesterhci.io/v1beta1\nkind: Version\nmetadata: {name: v1.8.0}\nspec: {isoURL: http://127.0.0.1:1/%s, isoChecksum: %x, tags: [",
				filepath.Base(repotest.SampleISO()), sha512.Sum512(iso))
			return []string{"verify", repotest.SampleISO(), "--sha512", tempFile(t, "version.yaml", filled(1<<20, head, "a,", "]}\n"))}
		},
		"documents in verify": func(t *testing.T) []string {
			members := first.Members()
			for i := range 8 {
				members = append(members, repotest.File{Path: fmt.Sprint("notes", i), Data: filled(8<<20-16<<10, fmt.Sprint(i), "x", "")})
			}
			return []string{"verify", sampleWith(t, first.Path(), repotest.ZstdFrame(repotest.Tar(members...), 1<<20))}
		},
		"list": func(t *testing.T) []string {
			var names []byte
			for i := range 100_000 {
				names = fmt.Appendf(names, "r.io/%0158d:v1\n", i)
			}
			return []string{"inspect", sampleWith(t, first.ListPath(), filled(16<<20, string(names), "\n", "")), "-o", "json"}
		},
		"depth": func(t *testing.T) []string {
			return []string{"ls", xorrisoISO(t, "-mkdir", strings.Repeat("/d", 64), "--")}
		},
		"entries": func(t *testing.T) []string { return []string{"ls", crowdedISO(t, 999, 80)} },
		"window": func(t *testing.T) []string {
			// The layer is longer than the window, so that all of that is used.
			wide := repotest.Archive{Images: []repotest.Image{{Name: "r.io/wide:v1", Layers: []repotest.Layer{repotest.Tar(repotest.File{Path: "zeros", Data: make([]byte, 130<<20)})}}}}
			release := repotest.Release{Version: "v1.8.0", Files: map[string][]byte{}}
			frame := withWindow(wide.Tar(), 27)
			for _, name := range []string{"a", "b", "c", "d"} {
				archive := repotest.Archive{Name: name, Listed: wide.Names()}
				release.Archives, release.Files[archive.Path()] = append(release.Archives, archive), frame
			}
			return []string{"images", release.Dir(t), "--cache-dir", t.TempDir()}
		},
		"members and their names": func(t *testing.T) []string {
			members := first.Members()
			for i := len(members); i < 100_000; i++ {
				members = append(members, repotest.File{Path: fmt.Sprintf("%01024d", i), Data: fmt.Append(nil, i)})
			}
			return images(t, members...)
		},
		"manifest": func(t *testing.T) []string {
			members := first.Members()
			for i, member := range members {
				if member.Path == "index.json" {
					members[i].Data = filled(8<<20, `{"annotations": {`, `"%d":"",`, `"":""},`+string(member.Data[1:]))
				}
			}
			return images(t, members...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := capped(args(t)...)
			var stderr bytes.Buffer
			cmd.Stderr = &stderr
			assert.NoError(t, cmd.Run(), "%.400s", &stderr)
		})
	}
}

func TestRequestsAtALimitAreAnsweredUnderAMemoryCap(t *testing.T) {
	var chart bytes.Buffer
	packer, err := gzip.NewWriterLevel(&chart, gzip.NoCompression)
	require.NoError(t, err)
	_, err = packer.Write(repotest.Tar(
		repotest.File{Path: "app/Chart.yaml", Data: []byte("name: app\nversion: 1.0.0\n")},
		repotest.File{Path: "app/noise", Data: make([]byte, 20<<20-8<<10)}))
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	server := harness.StartServe(t, capped(harness.ServeCommand(t, repotest.SampleISO(), "--extra", tempFile(t, "app.tgz", chart.Bytes())).Args[1:]...))
	server.AwaitOK(t, "/readyz/registry")
	assert.Equal(t, http.StatusOK, harness.Status(server.URL+"/charts/app-1.0.0.tgz"))

	post := func(body []byte) (status int) {
		request, _ := http.NewRequest(http.MethodPost, server.URL+"/api/v1/preload-plan", bytes.NewReader(body))
		request.Header.Set("X-Padding", strings.Repeat("x", 63<<10))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	// These images have no names, and take the most memory for their text.
	costly := filled(4<<20, `{"images": [`, `{},`, `{}]}`)
	var clients sync.WaitGroup
	for range 40 {
		clients.Go(func() { assert.Contains(t, []int{http.StatusBadRequest, http.StatusServiceUnavailable}, post(costly)) })
	}
	clients.Wait()
	assert.Equal(t, http.StatusOK, post(filled(4<<20, `{"images": [`, `{"name":"r.io/team/app:%d"},`, `{"name":"a"}]}`)))
}
