//go:build compat && integration

package compat

import (
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// isoURL is never fetched: the importer's stand-in supplies the sample ISO.
const isoURL = "http://127.0.0.1:1/harvester.iso"

// cluster is a simulated cluster of two nodes that the built programs can work with.
//
// They read the API servers' certificates from port 6443 of the addresses in an EndpointSlice, and
// Kubernetes allows no loopback address there. So the cluster has no such slice, and a proxy
// answers with one that leads to a listener of ours.
type cluster struct {
	*simcluster.Cluster
	t           *testing.T
	apiServerIP string
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{Cluster: simcluster.New(t, 2), t: t, apiServerIP: fmt.Sprintf("127.64.%d.%d", rand.N(256), 1+rand.N(254))}
	require.NoError(t, c.Client.DeleteAllOf(t.Context(), &discoveryv1.EndpointSlice{}, client.InNamespace("default")))
	listener, err := net.Listen("tcp", c.apiServerIP+":6443")
	require.NoError(t, err)
	certificate := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.NotFoundHandler()}}
	certificate.StartTLS()
	t.Cleanup(certificate.Close)
	c.Animate()
	return c
}

// connect returns a session of upgrade-manager in which $CLUSTER leads, through the proxy, to
// the server of a kubeconfig.
func (c *cluster) connect(v version, kubeconfig string) *session {
	config, err := clientcmd.LoadFromFile(kubeconfig)
	require.NoError(c.t, err)
	entry := config.Clusters[config.Contexts[config.CurrentContext].Cluster]
	target, err := url.Parse(entry.Server)
	require.NoError(c.t, err)
	passOn := httputil.NewSingleHostReverseProxy(target)
	passOn.FlushInterval, passOn.ErrorLog = -1, log.New(io.Discard, "", 0)
	routes := http.NewServeMux()
	routes.Handle("/", passOn)
	routes.HandleFunc("GET /apis/discovery.k8s.io/v1/namespaces/default/endpointslices", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSliceList",
			"items": [{"addressType": "IPv4", "endpoints": [{"addresses": [%q]}]}]}`, c.apiServerIP)
	})
	proxy := httptest.NewServer(routes)
	c.t.Cleanup(proxy.Close)

	s := newSession(c.t, v, "upgrade-manager", c.t.TempDir())
	entry.Server = proxy.URL
	require.NoError(c.t, clientcmd.WriteToFile(*config, filepath.Join(s.dir, "kubeconfig")))
	s.variables = map[string]string{"CLUSTER": "--kubeconfig kubeconfig", "ISO": isoURL, "SUM": c.SampleSum()}
	return s
}

// startManager runs a version's manager. The pods that start from then on run that version's
// isotool, as they would with its image, and those that run already keep theirs.
func (c *cluster) startManager(v version) *harness.Server {
	link := simcluster.Isotool() + ".next"
	require.NoError(c.t, os.Symlink(v.program(c.t, "isotool"), link))
	require.NoError(c.t, os.Rename(link, simcluster.Isotool()))

	metrics, image := testkit.FreeAddress(c.t), "example.test/upgrade-repo:next"
	if v.commit != "" {
		image = "example.test/upgrade-repo:released"
	}
	cmd := c.connect(v, c.ManagerKubeconfig()).command(
		"run $CLUSTER --leader-elect=false --health-listen= --metrics-listen " + metrics + " --image " + image + " --repo-url " + c.RepoURL())
	cmd.Env = append(cmd.Env, "ENABLE_WEBHOOKS=false")
	return &harness.Server{Process: harness.Start(c.t, cmd), Address: metrics, URL: "http://" + metrics}
}

// awaitJob waits until the named Job, "TYPE" or "TYPE NODE", has started.
func (c *cluster) awaitJob(name string) {
	c.t.Helper()
	c.Await("up", func(status upgradeplan.Status) bool {
		require.False(c.t, status.CurrentPhase.Terminal(), "the plan ended before the Job %s: %s", name, status.Detail())
		return c.Observed().Job(name) != nil
	})
}

func jobFate(name string, fate simcluster.Fate) simcluster.Script {
	return simcluster.Script{Jobs: map[string]simcluster.Fate{name: fate}}
}
