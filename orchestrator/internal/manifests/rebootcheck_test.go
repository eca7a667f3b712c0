//go:build unix

package manifests

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// audit runs the audit Job's first container with the node script on its PATH. An empty script is left out.
func audit(t *testing.T, plan *upgradeplan.UpgradePlan, script string) (output string, exitCode int) {
	dir := t.TempDir()
	if script != "" {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "upgrade_node.sh"), []byte(script), 0o755))
	}
	probe := Builder{Plan: plan, Payload: upgradeplan.PayloadToolkit}.AuditJob("node1", true).Spec.Template.Spec.InitContainers[0]
	assert.NotContains(t, probe.Args[1], "$(", "the kubelet would expand it")
	cmd := exec.Command(probe.Command[0], probe.Args...)
	cmd.Env = append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"))
	printed, _ := cmd.CombinedOutput()
	return string(printed), cmd.ProcessState.ExitCode()
}

func TestTheAuditRefusesAPayloadThatWouldNotReboot(t *testing.T) {
	rule := func(namespace, container string) string {
		return "p=$(crictl pods --name $POD --namespace" + namespace + " -q)\nc=$(crictl ps --pod $p --name" + container + " -aq)\n"
	}
	for _, good := range []string{rule(" harvester-system", " apply"), rule(`="harvester-system"`, " 'apply'")} {
		output, code := audit(t, &upgradeplan.UpgradePlan{}, good)
		assert.Zero(t, code, output)
	}

	skipping := &upgradeplan.UpgradePlan{}
	skipping.Annotations = map[string]string{upgradeplan.AnnotationSkipRebootCheck: "true"}
	for name, script := range map[string]string{
		"another namespace": rule(" cattle-system", " apply"),
		"another container": rule(" harvester-system", " post-drain"),
		"a longer name":     rule(" harvester-system", " apply-os"),
		"variables":         rule(" $NAMESPACE", " $CONTAINER"),
		"only in comments":  "# crictl pods --namespace harvester-system\n# crictl ps --name apply\n",
		"names elsewhere":   "kubectl apply --namespace harvester-system\n" + rule(" cattle-system", " upgrade"),
		"no script":         "",
	} {
		output, code := audit(t, &upgradeplan.UpgradePlan{}, script)
		assert.Equal(t, 3, code, "%s: another attempt would fail alike", name)
		assert.Contains(t, output, "upgrade_node.sh", name)
		_, code = audit(t, skipping, script)
		assert.Zero(t, code, name)
	}
}
