package httpio

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
)

// loadRoots returns the system's authorities together with those in a PEM or DER file.
func loadRoots(caFile string) (*x509.CertPool, error) {
	data, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("%s: cannot read the CA file: %w", caFile, readerr.WithoutPath(err))
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	// Windows exports certificates as DER unless told otherwise.
	if certificate, err := x509.ParseCertificate(data); err == nil {
		roots.AddCert(certificate)
		return roots, nil
	}
	if !roots.AppendCertsFromPEM(bytes.Map(keepPEM, data)) {
		return nil, fmt.Errorf("%s: holds no PEM certificate; give a file with a BEGIN CERTIFICATE block", caFile)
	}
	return roots, nil
}

// keepPEM keeps line ends and printable ASCII, which is all that PEM consists of. The file's
// encoding then need not be known, and a byte order mark in the middle of two joined files
// cannot hide the second certificate.
func keepPEM(r rune) rune {
	switch {
	case r == '\r' || r == '\n':
		return '\n'
	case r >= ' ' && r <= '~':
		return r
	}
	return -1
}
