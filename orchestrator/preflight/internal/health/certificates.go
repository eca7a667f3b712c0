package health

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

const (
	apiServerPort    = "6443"
	handshakeTimeout = 10 * time.Second
	reachServers     = "run this from a host that reaches port " + apiServerPort + " of each management node"
)

// certificates fails if a certificate of a ready API server expires soon. It follows
// validator.go:821-856, which passes over a server that does not answer; here that is a warning.
func (c *Checker) certificates(ctx context.Context) finding.Check {
	addresses, err := apiServerAddresses(ctx, c.reader)
	if err != nil {
		return finding.Unreadable(err)
	}
	var earliest *x509.Certificate
	var server string
	var silent []string
	lastErr := errors.New("the Service default/kubernetes has no ready IPv4 endpoint")
	// The servers are asked together, because a firewall makes each of them take the whole timeout.
	chains, errs := make([][]*x509.Certificate, len(addresses)), make([]error, len(addresses))
	var group sync.WaitGroup
	for i, address := range addresses {
		group.Go(func() { chains[i], errs[i] = c.readCertificates(ctx, address) })
	}
	group.Wait()
	for i, address := range addresses {
		if errs[i] != nil {
			lastErr, silent = errs[i], append(silent, address)
		}
		for _, certificate := range chains[i] {
			if earliest == nil || certificate.NotAfter.Before(earliest.NotAfter) {
				earliest, server = certificate, address
			}
		}
	}
	if earliest == nil {
		check := finding.Unreadable(fmt.Errorf("no API server showed a certificate: %w", lastErr))
		if len(addresses) > 0 {
			check.Next = reachServers
		}
		return check
	}
	date, days := earliest.NotAfter.UTC().Format(time.DateOnly), c.options.MinCertDays
	if earliest.NotAfter.Before(time.Now().AddDate(0, 0, days)) {
		return finding.Failed(fmt.Sprintf("the certificate %q of the API server at %s expires on %s, in less than %d days", earliest.Subject.CommonName, server, date, days),
			"rotate the RKE2 certificates first", server)
	}
	message := fmt.Sprintf("%d of %d API servers answered, and their first certificate to expire does so on %s", len(addresses)-len(silent), len(addresses), date)
	if len(silent) > 0 {
		return finding.Warned(message+"; no answer came from "+namelist.Join(silent), reachServers, silent...)
	}
	return finding.Passed("%s", message)
}

func apiServerAddresses(ctx context.Context, reader client.Reader) ([]string, error) {
	var list discoveryv1.EndpointSliceList
	err := reader.List(ctx, &list, client.InNamespace(metav1.NamespaceDefault), client.MatchingLabels{discoveryv1.LabelServiceName: "kubernetes"})
	if err != nil {
		return nil, fmt.Errorf("list the API servers' endpoints: %w", err)
	}
	var addresses []string
	for _, slice := range list.Items {
		if slice.AddressType != discoveryv1.AddressTypeIPv4 {
			continue
		}
		for _, ip := range harvester.ReadyAddresses(slice) {
			addresses = append(addresses, net.JoinHostPort(ip, apiServerPort))
		}
	}
	return addresses, nil
}

// readCertificates returns the chain that the server presents in a TLS handshake.
func (c *Checker) readCertificates(ctx context.Context, address string) ([]*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := c.options.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(raw, &tls.Config{InsecureSkipVerify: true}) //nolint:gosec // An expired certificate must be readable too, and no data is sent.
	defer conn.Close()
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	return conn.ConnectionState().PeerCertificates, nil
}
