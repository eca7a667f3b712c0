package upgradeplan

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestNodeStatesOnlyMoveForward(t *testing.T) {
	byOrdinal := [][]NodeState{
		{"ImagePreloading"}, {"ImagePreloaded", "ImagePreloadFailed"}, {"UpgradePaused"}, {"PreDraining", "SingleNodeUpgrading"},
		{"PreDrained", "PreDrainFailed"}, {"PostDraining"}, {"WaitingReboot"},
		{"PostDrained", "PostDrainFailed", "SingleNodeUpgraded", "SingleNodeUpgradeFailed"}, {"ImageCleaning"}, {"ImageCleaned", "ImageCleanFailed"},
	}
	for i, firsts := range byOrdinal {
		for j, seconds := range byOrdinal {
			for _, first := range firsts {
				for _, second := range seconds {
					var status Status
					status.SetNode("n", NodeStatus{State: first})
					status.SetNode("n", NodeStatus{State: second})
					assert.Equal(t, j >= i, status.NodeState("n") == second, "%s, then %s", first, second)
				}
			}
		}
	}
}

func TestOptions(t *testing.T) {
	parse := func(annotations map[string]string) (Options, error) {
		return (&UpgradePlan{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}}).Options()
	}
	options, err := parse(nil)
	require.NoError(t, err)
	assert.Equal(t, Options{MinCertDays: 7}, options)

	options, err = parse(map[string]string{AnnotationSkipDiskCheck: "T", AnnotationMinCertDays: "30", AnnotationISOSource: "stream", AnnotationPayload: "iso"})
	require.NoError(t, err)
	assert.Equal(t, Options{SkipDiskCheck: true, MinCertDays: 30, Stream: true, Payload: PayloadISO}, options)

	for _, bad := range [][2]string{
		{AnnotationSkipDiskCheck, "yes"}, {AnnotationMinCertDays, "0"}, {AnnotationMinCertDays, "a week"}, {AnnotationISOSource, "Stream"}, {AnnotationPayload, ""},
	} {
		_, err := parse(map[string]string{bad[0]: bad[1]})
		assert.ErrorContains(t, err, bad[0])
	}
	streamedImage := UpgradePlan{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{AnnotationISOSource: "stream"}}, Spec: Spec{Image: new("mine")}}
	_, err = streamedImage.Options()
	assert.ErrorContains(t, err, "no URL to stream from")
}

func TestDurationsLeaveOutAHalt(t *testing.T) {
	at := func(seconds int64, phase Phase) PhaseTransition {
		return PhaseTransition{Phase: phase, Timestamp: metav1.Unix(seconds, 0)}
	}
	plan := UpgradePlan{Status: Status{CurrentPhase: NodeUpgrading, PhaseTransitionTimestamps: []PhaseTransition{
		at(0, ClusterUpgrading), at(40, ClusterUpgraded), at(41, NodeUpgrading), at(61, Failed), at(1000, NodeUpgrading),
	}}}
	assert.Equal(t, []StageSummary{{"ClusterUpgrade", StageDone, 41}, {"NodeUpgrade", StageRunning, 25}, {"ImageCleanup", StagePending, 0}},
		plan.Summarize(time.Unix(1005, 0)).Stages[5:])
}

func TestCurrentPrefersTheRunningPlan(t *testing.T) {
	plan := func(name string, created int64, phase Phase) UpgradePlan {
		return UpgradePlan{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(created, 0)}, Status: Status{CurrentPhase: phase}}
	}
	list := List{Items: []UpgradePlan{plan("old", 1, Succeeded), plan("blocked", 3, Failed), plan("running", 2, CleaningUp)}}
	assert.Equal(t, "running", list.Current().Name)
	list.Items = list.Items[:2]
	assert.Equal(t, "blocked", list.Current().Name)
}
