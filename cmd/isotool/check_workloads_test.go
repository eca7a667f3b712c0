package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/compare"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const soloImage = "quay.io/team/solo:v1"

func workloadsFixture(name string) string { return filepath.Join("testdata", "workloads", name) }

func podNaming(t *testing.T, images ...string) string {
	return savedAs(t, "pod.yaml", fmt.Sprintf("kind: Pod\nmetadata: {name: app, namespace: apps}\nspec: {containers: [{image: '%s'}]}",
		strings.Join(images, "'}, {image: '")))
}

func soloArchive(architecture string, form repotest.Form) []byte {
	image := repotest.Image{Name: soloImage, Architecture: architecture, Layers: []repotest.Layer{repotest.NewLayer(1, 100)}}
	return repotest.Archive{Images: []repotest.Image{image}, Form: form}.Tar()
}

func folderOf(t *testing.T, files map[string][]byte) string {
	folder := t.TempDir()
	for name, data := range files {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), data, 0o644))
	}
	return folder
}

// checkWorkloads runs check on a source. The result is zero if there was no answer.
func checkWorkloads(t *testing.T, source, dump string, args ...string) (got outcome, result compare.WorkloadsResult) {
	t.Helper()
	got = runIsotool(t, append([]string{"check", source, "--workloads", dump, "--cache-dir", t.TempDir(), "-o", "json"}, args...)...)
	if got.stdout != "" {
		require.NoError(t, json.Unmarshal([]byte(got.stdout), &result))
	}
	return got, result
}

func TestCheckNamesEachMissingImageWithItsWorkload(t *testing.T) {
	for file, want := range map[string]map[string]string{
		"own-cronjob.yaml": {"docker.io/rancher/kubectl:v1.33.1": "CronJob team-a/nightly-backup"},
		"custom-resources.yaml": {
			"registry.suse.com/bci/bci-base:16.0":   "Plan cattle-system/copy-site-ca",
			"quay.io/prometheus/prometheus:v2.55.0": "Prometheus watch/main",
		},
		"helm-oci-preamble.yaml": {soloImage: "Pod apps/solo"},
	} {
		// Harvester's own workload is in a second file, and its old image is not among the missing.
		got, result := checkWorkloads(t, repotest.SampleISO(), workloadsFixture(file), "--from", "v1.7.1", "--workloads", savedAs(t, "own.yaml", fleetController))
		assert.Equal(t, 3, got.code, file)
		missing := map[string]string{}
		for _, image := range result.Missing {
			missing[image.Name] = strings.Join(image.UsedBy, ", ")
		}
		assert.Equal(t, want, missing)
		assert.Equal(t, []string{"docker.io/rancher/fleet:v0.14.1"}, result.Replaced)
	}
}

func TestCheckGivesNoVerdictOnAFileWithoutWorkloads(t *testing.T) {
	for file, cause := range map[string]string{
		workloadsFixture("hauler-manifest.yaml"):                 "holds no workload",
		workloadsFixture("forbidden.json"):                       "pods is forbidden",
		workloadsFixture("containers-not-a-list.yaml"):           "spec.containers is not a list",
		savedAs(t, "none.json", `{"kind": "List", "items": []}`): "holds no workload",
	} {
		got, _ := checkWorkloads(t, repotest.SampleISO(), podNaming(t, "alpine:3"), "--workloads", file)
		assert.Equal(t, 1, got.code, file)
		assert.Contains(t, got.stderr, cause)
		assert.Empty(t, got.stdout)
	}
}

func TestCheckDoesNotPassAnObjectThatItCannotUnderstand(t *testing.T) {
	dump := savedAs(t, "dump.yaml", "kind: Pod\nspec: {containers: [{image: 'alpine:3'}]}\n---\nkind: Job\nmetadata: {name: odd, namespace: ops}")
	got := runIsotool(t, "check", repotest.SampleISO(), "--workloads", dump, "--cache-dir", t.TempDir())
	assert.Equal(t, 1, got.code)
	assert.Regexp(t, `Job ops/odd +it has no container`, got.stdout)
	assert.Contains(t, got.stdout, "0 missing; 1 object not understood")
}

func TestCheckAndServeAgreeOnWhatCanBePulled(t *testing.T) {
	const gate = "quay.io/team/gate:v1@sha256:8fb7afe3587aa93e0dd48b3692eed2160ea897d45813becc117298614775a8c5"
	const soloByDigest = soloImage + "@sha256:b7fe4fc2ef05348561461f59b51406f00b46e0d5c75136a2bf7089875e75b537"
	const armOnly = "only for linux/arm64"
	armIndex := savedAs(t, "arm.tar", string(soloArchive("arm64", repotest.FormContainerd)))
	both := folderOf(t, map[string][]byte{"a.tar": soloArchive("arm64", repotest.FormOCI), "b.tar": soloArchive("amd64", repotest.FormOCI)})
	for name, c := range map[string]struct {
		extra, image string
		code         int
		reason       string
	}{
		"another architecture":             {workloadsFixture("arm64-only.tar"), soloImage, 3, armOnly},
		"an index of another architecture": {armIndex, soloImage, 3, armOnly},
		"one archive an architecture":      {both, soloImage, 0, ""},
		"an index's digest":                {workloadsFixture("index-by-tag.tar"), gate, 0, ""},
		"that digest in another name":      {workloadsFixture("index-by-tag.tar"), strings.Replace(gate, "gate", "other", 1), 3, "nothing has that digest"},
		"a digest that the archive lost":   {workloadsFixture("crane-by-digest.tar"), soloByDigest, 3, "cannot hold a registry's digest, but an OCI layout can"},
		"the path on another host":         {both, "ghcr.io/team/solo:v1", 3, ""},
		"no name at all":                   {both, "${IMAGE}", 3, "not an image name"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := podNaming(t, c.image, "rancher/shell:v0.5.0")
			got, result := checkWorkloads(t, repotest.SampleISO(), pod, "--extra", c.extra)
			require.Equal(t, c.code, got.code, got.stderr)
			assert.Contains(t, got.stdout, c.reason)

			mirror := sampleRepoURL(t, c.extra)
			served, fromMirror := checkWorkloads(t, mirror, pod)
			assert.Equal(t, c.code, served.code, served.stderr)
			assert.Equal(t, result, fromMirror)
			if c.reason == armOnly {
				assert.Contains(t, served.stderr, soloImage+" is for linux/arm64 and will not run on amd64 nodes")
			}

			client, err := repo.NewClient(mirror, nil)
			require.NoError(t, err)
			var misses api.Misses
			require.NoError(t, client.Get(t.Context(), "misses", &misses))
			assert.Empty(t, misses.Images, "a check is not a node that lacks an image")
			metrics, err := httpio.GetDocument(t.Context(), nil, mirror+"/metrics", 1<<20)
			require.NoError(t, err)
			assert.Contains(t, string(metrics), `result="miss"} 0`)
			assert.NotRegexp(t, `result="(hit|miss)"} [^0]`, string(metrics))
		})
	}
}

func TestCheckDoesNotBelieveAListWhoseArchiveIsDamaged(t *testing.T) {
	_, release := repotest.Sample()
	archive := release.Archives[0]
	release.Files = map[string][]byte{archive.Path(): archive.Bytes()[:1000]}
	got, result := checkWorkloads(t, release.Dir(t), podNaming(t, archive.Images[0].Name, "alpine:3"))
	assert.Equal(t, 3, got.code)
	require.Len(t, result.Missing, 1)
	assert.Contains(t, result.Missing[0].Reason, "is damaged")
}

func TestCheckDoesNotTakeAProxysAnswerForTheRegistrys(t *testing.T) {
	mirror, pod := sampleRepoURL(t), podNaming(t, "alpine:3")
	for _, status := range []int{http.StatusOK, http.StatusNotFound, http.StatusInternalServerError} {
		got, _ := checkWorkloads(t, failingProxy(t, mirror, status, route("/manifests/3")), pod)
		assert.Equal(t, 1, got.code, status)
		assert.Empty(t, got.stdout)
	}
}

func TestCheckAndServeNameWhatTheySkipAmongTheExtras(t *testing.T) {
	unnamed := repotest.Image{Name: "quay.io/team/lost:v1", Architecture: "amd64", Layers: []repotest.Layer{repotest.NewLayer(2, 100)}}
	named := repotest.Image{Name: "quay.io/team/named:v1", Architecture: "amd64", Layers: []repotest.Layer{repotest.NewLayer(3, 100)}}
	members := repotest.Archive{Images: []repotest.Image{named, unnamed}, Form: repotest.FormCrane}.Members()
	for i, member := range members {
		members[i].Data = []byte(strings.Replace(string(member.Data), `["`+unnamed.Name+`"]`, "null", 1))
	}
	extras := folderOf(t, map[string][]byte{
		"SOLO.TAR": soloArchive("amd64", repotest.FormOCI), "two.tar": repotest.Tar(members...),
		"a.tar.xz": nil, "b.tar.bz2": nil, "c.tar.part": nil,
	})
	pod := podNaming(t, soloImage, named.Name)
	local, _ := checkWorkloads(t, repotest.SampleISO(), pod, "--extra", extras)
	served, _ := checkWorkloads(t, sampleRepoURL(t, extras), pod)
	for _, got := range []outcome{local, served} {
		assert.Equal(t, 0, got.code, got.stderr)
		for _, warning := range []string{"a.tar.xz is skipped", "b.tar.bz2 is skipped", "c.tar.part is skipped", unnamed.ID().String() + " has no name"} {
			assert.Contains(t, got.stderr, warning)
		}
		assert.Equal(t, 4, strings.Count(got.stderr, "warning:"))
	}
}

func TestSaveMissingWritesAListAndReplacesOnlyItsOwn(t *testing.T) {
	list := filepath.Join(t.TempDir(), "missing.txt")
	saved := func() []string {
		names, err := metadata.ReadImageList(os.DirFS(filepath.Dir(list)), filepath.Base(list))
		require.NoError(t, err)
		return names
	}
	dump := savedAs(t, "dump.json", `{"kind": "Pod", "metadata": {"name": "a\nr.io/from-a-name:1"},
		"spec": {"containers": [{"image": "nginx"}, {"image": "alpine:3"}, {"image": "${A}\nr.io/from-text:1"}, {"image": "`+soloImage+`"}]}}`)
	got, _ := checkWorkloads(t, repotest.SampleISO(), dump, "--save-missing", list)
	assert.Equal(t, 3, got.code)
	assert.Equal(t, []string{"docker.io/library/nginx:latest", soloImage}, saved())

	got, _ = checkWorkloads(t, repotest.SampleISO(), podNaming(t, "alpine:3"), "--save-missing", list)
	assert.Equal(t, 0, got.code, got.stderr)
	assert.Empty(t, saved(), "the earlier list is out of date")

	written, err := os.ReadFile(list)
	require.NoError(t, err)
	addedTo := savedAs(t, "added-to.txt", string(written)+"r.io/by-hand:1\n")
	for _, other := range []string{dump, savedAs(t, "mine.txt", "alpine:3\n"), addedTo} {
		before, err := os.ReadFile(other)
		require.NoError(t, err)
		got, _ = checkWorkloads(t, repotest.SampleISO(), dump, "--save-missing", other)
		assert.Equal(t, 2, got.code)
		assert.Contains(t, got.stderr, "refusing to overwrite")
		after, err := os.ReadFile(other)
		require.NoError(t, err)
		assert.Equal(t, before, after)
	}
}

func TestCheckSaysWhenItDidNotCompareArchitectures(t *testing.T) {
	const note = "Not checked: +the architecture"
	assert.Regexp(t, note, runIsotool(t, "check", repotest.SampleISO(), "--from", "v1.7.1").stdout)
	assert.NotRegexp(t, note, runIsotool(t, "check", repotest.SampleISO(), "--from", "v1.7.1", "--arch", "amd64").stdout)
}

func TestCheckAndInspectSayWhatTheyDidNotLookAt(t *testing.T) {
	_, release := repotest.Sample()
	absent := release.Archives[0].Path()
	release.Files = map[string][]byte{absent: nil}
	got := runIsotool(t, "check", release.Dir(t), "--from", "v1.7.1", "--arch", "amd64")
	assert.Equal(t, 0, got.code, "Harvester's guard looks at versions only")
	assert.Regexp(t, "Not checked: .*isotool verify", got.stdout)
	assert.Contains(t, got.stderr, absent+" is missing")

	assert.Contains(t, runIsotool(t, "inspect", repotest.SampleISO()).stdout, "No archive was read")

	folder := t.TempDir()
	require.NoError(t, os.Symlink(repotest.SampleISO(), filepath.Join(folder, "a.iso")))
	assert.Contains(t, runIsotool(t, "check", folder, "--from", "v1.7.1", "--no-bytes").stdout, "isotool verify")

	// A kubectl that may not list CronJobs prints the other kinds, and its error goes elsewhere.
	pod := podNaming(t, "alpine:3")
	got = runIsotool(t, "check", repotest.SampleISO(), "--cache-dir", t.TempDir(), "--from", "v1.7.1",
		"--workloads", pod, "--workloads", podNaming(t, "rancher/shell:v0.5.0"), "--workloads", savedAs(t, "own.yaml", fleetController))
	assert.Equal(t, 0, got.code, got.stderr)
	assert.Contains(t, got.stdout, "Looked at: 1 Deployment, 2 Pods.")
	assert.Regexp(t, "Not looked at: .*charts' values", got.stdout)
}

func TestCheckGivesNoVerdictFromAMirrorThatHasLostAFile(t *testing.T) {
	extra := savedAs(t, "solo.tar", string(soloArchive("amd64", repotest.FormOCI)))
	mirror, pod := sampleRepoURL(t, extra), podNaming(t, soloImage)
	got, _ := checkWorkloads(t, mirror, pod)
	require.Equal(t, 0, got.code, got.stderr)

	// The manifest and the config are still answered from the cache.
	require.NoError(t, os.Truncate(extra, 0))
	got, _ = checkWorkloads(t, mirror, pod)
	assert.Equal(t, 1, got.code)
	assert.Contains(t, got.stderr, "solo.tar")
	assert.Empty(t, got.stdout)
}

func TestCheckExplainsWhatAGlobDidToItsArguments(t *testing.T) {
	first, second := podNaming(t, "alpine:3"), podNaming(t, soloImage)
	got := runIsotool(t, "check", repotest.SampleISO(), "--workloads", first, second)
	assert.Equal(t, 2, got.code)
	assert.Contains(t, got.stderr, "repeat --workloads or --extra for each file")

	got = runIsotool(t, "check", "--workloads", first, second)
	assert.Equal(t, 1, got.code)
	assert.Contains(t, got.stderr, second+": not an ISO")
}
