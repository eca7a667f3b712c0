package admission

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// The statuses of a plan, as YAML.
const (
	failedCondition = `conditions: [{type: Progressing, status: "False", reason: Failed}]`
	succeeded       = "status: {currentPhase: Succeeded}"
	failed          = "status: {currentPhase: Failed, " + failedCondition + "}"
	halted          = "status: {currentPhase: Failed, provisionGeneration: 2, " + failedCondition + "}"
)

func running(phase upgradeplan.Phase) string {
	return "status: {currentPhase: " + string(phase) + `, conditions: [{type: Progressing, status: "True"}]}`
}

func annotated(key, value string) string {
	return "metadata: {annotations: {" + key + ": '" + value + "'}}"
}

func object(kind, key, fields string) fakecluster.Object {
	return fakecluster.Object{Kind: kind, Key: key, Fields: fields}
}

// newCluster returns a healthy cluster of three nodes, with some changes.
func newCluster(t *testing.T, changes ...fakecluster.Object) client.WithWatch {
	return fakecluster.New(t, append(fakecluster.Healthy(3), changes...)...)
}

// newPlan returns a valid plan called "up", with the YAML fields written over it.
func newPlan(t *testing.T, fields ...string) *upgradeplan.UpgradePlan {
	plan := &upgradeplan.UpgradePlan{Spec: upgradeplan.Spec{Version: "v1.8.0"}}
	plan.Name = "up"
	for _, field := range fields {
		require.NoError(t, yaml.Unmarshal([]byte("{"+field+"}"), plan))
	}
	return plan
}

func TestCheckCreate(t *testing.T) {
	with := func(kind, key, fields string) []fakecluster.Object {
		return []fakecluster.Object{object(kind, key, fields)}
	}
	image := func(backend string) []fakecluster.Object {
		return with("VirtualMachineImage", "harvester-system/mine", annotated("harvesterhci.io/os-upgrade-image", "True")+", spec: {backend: "+backend+"}")
	}
	builtIn := func(metadata string) []fakecluster.Object {
		return with("Upgrade", "harvester-system/hvst", "metadata: {"+metadata+"}")
	}
	var (
		cordoned = with("Node", "node2", "spec: {unschedulable: true}")
		detached = with("Volume", "longhorn-system/v", "spec: {numberOfReplicas: 1}, status: {state: detached}")
		pinned   = with("VirtualMachineInstance", "apps/vm", "spec: {nodeSelector: {a: b}}")
		inert    = builtIn("annotations: {" + upgradeplan.Prefix + "upgrade-plan-uid: u}")
	)
	for _, c := range []struct {
		name, plan string
		cluster    []fakecluster.Object
		// refusal matches "field: message" of the only violation. It is empty if there is none.
		refusal string
	}{
		{"healthy", "", nil, ""},
		{"longest name", "metadata: {name: " + strings.Repeat("a", 29) + "}", nil, ""},
		{"long name", "metadata: {name: " + strings.Repeat("a", 30) + "}", nil, "metadata.name: .*at most 29"},
		{"name with a dot", "metadata: {name: v1.8}", nil, "metadata.name: "},
		{"bad annotation", annotated(upgradeplan.AnnotationPayload, "other"), nil, "metadata.annotations: .*toolkit or iso"},
		{"known node to pause", "spec: {nodeUpgradeOption: {pauseNodes: [node1]}}", nil, ""},
		{"unknown node to pause", "spec: {nodeUpgradeOption: {pauseNodes: [node9]}}", nil, "spec.nodeUpgradeOption.pauseNodes: there is no node node9"},
		{"no source", "spec: {version: ''}", nil, "spec: set spec.version or spec.image"},
		{"missing Version", "spec: {version: v9}", nil, "spec.version: Version v9 does not exist"},
		{"image, whatever the Version", "spec: {image: mine, version: v9}", image("cdi"), ""},
		{"image with a namespace", "spec: {image: default/mine}", nil, "spec.image: .*bare name"},
		{"missing image", "spec: {image: mine}", nil, "spec.image: VirtualMachineImage mine does not exist"},
		{"image of another backend", "spec: {image: mine}", image("backingimage"), "spec.image: .*cannot be mounted"},
		{"the plan itself is no rival", "", with("UpgradePlan", "up", running(upgradeplan.Initializing)), ""},
		{"another plan has failed", "", with("UpgradePlan", "old", failed), ""},
		{"another plan runs", "", with("UpgradePlan", "old", running(upgradeplan.RepoCreating)), "spec: UpgradePlan old is in phase RepoCreating"},
		{"another plan has halted", "", with("UpgradePlan", "old", halted), "spec: UpgradePlan old failed in the middle of the node roll"},
		{"built-in upgrade is over", "", builtIn("labels: {harvesterhci.io/upgradeState: Succeeded}"), ""},
		{"built-in upgrade runs", "", builtIn(""), "spec: the built-in Upgrade hvst"},
		{"built-in upgrade cleans up", "", builtIn("labels: {harvesterhci.io/upgradeState: Failed, harvesterhci.io/upgradeCleanup: Pending}"), "spec: the built-in Upgrade hvst"},
		{"Upgrade of a deleted plan", "", inert, "spec: Upgrade hvst was left by a plan"},
		{"Upgrade of an existing plan", "", append(with("UpgradePlan", "old", "metadata: {uid: u}, "+succeeded), inert...), ""},
		{"failed check, even by force", "spec: {force: true}", cordoned, "spec: nodes are cordoned: node2; uncordon them$"},
		{"Rancher is at work", "", with("CAPI Cluster", "fleet-local/local", "status: {phase: Provisioning}"), "spec: the Cluster API Cluster fleet-local/local is in phase"},
		{"a finding of the pre-check script alone", "", with("Bundle", "fleet-local/mcc-harvester", "status: {summary: {ready: 0}}"), ""},
		{"skip-webhook", annotated(upgradeplan.AnnotationSkipWebhook, "true"), cordoned, ""},
		{"skip-check", annotated(upgradeplan.AnnotationSkipCheck, "true"), cordoned, ""},
		{"detached single replica", "", detached, "spec: detached volumes have a single replica: v; add a replica, or accept the risk with the annotation " + upgradeplan.AnnotationSkipDetachedVolume},
		{"detached single replica, accepted", annotated(upgradeplan.AnnotationSkipDetachedVolume, "true"), detached, ""},
		{"pinned VM", "", pinned, "spec: VMs cannot migrate: apps/vm; stop them, or set spec.restoreVM to have them stopped and started again"},
		{"pinned VM with restoreVM", "spec: {restoreVM: true}", pinned, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			violations, err := CheckCreate(t.Context(), newCluster(t, c.cluster...), newPlan(t, c.plan))
			require.NoError(t, err)
			if c.refusal == "" {
				assert.Empty(t, violations)
				return
			}
			require.Len(t, violations, 1)
			assert.Regexp(t, "^"+c.refusal, violations[0].Field+": "+violations[0].Message)
		})
	}
}

func TestAFailedReadAdmitsNoPlan(t *testing.T) {
	cluster, refused := newCluster(t), errors.New("forbidden")
	for _, kind := range strings.Fields("Version UpgradePlan Upgrade Node Cluster Machine Volume VirtualMachineBackup VirtualMachine ManagedChart Addon") {
		_, err := CheckCreate(t.Context(), fakecluster.Failing(cluster, kind, refused), newPlan(t))
		assert.ErrorIs(t, err, refused, kind)
	}
}

func TestAPlanNeedsRanchersKinds(t *testing.T) {
	for _, kind := range []string{"Cluster", "Machine"} {
		violations, err := CheckCreate(t.Context(), fakecluster.Failing(newCluster(t), kind, &meta.NoKindMatchError{}), newPlan(t))
		require.NoError(t, err)
		require.Len(t, violations, 1)
		assert.Contains(t, violations[0].Message, "does not have the kind "+kind)
	}
}

// Older releases of Harvester lack some kinds, such as ScheduleVMBackup.
func TestAMissingCRDDoesNotRefuseAPlan(t *testing.T) {
	violations, err := CheckCreate(t.Context(), fakecluster.Failing(newCluster(t), "ScheduleVMBackup", &meta.NoKindMatchError{}), newPlan(t))
	require.NoError(t, err)
	assert.Empty(t, violations)
}
