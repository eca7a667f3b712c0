package planclient

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// ErrNotResumable is returned for a plan that has not failed in the middle of the node roll.
var ErrNotResumable = errors.New("only a plan that failed in the middle of the node roll can be resumed")

const (
	resumePollInterval = 200 * time.Millisecond
	resumeTimeout      = 2 * time.Minute
)

// Resume asks the controller to retry the failed node Job, and waits until the controller has
// taken up the request.
func (c *Client) Resume(ctx context.Context, plan *upgradeplan.UpgradePlan) error {
	if plan.Status.Halted() && plan.DeletionTimestamp != nil {
		return fmt.Errorf("UpgradePlan %s has been aborted, so it %w and cannot be resumed", plan.Name, ErrEnded)
	}
	if !plan.Status.Halted() {
		return fmt.Errorf("UpgradePlan %s is in phase %s: %w", plan.Name, plan.Status.CurrentPhase, ErrNotResumable)
	}
	plan = plan.DeepCopy()
	patch := client.MergeFrom(plan.DeepCopy())
	metav1.SetMetaDataAnnotation(&plan.ObjectMeta, upgradeplan.AnnotationResume, "true")
	if err := c.api.Patch(ctx, plan, patch); err != nil {
		return err
	}
	err := wait.PollUntilContextTimeout(ctx, resumePollInterval, resumeTimeout, true, func(ctx context.Context) (bool, error) {
		latest, err := c.Find(ctx, plan.Name)
		return err == nil && latest.Annotations[upgradeplan.AnnotationResume] == "", err
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("UpgradePlan %s is marked to resume, but the controller has not acted in %s; check that it is running", plan.Name, resumeTimeout)
	}
	return err
}
