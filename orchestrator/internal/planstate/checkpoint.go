package planstate

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// AnnotationCheckpoint holds a plan's Checkpoint as JSON.
const AnnotationCheckpoint = upgradeplan.Prefix + "ledger"

// Checkpoint is the progress for which the CRD's status has no field. The annotation's name
// and the JSON keys must never change, because a new manager continues half-finished plans.
type Checkpoint struct {
	// PlanUID keeps a plan that was copied from another from inheriting its progress.
	PlanUID types.UID `json:"planUID"`

	// The user's choices are copied here, because annotations can change while a plan runs.
	Payload       upgradeplan.Payload `json:"payload"`
	PayloadImage  string              `json:"payloadImage,omitempty"`
	Stream        bool                `json:"stream,omitempty"`
	SkipDiskCheck bool                `json:"skipDiskCheck,omitempty"`
	// GCThresholds holds, by node, the image collection thresholds that are not the default.
	GCThresholds map[string]int `json:"thresholds,omitempty"`

	// ISOSHA512 is the sum of the bytes that were hashed, and ISOValidator their ETag or date.
	ISOSHA512    string `json:"isoSHA512,omitempty"`
	ISOValidator string `json:"isoValidator,omitempty"`
	ISOSize      int64  `json:"isoSize,omitempty"`
	ArchiveBytes int64  `json:"archiveBytes,omitempty"`
	// CleanupSkipReason says why there is no cleanup list.
	CleanupSkipReason string `json:"cleanupSkipped,omitempty"`
	KeepListStored    bool   `json:"keepListStored,omitempty"`

	// ChartGeneration is the harvester chart's observedGeneration from before the plan changed its
	// values. It is cleared once Fleet has deployed that change.
	ChartGeneration int64 `json:"chartGeneration,omitempty"`

	// NodesNeedTeardown is set before anything is written to a node. Teardown clears it.
	NodesNeedTeardown bool `json:"nodesTouched,omitempty"`
	// RollPrepared is set after the Longhorn and descheduler settings have been changed for
	// the node roll, and before the Multus skip files are created. Teardown clears it.
	RollPrepared bool `json:"multusSkipped,omitempty"`
	// Notes say what was left undone. They are added to the plan's final message.
	Notes []string `json:"notes,omitempty"`
}

// Exists is false if the annotation is missing, is damaged or belongs to another plan.
func (c Checkpoint) Exists() bool { return c.PlanUID != "" }

// ReadCheckpoint returns the plan's checkpoint, or one that does not exist.
func ReadCheckpoint(plan *upgradeplan.UpgradePlan) Checkpoint {
	var checkpoint Checkpoint
	if json.Unmarshal([]byte(plan.Annotations[AnnotationCheckpoint]), &checkpoint) != nil || checkpoint.PlanUID != plan.UID {
		return Checkpoint{}
	}
	return checkpoint
}

func (c Checkpoint) writeTo(plan *upgradeplan.UpgradePlan) error {
	if !c.Exists() {
		return nil
	}
	encoded, err := json.Marshal(c)
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&plan.ObjectMeta, AnnotationCheckpoint, string(encoded))
	return nil
}
