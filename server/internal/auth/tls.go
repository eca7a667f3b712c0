package auth

import (
	"crypto/tls"
	"fmt"
	"log/slog"
)

// LoadTLSConfig returns a configuration that serves the PEM certificate and key in the given files.
func LoadTLSConfig(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	certificate, err := newReloader(log, func() (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("%s and %s: %w; give a PEM certificate and its unencrypted key", certFile, keyFile, err)
		}
		return &pair, nil
	}, certFile, keyFile)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate.get(), nil },
	}, nil
}
