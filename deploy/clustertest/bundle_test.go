//go:build cluster

package clustertest

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// password is in the URL of a Version, in a Secret and in a Job's log. No bundle may hold it.
const password = "tr0ub4dor-and-3"

// planVerb runs a verb of upgrade-manager that must succeed.
func (c *cluster) planVerb(t *testing.T, args ...string) string {
	t.Helper()
	return c.run(t, append([]string{filepath.Join(programsDir(), "upgrade-manager")}, args...)...)
}

// requireBundleExplains checks that the plan's bundle has the failed script's log from its first line to its last.
func (c *cluster) requireBundleExplains(t *testing.T, plan string, lines ...string) {
	t.Helper()
	bundle := filepath.Join(t.TempDir(), "case.tar.gz")
	c.planVerb(t, "report", plan, "--bundle", bundle)
	logs := output(t, exec.Command("tar", "-xzOf", bundle, "--wildcards", "*pre-drain*node2*.log"))
	for _, line := range lines {
		assert.Contains(t, logs, line)
	}
	everything := output(t, exec.Command("tar", "-xzOf", bundle))
	require.Contains(t, everything, "kind: UpgradePlan")
	assert.False(t, strings.Contains(everything, password), "the bundle holds a password")
	assert.False(t, strings.Contains(everything, "PRIVATE KEY"), "the bundle holds the webhook's key")
	assert.False(t, strings.Contains(everything, "kind: Secret\n"), "the bundle holds a Secret")
}
