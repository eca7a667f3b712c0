//go:build cluster

package clustertest

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/deploy/internal/standin"
	"github.com/harvester-upgrade-repo/upgrade-repo/deploy/rig"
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

// site is a Harvester cluster and the web server that its releases come from.
type site struct {
	*rig.Cluster
	api       client.Client
	harvester *standin.Harvester
	// current is the release that the cluster runs.
	current         *release
	webRoot, webURL string
	// broken is set once a scenario has failed, since the next would meet its remains.
	broken bool
}

// newSite starts a cluster on firstVersion that has nothing of ours yet.
func newSite(t *testing.T, nodes int) *site {
	t.Helper()
	require.NoError(t, buildOnce())
	s := &site{Cluster: rig.Up(t, rig.Options{Nodes: nodes}), webRoot: t.TempDir(), current: newRelease(t, firstVersion)}
	s.keepPodLogs(t)
	t.Cleanup(func() { s.diagnose(t) })

	config, err := clientcmd.BuildConfigFromFlags("", s.Kubeconfig())
	require.NoError(t, err)
	config.Dial, config.QPS = s.DialContext, -1
	s.api, err = client.New(config, client.Options{})
	require.NoError(t, err)

	web := &httptest.Server{Config: &http.Server{Handler: http.FileServer(http.Dir(s.webRoot))}}
	web.Listener, err = s.Listen()
	require.NoError(t, err)
	web.Start()
	t.Cleanup(func() { web.CloseClientConnections(); web.Close() })
	s.webURL = web.URL

	s.create(t, "---\n{apiVersion: v1, kind: Namespace, metadata: {name: restricted, labels: {pod-security.kubernetes.io/enforce: restricted}}}")
	s.kubectl(t, append([]string{"create"}, foreignCRDs(t)...)...)
	s.kubectl(t, "wait", "crd", "--all", "--for=condition=Established", "--timeout="+patience.String())
	s.harvester = standin.Start(t, s.Cluster, s.api, firstVersion)
	s.load(t, s.Nodes, s.current.nodeImages()...)
	return s
}

// foreignCRDs returns kubectl's flags for the schemas of Harvester, Rancher and Longhorn.
func foreignCRDs(t *testing.T) (flags []string) {
	t.Helper()
	minimal := filepath.Join(projectRoot, "orchestrator/testdata/crds")
	shared := os.Getenv("UPGRADE_REPO_SHARED")
	if shared == "" {
		return []string{"-f", minimal}
	}
	files, err := filepath.Glob(filepath.Join(shared, "data/crds/*.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, files, "no CRDs under %s", shared)
	for _, file := range files {
		if !strings.HasSuffix(file, "_upgradeplans.yaml") { // the chart brings ours
			flags = append(flags, "-f", file)
		}
	}
	return flags
}

// scenario runs a subtest on the shared cluster.
func (s *site) scenario(t *testing.T, name string, test func(*site, *testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		if s.broken {
			t.Skip("an earlier scenario failed on this cluster")
		}
		t.Cleanup(func() { s.broken = t.Failed() })
		test(s, t)
	})
}

// installManager is `helm install`. Six retries of a failing Job would take ten minutes.
func (s *site) installManager(t *testing.T) {
	t.Helper()
	require.NoError(t, s.Import(t.Context(), imageArchive()))
	s.helm(t, "install")
}

func (s *site) helm(t *testing.T, verb string, flags ...string) {
	t.Helper()
	s.run(t, append([]string{"helm", verb, "upgrade-repo", "../chart", "--namespace", namespace, "--set", "jobBackoffLimit=1"}, flags...)...)
	s.awaitManager(t)
}

// awaitManager waits until one manager is left and the API server reaches its webhooks. A ready
// pod is not enough, since kube-proxy follows a moment later.
func (s *site) awaitManager(t *testing.T) {
	t.Helper()
	s.awaitRollout(t, namespace, "deployment/upgrade-manager")
	eventually(t, func() error {
		if pods := s.kubectl(t, "-n", namespace, "get", "pods", "-l", "app.kubernetes.io/name=upgrade-manager", "-o", "name"); strings.Contains(pods, "\n") {
			return errors.New("several managers run: " + pods)
		}
		_, err := rig.Output(s.kubectlWith(t, planManifest("probe", "", "version: absent"), "create", "-f", "-"))
		require.Error(t, err, "admission let a plan for a missing Version through")
		if strings.Contains(err.Error(), "spec.version") {
			return nil
		}
		return err
	})
}

// load puts images on nodes, as an installation or a pull would have.
func (s *site) load(t *testing.T, nodes []string, images ...repotest.Image) {
	t.Helper()
	archive := repotest.Archive{Images: images}.Tar()
	for _, node := range nodes {
		cmd := s.NodeCommand(t.Context(), node, "ctr", "images", "import", "--local", "--no-unpack", "-")
		cmd.Stdin = bytes.NewReader(archive)
		output(t, cmd)
	}
}

func (s *site) run(t *testing.T, args ...string) string {
	t.Helper()
	return output(t, s.Command(t.Context(), args...))
}

func (s *site) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return s.run(t, append([]string{"kubectl"}, args...)...)
}

// create is one `kubectl create` of the documents.
func (s *site) create(t *testing.T, documents ...string) {
	t.Helper()
	output(t, s.kubectlWith(t, strings.Join(documents, "\n---\n"), "create", "-f", "-"))
}

func (s *site) kubectlWith(t *testing.T, input string, args ...string) *exec.Cmd {
	cmd := s.Command(t.Context(), append([]string{"kubectl"}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	return cmd
}

func (s *site) awaitRollout(t *testing.T, namespace, workload string) {
	t.Helper()
	s.kubectl(t, "-n", namespace, "rollout", "status", workload, "--timeout="+patience.String())
}

// fetch GETs a URL from the cluster's network, with its DNS, once it answers.
func (s *site) fetch(t *testing.T, url string) (body []byte) {
	t.Helper()
	eventually(t, func() (err error) {
		body, err = s.Command(t.Context(), "curl", "--fail", "--silent", "--show-error", "--path-as-is", "--max-time", "30", url).CombinedOutput()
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
	require.NoError(t, last, "still so after %s", limit.Round(time.Second))
}

func writeFile(t *testing.T, path string, data []byte) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, data, 0o644))
}
