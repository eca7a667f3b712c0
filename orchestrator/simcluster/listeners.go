//go:build integration || bench

package simcluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
)

// apiServerIP is the address in the API servers' EndpointSlice, where Kubernetes forbids
// loopback addresses. No packet goes to it, because Dial redirects it.
const apiServerIP = "192.0.2.1"

// CertificateDays is how long the API servers' certificate is still valid.
const CertificateDays = 30

const gibibyte = 1 << 30

// Kubelet is what a node's kubelet answers. The zero value is a healthy node with an empty disk.
type Kubelet struct {
	Silent bool
	// UsedGiB is the space in use on a disk of 100 GiB.
	UsedGiB   int64
	Threshold int
	// Summary replaces the answer of /stats/summary.
	Summary string
}

func (c *Cluster) listen() {
	certificate, err := apiServerCertificate()
	require.NoError(c.t, err)
	c.apiTLS = httptest.NewUnstartedServer(http.NotFoundHandler())
	c.apiTLS.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	c.apiTLS.StartTLS()

	c.kubelet = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		_, _ = io.WriteString(w, c.observed.logs[filepath.Base(filepath.Dir(r.URL.Path))])
	}))
	c.proxy = c.newProxy(shared.ManagerConfig)
	c.t.Cleanup(c.apiTLS.Close)
	c.t.Cleanup(c.kubelet.Close)
}

var apiServerCertificate = sync.OnceValues(func() (tls.Certificate, error) {
	chain, key, err := certutil.GenerateSelfSignedCertKeyWithOptions(certutil.SelfSignedCertKeyOptions{Host: "kube-apiserver", MaxAge: CertificateDays * 24 * time.Hour})
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(chain, key)
})

// newProxy passes requests to the API server as the given user, and counts them. It
// answers for the kubelets itself, because the API server refuses to proxy to a loopback address.
func (c *Cluster) newProxy(user *rest.Config) *httptest.Server {
	target, err := url.Parse(user.Host)
	require.NoError(c.t, err)
	transport, err := rest.TransportFor(user)
	require.NoError(c.t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.FlushInterval, proxy.ErrorLog = transport, -1, stdlog.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.StatusCode == http.StatusForbidden && user == shared.ManagerConfig {
			c.t.Errorf("the chart does not let the manager %s %s", response.Request.Method, response.Request.URL.Path)
		}
		return nil
	}
	routes := http.NewServeMux()
	routes.Handle("/", proxy)
	routes.HandleFunc("GET /api/v1/nodes/{node}/proxy/{path...}", c.answerAsKubelet)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.observe(func(o *Observed) { o.Requests++ })
		if refuse := c.currentScript().Refuse; refuse != nil {
			if code := refuse(r); code != 0 {
				http.Error(w, "refused by the test", code)
				return
			}
		}
		routes.ServeHTTP(w, r)
	}))
	c.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

func (c *Cluster) answerAsKubelet(w http.ResponseWriter, r *http.Request) {
	var kubelet Kubelet
	if answer := c.currentScript().Kubelet; answer != nil {
		kubelet = answer(r.PathValue("node"))
	}
	switch {
	case kubelet.Silent:
		http.Error(w, "connection refused", http.StatusServiceUnavailable)
	case r.PathValue("path") == "configz":
		fmt.Fprintf(w, `{"kubeletconfig":{"imageGCHighThresholdPercent":%d}}`, cmp.Or(kubelet.Threshold, 85))
	case kubelet.Summary != "":
		_, _ = io.WriteString(w, kubelet.Summary)
	default:
		used, capacity := kubelet.UsedGiB*gibibyte, int64(100*gibibyte)
		fmt.Fprintf(w, `{"node":{"fs":{"usedBytes":%d,"availableBytes":%d,"capacityBytes":%d}}}`, used, capacity-used, capacity)
	}
}

// ManagerConfig connects with the rights that the chart gives the manager.
func (c *Cluster) ManagerConfig() *rest.Config { return &rest.Config{Host: c.proxy.URL, QPS: -1} }

// ManagerKubeconfig is ManagerConfig as a file.
func (c *Cluster) ManagerKubeconfig() string { return c.kubeconfig(c.proxy.URL) }

// AdminKubeconfig writes a kubeconfig with every right.
func (c *Cluster) AdminKubeconfig() string { return c.kubeconfig(c.newProxy(shared.AdminConfig).URL) }

func (c *Cluster) kubeconfig(server string) string {
	path := filepath.Join(c.t.TempDir(), "kubeconfig")
	const format = "clusters: [{name: sim, cluster: {server: %q}}]\ncontexts: [{name: sim, context: {cluster: sim}}]\ncurrent-context: sim\n"
	require.NoError(c.t, os.WriteFile(path, fmt.Appendf(nil, format, server), 0o600))
	return path
}

// CertificateAddress is the address of the listener that presents the API servers' certificate.
func (c *Cluster) CertificateAddress() string { return c.apiTLS.Listener.Addr().String() }

// Dial stands in for the network to the API servers. It connects one of their two addresses
// to the given listener on loopback, and refuses every other address without sending a packet.
func Dial(listener string) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != apiServerIP+":6443" {
			return nil, fmt.Errorf("dial %s: connection refused", address)
		}
		return new(net.Dialer).DialContext(ctx, network, listener)
	}
}
