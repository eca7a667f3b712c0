package mirror

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

const existingValue = `{"Mirrors":{"docker.io":{"Endpoints":["https://old.test"],"Rewrites":null},"quay.io":{"Endpoints":["https://q.test"]}},` +
	`"Configs":{"old.test":{"Auth":{"Password":"a&b"}}},"Auths":null}`

var site = Mirror{URL: "http://10.0.0.5:8080/harvester-iso/", Origins: []string{"docker.io"}}

// render also checks that merging the result again changes nothing.
func render(t *testing.T, m Mirror, format Format, existing string) Config {
	t.Helper()
	config, err := m.Render(format, existing)
	require.NoError(t, err)
	again, err := m.Render(format, config.Content)
	require.NoError(t, err)
	require.Equal(t, config.Content, again.Content)
	return config
}

func settingValue(t *testing.T, config Config) string {
	t.Helper()
	var setting struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
		Metadata   struct{ Name string }
		Value      string
	}
	require.NoError(t, yaml.Unmarshal([]byte(config.Content), &setting))
	assert.Equal(t, "harvesterhci.io/v1beta1 Setting containerd-registry", setting.APIVersion+" "+setting.Kind+" "+setting.Metadata.Name)
	assert.Contains(t, strings.Join(config.Warnings, ""), "can restart RKE2")
	return setting.Value
}

func TestSettingKeepsWhatItHad(t *testing.T) {
	want := strings.Replace(existingValue, `["https://old.test"]`, `["http://10.0.0.5:8080","https://old.test"]`, 1)
	for name, existing := range map[string]string{
		"value": existingValue,
		"yaml": "apiVersion: harvesterhci.io/v1beta1\nkind: Setting\nmetadata:\n  name: containerd-registry\n  resourceVersion: \"7\"\n" +
			"status: {}\nvalue: '" + existingValue + "'\n",
		"json": "{\n\t\"apiVersion\": \"harvesterhci.io/v1beta1\", \"kind\": \"Setting\",\n\t\"metadata\": {\"name\": \"containerd-registry\", \"resourceVersion\": \"7\"},\n" +
			"\t\"value\": \"" + strings.ReplaceAll(existingValue, `"`, `\"`) + "\"}",
	} {
		config := render(t, site, Setting, existing)
		assert.JSONEq(t, want, settingValue(t, config), name)
		assert.Equal(t, name != "value", strings.Contains(config.Content, `resourceVersion: "7"`), name)
	}
}

func TestSettingWithPrefixCredentialsAndNoVerification(t *testing.T) {
	m := Mirror{URL: "https://me:no@harbor.test/behind/proxy", Origins: []string{"*"}, Prefix: "/hv/", InsecureSkipVerify: true}
	assert.JSONEq(t, `{
		"Mirrors": {"*": {"Endpoints": ["https://harbor.test/behind/proxy/v2"], "Rewrites": {"^(.*)$": "hv/$1"}}},
		"Configs": {"harbor.test": {"Auth": {"Username": "me", "Password": "no"}, "TLS": {"InsecureSkipVerify": true}}}
	}`, settingValue(t, render(t, m, Setting, "")))
}

func TestRegistriesYAMLKeepsCommentsAndWarnsOfRewrites(t *testing.T) {
	config := render(t, site, RegistriesYAML, `# site mirrors
mirrors:
  quay.io: &harbor
    endpoint:
      - https://old.test # until May
    rewrite:
      (.*): old/$1
  docker.io: *harbor
`)
	assert.Equal(t, `# site mirrors
mirrors:
  quay.io: &harbor
    endpoint:
      - https://old.test # until May
    rewrite:
      (.*): old/$1
  docker.io:
    endpoint:
      - http://10.0.0.5:8080
      - https://old.test # until May
    rewrite:
      (.*): old/$1
`, config.Content)
	assert.Contains(t, config.Warnings[0], "rewrite rules of docker.io")
}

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

func TestWrongInputIsRefusedAndNotOverwritten(t *testing.T) {
	for says, test := range map[string]struct {
		format   Format
		existing string
	}{
		"not the containerd-registry Setting": {Setting, "kind: List\nitems: []"},
		"its value":                           {Setting, "kind: Setting\nmetadata: {name: containerd-registry}\nvalue: '{broken'"},
		"it is a registries.yaml":             {Setting, "mirrors: {quay.io: {endpoint: [x]}}"},
		"it is a Setting":                     {RegistriesYAML, existingValue},
		"line 3: endpoint must be a list":     {RegistriesYAML, "mirrors:\n  docker.io:\n    endpoint: x"},
		"several YAML documents":              {RegistriesYAML, "mirrors:\n---\nconfigs:"},
		"not a YAML or JSON mapping":          {RegistriesYAML, "Error from server"},
		"damaged hosts.toml: line 1":          {HostsTOML, "mirrors: {}"},
	} {
		_, err := site.Render(test.format, test.existing)
		assert.ErrorContains(t, err, says)
	}
	_, err := Mirror{URL: "10.0.0.5:8080"}.Render(Setting, "")
	assert.ErrorIs(t, err, ErrInvalid)
}

func FuzzRender(f *testing.F) {
	f.Add(existingValue)
	f.Add("mirrors: &a {docker.io: *a}")
	f.Add("[host.\"x\"]\nca = 'y'")
	f.Fuzz(func(t *testing.T, existing string) {
		for _, format := range []Format{Setting, RegistriesYAML, HostsTOML} {
			if config, err := site.Render(format, existing); err == nil {
				require.Contains(t, config.Content, "http://10.0.0.5:8080")
			}
		}
	})
}
