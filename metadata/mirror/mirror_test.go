package mirror

import (
	"os"
	"path/filepath"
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
	require.Empty(t, again.Changes)
	return config
}

func testdata(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return string(content)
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

func TestRegistriesYAMLKeepsComments(t *testing.T) {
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
      - https://old.test/v2/old # until May
`, config.Content)
	assert.Equal(t, []string{`docker.io: http://10.0.0.5:8080, https://old.test/v2/old (was https://old.test, rewriting "(.*)" to "old/$1")`}, config.Changes)

	assert.Equal(t, "# none yet\nmirrors:\n  docker.io:\n    endpoint:\n      - http://10.0.0.5:8080\n", render(t, site, RegistriesYAML, "# none yet\n").Content)
}

func TestWrongInputIsRefusedAndNotOverwritten(t *testing.T) {
	const setting = "kind: Setting\nmetadata: {name: containerd-registry}\n"
	for _, test := range []struct {
		format         Format
		existing, says string
	}{
		{Setting, "kind: List\nitems: []", "not the containerd-registry Setting"},
		{Setting, "kind: Setting\nmetadata: {name: http-proxy}", "not the containerd-registry Setting"},
		{Setting, "# nothing\n", "not the containerd-registry Setting"},
		{Setting, setting + "spec: {value: '{}'}", `line 3: a Setting has no key "spec"`},
		{Setting, setting + "value: '{broken'", "its value: not valid JSON"},
		{Setting, setting + "value: 'Mirrors: {}'", "its value: not valid JSON"},
		{Setting, setting + "value: {Mirrors: {}}", "line 3: value must be text"},
		{Setting, setting + `value: '{"docker.io": {"Endpoints": ["x"]}}'`, "not a registry configuration"},
		{Setting, "mirrors: {quay.io: {endpoint: [x]}}", "it is a registries.yaml"},
		{Setting, "configs: {quay.io: {tls: {insecure_skip_verify: true}}}", "it is a registries.yaml"},
		{Setting, `{"mirrors": {"quay.io": {"endpoint": ["x"]}}}`, "it is a registries.yaml"},
		{RegistriesYAML, existingValue, "it is a Setting"},
		{RegistriesYAML, setting, "it is a Setting"},
		{RegistriesYAML, "mirrors:\n  docker.io:\n    endpoint: x", "line 3: endpoint must be a list"},
		{RegistriesYAML, "mirrors:\n  quay.io:\n    endpoint: x", "line 3: endpoint must be a list"},
		{RegistriesYAML, "mirrors:\n  docker.io:\n    endpoint: [{url: x}]", "line 3: each endpoint of docker.io must be a URL"},
		{RegistriesYAML, "mirrors:\n  docker.io:\n    endpoints: [x]", `line 3: the entry of docker.io has "endpoints" where endpoint belongs`},
		{RegistriesYAML, "mirrors:\n  docker.io:\n  endpoint: [x]", "line 3: endpoint must be a mapping"},
		{RegistriesYAML, "mirrors:\n  docker.io: {endpoint: [a]}\n  docker.io: {endpoint: [b]}", "already defined"},
		{RegistriesYAML, "mirrors: &a {docker.io: *a}", "contains itself"},
		{RegistriesYAML, "mirrors:\n  quay.io: &a {endpoint: [a]}\n  docker.io:\n    endpoint: [b]\n    <<: *a", "line 5: the merge key (<<) also sets endpoint"},
		{RegistriesYAML, "mirrors:\n---\nconfigs:", "several YAML documents"},
		{RegistriesYAML, "token: abc\ncni: canal", "not a registry configuration"},
		{HostsTOML, "mirrors: {}", "damaged hosts.toml: line 1"},
		{HostsTOML, "[host.'https://a']\ncapabilities = 'pull'", "damaged hosts.toml: line 2"},
		{HostsTOML, "version = 2\n[plugins.cri]", "it is not a hosts.toml"},
		{HostsTOML, "host = {'https://a' = {}}", "by hand"},
		{HostsTOML, "[host.'http://10.0.0.5:8080'.rewrite]\n'(.*)' = 'a/$1'", "it has rewrite rules"},
	} {
		config, err := site.Render(test.format, test.existing)
		assert.ErrorContains(t, err, test.says, test.existing)
		assert.Zero(t, config)
	}
	_, err := Mirror{URL: "10.0.0.5:8080"}.Render(Setting, "")
	assert.ErrorIs(t, err, ErrInvalid)
}

func TestOutputOfAFailedCommandIsRefusedInEveryFormat(t *testing.T) {
	for _, existing := range []string{
		testdata(t, "kubectl-error.txt"),
		"error: You must be logged in to the server (Unauthorized)\n",
		"Unable to connect to the server: EOF\n",
		"The connection to the server localhost:8080 was refused - did you specify the right host or port?\n",
		"cat: /etc/rancher/rke2/registries.yaml: Permission denied\n",
		"NAME                  VALUE\ncontainerd-registry   {}\n",
		`{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 403}`,
		`{"type": "error", "status": "401", "message": "must authenticate"}`,
		"<html><body>502 Bad Gateway</body></html>\n",
		"null\n",
	} {
		for _, format := range []Format{Setting, RegistriesYAML, HostsTOML} {
			_, err := site.Render(format, existing)
			assert.Error(t, err, "%s: %s", format, existing)
		}
	}
}

func TestKeysThatTheNodesIgnoreAreNamed(t *testing.T) {
	config := render(t, site, RegistriesYAML, "shared: &e [https://a]\nmirrors:\n  quay.io: {endpoint: *e, rewrites: {a: b}}\nconfig: {}\n")
	warnings := strings.Join(config.Warnings, "\n")
	assert.Contains(t, warnings, `ignore the key "config"`)
	assert.Contains(t, warnings, `ignore the key "rewrites" of quay.io`)
	assert.NotContains(t, warnings, "shared")
}

func FuzzRender(f *testing.F) {
	f.Add(existingValue)
	f.Add("mirrors: &a {docker.io: *a}")
	f.Add("a: &a {endpoint: &e [x]}\nmirrors: {docker.io: {<<: *a}, b: {endpoint: *e}}")
	f.Add("[host.\"x\"]\nca = 'y'")
	f.Fuzz(func(t *testing.T, existing string) {
		for _, format := range []Format{Setting, RegistriesYAML, HostsTOML} {
			if config, err := site.Render(format, existing); err == nil {
				require.Contains(t, config.Content, "http://10.0.0.5:8080")
				again, err := site.Render(format, config.Content)
				require.NoError(t, err)
				require.Empty(t, again.Changes)
			}
		}
	})
}

func TestOutputThatMayDropTheClustersMirrorsSaysSo(t *testing.T) {
	// kubectl prints the value last, so a Setting that is cut short reads as one that was never set.
	whole := testdata(t, "setting-auth-hidden.yaml")
	cut, _, _ := strings.Cut(whole, "value:")
	const says = "replaces any mirrors"
	for _, test := range []struct {
		format   Format
		existing string
	}{{Setting, ""}, {Setting, cut}, {Setting, cut + "value:"}, {Setting, "{}"}, {RegistriesYAML, ""}} {
		assert.Contains(t, strings.Join(render(t, site, test.format, test.existing).Warnings, "\n"), says, test)
	}
	assert.NotContains(t, strings.Join(render(t, site, Setting, whole).Warnings, "\n"), says)
}

func TestAMirrorThatNoPullWouldReachIsNamedOrRefused(t *testing.T) {
	for says, m := range map[string]Mirror{
		"https://harbor.test/harvester/v2": {URL: "https://harbor.test/harvester"},
		"http://a:8080/version.yaml/v2":    {URL: "http://a:8080/version.yaml"},
		"not registry-1.docker.io":         {URL: site.URL, Origins: []string{"registry-1.docker.io"}},
		"not Docker.io":                    {URL: site.URL, Origins: []string{"Docker.io"}},
	} {
		assert.Contains(t, strings.Join(render(t, m, Setting, existingValue).Warnings, "\n"), says)
	}
	for _, url := range []string{site.URL, "http://a:8080/releases/v1.8.0", "http://a/v2/"} {
		assert.Len(t, render(t, Mirror{URL: url}, Setting, existingValue).Warnings, 1, url)
	}
	for _, prefix := range []string{"Harvester", "my images", "https://harbor.test/harvester", "harbor:5000/harvester", "a$1"} {
		_, err := Mirror{URL: site.URL, Prefix: prefix}.Render(Setting, existingValue)
		assert.ErrorIs(t, err, ErrInvalid, prefix)
	}
}
