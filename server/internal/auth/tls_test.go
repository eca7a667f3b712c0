package auth_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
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

func TestACertificateIsReloaded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tls.pem")
	first := servertest.WriteCertificate(t, path, time.Unix(1000, 0))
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
	second := servertest.WriteCertificate(t, path, time.Unix(2000, 0))
	assert.True(t, trusts(second))
	assert.False(t, trusts(first))
	stop()
	assert.NoError(t, <-ended)
}
