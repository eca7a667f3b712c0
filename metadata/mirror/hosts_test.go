package mirror

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHostsTOMLPutsTheMirrorFirst(t *testing.T) {
	m := site
	m.Username, m.Password = "a", "b"
	assert.Equal(t, `server = "https://registry-1.docker.io"

[host."http://10.0.0.5:8080"]
  capabilities = ["pull", "resolve"]
  [host."http://10.0.0.5:8080".header]
    Authorization = "Basic YTpi"

[host.'https://old.test'] # until May
  client = [
    ["a.cert", "a.key"],
  ]
`, render(t, m, HostsTOML, `server = "https://registry-1.docker.io"
[host.'https://old.test'] # until May
  client = [
    ["a.cert", "a.key"],
  ]
[host."http://10.0.0.5:8080/"]
  capabilities = ["pull"]
`).Content)
}

func TestHostsTOMLKeepsWhatTheServerHad(t *testing.T) {
	const (
		other   = "[host.'https://old.test']\n"
		earlier = "[host.\"http://10.0.0.5:8080/v2\"] # ours\n  ca = [\"a.crt\"]\n  [host.\"http://10.0.0.5:8080/v2\".header]\n    x-site = \"7\"\n"
	)
	config := render(t, site, HostsTOML, other+earlier)
	assert.Equal(t, earlier+"\n"+other, config.Content)
	assert.Equal(t, []string{"http://10.0.0.5:8080 moves up to be the first host"}, config.Changes)

	m := site
	m.Username, m.Password = "a", "b"
	config = render(t, m, HostsTOML, earlier+"[header]\n  x-all = '1'\n")
	assert.Equal(t, `[host."http://10.0.0.5:8080"]
  ca = ["a.crt"]
  [host."http://10.0.0.5:8080".header]
    Authorization = "Basic YTpi"
    x-site = "7"

[header]
  x-all = '1'
`, config.Content)
	assert.Equal(t, []string{"http://10.0.0.5:8080: header changes"}, config.Changes)
}

func TestMergedHostsTOMLIsForItsOwnRegistryOnly(t *testing.T) {
	for existing, place := range map[string]string{
		testdata(t, "hosts.toml"):        "as docker.io/hosts.toml",
		`server = "https://ghcr.io/v2"`:  "as ghcr.io/hosts.toml",
		`server = "https://harbor.test"`: "in place of the merged file",
		`[host."https://harbor.test"]`:   "in place of the merged file",
	} {
		advice := strings.Join(render(t, Mirror{URL: site.URL}, HostsTOML, existing).Warnings, "\n")
		assert.Contains(t, advice, place)
		for _, origin := range HarvesterOrigins() {
			assert.Equal(t, strings.Contains(place, origin), strings.Contains(advice, origin), advice)
		}
	}
	_, err := Mirror{URL: site.URL, Origins: []string{"ghcr.io"}}.Render(HostsTOML, testdata(t, "hosts.toml"))
	assert.ErrorContains(t, err, "it is the hosts.toml of docker.io, not of ghcr.io")
}
