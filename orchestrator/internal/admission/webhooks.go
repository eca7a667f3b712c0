package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Register serves the webhooks. The reader must not be a cache, which could miss a plan that
// was created a moment ago.
func Register(server webhook.Server, scheme *runtime.Scheme, reader client.Reader) {
	hooks := webhooks{reader}
	server.Register("/mutate-upgradeplan", admission.WithDefaulter[*upgradeplan.UpgradePlan](scheme, hooks))
	server.Register("/validate-upgradeplan", admission.WithValidator[*upgradeplan.UpgradePlan](scheme, hooks))
	server.Register("/validate-upgrade", &admission.Webhook{Handler: admission.HandlerFunc(hooks.validateBuiltInUpgrade)})
}

type webhooks struct{ reader client.Reader }

func (w webhooks) Default(ctx context.Context, plan *upgradeplan.UpgradePlan) error {
	return Default(ctx, w.reader, plan)
}

func (w webhooks) ValidateCreate(ctx context.Context, plan *upgradeplan.UpgradePlan) (admission.Warnings, error) {
	violations, err := CheckCreate(ctx, w.reader, plan)
	if err != nil {
		return nil, apierrors.NewInternalError(err)
	}
	return nil, invalid(plan, violations)
}

func (w webhooks) ValidateUpdate(ctx context.Context, before, plan *upgradeplan.UpgradePlan) (admission.Warnings, error) {
	violations, err := checkPauseNodes(ctx, w.reader, plan, before.Spec.PauseNodes())
	if err != nil {
		return nil, apierrors.NewInternalError(err)
	}
	return nil, invalid(plan, violations)
}

func (webhooks) ValidateDelete(_ context.Context, plan *upgradeplan.UpgradePlan) (admission.Warnings, error) {
	allowed := plan.Marked(upgradeplan.AnnotationAllowDeletion)
	status := plan.Status
	switch {
	case status.Halted() && allowed:
		return admission.Warnings{"the drain hooks stay on the Cluster fleet-local/local, so that Rancher does not restart a node without draining it"}, nil
	case status.Halted():
		return nil, fmt.Errorf("UpgradePlan %s failed in the middle of the node roll; run `upgrade-manager resume`, or set the annotation %s=true to give it up",
			plan.Name, upgradeplan.AnnotationAllowDeletion)
	case !status.Progressing():
		return nil, nil
	case status.Upgrading():
		return nil, fmt.Errorf("UpgradePlan %s cannot be deleted in phase %s, which would leave the cluster half upgraded; wait until the nodes are done",
			plan.Name, status.CurrentPhase)
	}
	if !allowed {
		return nil, fmt.Errorf("UpgradePlan %s is in phase %s; to abort it, run `upgrade-manager abort`, or set the annotation %s=true and delete it again",
			plan.Name, status.CurrentPhase, upgradeplan.AnnotationAllowDeletion)
	}
	return nil, nil
}

// validateBuiltInUpgrade refuses a built-in upgrade while a plan runs. It also refuses to delete
// any Upgrade during the node roll, because Harvester would then remove the drain hooks.
func (w webhooks) validateBuiltInUpgrade(ctx context.Context, request admission.Request) admission.Response {
	var plans upgradeplan.List
	if err := w.reader.List(ctx, &plans); err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	var created harvester.Object
	if request.Operation == admissionv1.Create {
		if err := json.Unmarshal(request.Object.Raw, &created); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
	}
	for _, plan := range plans.Items {
		ownInertUpgrade := created.Annotations[manifests.AnnotationPlanUID] == string(plan.UID)
		switch {
		case request.Operation == admissionv1.Create && plan.Status.HoldsCluster() && !ownInertUpgrade:
			return admission.Denied(fmt.Sprintf("UpgradePlan %s is upgrading this cluster; wait until it ends", plan.Name))
		case request.Operation == admissionv1.Delete && plan.Status.MidRoll():
			return admission.Denied(fmt.Sprintf("deleting an Upgrade removes the drain hooks that UpgradePlan %s relies on; wait until its nodes are done", plan.Name))
		}
	}
	return admission.Allowed("")
}

// invalid turns violations into the API server's Invalid error. It returns nil if there are none.
func invalid(plan *upgradeplan.UpgradePlan, violations []Violation) error {
	if len(violations) == 0 {
		return nil
	}
	var errs field.ErrorList
	for _, violation := range violations {
		errs = append(errs, field.Forbidden(field.NewPath(violation.Field), violation.Message))
	}
	return apierrors.NewInvalid(upgradeplan.GroupVersionKind.GroupKind(), plan.Name, errs)
}
