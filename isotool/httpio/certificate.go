package httpio

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
)

// CertificateAdvice returns the next step for a server's certificate that no further authority
// would make acceptable. It returns "" for one from an unknown authority, and for any other error.
func CertificateAdvice(err error) string {
	if wrongName, ok := errors.AsType[x509.HostnameError](err); ok {
		if certificate := wrongName.Certificate; len(certificate.DNSNames)+len(certificate.IPAddresses) == 0 {
			return fmt.Sprintf("the certificate lacks the name %s, so issue one that has it as a subjectAltName", wrongName.Host)
		}
		return fmt.Sprintf("the certificate lacks the name %s, so use a name that it has, or issue one with that subjectAltName", wrongName.Host)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return "check this machine's clock, or renew the certificate"
	} else if ok {
		return "have the server's certificate issued again"
	}
	return ""
}

// loadClientCertificate reads a PEM certificate and its key. Without a keyFile, certFile holds both.
func loadClientCertificate(certFile, keyFile string) (*tls.Certificate, error) {
	var contents [2][]byte
	for i, file := range []string{certFile, cmp.Or(keyFile, certFile)} {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("%s: cannot read the client certificate or its key: %w", file, readerr.WithoutPath(err))
		}
		contents[i] = bytes.Map(keepPEM, data)
	}
	certificate, err := tls.X509KeyPair(contents[0], contents[1])
	if err != nil {
		return nil, fmt.Errorf("%s: not a usable client certificate: %w; give it and its own key in PEM, with no passphrase", certFile, err)
	}
	return &certificate, nil
}
