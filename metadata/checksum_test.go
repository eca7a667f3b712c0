package metadata_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

const isoName = "harvester-v1.8.0-amd64.iso"

var (
	isoSum   = strings.Repeat("1e", 64)
	otherSum = strings.Repeat("cd", 64)

	sumsFile = otherSum + "  harvester-v1.8.0-amd64-net-install.iso\n" +
		otherSum + "  old-" + isoName + "\n" +
		isoSum + "  " + isoName + "\n"

	versionFile = `apiVersion: harvesterhci.io/v1beta1
kind: Version
metadata:
  name: v1.8.0
  namespace: harvester-system
spec:
  isoChecksum: '` + isoSum + `'
  isoURL: http://10.0.0.5/harvester.iso
  releaseDate: '20260401'
`
)

func TestParseChecksumFile(t *testing.T) {
	for _, content := range []string{
		sumsFile, versionFile, strings.ToUpper(isoSum) + "\n", "sha512:" + isoSum + "\n",
		isoSum + " *renamed.iso\n",
		otherSum + " *other.iso\n" + isoSum + " *./dist/" + isoName + "\n",
		"SHA512 (other.iso) = " + otherSum + "\nSHA512 (" + isoName + ") = " + isoSum + "\n",
	} {
		for form, data := range savedForms(t, content) {
			sum, err := metadata.ParseChecksumFile(data, "/downloads/"+isoName)
			require.NoError(t, err, "%s: %s", form, content)
			assert.Equal(t, isoSum, sum, "%s: %s", form, content)
		}
	}
}

func TestParseChecksumFileRefusals(t *testing.T) {
	for content, cause := range map[string]string{
		"\n":                                  "holds no checksum",
		"<html>":                              "line 1",
		isoSum[:64] + "  " + isoName:          "SHA-256",
		isoSum[1:]:                            "127 hex digits",
		otherSum + "  a\n" + otherSum + "  b": "no checksum for",
		sumsFile + otherSum + "  " + isoName:  "two different checksums",
		strings.Replace(versionFile, isoSum, "", 1): "isoChecksum is empty",
	} {
		_, err := metadata.ParseChecksumFile([]byte(content), isoName)
		assert.ErrorContains(t, err, cause)
	}
}

func FuzzParseChecksumFile(f *testing.F) {
	for _, content := range []string{sumsFile, versionFile} {
		for _, data := range savedForms(f, content) {
			f.Add(data)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if sum, err := metadata.ParseChecksumFile(data, isoName); err == nil {
			assert.Regexp(t, "^[0-9a-f]{128}$", sum)
		}
	})
}

func TestVersionRoundTrip(t *testing.T) {
	unquoted := strings.ReplaceAll(strings.Replace(versionFile, isoSum, strings.ToUpper(isoSum), 1), "'", "")
	for form, data := range savedForms(t, "kind: Namespace\n---\n"+unquoted) {
		version, err := metadata.ParseVersion(data)
		require.NoError(t, err, form)
		rendered, err := version.Render()
		require.NoError(t, err)
		assert.Equal(t, versionFile, string(rendered), form)
	}
}

func TestParseVersionFromHarvestersManual(t *testing.T) {
	version, err := metadata.ParseVersion(sharedFile(t, "release-yaml/version-v1.5.0-customized.yaml"))
	require.NoError(t, err)
	assert.Equal(t, "v1.5.0-customized", version.Name)
	assert.Equal(t, "20250425", version.ReleaseDate)
	assert.Len(t, version.ISOChecksum, 128)
}

func TestParseVersionRefusals(t *testing.T) {
	for cause, change := range map[string][2]string{
		"kind: Version":     {"kind: Version", "kind: Upgrade"},
		"metadata.name":     {"name: v1.8.0", "other: x"},
		"spec.isoURL":       {"http://", ""},
		"spec.isoChecksum":  {isoSum, "abc"},
		"write isoChecksum": {"isoChecksum", "isochecksum"},
		"second Version":    {"apiVersion", versionFile + "---\napiVersion"},
	} {
		_, err := metadata.ParseVersion([]byte(strings.Replace(versionFile, change[0], change[1], 1)))
		assert.ErrorContains(t, err, cause)
	}
}
