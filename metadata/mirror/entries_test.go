package mirror

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin/registries"
)

const server = "http://10.0.0.5:8080"

func onNodes(t *testing.T, format Format, content string) registries.File {
	t.Helper()
	if format == Setting {
		var harvester registries.Harvester
		require.NoError(t, harvester.ApplyManifest(content))
		return harvester.OnNodes()
	}
	file, err := registries.Parse(content)
	require.NoError(t, err, content)
	return file
}

// asked returns the URLs at which a node looks for a repository, before it asks the origin.
func asked(file registries.File, origin, repository string) []string {
	urls := []string{}
	for _, host := range file.Hosts().For(origin) {
		urls = append(urls, host.URL+"/"+host.Rewrite(repository))
	}
	return urls
}

// requireSameMeaning merges, and checks that a node asks the server first for a mirrored origin,
// and otherwise asks what it did before.
func requireSameMeaning(t *testing.T, m Mirror, format Format, existing string) {
	t.Helper()
	config := render(t, m, format, existing)
	before, after := onNodes(t, format, existing), onNodes(t, format, config.Content)
	for _, origin := range []string{"docker.io", "ghcr.io", "quay.io", "other.test"} {
		for _, repository := range []string{"rancher/shell", "team/app"} {
			want, got := asked(before, origin, repository), asked(after, origin, repository)
			if slices.Contains(m.Origins, origin) || slices.Contains(m.Origins, "*") {
				require.NotEmpty(t, got, config.Content)
				if repository == "rancher/shell" {
					require.Equal(t, server+path.Join("/v2", m.Prefix, repository), got[0], "%s\nbecame\n%s", existing, config.Content)
				}
				want = slices.Insert(slices.DeleteFunc(want, func(url string) bool { return url == got[0] }), 0, got[0])
			}
			require.Equal(t, want, got, "%s of\n%s\nbecame\n%s", origin, existing, config.Content)
		}
	}
	for host, was := range before.Configs {
		if host != "10.0.0.5:8080" {
			require.Equal(t, was, after.Configs[host])
		}
	}
}

// requireSameMeaningEverywhere tries an input with and without a prefix, for one origin and for several.
func requireSameMeaningEverywhere(t *testing.T, format Format, existing string) {
	t.Helper()
	for _, prefix := range []string{"", "harvester", "hubcache"} {
		for _, origins := range [][]string{{"docker.io"}, {"quay.io"}, HarvesterOrigins(), {"*"}, {"*", "docker.io", "docker.io"}} {
			requireSameMeaning(t, Mirror{URL: server, Prefix: prefix, Origins: origins, InsecureSkipVerify: prefix == "harvester"}, format, existing)
		}
	}
}

// requireSameMeaningInBothFormats tries a registries.yaml, and the Setting that says the same.
func requireSameMeaningInBothFormats(t *testing.T, existing string) {
	t.Helper()
	requireSameMeaningEverywhere(t, RegistriesYAML, existing)
	value, err := json.Marshal(onNodes(t, RegistriesYAML, existing))
	require.NoError(t, err)
	var harvester registries.Harvester
	require.NoError(t, harvester.Apply(string(value)))
	requireSameMeaningEverywhere(t, Setting, harvester.Setting())
}

func TestWildcardKeepsItsMeaning(t *testing.T) {
	const wildcard = "mirrors:\n  '*': {endpoint: [https://depot.test, b.test]}\n"
	for name, existing := range map[string]string{
		"alone":                  testdata(t, "wildcard.yaml"),
		"beside a named entry":   wildcard + "  docker.io: {endpoint: [https://hub.test]}",
		"beside an empty entry":  wildcard + "  docker.io:\n  ghcr.io: {endpoint: []}",
		"beside a rule alone":    wildcard + "  docker.io: {rewrite: {'(.*)': 'unused/$1'}}",
		"beside the origin":      wildcard + "  docker.io: {endpoint: [https://registry-1.docker.io]}",
		"beside another case":    wildcard + "  Docker.io: {endpoint: [https://hub.test]}",
		"hidden by a config":     wildcard + "configs: {docker.io: {tls: {insecure_skip_verify: true}}}",
		"beside an empty config": wildcard + "configs: {docker.io: }",
		"with a rule":            "mirrors: {'*': {endpoint: [https://depot.test], rewrite: {'(.*)': 'hubcache/$1'}}}",
		"with the server":        "mirrors: {'*': {endpoint: [https://depot.test, '" + server + "/v2/']}}",
	} {
		t.Run(name, func(t *testing.T) { requireSameMeaningInBothFormats(t, existing) })
	}
	assert.Equal(t, []string{`docker.io: http://10.0.0.5:8080, https://depot.site.example:5000 (was https://depot.site.example:5000, through "*")`},
		render(t, site, RegistriesYAML, testdata(t, "wildcard.yaml")).Changes)
}

func TestNewEntryKeepsTheWildcardsTLS(t *testing.T) {
	config := render(t, site, RegistriesYAML, "configs: {'*': {tls: {insecure_skip_verify: true}}}")
	configs := onNodes(t, RegistriesYAML, config.Content).Configs
	assert.Equal(t, configs["*"], configs["docker.io"])
	assert.Len(t, config.Changes, 2)
}

func TestRewritesKeepTheirMeaning(t *testing.T) {
	for name, entry := range map[string]string{
		"anchored":            `{endpoint: [https://a.test/, b.test:5000], rewrite: {"^(.+)$": "x/y/${1}"}}`,
		"with a path":         `{endpoint: [https://a.test/artifactory/v2], rewrite: {"(.*)": "x/$1"}}`,
		"for the server":      `{endpoint: ["` + server + `"], rewrite: {"^(.*)$": "earlier/$1"}}`,
		"for another project": `{endpoint: [https://a.test], rewrite: {"^team/(.*)": "x/$1", "^(acme/.*)": "y/$1"}}`,
		"none":                `{endpoint: [https://a.test, "` + server + `"], rewrite: {}}`,
	} {
		t.Run(name, func(t *testing.T) { requireSameMeaningInBothFormats(t, "mirrors: {docker.io: "+entry+"}") })
	}
	requireSameMeaningInBothFormats(t, testdata(t, "rewrite.yaml"))
}

func TestRewritesThatWouldRenameTheReleaseAreRefused(t *testing.T) {
	for _, rules := range []string{
		`"^rancher/(.*)": "x/$1"`,
		`"^(team|longhornio)/(.*)": "x/$2"`,
		`"^[^/]+/(.*)": "flat/$1"`,
		`"(.*)": "$1-cached"`,
		`"io/(.*)": "x/$1"`,
		`"(.*)": "a/$1", "^(.*)$": "b/$1"`,
	} {
		for _, origin := range []string{"docker.io", "*"} {
			existing := fmt.Sprintf("mirrors: {%q: {endpoint: [https://a.test], rewrite: {%s}}}", origin, rules)
			_, err := site.Render(RegistriesYAML, existing)
			assert.ErrorContains(t, err, "of "+origin+" would also apply to "+server, rules)
		}
		requireSameMeaning(t, site, RegistriesYAML, "mirrors: {quay.io: {endpoint: [https://a.test], rewrite: {"+strings.Split(rules, ", ")[0]+"}}}")
	}
}

func TestAnchorsAndMergeKeysKeepTheirMeaning(t *testing.T) {
	for name, existing := range map[string]string{
		"list":             testdata(t, "anchor.yaml"),
		"entry":            "mirrors:\n  docker.io: &a {endpoint: [https://a]}\n  quay.io: *a",
		"endpoint":         "mirrors:\n  docker.io: {endpoint: [&a https://a], rewrite: {'(.*)': 'x/$1'}}\n  quay.io: {endpoint: [*a]}",
		"rules":            "mirrors:\n  docker.io: {endpoint: [https://a], rewrite: &r {'(.*)': 'x/$1'}}\n  quay.io: {endpoint: [https://b], rewrite: *r}",
		"merged from":      "mirrors:\n  docker.io: &a {endpoint: [https://a], rewrite: {'(.*)': 'x/$1'}}\n  quay.io: {<<: *a}",
		"merged and set":   "base: &a {endpoint: [https://a], rewrite: {'(.*)': 'x/$1'}}\nmirrors:\n  docker.io: {<<: *a, endpoint: [https://b]}\n  quay.io: {<<: *a}",
		"merged from two":  "a: &a {endpoint: [https://a]}\nb: &b {endpoint: [https://b]}\nmirrors:\n  docker.io: {<<: [*a, *b]}",
		"merged in place":  "mirrors:\n  docker.io: {<<: &a {endpoint: [https://a]}}\n  quay.io: *a",
		"merged mirrors":   "base: &m {docker.io: {endpoint: [https://a]}}\nmirrors: {<<: *m, quay.io: {endpoint: [https://b]}}",
		"merged file":      "base: &f {mirrors: {'*': {endpoint: [https://a]}}}\n<<: *f",
		"name":             "name: &n docker.io\nmirrors: {*n : {endpoint: [https://a]}}",
		"server's config":  "configs:\n  10.0.0.5:8080: &c {tls: {insecure_skip_verify: false}}\n  a.test: *c",
		"config of others": "configs:\n  a.test: {tls: &c {insecure_skip_verify: false}}\n  10.0.0.5:8080: {tls: *c}",
	} {
		t.Run(name, func(t *testing.T) { requireSameMeaningEverywhere(t, RegistriesYAML, existing) })
	}
	const untouched = "mirrors:\n  quay.io: &a\n    endpoint: [x]\n  ghcr.io:\n    <<: *a\n"
	assert.Contains(t, render(t, site, RegistriesYAML, untouched).Content, untouched)
}

func TestRandomFilesKeepTheirMeaning(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 20 {
		existing, shared := "mirrors:\n", []string{""}
		for i, at := range random.Perm(4)[random.IntN(3):] {
			entry := pick(shared...)
			if entry == "" {
				entry = fmt.Sprintf("&e%d {endpoint: &l%[1]d [%s], rewrite: {%s}}", i,
					pick("", "a.test", "https://a.test/v2/p, http://b.test", "b.test, '"+server+"'"), pick("", "'(.*)': 'hubcache/$1'", "'^team/(.*)': 't/$1'"))
				shared = append(shared, "", fmt.Sprintf("*e%d", i), fmt.Sprintf("{<<: *e%d}", i), fmt.Sprintf("{endpoint: *l%d}", i))
			}
			existing += fmt.Sprintf("  %q: %s\n", []string{"*", "docker.io", "ghcr.io", "quay.io"}[at], entry)
		}
		requireSameMeaningEverywhere(t, RegistriesYAML, existing)
	}
}

func TestChangesHoldNoPassword(t *testing.T) {
	m := site
	m.Username, m.Password = "me", "hunter2"
	config := render(t, m, RegistriesYAML, "mirrors: {docker.io: {endpoint: ['https://u:hunter3@a.test']}}\nconfigs: {'10.0.0.5:8080': {auth: {password: hunter1}}}")
	assert.Equal(t, []string{
		"docker.io: http://10.0.0.5:8080, https://a.test (was https://a.test)",
		"10.0.0.5:8080: username is set",
		"10.0.0.5:8080: password is replaced",
	}, config.Changes)
}
