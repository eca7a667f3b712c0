package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
)

var awkwardPasswords = []string{"no\u00a0break", "\u00a0around\u00a0", "zero\u200bwidth", "mark\ufeffinside", "two  spaces", "zürich€"}

func writeTemp(t *testing.T, name, content string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
	return file
}

// savedWithMarks returns text as an editor, Notepad and PowerShell save it.
func savedWithMarks(t *testing.T, text string) []string {
	t.Helper()
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text + "\r\n")
	require.NoError(t, err)
	return []string{text, text + "\n", "\ufeff" + text + "\r\n", utf16}
}

func TestAPasswordFileKeepsEveryCharacter(t *testing.T) {
	sent := func(content string) (password string) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, password, _ = r.BasicAuth()
			w.WriteHeader(http.StatusForbidden)
		}))
		defer server.Close()
		runIsotool(t, "ls", server.URL+"/a.iso", "--username", "admin", "--password-file", writeTemp(t, "password", content))
		return password
	}
	for _, password := range append(awkwardPasswords, "ends\x1a") {
		for _, content := range savedWithMarks(t, password) {
			assert.Equal(t, password, sent(content))
		}
	}
	assert.Equal(t, "z\xfcrich", sent("z\xfcrich\n"), "bytes that are not UTF-8 are sent as they are")
}

func TestMergeKeepsEveryCharacterOfStoredPasswords(t *testing.T) {
	for _, password := range awkwardPasswords {
		for _, content := range savedWithMarks(t, "configs:\n  depot.example:\n    auth:\n      password: \""+password+"\"") {
			got := runIsotool(t, "mirror-config", "http://mirror.example", "--merge", writeTemp(t, "registries.yaml", content))
			require.Equal(t, cli.ExitDone, got.code, got.stderr)
			var merged struct {
				Configs map[string]struct{ Auth struct{ Password string } }
			}
			require.NoError(t, yaml.Unmarshal([]byte(got.stdout), &merged))
			assert.Equal(t, password, merged.Configs["depot.example"].Auth.Password)
		}
	}
}

func TestMergeRefusesWhatItWouldMisread(t *testing.T) {
	for content, cause := range map[string]string{
		"mirrors:\n\u00a0\u00a0quay.io:\n\u00a0\u00a0\u00a0\u00a0endpoint: [x]\n": "line 2: .* invisible",
		"mirrors:\n  quay\u200b.io:\n    endpoint: [x]\n":                         "line 2: .* invisible",
		"configs: {a: {auth: {password: z\xfcrich}}}\n":                           "save it as UTF-8",
	} {
		got := runIsotool(t, "mirror-config", "http://mirror.example", "--merge", writeTemp(t, "registries.yaml", content))
		assert.Equal(t, cli.ExitFailed, got.code)
		assert.Regexp(t, cause, got.stderr)
		assert.Empty(t, got.stdout)
	}
}
