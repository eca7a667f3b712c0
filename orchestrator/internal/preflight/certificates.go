package preflight

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	apiServerPort    = "6443"
	handshakeTimeout = 10 * time.Second
)

// Dialer opens a TCP connection.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// Expiry is the certificate that expires first among those the API servers present.
type Expiry struct {
	Address  string
	Subject  string
	NotAfter time.Time
}

// Check fails if the certificate has fewer than the given days left.
func (e Expiry) Check(days int) error {
	if !e.NotAfter.Before(time.Now().AddDate(0, 0, days)) {
		return nil
	}
	return fmt.Errorf("the certificate %q of the API server at %s expires on %s, in less than %d days; rotate the RKE2 certificates first",
		e.Subject, e.Address, e.NotAfter.UTC().Format(time.DateOnly), days)
}

// EarliestExpiry shakes hands with every ready API server. It fails only if none answers.
func EarliestExpiry(ctx context.Context, reader client.Reader, dial Dialer) (Expiry, error) {
	addresses, err := apiServerAddresses(ctx, reader)
	if err != nil {
		return Expiry{}, err
	}
	var earliest Expiry
	lastErr := errors.New("the Service default/kubernetes has no ready IPv4 endpoint")
	for _, address := range addresses {
		chain, err := presentedChain(ctx, dial, address)
		if err != nil {
			lastErr = err
		}
		for _, certificate := range chain {
			if earliest.Address == "" || certificate.NotAfter.Before(earliest.NotAfter) {
				earliest = Expiry{Address: address, Subject: certificate.Subject.CommonName, NotAfter: certificate.NotAfter}
			}
		}
	}
	if earliest.Address == "" {
		return Expiry{}, fmt.Errorf("no API server showed a certificate: %w", lastErr)
	}
	return earliest, nil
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
		for _, ip := range ReadyAddresses(slice) {
			addresses = append(addresses, net.JoinHostPort(ip, apiServerPort))
		}
	}
	return addresses, nil
}

// ReadyAddresses lists the addresses in the slice that take traffic.
func ReadyAddresses(slice discoveryv1.EndpointSlice) []string {
	var addresses []string
	for _, endpoint := range slice.Endpoints {
		if ready := endpoint.Conditions.Ready; ready == nil || *ready {
			addresses = append(addresses, endpoint.Addresses...)
		}
	}
	return addresses
}

func presentedChain(ctx context.Context, dial Dialer, address string) ([]*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(raw, &tls.Config{InsecureSkipVerify: true}) //nolint:gosec // Only dates are read, expired ones too; nothing is sent.
	defer conn.Close()
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	return conn.ConnectionState().PeerCertificates, nil
}
