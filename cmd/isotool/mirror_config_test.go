package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
)

func TestMirrorConfigWarnsOnStderrAndTellsFormatsByName(t *testing.T) {
	got := runIsotool(t, "mirror-config", "http://10.0.0.5:8080")
	assert.Contains(t, got.stdout, `"registry.suse.com":{"Endpoints":["http://10.0.0.5:8080"]}`)
	assert.Contains(t, got.stderr, "can restart RKE2")

	existing := filepath.Join(t.TempDir(), "registries.yaml")
	require.NoError(t, os.WriteFile(existing, []byte("\ufeffmirrors:\r\n  quay.io:\r\n    endpoint: [x]\r\n"), 0o644))
	got = runIsotool(t, "mirror-config", "http://10.0.0.5:8080", "--origin", "quay.io", "--merge", existing)
	assert.Equal(t, "mirrors:\n  quay.io:\n    endpoint: ['http://10.0.0.5:8080', x]\n", got.stdout)

	assert.Equal(t, cli.ExitFailed, runIsotool(t, "mirror-config", "http://10.0.0.5:8080", "--merge", "-").code)
	assert.Equal(t, cli.ExitUsage, runIsotool(t, "mirror-config", "10.0.0.5").code)
}

func mergeSample(t *testing.T, name string, args ...string) outcome {
	t.Helper()
	return runIsotool(t, append([]string{"mirror-config", "http://mirror.example", "--merge", testkit.Path("metadata/mirror/testdata/" + name)}, args...)...)
}

func TestMirrorConfigListsItsChanges(t *testing.T) {
	got := mergeSample(t, "anchor.yaml", "--format", "registries.yaml", "--origin", "docker.io")
	assert.Contains(t, got.stderr, "anchor.yaml:\n  docker.io: http://mirror.example, https://a (was https://a)\nWarning:")

	again := runIsotool(t, "mirror-config", "http://mirror.example", "--origin", "docker.io", "--merge", writeTemp(t, "registries.yaml", got.stdout))
	assert.Equal(t, got.stdout, again.stdout)
	assert.Contains(t, again.stderr, "No changes")
}

func TestMirrorConfigNamesHiddenPasswordsAndTakesThemAgain(t *testing.T) {
	got := mergeSample(t, "setting-auth-hidden.yaml")
	assert.Regexp(t, `has none for: depot.site.example:5000\.(?s:.*)--credentials secret.yaml.*\n  kubectl get secrets`, got.stderr)

	file := writeTemp(t, "logins.yaml", "configs: {'depot.site.example:5000': {auth: {username: me, password: hunter2}}}")
	got = mergeSample(t, "setting-auth-hidden.yaml", "--credentials", file)
	assert.Contains(t, got.stdout, `"Auth":{"Password":"hunter2","Username":"me"}`)
	assert.NotRegexp(t, "hunter2|has none|--credentials", got.stderr)
	assert.Equal(t, cli.ExitUsage, runIsotool(t, "mirror-config", "http://mirror.example", "--credentials", file).code)
}

func TestMirrorConfigPrintsNothingToApplyAfterARefusal(t *testing.T) {
	for _, got := range []outcome{
		mergeSample(t, "kubectl-error.txt"),
		mergeSample(t, "setting-auth-hidden.yaml", "--credentials", testkit.Path("metadata/mirror/testdata/kubectl-error.txt")),
		mergeSample(t, "hosts.toml", "--origin", "ghcr.io"),
		runIsotool(t, "mirror-config", "http://mirror.example", "--merge", ""),
	} {
		assert.NotEqual(t, cli.ExitDone, got.code)
		assert.Empty(t, got.stdout)
	}
}

func TestMirrorConfigRefusesWhatTheShellMadeOfItsArguments(t *testing.T) {
	file := writeTemp(t, "registries.yaml", "mirrors: {quay.io: {endpoint: [x]}}\n")
	t.Chdir(filepath.Dir(file))
	for origin, says := range map[string]string{"registries.yaml": "quote", "": "--origin is empty"} {
		got := runIsotool(t, "mirror-config", "http://mirror.example", "--merge", file, "--origin", origin)
		assert.Equal(t, cli.ExitUsage, got.code, origin)
		assert.Contains(t, got.stderr, says)
		assert.Empty(t, got.stdout)
	}

	for _, redirect := range []int{os.O_APPEND, os.O_TRUNC} {
		stdout, err := os.OpenFile(file, os.O_WRONLY|redirect, 0)
		require.NoError(t, err)
		before, err := os.ReadFile(file)
		require.NoError(t, err)
		var stderr strings.Builder
		root := newRootCommand()
		root.SetArgs([]string{"mirror-config", "http://mirror.example", "--merge", file})
		root.SetOut(stdout)
		root.SetErr(&stderr)
		assert.Equal(t, cli.ExitFailed, cli.Execute(t.Context(), root))
		require.NoError(t, stdout.Close())
		assert.Contains(t, stderr.String(), "the output goes to that same file")
		after, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Equal(t, string(before), string(after))
	}
}
