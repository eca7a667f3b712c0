package planclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobspec"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

var (
	// ErrEnded is returned for a plan that has ended, or is being torn down.
	ErrEnded = errors.New("has ended")
	// ErrNodeStarted is returned for a node that can no longer be paused.
	ErrNodeStarted = errors.New("a node cannot be paused once its upgrade has started")
)

// conflictBackoff allows for a controller that writes the status many times a second.
var conflictBackoff = wait.Backoff{Steps: 50, Duration: 20 * time.Millisecond, Jitter: 2}

// PauseChange is what Pause or Release did.
type PauseChange struct {
	Plan string `json:"plan"`
	// Changed lists the named nodes that were not yet as asked.
	Changed []string `json:"changed"`
	// Paused lists all nodes that the plan now holds before their drain.
	Paused []string `json:"paused"`
}

// Pause holds the nodes before their drain. It pauses all of them or none. The plan's name may be
// empty, as for Find.
func (c *Client) Pause(ctx context.Context, name string, nodes ...string) (PauseChange, error) {
	change, plan, err := c.changePauses(ctx, name, nodes, true)
	if err != nil {
		return change, err
	}
	// The manager of an earlier release may have been starting a node while the plan was patched.
	if err := c.refuseStarted(ctx, plan, change.Changed); err != nil {
		_, undoErr := c.Release(ctx, plan.Name, change.Changed...)
		return change, errors.Join(err, undoErr)
	}
	return change, nil
}

// Release lets paused nodes go on. The plan's name may be empty, as for Find.
func (c *Client) Release(ctx context.Context, name string, nodes ...string) (PauseChange, error) {
	change, _, err := c.changePauses(ctx, name, nodes, false)
	return change, err
}

func (c *Client) changePauses(ctx context.Context, name string, nodes []string, pause bool) (change PauseChange, plan *upgradeplan.UpgradePlan, err error) {
	// The list is written whole, so the lock keeps one operator from undoing another's change.
	err = retry.RetryOnConflict(conflictBackoff, func() error {
		if plan, err = c.Find(ctx, name); err != nil {
			return err
		}
		name = plan.Name
		if hasEnded(plan) || plan.DeletionTimestamp != nil {
			return fmt.Errorf("UpgradePlan %s %w, and upgrades no more nodes", name, ErrEnded)
		}
		if err := c.refuseUnknown(ctx, plan, nodes); err != nil {
			return err
		}
		if pause {
			if err := c.refuseStarted(ctx, plan, nodes); err != nil {
				return err
			}
		}
		if change = changeOf(plan, nodes, pause); len(change.Changed) == 0 {
			return nil
		}
		patch := client.MergeFromWithOptions(plan.DeepCopy(), client.MergeFromWithOptimisticLock{})
		plan.Spec.NodeUpgradeOption = &upgradeplan.NodeUpgradeOption{PauseNodes: slices.Clone(change.Paused)}
		return c.api.Patch(ctx, plan, patch)
	})
	return change, plan, err
}

func hasEnded(plan *upgradeplan.UpgradePlan) bool {
	return (plan.Status.CurrentPhase.Terminal() || plan.Status.HasFailed()) && !plan.Status.Halted()
}

func changeOf(plan *upgradeplan.UpgradePlan, nodes []string, pause bool) PauseChange {
	change := PauseChange{Plan: plan.Name, Changed: []string{}, Paused: append([]string{}, plan.Spec.PauseNodes()...)}
	for _, node := range nodes {
		switch at := slices.Index(change.Paused, node); {
		case pause && at < 0:
			change.Paused = append(change.Paused, node)
		case !pause && at >= 0:
			change.Paused = slices.Delete(change.Paused, at, at+1)
		default:
			continue
		}
		change.Changed = append(change.Changed, node)
	}
	return change
}

// refuseUnknown accepts a paused node that has left the cluster, so that it can be released.
func (c *Client) refuseUnknown(ctx context.Context, plan *upgradeplan.UpgradePlan, names []string) error {
	nodes, err := harvester.ReadNodes(ctx, c.api)
	if err != nil {
		return err
	}
	known := nodes.Managed().Names()
	for _, name := range names {
		if !slices.Contains(known, name) && !plan.Spec.Pauses(name) {
			return fmt.Errorf("the plan has no node %q; its nodes are %s", name, namelist.Join(known))
		}
	}
	return nil
}

// refuseStarted also looks at the nodes' Jobs, which an earlier release starts before the status says so.
func (c *Client) refuseStarted(ctx context.Context, plan *upgradeplan.UpgradePlan, nodes []string) error {
	script := manifests.PreDrain
	if plan.Status.SingleNode != "" {
		script = manifests.SingleNode
	}
	for _, node := range nodes {
		if state := plan.Status.NodeState(node); upgradeplan.NodeUpgradePaused.Before(state) {
			return fmt.Errorf("%s is in state %s: %w", node, state, ErrNodeStarted)
		}
		if started, err := c.hasStarted(ctx, plan, script, node); err != nil {
			return err
		} else if started {
			return fmt.Errorf("the %s Job of %s is running: %w", script, node, ErrNodeStarted)
		}
	}
	return nil
}

func (c *Client) hasStarted(ctx context.Context, plan *upgradeplan.UpgradePlan, script jobspec.Type, node string) (bool, error) {
	if !plan.Status.Reached(upgradeplan.NodeUpgrading) {
		return false, nil
	}
	var job batchv1.Job
	err := c.api.Get(ctx, client.ObjectKey{Namespace: harvester.Namespace, Name: manifests.Builder{Plan: plan}.JobName(script, node)}, &job)
	return err == nil && !ptr.Deref(job.Spec.Suspend, false), client.IgnoreNotFound(err)
}
