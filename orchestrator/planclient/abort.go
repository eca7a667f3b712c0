package planclient

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/record"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

var (
	// ErrUnsafeToAbort is returned for a plan that is upgrading the cluster or its nodes.
	ErrUnsafeToAbort = errors.New("stopping now would leave the cluster half upgraded")
	// ErrHalted is returned for a plan that has halted, unless AbortOptions.Force is set.
	ErrHalted = errors.New("has halted in the middle of the node roll, and giving it up would leave the cluster half upgraded")
)

const teardownPollInterval = 500 * time.Millisecond

// AbortOptions says how to abort a plan.
type AbortOptions struct {
	// Force gives up a plan that has halted. It never stops one that is upgrading.
	Force bool
	// DryRun changes nothing.
	DryRun bool
}

// Abort is what an abort does, or would do.
type Abort struct {
	Plan  string            `json:"plan"`
	Phase upgradeplan.Phase `json:"phase"`
	// TornDown is true once AwaitTeardown has seen the plan go.
	TornDown bool `json:"tornDown"`
	// Leaves describes the cluster after the teardown.
	Leaves []string `json:"leaves"`
	// Recorded reports that the plan's record and its failed logs outlive it. An older manager keeps none.
	Recorded bool `json:"recorded"`

	plan *upgradeplan.UpgradePlan
}

// Abort deletes a plan, which makes the controller tear it down. It does not rely on the webhook to
// refuse: the plan is deleted only if it has not changed since it was found safe to stop. A plan
// that is already being deleted is left so. The name may be empty, as for Find.
func (c *Client) Abort(ctx context.Context, name string, options AbortOptions) (*Abort, error) {
	var plan *upgradeplan.UpgradePlan
	var marked bool
	err := retry.RetryOnConflict(conflictBackoff, func() (err error) {
		if plan, err = c.Find(ctx, name); err != nil || plan.DeletionTimestamp != nil {
			return err
		}
		name = plan.Name
		if err := checkAbort(plan, options.Force); err != nil || options.DryRun {
			return err
		}
		if !plan.Marked(upgradeplan.AnnotationAllowDeletion) {
			if err := kube.Annotate(ctx, c.api, plan, upgradeplan.AnnotationAllowDeletion, "true"); err != nil {
				return err
			}
			marked = true
		}
		return c.api.Delete(ctx, plan, client.Preconditions{UID: &plan.UID, ResourceVersion: &plan.ResourceVersion})
	})
	if err != nil && marked {
		// The annotation would let a later `kubectl delete` through unasked.
		target := &upgradeplan.UpgradePlan{}
		target.Name = name
		err = errors.Join(err, client.IgnoreNotFound(kube.Annotate(context.WithoutCancel(ctx), c.api, target, upgradeplan.AnnotationAllowDeletion, "")))
	}
	if err != nil {
		return nil, err
	}
	stored, _ := record.Load(ctx, c.api, plan.UID) // A record that cannot be read is not promised.
	return &Abort{Plan: plan.Name, Phase: plan.Status.CurrentPhase, Leaves: leftByAbort(plan), Recorded: stored != nil, plan: plan}, nil
}

func checkAbort(plan *upgradeplan.UpgradePlan, force bool) error {
	switch status := plan.Status; {
	case status.Halted() && !force:
		return fmt.Errorf("UpgradePlan %s %w", plan.Name, ErrHalted)
	case hasEnded(plan):
		return fmt.Errorf("UpgradePlan %s %w, so there is nothing to abort", plan.Name, ErrEnded)
	case status.Upgrading():
		return fmt.Errorf("UpgradePlan %s is in phase %s: %w", plan.Name, status.CurrentPhase, ErrUnsafeToAbort)
	}
	return nil
}

func leftByAbort(plan *upgradeplan.UpgradePlan) []string {
	status, summary := plan.Status, plan.Summarize(time.Now())
	const tidy = "The plan's Jobs, its repo and any ISO that it downloaded are removed"
	switch {
	case status.MidRoll():
		var done, rest []string
		for _, node := range summary.Nodes {
			if node.State == upgradeplan.NodePostDrained {
				done = append(done, node.Name)
			} else {
				rest = append(rest, node.Name)
			}
		}
		nodes := "No node is upgraded."
		if len(done) > 0 {
			nodes = fmt.Sprintf("Upgraded: %s. Not upgraded: %s.", namelist.Join(done), namelist.Join(rest))
		}
		return []string{
			fmt.Sprintf("The cluster is half upgraded: Harvester's charts are at %s. %s", summary.To, nodes),
			"The drain hooks and the staged archives stay, so Rancher stays stopped at the failed node, which stays cordoned. VMs that were stopped there stay stopped.",
			"Do not delete any Upgrade object: Harvester would remove the hooks, and Rancher would restart the other nodes without draining them.",
			tidy + ", the images are unpinned, and the changed settings are restored.",
		}
	case status.Reached(upgradeplan.CleaningUp):
		return []string{
			fmt.Sprintf("The cluster is upgraded to %s.", summary.To),
			"The old release's images may remain on the nodes; `upgrade-manager cleanup` removes them.",
			tidy + ", and the changed settings are restored.",
		}
	case status.Reached(upgradeplan.ClusterUpgrading):
		// Only a plan that someone else has deleted is described in these phases.
		return []string{"The cluster may be partly upgraded.", tidy + ", and the changed settings are restored."}
	}
	leaves := []string{"Nothing was upgraded, and no VM was touched. A new plan can start.", tidy + "."}
	if status.Reached(upgradeplan.ImagePreloading) {
		leaves = append(leaves, "The images that were preloaded stay on the nodes unpinned, until a kubelet needs the room.")
	}
	return leaves
}

// AwaitTeardown waits until the aborted plan is gone, and adds to Leaves what the teardown had to
// leave undone. It calls onWait whenever the plan waits for something else.
func (c *Client) AwaitTeardown(ctx context.Context, abort *Abort, onWait func(string)) error {
	var last string
	err := wait.PollUntilContextCancel(ctx, teardownPollInterval, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, watchRequestTimeout)
		defer cancel()
		plan, err := c.Find(ctx, abort.Plan)
		if isDeleted(err) || err == nil && plan.UID != abort.plan.UID {
			return true, nil
		}
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			return false, err
		}
		waiting := "the API server"
		if err == nil {
			abort.plan, waiting = plan, plan.Summarize(time.Now()).WaitingFor
		}
		if waiting != last && waiting != "" {
			onWait(waiting)
		}
		last = waiting
		return false, nil
	})
	if err != nil {
		return err
	}
	stored, _ := record.Load(ctx, c.api, abort.plan.UID) // Without it, the plan as it was last seen must do.
	if abort.TornDown, abort.Recorded = true, stored != nil; stored != nil {
		abort.plan = stored.Plan
	}
	abort.Leaves = append(abort.Leaves, planstate.ReadCheckpoint(abort.plan).Notes...)
	return nil
}
