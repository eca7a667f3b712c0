//go:build cluster

package clustertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/deploy/rig"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin/onrig"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const (
	namespace = "harvester-system"
	// restricted is a pod security level, and a namespace that enforces it.
	restricted = "restricted"
	// patience bounds every wait. It is far above what a loaded machine needs.
	patience     = 6 * time.Minute
	pollInterval = 500 * time.Millisecond
)

// cluster is a Harvester cluster and the web server that its releases come from.
type cluster struct {
	*rig.Cluster
	api       client.Client
	harvester *onrig.Harvester
	// current is the release that the cluster runs.
	current         *release
	webRoot, webURL string
	// broken is set when a scenario fails, because its leftovers would fail the later ones.
	broken bool
}

// newCluster starts a cluster on firstVersion without the manager or our image.
func newCluster(t *testing.T, nodes int) *cluster {
	t.Helper()
	require.NoError(t, buildOnce())
	c := &cluster{Cluster: rig.Up(t, rig.Options{Nodes: nodes}), webRoot: t.TempDir(), current: newRelease(t, firstVersion)}
	c.keepPodLogs(t)
	t.Cleanup(func() { c.diagnose(t) })

	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig())
	require.NoError(t, err)
	require.NoError(t, rest.LoadTLSFiles(config)) // Otherwise the client goes on reading them after the rig has gone.
	config.Dial, config.QPS = c.DialContext, -1
	c.api, err = client.New(config, client.Options{})
	require.NoError(t, err)

	web := &httptest.Server{Config: &http.Server{Handler: http.FileServer(http.Dir(c.webRoot))}}
	web.Listener, err = c.Listen()
	require.NoError(t, err)
	web.Start()
	t.Cleanup(func() { web.CloseClientConnections(); web.Close() })
	c.webURL = web.URL

	c.create(t, "---\n{apiVersion: v1, kind: Namespace, metadata: {name: restricted, labels: {pod-security.kubernetes.io/enforce: restricted}}}")
	c.createForeignCRDs(t)
	c.kubectl(t, "wait", "crd", "--all", "--for=condition=Established", "--timeout="+patience.String())
	c.harvester = onrig.Start(t, c.Cluster, c.api, firstVersion)
	c.load(t, c.Nodes, c.current.nodeImages()...)
	c.awaitReported(t, c.current.nodeImages())
	return c
}

// awaitReported waits until every node's status lists the images, as in a cluster that has been
// running for a while. A kubelet looks at its images only every 30 seconds.
func (c *cluster) awaitReported(t *testing.T, images []repotest.Image) {
	t.Helper()
	eventually(t, func() error {
		for _, node := range c.nodes(t) {
			for _, image := range images {
				if !slices.ContainsFunc(node.Status.Images, func(listed corev1.ContainerImage) bool { return slices.Contains(listed.Names, image.Name) }) {
					return fmt.Errorf("%s does not report %s", node.Name, image.Name)
				}
			}
		}
		return nil
	})
}

// createForeignCRDs creates the schemas of Harvester, Rancher and Longhorn. A kind gets its minimal
// CRD unless upstream's data has the real one.
func (c *cluster) createForeignCRDs(t *testing.T) {
	t.Helper()
	var files []string
	if upstream := testkit.UpstreamData("crds"); upstream != "" {
		var err error
		files, err = filepath.Glob(filepath.Join(upstream, "*.yaml"))
		require.NoError(t, err)
		require.NotEmpty(t, files, "no CRDs under %s", upstream)
	}
	for _, file := range append(files, filepath.Join(projectRoot, "orchestrator/testdata/crds/minimal.yaml")) {
		if strings.HasSuffix(file, "_upgradeplans.yaml") { // The chart installs this CRD.
			continue
		}
		crds, err := standin.Parse(string(readFile(t, file)))
		require.NoError(t, err)
		for _, crd := range crds {
			require.NoError(t, client.IgnoreAlreadyExists(c.api.Create(t.Context(), crd)), file)
		}
	}
}

// scenario runs a subtest on the shared cluster.
func (c *cluster) scenario(t *testing.T, name string, test func(*cluster, *testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		if c.broken {
			t.Skip("an earlier scenario failed on this cluster")
		}
		t.Cleanup(func() { c.broken = t.Failed() })
		test(c, t)
	})
}

// installManager loads our image onto the nodes and installs the chart.
func (c *cluster) installManager(t *testing.T) {
	t.Helper()
	require.NoError(t, c.Import(t.Context(), imageArchive()))
	c.helm(t, "install")
}

// helm lowers jobBackoffLimit, because the default six retries of a failing Job take ten minutes.
func (c *cluster) helm(t *testing.T, verb string, flags ...string) {
	t.Helper()
	c.run(t, append([]string{"helm", verb, "upgrade-repo", "../chart", "--namespace", namespace, "--set", "jobBackoffLimit=1"}, flags...)...)
	c.awaitManager(t)
}

// awaitManager waits until one manager is left and the API server reaches its webhooks. A ready
// pod is not enough, because kube-proxy routes to it a moment later.
func (c *cluster) awaitManager(t *testing.T) {
	t.Helper()
	c.awaitRollout(t, namespace, "deployment/upgrade-manager")
	eventually(t, func() error {
		if pods := c.kubectl(t, "-n", namespace, "get", "pods", "-l", "app.kubernetes.io/name=upgrade-manager", "-o", "name"); strings.Contains(pods, "\n") {
			return errors.New("several managers run: " + pods)
		}
		_, err := rig.Output(c.kubectlWith(t, planManifest("probe", "", "version: absent"), "create", "-f", "-"))
		require.Error(t, err, "admission let a plan for a missing Version through")
		if strings.Contains(err.Error(), "spec.version") {
			return nil
		}
		return err
	})
}

// load puts images on nodes, as an installation or a pull would have.
func (c *cluster) load(t *testing.T, nodes []string, images ...repotest.Image) {
	t.Helper()
	archive := repotest.Archive{Images: images}.Tar()
	for _, node := range nodes {
		cmd := c.NodeCommand(t.Context(), node, "ctr", "images", "import", "--local", "--no-unpack", "-")
		cmd.Stdin = bytes.NewReader(archive)
		output(t, cmd)
	}
}

func (c *cluster) run(t *testing.T, args ...string) string {
	t.Helper()
	return output(t, c.Command(t.Context(), args...))
}

func (c *cluster) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return c.run(t, append([]string{"kubectl"}, args...)...)
}

// create passes the documents to one `kubectl create`.
func (c *cluster) create(t *testing.T, documents ...string) {
	t.Helper()
	output(t, c.kubectlWith(t, strings.Join(documents, "\n---\n"), "create", "-f", "-"))
}

func (c *cluster) kubectlWith(t *testing.T, input string, args ...string) *exec.Cmd {
	cmd := c.Command(t.Context(), append([]string{"kubectl"}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	return cmd
}

func (c *cluster) awaitRollout(t *testing.T, namespace, workload string) {
	t.Helper()
	c.kubectl(t, "-n", namespace, "rollout", "status", workload, "--timeout="+patience.String())
}

// fetch downloads a URL on the cluster's network, and retries until that succeeds.
func (c *cluster) fetch(t *testing.T, url string) (body []byte) {
	t.Helper()
	eventually(t, func() (err error) {
		body, err = c.Command(t.Context(), "curl", "--fail", "--silent", "--show-error", "--path-as-is", "--max-time", "30", url).CombinedOutput()
		if err != nil {
			return errors.New(url + ": " + string(body))
		}
		return nil
	})
	return body
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := rig.Output(cmd)
	require.NoError(t, err)
	return out
}

// eventually retries check until it passes, and fails with its last error.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	limit := patience
	if deadline, set := t.Deadline(); set {
		// go test's own timeout would end the run without the diagnostics.
		limit = min(limit, time.Until(deadline)-20*time.Second)
	}
	var last error
	_ = wait.PollUntilContextTimeout(t.Context(), pollInterval, limit, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	require.NoError(t, last, "the check still failed after %s", limit.Round(time.Second))
}

func writeFile(t *testing.T, path string, data []byte) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, data, 0o644))
}
