package phases

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/admission"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/settings"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Start takes up a plan that has no phase yet.
type Start struct {
	Client         client.Reader
	State          *planstate.State
	DefaultPayload upgradeplan.Payload
}

// Run moves the plan to Initializing, or fails it if another upgrade holds the cluster.
// Admission checks that too, but it can be skipped, and two plans can pass it together.
func (s Start) Run(ctx context.Context) error {
	plan := s.State.Plan
	rivals, err := admission.Rivals(ctx, s.Client, plan)
	if err != nil {
		return err
	}
	if len(rivals) > 0 {
		s.State.Block(ctx, strings.Join(rivals, "; "))
		return nil
	}
	// A plan that was copied from an old one must not act on the old plan's records.
	settings.ForgetOriginals(plan)
	delete(plan.Annotations, upgradeplan.AnnotationResume)
	s.State.Checkpoint = planstate.Checkpoint{PlanUID: plan.UID}

	if _, chosen := plan.Annotations[upgradeplan.AnnotationPayload]; !chosen {
		metav1.SetMetaDataAnnotation(&plan.ObjectMeta, upgradeplan.AnnotationPayload, string(s.DefaultPayload))
	}
	controllerutil.AddFinalizer(plan, upgradeplan.Finalizer)
	if err := s.State.SaveMetadata(ctx); err != nil {
		return err
	}
	s.State.Enter(ctx, upgradeplan.Initializing)
	return nil
}
