package admission

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDefault(t *testing.T) {
	for _, c := range []struct{ setting, spec, want string }{
		{``, "", ""},
		{`not JSON`, "", ""},
		{`{"restoreVM": true}`, "", "restoreVM: true"},
		{`{"restoreVM": true}`, "restoreVM: false", "restoreVM: false"},
		{`{"imagePreloadOption": {"strategy": {"type": "skip"}}}`, "", "restoreVM: false, imagePreloadOption: {concurrency: -1}"},
		{`{"imagePreloadOption": {"strategy": {"type": "sequential"}}}`, "", "restoreVM: false, imagePreloadOption: {concurrency: 1}"},
		{`{"imagePreloadOption": {"strategy": {"type": "parallel", "concurrency": 4}}}`, "", "restoreVM: false, imagePreloadOption: {concurrency: 4}"},
		{`{"imagePreloadOption": {"strategy": {"type": "skip"}}}`, "imagePreloadOption: {concurrency: 0}", "restoreVM: false, imagePreloadOption: {concurrency: 0}"},
		{`{"nodeUpgradeOption": {"strategy": {"mode": "auto", "pauseNodes": ["node1"]}}}`, "", "restoreVM: false"},
		{`{"nodeUpgradeOption": {"strategy": {"mode": "manual", "pauseNodes": ["node2", "gone"]}}}`, "", "restoreVM: false, nodeUpgradeOption: {pauseNodes: [node2]}"},
		{`{"nodeUpgradeOption": {"strategy": {"mode": "manual"}}}`, "", "restoreVM: false, nodeUpgradeOption: {pauseNodes: [node1, node2, node3]}"},
		{`{"nodeUpgradeOption": {"strategy": {"mode": "manual"}}}`, "nodeUpgradeOption: {pauseNodes: []}", "restoreVM: false, nodeUpgradeOption: {pauseNodes: []}"},
	} {
		plan := newPlan(t, "spec: {"+c.spec+"}")
		require.NoError(t, Default(t.Context(), newCluster(t, object("Setting", "upgrade-config", "value: '"+c.setting+"'")), plan))
		assert.Equal(t, newPlan(t, "spec: {"+c.want+"}").Spec, plan.Spec, "%s with %q", c.setting, c.spec)
	}
}
