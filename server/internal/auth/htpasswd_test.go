package auth

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// These are hashes of the password "open", made with openssl.
const (
	apr1Hash   = "$apr1$salt$.GqjPUFN/bZBc8acjwZ.4/"
	md5Hash    = "$1$salt$poT54lz6gSpivHvv6jHtE/"
	sha1Hash   = "{SHA}X8fji//gDKRq3YkUVGSi6vdZ1cI="
	sha256Hash = "$5$salt$MAzCb8agVQohO4.bXCH321t9vubIqkDr7Rk.2wkYqw1"
	sha512Hash = "$6$salt$xsC1leUt9Dnl03MPInPjJyuWjoE1RPMoRGW8Tqgh0ljN6iZP.bsZIzrUpiq4XJ9f7WbUonZPkyxVWmSy7obr7."
)

func readContent(t *testing.T, content string) (users userTable, logged string, err error) {
	path := filepath.Join(t.TempDir(), "htpasswd")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	var log bytes.Buffer
	users, err = readHtpasswd(path, slog.New(slog.NewTextHandler(&log, nil)))
	return users, log.String(), err
}

func utf16(t *testing.T, bom unicode.BOMPolicy, text string) string {
	encoded, err := unicode.UTF16(unicode.LittleEndian, bom).NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

func TestHtpasswdAsUsersSaveIt(t *testing.T) {
	const other, node = "other:" + sha1Hash, "node:" + apr1Hash
	for name, content := range map[string]string{
		"MD5":                    "node:" + md5Hash,
		"SHA-1":                  "node:" + sha1Hash,
		"SHA-256":                "node:" + sha256Hash,
		"SHA-512":                "node:" + sha512Hash,
		"comments":               "# users\n\n\u00a0# indented\n" + node + ":nginx's comment: with a colon\n",
		"indented":               " \t" + node + " \t\n",
		"CR line ends":           other + "\r" + node + "\r",
		"doubled CR":             other + "\r\r\n" + node + "\r\r\n",
		"joined files":           "\ufeff" + other + "\r\n\ufeff" + node + "\r\n\x1a",
		"copied from a web page": node + "\u200b\u00a0\n\u200b\n",
		"PowerShell":             utf16(t, unicode.UseBOM, node+"\r\n"),
	} {
		users, logged, err := readContent(t, content)
		require.NoError(t, err, name)
		assert.True(t, users.match("node", "open"), name)
		assert.False(t, users.match("node", "shut"), name)
		assert.Empty(t, logged, name)
	}
}

func TestHtpasswdRefusesAnEntryThatCannotMatch(t *testing.T) {
	lines := []string{"node", "node:", ":" + apr1Hash, "node:$2$05$" + strings.Repeat("a", 53), "node:{SHA}" + strings.Repeat("!", 28)}
	for _, hash := range []string{apr1Hash, md5Hash, sha1Hash, sha256Hash, sha512Hash, "$2y$05$" + strings.Repeat("a", 53)} {
		lines = append(lines, "node:"+hash[:len(hash)-1], "node:"+hash+" # comment")
	}
	for _, line := range lines {
		_, _, err := readContent(t, "other:"+apr1Hash+"\r\n"+line)
		assert.ErrorContains(t, err, "line 2 is not user:hash", line)
	}
}

func TestHtpasswdEncodingIsNotGuessed(t *testing.T) {
	_, _, err := readContent(t, utf16(t, unicode.IgnoreBOM, "node:"+apr1Hash))
	assert.ErrorContains(t, err, "save it as UTF-8")
}

func TestHtpasswdWarnsOfAUserNameThatIsHardToType(t *testing.T) {
	for _, user := range []string{"no\u200bde", "\u00a0node", "n\xf6de"} {
		_, logged, err := readContent(t, "nöde one:"+apr1Hash+"\n"+user+":"+apr1Hash)
		require.NoError(t, err)
		assert.Contains(t, logged, "line=2")
		assert.NotContains(t, logged, "line=1")
	}
}
