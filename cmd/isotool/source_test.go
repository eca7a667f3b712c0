package main

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestServerErrorsGetAdviceAboutFlagsAndVerbs(t *testing.T) {
	image, err := os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	wholeFileOnly := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(image) })
	plain, untrusted := httptest.NewServer(wholeFileOnly), httptest.NewUnstartedServer(wholeFileOnly)
	defer plain.Close()
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()

	for _, test := range []struct {
		args   []string
		code   int
		advice string
	}{
		{[]string{"ls", plain.URL + "/a.iso"}, cli.ExitFailed, "download the ISO with `isotool fetch` first"},
		{[]string{"diff", plain.URL, repotest.SampleISO()}, cli.ExitFailed, "give the URL that `isotool serve` prints"},
		{[]string{"ls", untrusted.URL + "/a.iso"}, cli.ExitFailed, "give the server's CA with --ca-file"},
		{[]string{"fetch", untrusted.URL + "/a.iso", t.TempDir()}, cli.ExitFailed, "give the server's CA with --ca-file"},
		{[]string{"fetch", untrusted.URL + "/version.yaml", t.TempDir()}, cli.ExitFailed, "give the server's CA with --ca-file"},
		{[]string{"fetch", t.TempDir(), t.TempDir()}, cli.ExitFailed, "give a version.yaml or the URL of an ISO"},
		{[]string{"fetch", "absent.yaml", t.TempDir()}, cli.ExitUsage, "neither an http(s) URL nor a version.yaml"},
	} {
		got := runIsotool(t, test.args...)
		assert.Equal(t, test.code, got.code, got.stderr)
		assert.Equal(t, 1, strings.Count(got.stderr, test.advice), got.stderr)
	}
}

func TestPasswordsKeepEveryCharacter(t *testing.T) {
	const password = "\u00a0hun\u200bter 2\u00e9"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, got, _ := r.BasicAuth(); got != password {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.ServeFile(w, r, repotest.SampleISO())
	}))
	defer server.Close()
	location := server.URL + "/a.iso"
	file := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(file, []byte(password+"\r\n"), 0o600))
	inURL := strings.Replace(location, "://", "://"+url.UserPassword("admin", password).String()+"@", 1)

	assert.Empty(t, runIsotool(t, "ls", inURL).stderr)
	assert.Empty(t, runIsotool(t, "ls", location, "--username", "admin", "--password-file", file).stderr)
	t.Setenv(cli.PasswordVariable, password)
	assert.Empty(t, runIsotool(t, "ls", location, "--username", "admin").stderr)
}
