//go:build upstream && unix

package manifests

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

func TestUpstreamNodeScriptPassesTheAudit(t *testing.T) {
	module, err := testkit.Output(exec.Command("go", "list", "-C", testkit.Path("upstream"), "-m", "-f", "{{.Dir}}", "github.com/harvester/harvester"))
	require.NoError(t, err)
	script, err := os.ReadFile(filepath.Join(strings.TrimSpace(module), "package/upgrade/upgrade_node.sh"))
	require.NoError(t, err)
	output, code := audit(t, &upgradeplan.UpgradePlan{}, string(script))
	assert.Zero(t, code, output)
}
