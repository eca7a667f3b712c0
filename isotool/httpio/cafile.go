package httpio

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
)

// ReadCAFile returns the certificates of a PEM or DER file as plain PEM, which any TLS program
// can read. It leaves out everything else in the file, such as a private key.
func ReadCAFile(caFile string) ([]byte, error) {
	data, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("%s: cannot read the CA file: %w", caFile, readerr.WithoutPath(err))
	}
	var certificates []byte
	add := func(der []byte) {
		if _, err := x509.ParseCertificate(der); err == nil {
			certificates = append(certificates, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
		}
	}
	// Windows exports certificates as DER unless told otherwise.
	add(data)
	for block, rest := pem.Decode(bytes.Map(keepPEM, data)); block != nil; block, rest = pem.Decode(rest) {
		add(block.Bytes)
	}
	if certificates == nil {
		return nil, fmt.Errorf("%s: holds no PEM certificate; give a file with a BEGIN CERTIFICATE block", caFile)
	}
	return certificates, nil
}

// loadRoots returns the system's authorities together with those in a PEM or DER file.
func loadRoots(caFile string) (*x509.CertPool, error) {
	certificates, err := ReadCAFile(caFile)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM(certificates)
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
