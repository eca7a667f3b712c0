//go:build integration

package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
)

func readProjectFile(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(testkit.Path(), name))
	require.NoError(t, err)
	return string(text)
}

// TestReadmeCommands runs the README's commands in a copy of the checkout, on a free port. It leaves out
// `make test`, which CI runs by itself.
func TestReadmeCommands(t *testing.T) {
	checkout, address := t.TempDir(), testkit.FreeAddress(t)
	harness.Run(t, "bash", "-c", `tar -C "$0" --exclude ./.git --exclude ./bin --exclude ./dist -c . | tar -C "$1" -x`, testkit.Path(), checkout)
	ran := 0
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(readProjectFile(t, "README.md"), -1) {
		for line := range strings.Lines(block[1]) {
			cmd := exec.Command("bash", "-c", strings.ReplaceAll(line, "127.0.0.1:8080", address))
			cmd.Dir = checkout
			cmd.Env = append(os.Environ(), "LISTEN="+address, "XDG_CACHE_HOME="+filepath.Join(checkout, ".cache"), "UPGRADE_REPO_SHARED=",
				"GOCACHE="+strings.TrimSpace(harness.Run(t, "go", "env", "GOCACHE")))
			switch {
			case strings.HasPrefix(line, "make test"):
			case strings.HasPrefix(line, "make run"):
				harness.StartServe(t, cmd).AwaitOK(t, "/")
			default:
				harness.Output(t, cmd)
				ran++
			}
		}
	}
	assert.Greater(t, ran, 4)
}

// The README's "shell" blocks need a cluster. The cluster suite runs them as part of the staging guide.
func TestReadmeTakesItsClusterCommandsFromTheStagingGuide(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```shell\n(.*?)```").FindAllStringSubmatch(readProjectFile(t, "README.md"), -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		for line := range strings.Lines(block[1]) {
			assert.Contains(t, readProjectFile(t, "docs/staging.md"), "\n"+line)
		}
	}
}

func TestDocsNameOnlyTestsAndPagesThatExist(t *testing.T) {
	var tests strings.Builder
	var pages []string
	require.NoError(t, fs.WalkDir(os.DirFS(testkit.Path()), ".", func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, "_test.go") {
			tests.WriteString(readProjectFile(t, name))
		} else if strings.HasSuffix(name, ".md") {
			pages = append(pages, name)
		}
		return err
	}))
	for _, page := range pages {
		text := readProjectFile(t, page)
		for _, test := range regexp.MustCompile("`((?:Test|Fuzz)[A-Z]\\w+)`").FindAllStringSubmatch(text, -1) {
			assert.True(t, strings.Contains(tests.String(), "func "+test[1]+"("), "%s names %s", page, test[1])
		}
		for _, link := range regexp.MustCompile(`\]\(([^:#)]+)[#)]`).FindAllStringSubmatch(text, -1) {
			_, err := os.Stat(filepath.Join(testkit.Path(), filepath.Dir(page), link[1]))
			assert.NoError(t, err, page)
		}
	}
}
