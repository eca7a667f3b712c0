package verify_test

import (
	"bytes"
	"crypto/sha512"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/felixge/httpsnoop"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/verify"
)

const (
	shell       = "docker.io/rancher/shell:v0.5.0"
	fleet       = "docker.io/rancher/fleet:v0.15.0"
	currentList = "bundle/harvester/images-lists-archive/current/image_list_all.txt"
)

var forms = map[string]repotest.Form{
	"oci": repotest.FormOCI, "legacy": repotest.FormLegacy, "containerd": repotest.FormContainerd, "crane": repotest.FormCrane,
}

func check(t *testing.T, location string, opts verify.Options) api.VerifyReport {
	t.Helper()
	source, err := isotool.Open(t.Context(), location, isotool.Options{})
	if report, refused := verify.Refused(location, opts, err); refused {
		return report
	}
	require.NoError(t, err)
	defer source.Close()
	report, err := verify.Source(t.Context(), source, opts)
	require.NoError(t, err)
	require.Equal(t, len(report.Faults) == 0, report.OK)
	for _, finding := range slices.Concat(report.Faults, report.Warnings) {
		require.NotEmpty(t, finding.Advice)
	}
	return report
}

func sampleISO(t *testing.T) (image []byte, sum string) {
	image, err := os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	return image, fmt.Sprintf("%x", sha512.Sum512(image))
}

func smallRelease(form repotest.Form) repotest.Release {
	base := repotest.NewLayer(1, 3000)
	return repotest.Release{Version: "v1.8.0", Archives: []repotest.Archive{{Name: "apps", Form: form, Images: []repotest.Image{
		{Name: shell, Layers: []repotest.Layer{base, repotest.NewLayer(2, 2000)}},
		{Name: fleet, Layers: []repotest.Layer{base, repotest.NewLayer(3, 200_000)}},
	}}}}
}

func TestSoundISOIsReadOnce(t *testing.T) {
	image, sum := sampleISO(t)
	// Padding takes the image well past the block that opening reads.
	image = append(image, make([]byte, 4<<20)...)
	var sent atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent.Add(httpsnoop.CaptureMetricsFn(w, func(w http.ResponseWriter) { http.ServeContent(w, r, "", time.Unix(1, 0), bytes.NewReader(image)) }).Written)
	}))
	report := check(t, server.URL, verify.Options{})
	server.Close()
	assert.True(t, report.OK)
	assert.Empty(t, report.Warnings)
	assert.Equal(t, []int{4, 10}, []int{report.Archives, report.Images})
	assert.False(t, report.Checksum.Matched)
	assert.Contains(t, report.Checksum.Message, "authenticity was not checked")
	assert.NotEmpty(t, report.Checksum.Validator)
	assert.Less(t, int(sent.Load()), len(image)+300<<10, "opening reads 256 KiB; the archives were read again")

	assert.True(t, check(t, repotest.SampleISO(), verify.Options{SHA512: strings.ToUpper(sum)}).Checksum.Matched)
}

func TestEveryFormAndCompressionPasses(t *testing.T) {
	for name, form := range forms {
		for _, compression := range []repotest.Compression{repotest.Zstd, repotest.Gzip, repotest.Plain} {
			release := smallRelease(form)
			release.Archives[0].Compression = compression
			report := check(t, release.Dir(t), verify.Options{})
			assert.Empty(t, report.Faults, name)
			assert.Equal(t, 2, report.Images, name)
		}
	}
}

// The archive is packed again after the flip, so that zstd's own checksum cannot catch it.
func TestOneFlippedByteInAnyLayerConfigOrManifestNamesTheArchive(t *testing.T) {
	for name, form := range forms {
		release := smallRelease(form)
		archive, dir := release.Archives[0], release.Dir(t)
		members, tried := archive.Members(), 0
		for i, member := range members {
			if len(member.Data) == 0 || slices.Contains([]string{"json", "VERSION", "repositories", "oci-layout", "index.json", "manifest.json"}, path.Base(member.Path)) {
				continue
			}
			for _, at := range []int{0, len(member.Data) / 2, len(member.Data) - 1} {
				damaged := slices.Clone(members)
				damaged[i].Data = bytes.Clone(member.Data)
				damaged[i].Data[at] ^= 1
				require.NoError(t, os.WriteFile(filepath.Join(dir, archive.Path()), repotest.ZstdFrame(repotest.Tar(damaged...), repotest.DefaultWindow), 0o644))
				report := check(t, dir, verify.Options{})
				require.NotEmpty(t, report.Faults, "%s: byte %d of %s", name, at, member.Path)
				assert.Equal(t, archive.Path(), report.Faults[0].File)
				tried++
			}
		}
		assert.GreaterOrEqual(t, tried, 15, name)
	}
}

func TestIndexAndDockerManifestMustAgree(t *testing.T) {
	release := smallRelease(repotest.FormOCI)
	archive := release.Archives[0]
	ownLayer := func(image int) string { return archive.Images[image].Layers[1].DiffID().Encoded() }
	for says, edit := range map[string][3]string{
		"manifest.json does not":    {"manifest.json", "shell:v0.5.0", "shell:v0.5.1"},
		"index.json does not":       {"index.json", "shell:v0.5.0", "shell:v0.5.1"},
		"give it different content": {"manifest.json", ownLayer(0), ownLayer(1)},
		"not the stated":            {"index.json", `"size":`, `"size":1`},
	} {
		members := archive.Members()
		at := slices.IndexFunc(members, func(member repotest.File) bool { return member.Path == edit[0] })
		members[at].Data = bytes.ReplaceAll(members[at].Data, []byte(edit[1]), []byte(edit[2]))
		release.Files = map[string][]byte{archive.Path(): repotest.Tar(members...)}
		assert.Contains(t, fmt.Sprint(check(t, release.Dir(t), verify.Options{}).Faults), says)
	}
}

func TestOneFlippedByteAnywhereInTheISO(t *testing.T) {
	image, sum := sampleISO(t)
	source, err := isotool.Open(t.Context(), repotest.SampleISO(), isotool.Options{})
	require.NoError(t, err)
	defer source.Close()
	name := filepath.Join(t.TempDir(), "flipped.iso")
	flip := func(at int64, opts verify.Options) api.VerifyReport {
		image[at] ^= 0x10
		require.NoError(t, os.WriteFile(name, image, 0o644))
		image[at] ^= 0x10
		return check(t, name, opts)
	}

	offsets := []int64{int64(len(image)) - 1, 32769, 32768 + 80, 32768 + 158}
	for at := int64(0); at < int64(len(image)); at += int64(len(image)) / 40 {
		offsets = append(offsets, at)
	}
	for _, at := range offsets {
		report := flip(at, verify.Options{SHA512: sum})
		require.False(t, report.OK || report.Checksum.Matched, "byte %d", at)
	}

	_, release := repotest.Sample()
	for _, archive := range release.Archives {
		extents, err := source.Extents(archive.Path())
		require.NoError(t, err)
		for _, at := range []int64{0, extents[0].Length / 2, extents[0].Length - 1} {
			report := flip(extents[0].Offset+at, verify.Options{})
			require.NotEmpty(t, report.Faults)
			assert.Equal(t, archive.Path(), report.Faults[0].File)
			assert.Equal(t, 10-len(archive.Images), report.Images, "the other archives are still checked")
		}
	}
}

func TestEveryFaultIsReported(t *testing.T) {
	_, release := repotest.Sample()
	apps, harvester, rke2, agent := &release.Archives[0], release.Archives[1], release.Archives[2], release.Archives[3]
	apps.Listed = append(apps.Names()[1:], "docker.io/rancher/forgotten:v1")
	earlier := strings.Replace(currentList, "current", "v1.7.1", 1)
	release.Files = map[string][]byte{
		harvester.Path(): harvester.Bytes()[:5000], rke2.Path(): nil, agent.ListPath(): nil,
		earlier: []byte("Not An Image\n"), "rootfs.squashfs": nil,
	}
	report := check(t, release.Dir(t), verify.Options{})
	assert.ElementsMatch(t, []string{
		apps.Path() + " docker.io/rancher/forgotten:v1", harvester.Path() + " ", rke2.Path() + " ", agent.ListPath() + " ", earlier + " ",
	}, hit(report.Faults))
	assert.ElementsMatch(t, []string{"rootfs.squashfs ", apps.Path() + " " + shell}, hit(report.Warnings))
}

func TestAFlawedCurrentListIsOnlyAWarning(t *testing.T) {
	for content, want := range map[string][]string{
		"":                            {currentList + " "},
		"\n":                          {currentList + " "},
		shell + fleet + "\n":          {currentList + " "},
		shell + "\nrancher/stray:1\n": {currentList + " " + fleet, currentList + " docker.io/rancher/stray:1"},
	} {
		release := smallRelease(repotest.FormOCI)
		release.Archives[0].Group = "rke2"
		release.Files = map[string][]byte{currentList: []byte(content)}
		report := check(t, release.Dir(t), verify.Options{})
		assert.True(t, report.OK, "%q: %v", content, report.Faults)
		require.Equal(t, want, hit(report.Warnings))
		assert.Contains(t, report.Warnings[0].Advice, "only Harvester's own cleanup")
	}
}

func hit(findings []api.Finding) (hits []string) {
	for _, finding := range findings {
		hits = append(hits, finding.File+" "+finding.Image)
	}
	return hits
}

func TestSourceThatFailsIsAnErrorAndNoVerdict(t *testing.T) {
	image, _ := sampleISO(t)
	name := filepath.Join(t.TempDir(), "shrinking.iso")
	require.NoError(t, os.WriteFile(name, append(image, make([]byte, 2<<20)...), 0o644))
	source, err := isotool.Open(t.Context(), name, isotool.Options{})
	require.NoError(t, err)
	defer source.Close()
	_, err = verify.Source(t.Context(), source, verify.Options{Progress: func(_, _ int64) { assert.NoError(t, os.Truncate(name, 100_000)) }})
	assert.ErrorIs(t, err, isotool.ErrRead)
}
