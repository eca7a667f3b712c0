//go:build integration

package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/platforms"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func (n testNode) createContainer(id, image string) {
	n.t.Helper()
	_, err := n.Client.ContainerService().Create(n.t.Context(), containers.Container{
		ID: id, Image: image, Runtime: containers.RuntimeInfo{Name: "io.containerd.runc.v2"}, Spec: &anypb.Any{TypeUrl: "spec"},
	})
	require.NoError(n.t, err)
}

// requireWhole asks containerd's own library, and not isotool, whether the images are complete.
func (n testNode) requireWhole(names ...string) {
	n.t.Helper()
	records := n.Images(n.t)
	for _, name := range names {
		require.Contains(n.t, records, name)
		available, _, _, missing, err := images.Check(n.t.Context(), n.Client.ContentStore(), records[name].Target, platforms.All)
		require.NoError(n.t, err)
		require.True(n.t, available && len(missing) == 0, "%s lacks %v", name, missing)
	}
}

func (n testNode) contentSize() (total int64) {
	for _, size := range n.blobs() {
		total += size
	}
	return total
}

func TestCleanupKeepsWhatIsNeeded(t *testing.T) {
	old, release := repotest.Sample()
	sameContent, obsolete := release.Archives[0].Images[1], old.Archives[0].Images[2]
	sameContent.Name = "docker.io/rancher/fleet:same"
	old.Archives = append(old.Archives, repotest.Archive{Images: []repotest.Image{sameContent}})
	release.Earlier[old.Version] = old.Names()
	foreign := repotest.Image{Name: "corp.example/team/kubectl:v1.33.1", Layers: obsolete.Layers[:1]}
	kept := map[string]string{
		foreign.Name:                                    "not on the cleanup list",
		"docker.io/rancher/fleet:v0.14.1":               "used by container web",
		"docker.io/rancher/rke2-runtime:v1.34.3-rke2r3": "pinned by someone else",
		"docker.io/rancher/harvester:v1.7.1":            "named by --keep",
		"docker.io/longhornio/longhorn-engine:v1.10.1":  "on the retain list",
		"docker.io/rancher/shell:v0.5.0":                "in v1.8.0",
	}
	onEachContainerd(t, release, func(t *testing.T, n testNode) {
		n.install(append(old.Archives, repotest.Archive{Images: []repotest.Image{foreign}})...)
		byDigest := "docker.io/rancher/kubectl@" + n.Images(t)[obsolete.Name].Target.Digest.String()
		n.ctr("images", "tag", obsolete.Name, byDigest)
		n.ctr("images", "label", "docker.io/rancher/rke2-runtime:v1.34.3-rke2r3", criPin+"=pinned")
		n.createContainer("web", "docker.io/rancher/fleet:v0.14.1")
		n.preload("--pin")
		n.Collect(t)
		before, size := n.Images(t), n.contentSize()

		keepFile := harness.WriteFile(t, filepath.Join(t.TempDir(), "keep.txt"), "# VMs\r\nrancher/harvester:v1.7.1\r\n")
		plan := n.cleanup("--from", old.Version, "--keep-file", keepFile)
		assert.Equal(t, before, n.Images(t), "nothing changes without --yes")
		var going []string
		for _, decision := range plan.Images {
			if decision.Remove {
				going = append(going, decision.Name)
			} else if reason, ok := kept[decision.Name]; ok {
				assert.Equal(t, reason, decision.Reason)
			}
		}
		assert.ElementsMatch(t, []string{sameContent.Name, obsolete.Name, obsolete.ID().String(), byDigest}, going)

		oldList := harness.WriteFile(t, filepath.Join(t.TempDir(), "old.txt"), strings.Join(old.Names(), "\n"))
		for _, from := range [][]string{{"--from", oldList}, {"--from", old.Dir(t)}, {"--all-previous"}} {
			assert.Equal(t, plan, n.cleanup(append(from, "--keep", "rancher/harvester")...))
		}
		result := n.cleanup("--from", old.Version, "--keep-file", keepFile, "--yes")
		assert.Positive(t, result.BytesFreed)
		assert.Equal(t, size-n.contentSize(), result.BytesFreed, "the space is back by the time it returns")
		assert.Len(t, n.Images(t), len(before)-len(going))
		assert.NotContains(t, n.ctr("images", "ls"), "upgrade-repo", "our pins end with the cleanup")
		n.requireClean()
		n.requireWhole(append(slices.Collect(maps.Keys(kept)), sameContent.ID().String())...)
	})
}

func TestCleanupFromASavedPlan(t *testing.T) {
	old, release := repotest.Sample()
	onEachContainerd(t, release, func(t *testing.T, n testNode) {
		oldNode := testNode{n.Containerd, t, harness.Serve(t, old.Dir(t)).URL}
		oldNode.preload("--unpack")
		n.preload()
		saved := harness.Run(t, "curl", "-fsS", n.repo+"/api/v1/cleanup?from="+old.Version)
		planFile, before := filepath.Join(t.TempDir(), "plan.json"), n.Images(t)
		const needed = `"docker.io/rancher/shell:v0.5.0",`
		edited := strings.Replace(saved, `"remove":[`, `"remove":[`+needed+`"rancher/harvester-upgrade:v1.7.1",`, 1)
		moved := strings.Replace(strings.Replace(saved, needed, "", 1), `"remove":[`, `"remove":[`+needed, 1)

		for _, broken := range []string{saved[:len(saved)/2], moved} {
			_, message := nodeRun[api.CleanupResult](n.withoutRepo(), 1, "cleanup", "--plan", harness.WriteFile(t, planFile, broken), "--yes")
			assert.Contains(t, message, planFile)
			assert.Equal(t, before, n.Images(t))
		}
		size := n.contentSize()
		result := n.withoutRepo().cleanup("--plan", harness.WriteFile(t, planFile, edited), "--yes")
		assert.Greater(t, result.BytesFreed, size-n.contentSize()+100<<10, "snapshots count too")
		assert.NotContains(t, n.Images(t), "docker.io/rancher/kubectl:v1.33.1")
		n.requireClean()
		n.requireWhole("docker.io/rancher/harvester-upgrade:v1.7.1")

		_, message := nodeRun[api.CleanupResult](n, 1, "cleanup", "--from", "v1.7.0", "--yes")
		assert.Contains(t, message, "ISO or a list file")
	})
}

func TestCleanupWaitsForTheNodesUpgrade(t *testing.T) {
	old, release := repotest.Sample()
	n := testNode{harness.StartContainerd(t, harness.Containerd2), t, harness.Serve(t, release.Dir(t)).URL}
	n.install(old.Archives...)
	n.preload("--pin")
	root, before := t.TempDir(), n.Images(t)
	releaseFile := filepath.Join(root, "etc/harvester-release.yaml")
	args := []string{"--from", old.Version, "--host-root", root}

	for _, running := range []string{old.Version, release.Version + "-rc1", "v1.9.0"} {
		harness.WriteFile(t, releaseFile, "harvester: "+running+"\n")
		_, message := nodeRun[api.CleanupResult](n, 1, "cleanup", append(args, "--yes")...)
		assert.Contains(t, message, releaseFile+": this node runs "+running)
	}
	assert.Equal(t, before, n.Images(t), "no image and no pin has gone")
	plan, warning := nodeRun[api.CleanupResult](n, 0, "cleanup", args...)
	assert.Positive(t, plan.BytesFreed)
	assert.Contains(t, warning, "--yes would be refused")

	assert.Positive(t, n.cleanup(append(args, "--yes", "--skip-version-check")...).BytesFreed)
	for _, running := range []string{release.Version, "f024f49a"} {
		harness.WriteFile(t, releaseFile, "harvester: "+running+"\n")
		assert.True(t, n.cleanup(append(args, "--yes")...).Applied)
	}
}

// printedNames returns what ctr, crictl and a pod's status print for an image. The first two are
// cut from ctr's own table. crictl is not run: it prints the ID and the digest that containerd's
// CRI plugin holds, whole with --quiet and otherwise as their first 13 digits.
func (n testNode) printedNames(name string) []string {
	var manifest, id string
	table := slices.Collect(strings.Lines(n.ctr("images", "ls")))
	for _, prefix := range []string{name + " ", "sha256:"} {
		for _, row := range table {
			if columns := strings.Fields(row); strings.HasPrefix(row, prefix) && manifest == "" {
				manifest = columns[2]
			} else if strings.HasPrefix(row, prefix) && columns[2] == manifest {
				id = columns[0]
			}
		}
	}
	require.NotEmpty(n.t, id, "%s has no ID in %s", name, table)
	short := func(digest string) string { return strings.TrimPrefix(digest, "sha256:")[:13] }
	repository, _, _ := strings.Cut(name, ":")
	return []string{
		name, manifest, id, short(id), short(manifest), repository,
		strings.TrimPrefix(name, "docker.io/"), repository + "@" + manifest, name + "@" + manifest,
	}
}

func TestCleanupAddsUpItsListsAndRefusesDoubtfulOnes(t *testing.T) {
	old, release := repotest.Sample()
	n := testNode{harness.StartContainerd(t, harness.Containerd2), t, harness.Serve(t, release.Dir(t)).URL}
	n.install(old.Archives...)
	n.AwaitCRI(t)
	file := func(text string) string { return harness.WriteFile(t, filepath.Join(t.TempDir(), "file"), text) }
	const kubectl, fleet, harvester = "docker.io/rancher/kubectl:v1.33.1", "docker.io/rancher/fleet:v0.14.1", "docker.io/rancher/harvester:v1.7.1"
	const runtime = "docker.io/rancher/rke2-runtime:v1.34.3-rke2r3"
	cronJob := `{"apiVersion":"batch/v1","kind":"CronJob","metadata":{"name":"backup"},"spec":{"jobTemplate":{"spec":{"template":{"spec":{"containers":[{"image":"rancher/kubectl:v1.33.1"}]}}}}}}`
	stoppedVM := `{"apiVersion":"kubevirt.io/v1","kind":"VirtualMachine","metadata":{"name":"vm"},"spec":{"runStrategy":"Halted","template":{"spec":{"volumes":[{"containerDisk":{"image":"rancher/fleet:v0.14.1"}}]}}}}`
	args, before := []string{"--from", old.Version, "--yes"}, n.Images(t)

	for _, refused := range []struct{ flag, value, message string }{
		{"--keep", "kubectl:v1.33.1", kubectl},
		{"--keep-file", file("quay.io/rancher/fleet:v0.14.1\n"), fleet},
		{"--keep-file", file(""), "empty"},
		{"--workloads", file(""), "file: "},
		{"--workloads", file(`{"kind":"List","items":[]}`), "holds no workload"},
		{"--workloads", file(cronJob + `{"kind":"Job","metadata":{"name":"odd"}}`), "Job odd could not be understood"},
		{"--workloads", file(cronJob[:len(cronJob)/2]), "file: "},
	} {
		_, message := nodeRun[api.CleanupResult](n, 1, "cleanup", append(args, refused.flag, refused.value)...)
		assert.Contains(t, message, refused.message)
		assert.Equal(t, before, n.Images(t))
	}

	goes := func(name string, flags ...string) bool {
		plan := n.cleanup(append(flags, "--from", old.Version)...)
		assert.Empty(t, plan.Unmatched, flags)
		return slices.ContainsFunc(plan.Images, func(d api.CleanupDecision) bool { return d.Name == name && d.Remove })
	}
	require.True(t, goes(kubectl, "--keep-file", file("# Nothing to keep on this node.\n")))
	for _, printed := range n.printedNames(kubectl) {
		assert.False(t, goes(kubectl, "--keep", printed), printed)
	}

	// A report that would replace the keep file is refused before anything is removed.
	keepFile := file(harvester)
	nodeRun[api.CleanupResult](n, 2, "cleanup", append(args, "--keep-file", keepFile, "--report", keepFile)...)
	assert.Equal(t, before, n.Images(t))

	result, warnings := nodeRun[api.CleanupResult](n, 0, "cleanup", append(args,
		"--keep-file", file(before[harvester].Target.Digest.Encoded()[:13]), "--keep-file", file(runtime+"\nnginx:1\n"),
		"--workloads", file(cronJob), "--workloads", file(stoppedVM), "--workload-images", file("kubectl:v1.33.1\n"))...)
	n.requireWhole(kubectl, fleet, harvester, runtime)
	assert.Equal(t, []string{"docker.io/library/nginx:1"}, result.Unmatched)
	assert.Contains(t, warnings, "nginx:1 matches no image")

	for _, object := range []string{
		"kind: Deployment\nspec: {replicas: 0, template: {spec: {containers: [{image: %s}]}}}",
		"kind: Pod\nspec: {containers: [{image: app}], volumes: [{image: {reference: %s}}]}",
		"apiVersion: kubevirt.io/v1\nkind: VirtualMachine\nspec: {template: {spec: {domain: {firmware: {kernelBoot: {container: {image: %s}}}}}}}",
		"apiVersion: upgrade.cattle.io/v1\nkind: Plan\nspec: {upgrade: {image: %s}}",
	} {
		n.cleanup(append(args, "--keep", fleet, "--workloads", file(strings.Replace(object, "%s", kubectl, 1)))...)
		n.requireWhole(kubectl)
	}

	n.cleanup(append(args, "--workload-images", file("kubectl:v1.33.1\nrancher/fleet:v0.14.1\n"))...)
	n.requireWhole(fleet)
	assert.NotContains(t, n.Images(t), kubectl)
}

func TestAllPreviousMakesRoomBeforeAnUpgrade(t *testing.T) {
	old, release := repotest.Sample()
	ancient := repotest.Image{Name: "docker.io/rancher/kubectl:v1.30.0", Layers: []repotest.Layer{repotest.NewLayer(99, 2000)}}
	release.Earlier["v1.6.1"] = append(old.Names(), ancient.Name)
	onEachContainerd(t, release, func(t *testing.T, n testNode) {
		n.install(append(old.Archives, repotest.Archive{Images: []repotest.Image{ancient}})...)
		n.preload("--pin")
		root := t.TempDir()
		harness.WriteFile(t, filepath.Join(root, "etc/harvester-release.yaml"), "harvester: "+old.Version+"\n")
		saved := harness.WriteFile(t, filepath.Join(root, "plan.json"), harness.Run(t, "curl", "-fsS", n.repo+"/api/v1/cleanup?from=all-previous"))
		plan, pins := n.withoutRepo().cleanup("--plan", saved, "--host-root", root), strings.Count(n.ctr("images", "ls"), "upgrade-repo")
		require.Positive(t, pins)

		assert.Equal(t, plan, n.cleanup("--all-previous", "--host-root", root, "--skip-version-check"), "the running release stays even so")
		result := n.cleanup("--all-previous", "--host-root", root, "--yes")
		assert.Equal(t, plan.Images, result.Images)
		assert.NotContains(t, n.Images(t), ancient.Name)
		n.requireWhole(slices.Concat(old.Archives[0].Names(), release.Archives[0].Names())...)
		assert.Equal(t, pins, strings.Count(n.ctr("images", "ls"), "upgrade-repo"))
	})
}

func TestCleanupSurvivesKills(t *testing.T) {
	old, release := repotest.Sample()
	onEachContainerd(t, release, func(t *testing.T, n testNode) {
		random := seededRandom(t)
		n.install(old.Archives...)
		n.preload()
		args := []string{"--from", old.Version, "--yes"}
		var tags []string
		for _, decision := range n.cleanup(args...).Images {
			if decision.Remove && !strings.Contains(decision.Name, "sha256:") {
				tags = append(tags, decision.Name)
			}
		}
		want := slices.Sorted(maps.Keys(n.Images(t)))
		for _, point := range killPoints(random, 4, 0, int64(len(tags))) {
			n.install(old.Archives...)
			// The only request that holds a tag is the one that removes it. The gate stops either before
			// that request, when the image's ID has gone already, or before its answer.
			tag, stopAtAnswer, requested := tags[point], random.IntN(2) == 1, false
			t.Logf("killing at the removal of %s; after the request: %t", tag, stopAtAnswer)
			gate := startGate(t, "unix", filepath.Join(harness.OpenDir(t), "gate.sock"), n.Socket, func(chunk []byte, fromClient bool) bool {
				requested = requested || fromClient && bytes.Contains(chunk, []byte(tag))
				return requested && (!stopAtAnswer || !fromClient)
			})
			agent := harness.Start(t, testNode{&harness.Containerd{Socket: gate.address}, t, n.repo}.command("cleanup", args...))
			gate.await(t, agent)
			killAtWork(t, agent)
			if !stopAtAnswer {
				require.Contains(t, n.Images(t), tag, "the killed run left work undone")
			}

			n.cleanup(args...)
			assert.Equal(t, want, slices.Sorted(maps.Keys(n.Images(t))))
			n.requireClean()
		}
	})
}

// The images are drawn from a few layers, so that they share layers and whole IDs in many ways.
func TestCleanupNeverRemovesAKeptImagesContent(t *testing.T) {
	harness.EachContainerd(t, func(t *testing.T, c *harness.Containerd) {
		for seed := range uint64(4) {
			random := rand.New(rand.NewPCG(seed, 0))
			draw := func(tag string, count int) (archive repotest.Archive) {
				archive.Name, archive.Form = "images", []repotest.Form{repotest.FormOCI, repotest.FormCrane}[random.IntN(2)]
				for i := range count {
					archive.Images = append(archive.Images, repotest.Image{
						Name:   fmt.Sprintf("docker.io/app/%d:%s", i, tag),
						Layers: []repotest.Layer{repotest.NewLayer(random.Uint64N(2), 2000), repotest.NewLayer(2+random.Uint64N(6), 2000)},
					})
				}
				return archive
			}
			old, foreign, current := draw("old", 10), draw("foreign", 2), draw("new", 4)
			release := repotest.Release{Version: "v1.8.0", Archives: []repotest.Archive{current}, Earlier: map[string][]string{"v1.7.1": old.Names()}}
			n := testNode{c, t, harness.Serve(t, release.Dir(t)).URL}
			n.install(old, foreign)
			n.preload()
			used, pinned, asked := old.Images[0], old.Images[1], old.Images[2]
			n.createContainer(fmt.Sprint("user", seed), used.Name)
			n.ctr("images", "label", pinned.Name, criPin+"=pinned")
			n.Collect(t)

			size := n.contentSize()
			result := n.cleanup("--from", "v1.7.1", "--keep", asked.Name, "--yes")
			n.requireClean()
			assert.Equal(t, size-n.contentSize(), result.BytesFreed, "seed %d", seed)
			for _, image := range slices.Concat(current.Images, foreign.Images, old.Images[:3]) {
				n.requireWhole(image.Name, image.ID().String())
			}
			for _, image := range old.Images[3:] {
				if image.ID() != used.ID() {
					assert.NotContains(t, n.Images(t), image.Name, "seed %d", seed)
				}
			}
			n.removeEverything()
		}
	})
}

func TestNodeVerbsExplainAMissingSocket(t *testing.T) {
	report := filepath.Join(t.TempDir(), "report")
	n := testNode{&harness.Containerd{Socket: filepath.Join(t.TempDir(), "absent.sock")}, t, "http://" + testkit.FreeAddress(t)}
	_, message := nodeRun[api.AuditResult](n, 1, "audit", "--report", report)
	assert.Contains(t, message, "no containerd socket here")
	assert.Contains(t, message, readReport(t, report).Message)
}
