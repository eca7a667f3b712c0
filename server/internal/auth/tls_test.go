package auth_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

// writeCertificate writes a new key and its certificate to one file, and returns a pool that trusts it.
func writeCertificate(t *testing.T, path string, written time.Time) *x509.CertPool {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	require.NoError(t, os.WriteFile(path, text, 0o600))
	require.NoError(t, os.Chtimes(path, written, written))
	pool := x509.NewCertPool()
	require.True(t, pool.AppendCertsFromPEM(text))
	return pool
}

func TestACertificateIsReloaded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tls.pem")
	first := writeCertificate(t, path, time.Unix(1000, 0))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	handler, ended := servertest.New(t, server.Config{CertFile: path, KeyFile: path}), make(chan error)
	go func() { ended <- handler.Serve(ctx, listener) }()
	trusts := func(pool *x509.CertPool) bool {
		conn, err := tls.Dial("tcp", listener.Addr().String(), &tls.Config{RootCAs: pool})
		return err == nil && conn.Close() == nil
	}

	assert.True(t, trusts(first))
	require.NoError(t, os.WriteFile(path, []byte("half written"), 0o600))
	assert.True(t, trusts(first))
	second := writeCertificate(t, path, time.Unix(2000, 0))
	assert.True(t, trusts(second))
	assert.False(t, trusts(first))
	stop()
	assert.NoError(t, <-ended)
}
