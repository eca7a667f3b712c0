package fetch_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/fetch"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

const isoURL = "http://127.0.0.1/harvester.iso"

var sumA, sumB = strings.Repeat("a", 128), strings.Repeat("b", 128)

// publish puts a file on disk and on a web server.
func publish(t *testing.T, name, content string) (path, url string) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(server.Close)
	return filepath.Join(dir, name), server.URL + "/" + name
}

func versionYAML(sum string) string {
	return fmt.Sprintf("kind: Version\nmetadata: {name: v1.8.0}\nspec: {isoURL: %q, isoChecksum: %q}\n", isoURL, sum)
}

func TestEveryFormOfChecksumGivesTheSum(t *testing.T) {
	list := sumB + "  harvester-net-install.iso\r\n" + sumA + "  harvester.iso\r\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(list)
	require.NoError(t, err)
	values := []string{strings.ToUpper(sumA)}
	for _, content := range []string{sumA, list, utf16, versionYAML(sumA)} {
		path, url := publish(t, "sums", content)
		values = append(values, path, url)
	}
	for _, value := range values {
		sums, err := fetch.LoadChecksums(t.Context(), nil, value)
		require.NoError(t, err, value)
		sum, err := sums.For(isoURL + "?token=secret")
		require.NoError(t, err, value)
		assert.Equal(t, sumA, sum, value)
	}
}

func TestOnlyABadValueIsAChecksumError(t *testing.T) {
	path, url := publish(t, "sums", "abc  harvester.iso")
	for _, value := range []string{"", sumA[:64], "absent.sha512", path, url} {
		_, err := fetch.LoadChecksums(t.Context(), nil, value)
		assert.ErrorAs(t, err, new(*fetch.ChecksumError), value)
	}
	_, err := fetch.LoadChecksums(t.Context(), nil, url+".absent")
	assert.ErrorContains(t, err, "404")
	assert.NotErrorAs(t, err, new(*fetch.ChecksumError))
}

func TestResolve(t *testing.T) {
	given, err := fetch.ParseChecksum(sumA)
	require.NoError(t, err)
	path, url := publish(t, "version.YML", versionYAML(sumA))
	withoutSum, _ := publish(t, "saved", versionYAML(""))
	for location, name := range map[string]string{path: "v1.8.0", url + "?token=secret": "v1.8.0", withoutSum: "v1.8.0", isoURL: ""} {
		version, err := fetch.Resolve(t.Context(), nil, location, given)
		require.NoError(t, err, location)
		assert.Equal(t, []string{name, isoURL, sumA}, []string{version.Name, version.ISOURL, version.ISOChecksum}, location)
	}

	_, other := publish(t, "version.yaml", versionYAML(sumB))
	_, err = fetch.Resolve(t.Context(), nil, other+"?token=secret", given)
	assert.Equal(t, &fetch.ConflictError{Location: other, Listed: sumB, Given: sumA}, err)

	_, err = fetch.Resolve(t.Context(), nil, path+".absent", given)
	assert.ErrorAs(t, err, new(*fetch.VersionFileError))
	assert.ErrorIs(t, err, fs.ErrNotExist)

	iso, _ := publish(t, "harvester.iso", string(make([]byte, metadata.MaxDocumentSize+1)))
	_, err = fetch.Resolve(t.Context(), nil, iso, given)
	assert.ErrorAs(t, err, new(*fetch.VersionFileError))

	_, err = fetch.Resolve(t.Context(), nil, "http:///harvester.iso", given)
	assert.ErrorIs(t, err, httpio.ErrInvalidURL)
}
