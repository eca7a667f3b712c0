package httpio

import (
	"crypto/tls"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestCAFileAsUsersSaveIt(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	_, err := GetDocument(t.Context(), nil, server.URL, 100)
	require.ErrorAs(t, err, new(*tls.CertificateVerificationError))

	clientFor := func(content string) (*http.Client, error) {
		name := filepath.Join(t.TempDir(), "ca.crt")
		require.NoError(t, os.WriteFile(name, []byte(content), 0o644))
		return NewClient(ClientOptions{CAFile: name})
	}
	clean := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for name, saved := range map[string]string{
		"clean":                      clean,
		"DER":                        string(server.Certificate().Raw),
		"BOM and CRLF":               "\ufeff" + crlf,
		"UTF-16":                     utf16,
		"joined after another file":  "# first file\n\ufeff" + crlf,
		"Latin-1 comment":            "# Autorit\xe9 de certification\n" + clean,
		"pasted with no-break space": strings.ReplaceAll(clean, "\n", "\u00a0\n"),
	} {
		client, err := clientFor(saved)
		require.NoError(t, err, name)
		_, err = GetDocument(t.Context(), client, server.URL, 100)
		assert.NoError(t, err, name)
	}

	_, err = clientFor("nonsense")
	assert.ErrorContains(t, err, "holds no PEM certificate")
}
