//go:build cluster

package clustertest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/stage"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// staging is a cluster with nothing of ours installed, and the release that is staged on it.
type staging struct {
	*cluster
	guide *page
	next  *release
	// objects and hosts describe the cluster before anything was staged.
	objects []string
	hosts   map[string][]string
}

// TestStageWithoutTheController runs the commands of docs/staging.md, and interrupts them.
func TestStageWithoutTheController(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	s := &staging{cluster: c, guide: openPage(t, c, "staging.md"), next: c.nextRelease(t), hosts: map[string][]string{}}
	require.NoError(t, s.next.WriteISO(filepath.Join(s.guide.dir, "harvester-"+s.next.Version+"-"+runtime.GOARCH+".iso")))
	blocks := s.guide.take(t, "Stage")
	require.Len(t, blocks, 2)
	require.LessOrEqual(t, strings.Count(strings.Join(blocks, ""), "\n"), 4, "the guide must stage a cluster in at most four commands")
	preflightCommand, stageCommands, _ := strings.Cut(blocks[1], "\n")
	s.guide.sections["serve"], s.guide.sections["preflight"], s.guide.sections["stage"] = blocks[:1], []string{preflightCommand}, []string{stageCommands}

	s.guide.run(t, "serve")
	s.guide.run(t, "preflight")
	s.makeNodesAwkward(t)
	s.preflightOnNodes(t)

	s.stageWithNode2Interrupted(t)
	s.guide.run(t, "stage")
	s.requireStaged(t)
	s.guide.run(t, "On the day")
	s.auditFindsALostPinAndANewNode(t)
	s.runStagedImage(t)

	s.guide.run(t, "If the upgrade is called off")
	for _, node := range c.Nodes {
		require.Equal(t, s.hosts[node], s.hostState(t, node), "unstaging must leave %s as it was", node)
	}

	s.stageOverTLSAfterAnInterrupt(t)
	s.requireStaged(t)

	stillNamed := fleetImage + c.current.Version
	s.upgradeAsHarvesterWould(t)
	c.kubectl(t, "create", "deployment", "scaled-down", "--replicas=0", "--image="+stillNamed)
	s.guide.run(t, "After the upgrade")
	s.requireCleanedUp(t, stillNamed)
	assert.Empty(t, s.guide.sections, "the guide has commands that this test does not run")
}

// makeNodesAwkward cordons and taints node1, whose only system pod has an image with no shell, and
// makes node3 a witness.
func (s *staging) makeNodesAwkward(t *testing.T) {
	s.load(t, []string{"node1"}, repotest.Image{Name: noShellImage, Layers: []repotest.Layer{
		repotest.Tar(repotest.File{Path: "sleep", Mode: 0o755, Data: readFile(t, "/bin/busybox")}),
	}})
	s.create(t, podManifest("kube-system", "no-shell", "node1", noShellImage, "[/sleep, '86400']"))
	s.kubectl(t, "-n", "kube-system", "wait", "pod/no-shell", "--for=condition=Ready", "--timeout="+patience.String())
	s.kubectl(t, "cordon", "node1")
	s.kubectl(t, "taint", "node", "node1", "example.com/unheard-of=yes:NoExecute")
	s.kubectl(t, "label", "node", "node3", "node-role.harvesterhci.io/witness=true")
	s.kubectl(t, "taint", "node", "node3", "node-role.kubernetes.io/etcd=true:NoExecute")
	for _, node := range s.Nodes {
		writeFile(t, filepath.Join(s.NodeRoot(node), "etc/harvester-release.yaml"), s.current.Tree()["harvester-release.yaml"])
		s.hosts[node] = s.hostState(t, node)
		require.NotEmpty(t, s.archivesHarvesterWouldFetch(t, node))
	}
	s.objects = s.ourKindsOfObjects(t)
}

const noShellImage = "example.com/no-shell:1"

func podManifest(namespace, name, node, image, command string) string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: %s}, spec: {nodeName: %s, restartPolicy: Never,
  tolerations: [{operator: Exists}], containers: [{name: main, image: %q, imagePullPolicy: Never, command: %s}]}}`, namespace, name, node, image, command)
}

// preflightOnNodes leaves it to the next step to show that the hosts are unchanged.
func (s *staging) preflightOnNodes(t *testing.T) {
	// The awkward nodes fail other checks, so the exit code tells nothing.
	printed, _ := s.guide.shell(t.Context(), "upgrade-manager preflight --on-nodes -o json "+plainMirror).Output()
	var report preflight.Report
	require.NoError(t, json.Unmarshal(printed, &report))
	require.Len(t, report.Nodes, len(s.Nodes))
	for _, node := range report.Nodes {
		assert.True(t, node.Needs.Exact, "%s must have measured itself: %s", node.Name, printed)
	}
	reach := slices.IndexFunc(report.Checks, func(check preflight.Check) bool { return check.ID == "nodes-reach-mirror" })
	assert.Equal(t, preflight.Pass, report.Checks[reach].Result, report.Checks[reach].Message)
	require.Equal(t, s.objects, s.ourKindsOfObjects(t))
}

func (s *staging) stageWithNode2Interrupted(t *testing.T) {
	measured := s.manager(t, "stage", plainMirror, "--dry-run").report(t, 0)
	for _, node := range s.Nodes {
		require.Equal(t, s.hosts[node], s.hostState(t, node), "a dry run must not change %s", node)
	}
	// At this rate a node needs 20 s, which is time enough to cut node2's power.
	rate := fmt.Sprint(*measured.Nodes[1].BytesToFetch / 20)
	run := s.manager(t, "stage", plainMirror, "--limit-rate", rate)
	run.await(t, "node2: stage: fetching: ")
	assert.Equal(t, noShellImage, s.kubectl(t, "-n", namespace, "get", "pods", "--field-selector=spec.nodeName=node1,status.phase!=Succeeded",
		"-o", "jsonpath={.items[*].spec.containers[0].image}"))
	require.NoError(t, s.Reboot(t.Context(), "node2"))

	report := run.report(t, 1)
	require.Equal(t, []stage.Result{stage.OK, stage.Failed, stage.OK}, results(report))
	assert.Empty(t, report.NextSteps)
	assert.Contains(t, string(readFile(t, report.Nodes[1].LogFile)), "progress: fetching: ")
	assert.Empty(t, s.archivesHarvesterWouldFetch(t, "node1"))
	assert.NotEmpty(t, s.archivesHarvesterWouldFetch(t, "node2"))
	assert.Equal(t, []stage.Result{stage.OK, stage.Refused, stage.OK}, results(s.manager(t, "audit", plainMirror).report(t, 3)))
}

func (s *staging) auditFindsALostPinAndANewNode(t *testing.T) {
	image := harvesterImage + s.next.Version
	output(t, s.NodeCommand(t.Context(), "node3", "ctr", "images", "label", image, "io.cri-containerd.pinned="))
	s.create(t, "---\n{apiVersion: v1, kind: Node, metadata: {name: node4}}")
	report := s.manager(t, "audit", plainMirror, "--deep").report(t, 3)
	require.Equal(t, []stage.Result{stage.OK, stage.OK, stage.Refused, stage.Failed}, results(report))
	assert.Contains(t, report.Nodes[0].Message, "every layer was hashed")
	assert.Contains(t, report.Nodes[2].Message, "1 pin is lost")
	assert.Contains(t, report.Nodes[3].Message, "not Ready")
	s.kubectl(t, "delete", "node", "node4")
}

// runStagedImage also waits until the pod's container is gone, since unstaging keeps an image in use.
func (s *staging) runStagedImage(t *testing.T) {
	image := harvesterImage + s.next.Version
	s.create(t, podManifest("default", "staged", "node2", image, "[cat, /name]"))
	s.kubectl(t, "wait", "pod/staged", "--for=jsonpath={.status.phase}=Succeeded", "--timeout="+patience.String())
	assert.Equal(t, image, s.kubectl(t, "logs", "staged"))
	s.kubectl(t, "delete", "pod", "staged")
	eventually(t, func() error {
		if containers := output(t, s.NodeCommand(t.Context(), "node2", "ctr", "containers", "ls")); strings.Contains(containers, image) {
			return errors.New("the pod's container is still there")
		}
		return nil
	})
}

func (s *staging) stageOverTLSAfterAnInterrupt(t *testing.T) {
	mirror := s.serveWithTLSAndPassword(t)
	interrupted := s.manager(t, slices.Concat([]string{"stage", "--limit-rate=10K"}, mirror)...)
	interrupted.await(t, "stage: fetching: ")
	assert.NotContains(t, s.kubectl(t, "-n", namespace, "get", "jobs,pods", "-o", "yaml"), mirrorUser)
	assert.Contains(t, s.manager(t, "unstage", plainMirror).report(t, 1).Error, "another run is changing the nodes: stage "+s.next.Version)
	require.NoError(t, interrupted.cmd.Process.Signal(syscall.SIGINT))
	interrupted.report(t, 1)
	require.Equal(t, s.objects, s.ourKindsOfObjects(t))

	rerun := s.manager(t, append([]string{"stage"}, mirror...)...)
	report := rerun.report(t, 0)
	assert.NotContains(t, rerun.printed(t), mirrorPassword)
	applied := slices.IndexFunc(report.NextSteps, func(step stage.Step) bool { return strings.HasPrefix(step.Command, "kubectl apply") })
	require.GreaterOrEqual(t, applied, 0, report.NextSteps)
	output(t, s.guide.shell(t.Context(), report.NextSteps[applied].Command))
	assert.Equal(t, mirror[0]+"/releases/"+s.next.Version+"/iso/harvester-"+s.next.Version+"-"+runtime.GOARCH+".iso",
		s.kubectl(t, "-n", namespace, "get", "versions.harvesterhci.io", s.next.Version, "-o", "jsonpath={.spec.isoURL}"))
}

// upgradeAsHarvesterWould leaves the marks of an upgrade one by one. Cleanup must wait for the last.
func (s *staging) upgradeAsHarvesterWould(t *testing.T) {
	refusal := func(verb ...string) string { return s.manager(t, append(verb, plainMirror)...).report(t, 3).Error }
	assert.Contains(t, refusal("cleanup", "--yes"), "it runs "+s.current.Version)
	s.create(t, fmt.Sprintf(`---
{apiVersion: harvesterhci.io/v1beta1, kind: Upgrade, metadata: {namespace: harvester-system, name: by-the-button},
  spec: {version: %s}, status: {previousVersion: %s}}`, s.next.Version, s.current.Version))
	assert.Contains(t, refusal("stage"), "Upgrade by-the-button")
	s.kubectl(t, "patch", "settings.harvesterhci.io", "server-version", "--type=merge", "-p", fmt.Sprintf(`{"value": %q}`, s.next.Version))
	s.kubectl(t, "-n", namespace, "label", "upgrades.harvesterhci.io", "by-the-button", "harvesterhci.io/upgradeState=Succeeded")
	assert.Contains(t, refusal("cleanup", "--yes"), "node3 runs Harvester "+s.current.Version)
	for _, node := range s.Nodes {
		writeFile(t, filepath.Join(s.NodeRoot(node), "etc/harvester-release.yaml"), s.next.Tree()["harvester-release.yaml"])
		writeFile(t, filepath.Join(s.NodeRoot(node), "etc/os-release"), fmt.Appendf(nil, "PRETTY_NAME=\"Harvester %s\"\n", s.next.Version))
	}
	s.kubectl(t, "wait", "node", "--all", "--for=jsonpath={.status.nodeInfo.osImage}=Harvester "+s.next.Version, "--timeout="+patience.String())
	assert.Contains(t, refusal("unstage"), "it runs "+s.next.Version)
	s.requireStaged(t)
}

func (s *staging) requireStaged(t *testing.T) {
	t.Helper()
	for _, node := range s.Nodes {
		require.Empty(t, s.archivesHarvesterWouldFetch(t, node), node)
		images, content := s.images(t, node), output(t, s.NodeCommand(t.Context(), node, "ctr", "images", "check"))
		for _, image := range s.next.nodeImages() {
			require.Regexp(t, "(?m)^"+regexp.QuoteMeta(image.Name)+" .* complete ", content, node)
			require.Contains(t, images[image.Name], "io.cri-containerd.pinned=pinned", "%s on %s", image.Name, node)
		}
	}
	require.Equal(t, s.objects, s.ourKindsOfObjects(t))
}

func (s *staging) requireCleanedUp(t *testing.T, stillNamed string) {
	t.Helper()
	for _, node := range s.Nodes {
		names := s.imageNames(t, node)
		for _, image := range s.next.nodeImages() {
			assert.Contains(t, names, image.Name, node)
		}
		assert.Contains(t, names, stillNamed, node)
		assert.NotContains(t, names, harvesterImage+s.current.Version, node)
		assert.NotContains(t, names, rke2Image+s.current.Version, node)
		assert.Subset(t, s.hosts[node], s.hostFootprint(t, node), "only the pins from before staging may be left")
	}
	require.Equal(t, s.objects, s.ourKindsOfObjects(t))
}

// archivesHarvesterWouldFetch applies the rules of package/upgrade/lib.sh in harvester/harvester
// v1.8.0. import_image_archives_from_repo skips a common or rke2 archive if containerd lists every
// line of its list as a name. download_image_archives_from_repo skips an rke2 or agent archive, and
// its list, if a file of that name is in the group's folder.
func (s *staging) archivesHarvesterWouldFetch(t *testing.T, node string) (fetched []string) {
	t.Helper()
	names := strings.Fields(output(t, s.NodeCommand(t.Context(), node, "ctr", "-n", "k8s.io", "images", "ls", "-q")))
	folders := map[string]string{"rke2": "var/lib/rancher/rke2/agent/images", "agent": "var/lib/rancher/agent/images"}
	files := s.next.Tree()
	for _, archive := range s.next.Archives {
		listed := strings.Fields(string(files[archive.ListPath()]))
		require.NotEmpty(t, listed)
		if archive.Group != "agent" && slices.ContainsFunc(listed, func(name string) bool { return !slices.Contains(names, name) }) {
			fetched = append(fetched, "import "+archive.Path())
		}
		if folders[archive.Group] == "" {
			continue
		}
		for _, path := range []string{archive.Path(), archive.ListPath()} {
			staged, err := os.ReadFile(filepath.Join(s.NodeRoot(node), folders[archive.Group], filepath.Base(path)))
			if err != nil {
				fetched = append(fetched, "download "+path)
				continue
			}
			require.True(t, slices.Equal(files[path], staged), "Harvester would trust %s on %s, which is not the ISO's", path, node)
		}
	}
	return fetched
}

// hostState lists a node's image names with their pins, and its files outside those of containerd
// and the kubelet. It covers the root, which is read-only on Harvester.
func (s *staging) hostState(t *testing.T, node string) []string {
	t.Helper()
	files := output(t, s.NodeCommand(t.Context(), node, "find", "/", "/var/lib/rancher", "/tmp", "/usr/local", "-xdev",
		"(", "-path", "/var/lib/rancher/rke2/agent/containerd", "-o", "-path", "/var", "-o", "-path", "/run", ")", "-prune", "-o", "-type", "f", "-print"))
	return slices.Sorted(slices.Values(slices.Concat(s.imageNames(t, node), s.hostFootprint(t, node), strings.Fields(files))))
}

// ourKindsOfObjects lists every object of the kinds that a run could leave behind.
func (s *staging) ourKindsOfObjects(t *testing.T) []string {
	t.Helper()
	return strings.Fields(s.kubectl(t, "-n", namespace, "get", "-o", "name",
		"jobs,pods,secrets,configmaps,leases,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,crds"))
}

func results(report stage.Report) (all []stage.Result) {
	for _, node := range report.Nodes {
		all = append(all, node.Result)
	}
	return all
}
