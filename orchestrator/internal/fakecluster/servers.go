package fakecluster

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// Kubelet is what a node reports about its disk of 100 GiB.
type Kubelet struct {
	UsedGiB int
	// Threshold is left out of the kubelet's configuration when it is zero.
	Threshold int
	// Summary, if set, replaces the body of /stats/summary.
	Summary string
}

// Kubelets serves the API server's node proxy on loopback, and returns a client of it. A node
// that is not in the map does not answer.
func Kubelets(t testing.TB, nodes map[string]Kubelet) rest.Interface {
	routes := http.NewServeMux()
	for node, kubelet := range nodes {
		summary := fmt.Sprintf(`{"node": {"fs": {"usedBytes": %d, "availableBytes": %d, "capacityBytes": %d}}}`,
			int64(kubelet.UsedGiB)<<30, int64(100-kubelet.UsedGiB)<<30, int64(100)<<30)
		if kubelet.Summary != "" {
			summary = kubelet.Summary
		}
		config := `{"kubeletconfig": {}}`
		if kubelet.Threshold != 0 {
			config = fmt.Sprintf(`{"kubeletconfig": {"imageGCHighThresholdPercent": %d}}`, kubelet.Threshold)
		}
		for path, body := range map[string]string{"stats/summary": summary, "configz": config} {
			routes.HandleFunc("GET /api/v1/nodes/"+node+"/proxy/"+path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
		}
	}
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	core, err := typedcorev1.NewForConfig(&rest.Config{Host: server.URL, QPS: -1})
	require.NoError(t, err)
	return core.RESTClient()
}

// APIServers starts a TLS server on loopback for each IP address in the map, with a certificate
// that expires after that many days. The dialer that it returns sends port 6443 of each address
// to its server, and connects to nothing else.
func APIServers(t testing.TB, daysLeft map[string]int) func(ctx context.Context, network, address string) (net.Conn, error) {
	listeners := map[string]string{}
	for ip, days := range daysLeft {
		public, private, err := ed25519.GenerateKey(rand.Reader)
		require.NoError(t, err)
		template := &x509.Certificate{Subject: pkix.Name{CommonName: "kube-apiserver"}, NotAfter: time.Now().AddDate(0, 0, days)}
		certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
		require.NoError(t, err)
		server := httptest.NewUnstartedServer(http.NotFoundHandler())
		server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
		server.StartTLS()
		t.Cleanup(server.Close)
		listeners[net.JoinHostPort(ip, "6443")] = server.Listener.Addr().String()
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if listeners[address] == "" {
			return nil, fmt.Errorf("dial %s: connection refused", address)
		}
		return new(net.Dialer).DialContext(ctx, network, listeners[address])
	}
}
