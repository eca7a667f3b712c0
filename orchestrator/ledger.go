package orchestrator

import (
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const annotationLedger = upgradeplan.Prefix + "ledger"

// ledger is the progress for which the status has no field. It lives in one annotation.
type ledger struct {
	// PlanUID keeps a plan that was copied from another from inheriting its progress.
	PlanUID types.UID `json:"planUID"`
	// The user's choices are fixed here, since annotations can change under a running plan.
	Payload       upgradeplan.Payload `json:"payload"`
	PayloadImage  string              `json:"payloadImage,omitempty"`
	Stream        bool                `json:"stream,omitempty"`
	SkipDiskCheck bool                `json:"skipDiskCheck,omitempty"`
	// Thresholds holds the kubelets' image collection thresholds that are not the default.
	Thresholds map[string]int `json:"thresholds,omitempty"`

	// ISOSHA512 is the sum of the bytes that were hashed, and ISOValidator their ETag or date.
	ISOSHA512    string `json:"isoSHA512,omitempty"`
	ISOValidator string `json:"isoValidator,omitempty"`
	ISOSize      int64  `json:"isoSize,omitempty"`
	ArchiveBytes int64  `json:"archiveBytes,omitempty"`
	// CleanupSkipped says why there is no cleanup list.
	CleanupSkipped string `json:"cleanupSkipped,omitempty"`
	KeepListStored bool   `json:"keepListStored,omitempty"`

	// NodesTouched and MultusSkipped are set before the nodes are changed, and cleared
	// once teardown has undone it.
	NodesTouched  bool `json:"nodesTouched,omitempty"`
	MultusSkipped bool `json:"multusSkipped,omitempty"`
	// Notes tell of what was left undone. They join the plan's last message.
	Notes []string `json:"notes,omitempty"`
}

// readLedger returns an empty ledger unless the plan has one of its own.
func readLedger(plan *upgradeplan.UpgradePlan) ledger {
	var l ledger
	if json.Unmarshal([]byte(plan.Annotations[annotationLedger]), &l) != nil || l.PlanUID != plan.UID {
		return ledger{}
	}
	return l
}

// note warns of something left undone, and adds it to the ledger in memory.
func (p *pass) note(ctx context.Context, reason, message string) {
	if message = shorten(message, maxNodeMessageBytes); !slices.Contains(p.ledger.Notes, message) {
		p.ledger.Notes = append(p.ledger.Notes, message)
		p.warn(ctx, reason, message)
	}
}

// saveMetadata writes the ledger and any change to the plan's annotations and finalizers.
func (p *pass) saveMetadata(ctx context.Context) error {
	if p.ledger.PlanUID != "" {
		encoded, err := json.Marshal(p.ledger)
		if err != nil {
			return err
		}
		metav1.SetMetaDataAnnotation(&p.plan.ObjectMeta, annotationLedger, string(encoded))
	}
	if equality.Semantic.DeepEqual(p.plan.ObjectMeta, p.stored.ObjectMeta) {
		return nil
	}
	patched := p.stored.DeepCopy()
	p.plan.DeepCopyInto(&patched.ObjectMeta)
	if err := p.live.Patch(ctx, patched, client.MergeFromWithOptions(p.stored, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	p.stored = patched
	patched.DeepCopyInto(&p.plan.ObjectMeta)
	return nil
}

func (p *pass) owns(object metav1.Object) bool { return metav1.IsControlledBy(object, p.plan) }
