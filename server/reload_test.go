package server_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/ocilayout"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

const (
	fastPoll    = 10 * time.Millisecond
	appManifest = "/v2/team/app/manifests/v1"
)

// mirror is a server of a folder of ISOs and a folder of extras.
type mirror struct {
	servertest.Running
	t                    *testing.T
	isos, extras, cached string
}

// startMirror puts the sample in the folder as a.iso, and lets prepare change anything before the start.
func startMirror(t *testing.T, prepare func(m *mirror, config *server.Config)) *mirror {
	m := &mirror{t: t, isos: t.TempDir(), extras: t.TempDir(), cached: t.TempDir()}
	m.write(m.iso("a"), isoOf(t, "v1.8.0"))
	config := server.Config{Releases: []server.Release{}, Sources: []string{m.isos}, Extras: []string{m.extras}, CacheDir: m.cached, PollInterval: fastPoll}
	if prepare != nil {
		prepare(m, &config)
	}
	m.Running = servertest.Start(t, config)
	return m
}

// isoOf returns the sample ISO under another version of the same length.
func isoOf(t *testing.T, version string) []byte {
	return bytes.Replace(servertest.SampleISOBytes(t), []byte("harvester: v1.8.0"), []byte("harvester: "+version), 1)
}

func appArchive(seed uint64, size int) []byte {
	layer := repotest.Tar(repotest.File{Path: "noise", Data: repotest.Noise(seed, size)})
	image := repotest.Image{Name: "quay.io/team/app:v1", Architecture: "amd64", Layers: []repotest.Layer{layer}}
	return repotest.Archive{Images: []repotest.Image{image}, Window: 128 << 10}.Bytes()
}

func packagedChart(t *testing.T, seed uint64) []byte {
	var chart bytes.Buffer
	packer := gzip.NewWriter(&chart)
	_, err := packer.Write(repotest.Tar(
		repotest.File{Path: "app/Chart.yaml", Data: []byte("apiVersion: v2\nname: app\nversion: 1.2.3\n")},
		repotest.File{Path: "app/values.yaml", Data: repotest.Text(seed, 400<<10)}))
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	return chart.Bytes()
}

func (m *mirror) iso(name string) string   { return filepath.Join(m.isos, name+".iso") }
func (m *mirror) extra(name string) string { return filepath.Join(m.extras, name) }

func (m *mirror) write(path string, data []byte) {
	require.NoError(m.t, os.WriteFile(path, data, 0o644))
}

// replace puts a new file in the place of path, as rsync does.
func (m *mirror) replace(path string, data []byte) {
	require.NoError(m.t, os.Rename(servertest.WriteTemp(m.t, "new", data), path))
}

func (m *mirror) status() api.Status {
	return servertest.GetJSON[api.Status](m.Running, "/api/v1/status")
}

func (m *mirror) await(what string, done func() bool) {
	m.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			m.t.Fatalf("gave up waiting for %s: %s", what, m.Get("/api/v1/status").Body)
		}
	}
}

func (m *mirror) awaitState(path string, state api.SourceState) (found api.SourceFile) {
	m.t.Helper()
	m.await(path+" to be "+string(state), func() bool {
		return slices.ContainsFunc(m.status().Sources, func(file api.SourceFile) bool {
			found = file
			return file.Path == path && file.State == state
		})
	})
	return found
}

func (m *mirror) awaitVersions(want ...string) {
	m.t.Helper()
	m.await("the versions "+strings.Join(want, ", "), func() bool {
		return slices.EqualFunc(m.status().Releases, want, func(served api.ServedRelease, version string) bool { return served.Version == version })
	})
}

func (m *mirror) packs() []string {
	packs, err := filepath.Glob(filepath.Join(m.cached, "*", "*.pack"))
	require.NoError(m.t, err)
	return packs
}

// appLayer returns the path of the app's layer, or "" if the app is not served.
func (m *mirror) appLayer() string {
	for _, image := range servertest.GetJSON[api.Images](m.Running, "/api/v1/images").Images {
		if image.Name == "quay.io/team/app:v1" {
			return "/v2/team/app/blobs/" + image.Layers[0].Blob.Digest.String()
		}
	}
	return ""
}

func (m *mirror) requireUnharmed() {
	m.t.Helper()
	m.AwaitStatus("/readyz/registry", http.StatusOK)
	require.Equal(m.t, http.StatusOK, m.Get(servertest.ShellManifest).Status)
	require.Equal(m.t, http.StatusOK, m.Get(servertest.Squashfs).Status)
}

func TestISOsAreAddedReplacedAndRemoved(t *testing.T) {
	m := startMirror(t, nil)
	m.requireUnharmed()
	packsOfOne := m.packs()

	m.write(m.iso("b"), isoOf(t, "v1.8.1"))
	m.awaitVersions("v1.8.1", "v1.8.0")
	assert.Contains(t, m.Get("/harvester-iso/harvester-release.yaml").Body, "harvester: v1.8.1")
	m.AwaitStatus("/releases/v1.8.1/readyz/registry", http.StatusOK)
	assert.Contains(t, m.Get("/metrics").Body, `upgrade_repo_source_errors_total{release="v1.8.1"} 0`)

	m.replace(m.iso("b"), isoOf(t, "v1.8.2"))
	m.awaitVersions("v1.8.2", "v1.8.0")
	m.write(m.iso("b"), isoOf(t, "v1.8.3"))
	m.awaitVersions("v1.8.3", "v1.8.0")
	assert.Equal(t, servertest.SHA512(isoOf(t, "v1.8.3")), m.Version("/version.yaml").ISOChecksum)

	require.NoError(t, os.Remove(m.iso("b")))
	m.awaitVersions("v1.8.0")
	assert.Equal(t, http.StatusNotFound, m.Get("/releases/v1.8.3/api/v1/release").Status)
	m.await("the indexes of what is gone to be removed", func() bool { return slices.Equal(packsOfOne, m.packs()) })
	m.requireUnharmed()
}

func TestAServerWhoseLastISOIsGoneServesItsExtrasAndWaits(t *testing.T) {
	m := startMirror(t, func(m *mirror, _ *server.Config) { m.write(m.extra("app.tar.zst"), appArchive(1, 1000)) })
	require.NoError(t, os.Remove(m.iso("a")))
	m.awaitVersions()
	for path, status := range map[string]int{
		"/healthz": 200, "/": 200, "/metrics": 200, appManifest: 200, "/iso/a.iso": 404,
		"/readyz": 503, "/readyz/registry": 503, servertest.Squashfs: 503, "/version.yaml": 503, "/api/v1/release": 503,
	} {
		assert.Equal(t, status, m.Get(path).Status, path)
	}
	m.write(m.iso("a"), isoOf(t, "v1.8.1"))
	m.requireUnharmed()
}

func TestABadFileIsShownAndHarmsNothingElse(t *testing.T) {
	iso, archive, chart := isoOf(t, "v1.8.1"), appArchive(1, 300<<10), packagedChart(t, 1)
	for _, c := range []struct {
		name        string
		bad, good   []byte
		state       api.SourceState
		reason, url string
	}{
		{"cut.iso", iso[:len(iso)/2], iso, api.SourceIncomplete, "truncated", "/releases/v1.8.1/readyz"},
		{"page.iso", []byte("<html>"), iso, api.SourceBroken, "ISO", "/releases/v1.8.1/readyz"},
		{"twin.iso", isoOf(t, "v1.8.0"), iso, api.SourceBroken, "are both Harvester v1.8.0", "/releases/v1.8.1/readyz"},
		{"cut.tar.zst", archive[:len(archive)/2], archive, api.SourceIncomplete, "ends in the middle", appManifest},
		{"text.tar", []byte("not an archive"), archive, api.SourceBroken, "not a tar", appManifest},
		{"cut.tgz", chart[:len(chart)-100], chart, api.SourceIncomplete, "chart", "/charts/app-1.2.3.tgz"},
	} {
		place := func(m *mirror) string {
			if filepath.Ext(c.name) == ".iso" {
				return filepath.Join(m.isos, c.name)
			}
			return m.extra(c.name)
		}
		check := func(t *testing.T, m *mirror) {
			file := m.awaitState(place(m), c.state)
			assert.Contains(t, file.Reason, c.reason)
			assert.Contains(t, m.status().Warnings, file.Problem())
			assert.Contains(t, m.Get("/metrics").Body, `upgrade_repo_sources{state="`+string(c.state)+`"} 1`)
			assert.Equal(t, http.StatusNotFound, m.Get(c.url).Status)
			m.requireUnharmed()
			m.write(place(m), c.good)
			m.AwaitStatus(c.url, http.StatusOK)
		}
		t.Run(c.name+" at the start", func(t *testing.T) {
			check(t, startMirror(t, func(m *mirror, _ *server.Config) { m.write(place(m), c.bad) }))
		})
		t.Run(c.name+" later", func(t *testing.T) {
			m := startMirror(t, nil)
			m.replace(place(m), c.bad)
			check(t, m)
		})
	}
}

func TestAReleaseThatIsBeingOverwrittenAnswers503(t *testing.T) {
	m := startMirror(t, func(m *mirror, _ *server.Config) { m.write(m.iso("old"), isoOf(t, "v1.7.9")) })
	require.NoError(t, os.Truncate(m.iso("old"), 100_000))
	m.awaitState(m.iso("old"), api.SourceIncomplete)
	got := m.Get("/releases/v1.7.9" + servertest.Squashfs)
	assert.Equal(t, http.StatusServiceUnavailable, got.Status)
	assert.Contains(t, got.Body, "truncated")
	m.requireUnharmed()
}

// holedISO has its full length and lacks a part of an archive, as a copy that preallocates does.
func holedISO(t *testing.T, version string) []byte {
	iso, archive := isoOf(t, version), servertest.NewSample.Archives[0].Bytes()
	at := bytes.Index(iso, archive[:64])
	require.Positive(t, at)
	clear(iso[at+len(archive)/2:][:1000])
	return iso
}

func TestANewReleaseWithADamagedArchiveIsShownAndTakesNothingOver(t *testing.T) {
	m := startMirror(t, nil)
	m.requireUnharmed()
	m.replace(m.iso("b"), holedISO(t, "v1.8.1"))
	m.await("it to be shown as broken", func() bool {
		status := m.status()
		require.True(t, status.RegistryReady)
		require.Equal(t, m.iso("a"), status.Source.Name)
		require.Equal(t, "v1.8.0", status.Releases[0].Version)
		return len(status.Sources) == 2 && status.Sources[1].State == api.SourceBroken
	})
	assert.Contains(t, m.awaitState(m.iso("b"), api.SourceBroken).Reason, "is damaged")
	assert.Equal(t, http.StatusInternalServerError, m.Get("/releases/v1.8.1"+servertest.ShellManifest).Status)
	m.requireUnharmed()

	m.write(m.iso("b"), isoOf(t, "v1.8.1"))
	m.awaitVersions("v1.8.1", "v1.8.0")
	m.awaitState(m.iso("b"), api.SourceServed)
}

func TestADamagedArchiveOfAnOlderReleaseIsShownAtTheRoot(t *testing.T) {
	m := startMirror(t, func(m *mirror, _ *server.Config) { m.write(m.iso("old"), holedISO(t, "v1.7.9")) })
	assert.Contains(t, m.awaitState(m.iso("old"), api.SourceBroken).Reason, "is damaged")
	assert.Equal(t, http.StatusOK, m.Get(servertest.ShellManifest).Status)
}

func TestExtrasAreAddedTouchedReplacedAndRemoved(t *testing.T) {
	for _, named := range []bool{false, true} {
		m := startMirror(t, func(m *mirror, config *server.Config) {
			if config.LazyIndex = named; named {
				config.Extras = []string{m.extra("app.tar.zst")}
				m.write(m.extra("app.tar.zst"), appArchive(1, 600<<10))
			}
		})
		path := m.extra("app.tar.zst")
		if !named {
			m.write(path, appArchive(1, 600<<10))
		}
		m.AwaitStatus(appManifest, http.StatusOK)
		first := m.appLayer()

		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(time.Hour)))
		m.AwaitStatus("/readyz/registry", http.StatusOK)
		assert.Equal(t, filepath.Base(first), digest.FromString(m.Get(first).Body).String())

		m.replace(path, appArchive(2, 600<<10))
		m.await("the new layer", func() bool { return m.appLayer() != first })
		assert.Equal(t, http.StatusOK, m.Get(m.appLayer()).Status)

		require.NoError(t, os.Remove(path))
		m.AwaitStatus(appManifest, http.StatusNotFound)
		m.requireUnharmed()
		m.write(path, appArchive(1, 600<<10))
		m.AwaitStatus(first, http.StatusOK)
	}
}

func TestALayoutIsFollowedAsItGrows(t *testing.T) {
	layout := ocilayout.New(t)
	layout.Name("quay.io/team/app:v1", layout.Image("amd64", repotest.NewLayer(1, 1000)))
	dir := layout.Dir()
	m := startMirror(t, func(_ *mirror, config *server.Config) { config.Extras = []string{dir} })
	m.AwaitStatus(appManifest, http.StatusOK)

	layout.Name("quay.io/team/app:v2", layout.Image("amd64", repotest.NewLayer(2, 1000)))
	for _, file := range slices.Backward(layout.Files()) {
		m.replace(filepath.Join(dir, file.Path), file.Data)
	}
	m.AwaitStatus("/v2/team/app/manifests/v2", http.StatusOK)
}

func TestAnExtraThatLacksABlobIsShownAsBroken(t *testing.T) {
	layout := ocilayout.New(t)
	layout.Name("quay.io/team/app:v1", layout.Image("amd64", repotest.NewLayer(1, 1000)))
	lost := layout.Name("quay.io/team/app:v2", layout.Image("amd64", repotest.NewLayer(2, 1000))).Digest
	dir := layout.Dir()
	blob := filepath.Join(dir, "blobs", "sha256", lost.Encoded())
	require.NoError(t, os.Remove(blob))
	m := startMirror(t, func(_ *mirror, config *server.Config) { config.Extras = []string{dir} })
	m.AwaitStatus(appManifest, http.StatusOK)
	assert.Contains(t, m.awaitState(dir, api.SourceBroken).Reason, "app:v2")

	m.replace(blob, layout.Blobs[lost])
	m.awaitState(dir, api.SourceServed)
	m.AwaitStatus("/v2/team/app/manifests/v2", http.StatusOK)
}

func TestTheChartThatIsServedWinsAConflict(t *testing.T) {
	first, second := packagedChart(t, 1), packagedChart(t, 2)
	m := startMirror(t, func(m *mirror, _ *server.Config) { m.write(m.extra("z.tgz"), first) })
	m.replace(m.extra("a.tgz"), second)
	assert.Contains(t, m.awaitState(m.extra("a.tgz"), api.SourceBroken).Reason, "also holds the chart")
	assert.True(t, string(first) == m.Get("/charts/app-1.2.3.tgz").Body)
	require.NoError(t, os.Remove(m.extra("z.tgz")))
	m.await("the other chart", func() bool { return string(second) == m.Get("/charts/app-1.2.3.tgz").Body })
}

func TestATransferOutlivesItsFileAndItsIndex(t *testing.T) {
	m := startMirror(t, func(m *mirror, _ *server.Config) { m.write(m.extra("app.tar.zst"), appArchive(1, 48<<20)) })
	m.requireUnharmed()
	layer, packs := m.appLayer(), len(m.packs())
	response, err := m.Client().Get(m.URL + layer)
	require.NoError(t, err)
	defer response.Body.Close()

	require.NoError(t, os.Remove(m.extra("app.tar.zst")))
	m.await("the index to be removed", func() bool { return len(m.packs()) < packs })
	require.Equal(t, 1, servertest.GetJSON[api.Activity](m.Running, "/api/v1/activity").Running)
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Equal(t, filepath.Base(layer), digest.FromBytes(body).String())
}

func TestATransferOutlivesItsISO(t *testing.T) {
	iso := append(isoOf(t, "v1.8.0"), repotest.Noise(1, 48<<20)...)
	m := startMirror(t, func(m *mirror, _ *server.Config) { m.write(m.iso("a"), iso) })
	m.requireUnharmed()
	packs := m.packs()
	response, err := m.Client().Get(m.URL + "/iso/" + m.status().Releases[0].ISO)
	require.NoError(t, err)
	defer response.Body.Close()

	m.replace(m.iso("a"), isoOf(t, "v1.8.1"))
	m.await("the old release to be closed", func() bool { return !slices.Contains(m.packs(), packs[0]) })
	m.awaitVersions("v1.8.1")
	require.Equal(t, 1, servertest.GetJSON[api.Activity](m.Running, "/api/v1/activity").Running)
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(iso, body))
}

func TestAnISOInAFolderIsServedOnlyWithItsSum(t *testing.T) {
	sums := map[string]string{"a.iso": servertest.SHA512(isoOf(t, "v1.8.0")), "b.iso": servertest.SHA512(isoOf(t, "v1.8.1"))}
	options := server.OpenOptions{SHA512: func(location string) (string, error) { return sums[filepath.Base(location)], nil }}
	m := startMirror(t, func(m *mirror, config *server.Config) {
		config.SourceOptions = options
		m.write(m.iso("b"), isoOf(t, "v1.8.2"))
	})
	assert.Contains(t, m.awaitState(m.iso("b"), api.SourceBroken).Reason, sums["b.iso"])
	m.requireUnharmed()
	m.replace(m.iso("b"), isoOf(t, "v1.8.1"))
	m.awaitVersions("v1.8.1", "v1.8.0")
	assert.Equal(t, api.ChecksumVerified, m.status().Checksum.State)
}

func TestOnlyAReloadReplacesAnISOThatWasNamed(t *testing.T) {
	m := startMirror(t, func(m *mirror, config *server.Config) { config.Sources = []string{m.iso("a")} })
	m.replace(m.iso("a"), append(isoOf(t, "v1.8.1"), make([]byte, 2048)...))
	m.write(m.extra("app.tar.zst"), appArchive(1, 1000))
	m.AwaitStatus(appManifest, http.StatusOK) // There have been enough scans to take the ISO up.
	m.await("the change to be named", func() bool { return strings.Contains(m.status().Source.Error, isotool.ErrChanged.Error()) })
	assert.Equal(t, "v1.8.0", m.status().Releases[0].Version)

	m.Config.Handler.(*server.Server).Reload()
	m.awaitVersions("v1.8.1")
	m.requireUnharmed()
}

func TestAReloadDoesNotWaitForThePoll(t *testing.T) {
	m := startMirror(t, func(_ *mirror, config *server.Config) { config.PollInterval = time.Hour })
	iso := isoOf(t, "v1.8.1")
	m.write(m.iso("b")+".001", iso[:300_000])
	m.write(m.extra("app.tar.zst"), appArchive(1, 1000))
	m.Config.Handler.(*server.Server).Reload()
	m.AwaitStatus(appManifest, http.StatusOK)
	m.awaitState(m.iso("b")+".001", api.SourceIncomplete)

	m.write(m.iso("b")+".002", iso[300_000:])
	m.Config.Handler.(*server.Server).Reload()
	m.awaitVersions("v1.8.1", "v1.8.0")
}

func TestAFolderWithNothingToServeFailsTheStartUnlessACopyMayFinish(t *testing.T) {
	m := startMirror(t, func(m *mirror, _ *server.Config) { require.NoError(t, os.Truncate(m.iso("a"), 100_000)) })
	m.awaitState(m.iso("a"), api.SourceIncomplete)

	m.write(m.iso("a"), []byte("<html>"))
	_, err := server.New(server.Config{Sources: []string{m.isos}, CacheDir: t.TempDir(), PollInterval: fastPoll})
	assert.ErrorIs(t, err, isotool.ErrNotISO)
}
