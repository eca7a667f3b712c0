//go:build integration

package nodejob

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestBootstrap runs the script with this machine's bash and curl, against a mirror that has TLS
// and a password.
func TestBootstrap(t *testing.T) {
	const (
		password = `pa"ss \ $(HOME) 'wörd:`
		served   = "#!/bin/sh\n[ \"$1\" = --version ] && exit\nprintf 'ran with %s|' \"$ISOTOOL_PASSWORD\" \"$@\"\nexit 3\n"
	)
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, served)
	}))
	web.Config.ErrorLog = log.New(io.Discard, "", 0)
	web.StartTLS()
	defer web.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}), 0o600))

	bootstrap := func(mirror Mirror, expected string) (printed, termination string, exitCode int) {
		pod := t.TempDir()
		for _, dir := range []string{programDir, secretDir, "dev"} {
			require.NoError(t, os.MkdirAll(filepath.Join(pod, dir), 0o700))
		}
		secret, err := mirror.secretData()
		require.NoError(t, err)
		for key, value := range secret {
			require.NoError(t, os.WriteFile(filepath.Join(pod, secretDir, key), value, 0o400))
		}
		cmd := exec.CommandContext(t.Context(), "bash", "-c", bootstrapScript, "bootstrap", pod, web.URL, digest.FromString(expected).Encoded(), "a $b")
		cmd.Env = []string{}
		output, _ := cmd.CombinedOutput()
		message, _ := os.ReadFile(filepath.Join(pod, "dev/termination-log"))
		return string(output), string(message), cmd.ProcessState.ExitCode()
	}

	good := Mirror{CAFile: ca, Username: "stager", Password: password}
	printed, _, exitCode := bootstrap(good, served)
	assert.Contains(t, printed, "ran with "+password+"|ran with a $b|")
	assert.Equal(t, 3, exitCode)

	for cause, test := range map[string]struct {
		mirror   Mirror
		expected string
	}{
		"so it was not run": {good, "another program"},
		"401":               {Mirror{CAFile: ca, Username: "stager", Password: "wrong"}, served},
		"certificate":       {Mirror{Username: "stager", Password: password}, served},
	} {
		printed, termination, exitCode := bootstrap(test.mirror, test.expected)
		assert.NotContains(t, printed, "ran with", cause)
		assert.Contains(t, termination, cause)
		assert.Equal(t, exitBootstrap, exitCode, cause)
	}
}
