package auth_test

import (
	"bytes"
	"encoding/base64"
	"log/slog"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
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
	file := servertest.WriteTemp(t, "htpasswd", []byte("\ufeff# users\r\n"+userLine(t, "node", "s3cret")+"md5:$apr1$salt$.GqjPUFN/bZBc8acjwZ.4/:a comment"))
	s := servertest.Start(t, server.Config{HtpasswdFile: file, Logger: slog.New(slog.NewTextHandler(&logs, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	for _, path := range []string{"/", servertest.Squashfs, servertest.ShellManifest, "/api/v1/status", "/metrics", "/version.yaml", "/charts/", "/api/v1/programs", "/api/v1/upgrade-path?from=v1.7.1", "/healthz/../metrics"} {
		for _, wrong := range [][]string{nil, basic("node:guess"), basic("other:s3cret")} {
			got := s.Get(path, wrong...)
			assert.Equal(t, http.StatusUnauthorized, got.Status, path)
			assert.Contains(t, got.Header.Get("WWW-Authenticate"), "Basic")
		}
		assert.Equal(t, http.StatusOK, s.Get(path, basic("node:s3cret")...).Status, path)
	}
	assert.Equal(t, http.StatusOK, s.Get(servertest.Squashfs, basic("md5:open")...).Status)
	assert.Equal(t, "UNAUTHORIZED", servertest.ErrorCode(t, s.Get("/v2/")))
	for _, path := range []string{"/healthz", "/readyz", "/readyz/registry"} {
		s.AwaitStatus(path, http.StatusOK)
	}

	require.NoError(t, os.WriteFile(file, []byte(userLine(t, "node", "changed")), 0o600))
	assert.Equal(t, http.StatusUnauthorized, s.Get(servertest.Squashfs, basic("node:s3cret")...).Status)
	assert.Equal(t, http.StatusOK, s.Get(servertest.Squashfs, basic("node:changed")...).Status)
	s.Close()
	assert.NotContains(t, logs.String(), "s3cret")
}

func TestABadPasswordFileIsRefusedWithoutQuotingIt(t *testing.T) {
	for content, message := range map[string]string{
		"\nnode:s3cret\n": "line 2 is not user:hash", "# nobody\n": "names no user", "cut:$apr1$salt$.GqjPUFN/bZB": "line 1 is not user:hash",
	} {
		_, err := server.New(server.Config{
			Releases: []server.Release{servertest.OpenRelease(t, repotest.SampleISO())}, HtpasswdFile: servertest.WriteTemp(t, "htpasswd", []byte(content)),
		})
		require.ErrorContains(t, err, message)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func TestCredentialsKeepEveryCharacter(t *testing.T) {
	for _, c := range []struct{ name, user, password, lookalike string }{
		{"no-break space", "node\u00a0one", "pass\u00a0word", "node one"},
		{"zero-width space", "node\u200bone", "pass\u200bword", "nodeone"},
		{"leading no-break space", "\u00a0node", "\u00a0password\u00a0", "node"},
		{"Latin-1", "n\xf6de", "pass\xf6word", "nöde"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := servertest.Start(t, server.Config{HtpasswdFile: servertest.WriteTemp(t, "htpasswd", []byte(userLine(t, c.user, c.password)))})
			assert.Equal(t, http.StatusOK, s.Get(servertest.Squashfs, basic(c.user+":"+c.password)...).Status)
			assert.Equal(t, http.StatusUnauthorized, s.Get(servertest.Squashfs, basic(c.lookalike+":"+c.password)...).Status)
			assert.Equal(t, http.StatusUnauthorized, s.Get(servertest.Squashfs, basic(c.user+":pass word")...).Status)
			assert.Equal(t, http.StatusUnauthorized, s.Get(servertest.Squashfs, basic(c.user+":password")...).Status)
		})
	}
}
