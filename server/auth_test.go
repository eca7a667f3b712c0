package server_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

func userLine(t *testing.T, user, password string) string {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	require.NoError(t, err)
	return user + ":" + string(hash) + "\r\n"
}

func basic(credentials string) []string {
	return []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))}
}

func TestPasswordsGuardAllButHealth(t *testing.T) {
	var logs bytes.Buffer
	// The second line is `openssl passwd -apr1 -salt salt open`, the form that htpasswd defaults to.
	file := writeTemp(t, "htpasswd", []byte("\ufeff# users\r\n"+userLine(t, "node", "s3cret")+"md5:$apr1$salt$.GqjPUFN/bZBc8acjwZ.4/:a comment"))
	s := serving(t, server.Config{HtpasswdFile: file, Logger: slog.New(slog.NewTextHandler(&logs, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	for _, path := range []string{"/", squashfs, shellManifest, "/api/v1/status", "/metrics", "/version.yaml", "/charts/", "/healthz/../metrics"} {
		for _, wrong := range [][]string{nil, basic("node:guess"), basic("other:s3cret")} {
			got := s.get(path, wrong...)
			assert.Equal(t, http.StatusUnauthorized, got.status, path)
			assert.Contains(t, got.header.Get("WWW-Authenticate"), "Basic")
		}
		assert.Equal(t, http.StatusOK, s.get(path, basic("node:s3cret")...).status, path)
	}
	assert.Equal(t, http.StatusOK, s.get(squashfs, basic("md5:open")...).status)
	assert.Equal(t, "UNAUTHORIZED", errorCodeOf(t, s.get("/v2/")))
	for _, path := range []string{"/healthz", "/readyz", "/readyz/registry"} {
		s.awaitStatus(path, http.StatusOK)
	}

	require.NoError(t, os.WriteFile(file, []byte(userLine(t, "node", "changed")), 0o600))
	assert.Equal(t, http.StatusUnauthorized, s.get(squashfs, basic("node:s3cret")...).status)
	assert.Equal(t, http.StatusOK, s.get(squashfs, basic("node:changed")...).status)
	s.Close()
	assert.NotContains(t, logs.String(), "s3cret")
}

func TestABadPasswordFileIsRefusedWithoutQuotingIt(t *testing.T) {
	for content, message := range map[string]string{
		"\nnode:s3cret\n": "line 2 is not user:hash", "# nobody\n": "names no user", "cut:$apr1$salt$.GqjPUFN/bZB": "line 1 is not user:hash",
	} {
		_, err := server.New(server.Config{
			Releases: []server.Release{releaseAt(t, repotest.SampleISO())}, HtpasswdFile: writeTemp(t, "htpasswd", []byte(content)),
		})
		require.ErrorContains(t, err, message)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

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
	handler, ended := newServer(t, server.Config{CertFile: path, KeyFile: path}), make(chan error)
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
