package roll

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobspec"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// script is one mode of the payload's node script, with the node states that it leads to.
type script struct {
	jobType               jobspec.Type
	running, done, failed upgradeplan.NodeState
	// stopsVMs marks the first script of a node. spec.nodeUpgradeOption.pauseNodes holds the node before it.
	stopsVMs bool
}

var (
	preDrain   = script{manifests.PreDrain, upgradeplan.NodePreDraining, upgradeplan.NodePreDrained, upgradeplan.NodePreDrainFailed, true}
	postDrain  = script{manifests.PostDrain, upgradeplan.NodePostDraining, upgradeplan.NodeWaitingReboot, upgradeplan.NodePostDrainFailed, false}
	singleNode = script{manifests.SingleNode, upgradeplan.NodeSingleUpgrading, upgradeplan.NodeWaitingReboot, upgradeplan.NodeSingleFailed, true}
)

// Scripts runs the payload's scripts on a node, and follows the node through its reboot.
type Scripts struct {
	Client client.Client
	Cache  client.Reader
	State  *planstate.State
	Runner jobs.Runner
	Build  manifests.Builder
	// SaveLogs returns nil once the pods that it is given may be deleted.
	SaveLogs func(context.Context, *upgradeplan.UpgradePlan, labels.Selector) error
}

// upgradeSingleNode upgrades a cluster of one node, which needs no drain and no hooks.
func (s Scripts) upgradeSingleNode(ctx context.Context, name string) error {
	node := &corev1.Node{}
	if err := s.Cache.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
		return err
	}
	switch s.State.Plan.Status.NodeState(name) {
	case upgradeplan.NodeSingleUpgraded:
		return ClearPendingOS(ctx, s.Client, node)
	case upgradeplan.NodeWaitingReboot:
		return s.awaitReboot(ctx, node, upgradeplan.NodeSingleUpgraded)
	}
	return s.run(ctx, node, singleNode)
}

// run starts the script's Job and records its state. It returns a Waiting even when the Job
// is complete, so that the node's new state is saved before anything acts on it.
func (s Scripts) run(ctx context.Context, node *corev1.Node, script script) error {
	name, plan := node.Name, s.State.Plan
	if script.stopsVMs {
		if _, err := s.rememberStoppedVMs(ctx, name); err != nil {
			return err
		}
	}
	// A node whose script has started is never paused, not even when its Job is retried.
	starting := script.stopsVMs && plan.Status.NodeState(name).Before(script.running)
	paused := starting && plan.Spec.Pauses(name)
	if starting && !paused {
		// This write fails if a pause has come since the plan was read, and a later pause sees it.
		s.State.SetNode(name, script.running, "", "")
		if err := s.State.SaveStatus(ctx); err != nil {
			return err
		}
	}
	// A Job is suspended only at creation, because suspending it later would kill its pod.
	job := s.Build.NodeUpgradeJob(script.jobType, name)
	job.Spec.Suspend = &paused
	run, err := s.Runner.Ensure(ctx, job)
	if err != nil {
		return err
	}
	waiting := planstate.WaitFor("the %s Job of %s", script.jobType, name)
	if run.Job == nil {
		return waiting
	}
	switch suspended := ptr.Deref(run.Job.Spec.Suspend, false); {
	case run.Broken():
		return s.fail(ctx, name, script, run)
	case run.State == jobs.Complete:
		return s.finish(ctx, node, script)
	case suspended && paused:
		s.State.SetNode(name, upgradeplan.NodeUpgradePaused, upgradeplan.ReasonAdministrativelyPaused, "to continue, run: upgrade-manager release "+name)
		return planstate.WaitFor("the paused node %s to be released", name)
	case suspended:
		if err := s.Runner.Unsuspend(ctx, run); err != nil {
			return err
		}
	}
	s.State.SetNode(name, script.running, "", jobs.PodProblem(run.Pod))
	return waiting
}

func (s Scripts) fail(ctx context.Context, node string, script script, run jobs.Run) error {
	diagnosis, err := s.Runner.Diagnose(ctx, run)
	if err != nil {
		return err
	}
	s.State.SetNode(node, script.failed, diagnosis.Reason, diagnosis.Message)
	return upgradeplan.NodeUpgradeFailed.Errorf("%s: %s", node, diagnosis.Message)
}

func (s Scripts) finish(ctx context.Context, node *corev1.Node, script script) error {
	if script.done == upgradeplan.NodeWaitingReboot {
		if err := setPendingOS(ctx, s.Client, node, s.State.Plan.Status.ReleaseMetadata.OS); err != nil {
			return err
		}
	}
	s.State.SetNode(node.Name, script.done, "", "")
	return planstate.WaitFor("%s to continue after %s", node.Name, script.jobType)
}

// ResetFailed prepares the retry of failed drain scripts. It deletes their Jobs and, once the
// cache shows them gone, sets their nodes back to the running state. This is the only place
// where a node's state moves backward.
func (s Scripts) ResetFailed(ctx context.Context) error {
	statuses := s.State.Plan.Status.NodeUpgradeStatuses
	for _, script := range []script{preDrain, postDrain} {
		for node, status := range statuses {
			if status.State != script.failed {
				continue
			}
			if err := s.deleteJob(ctx, s.Build.JobName(script.jobType, node)); err != nil {
				return err
			}
			statuses[node] = upgradeplan.NodeStatus{State: script.running}
		}
	}
	return nil
}

// stopPreDrain deletes a pre-drain Job that is running, so that it starts again. The script taints
// its node only once, and if Harvester has removed that taint, it waits for ever for the VMs to leave.
func (s Scripts) stopPreDrain(ctx context.Context) error {
	// A node's state is no guide, since an earlier release saved it only after it had created the Job.
	for node := range s.State.Plan.Status.NodeUpgradeStatuses {
		name := s.Build.JobName(preDrain.jobType, node)
		run, err := s.Runner.Find(ctx, name)
		if err != nil {
			return err
		}
		if run.State == jobs.Running {
			return s.deleteJob(ctx, name)
		}
	}
	return nil
}

// deleteJob first saves the logs that go with the Job, and returns nil once the Job is gone.
func (s Scripts) deleteJob(ctx context.Context, name string) error {
	run, err := s.Runner.Find(ctx, name)
	if err != nil || run.Job == nil {
		return err
	}
	if err := s.SaveLogs(ctx, s.State.Plan, labels.SelectorFromSet(labels.Set{batchv1.JobNameLabel: name})); err != nil {
		return err
	}
	if err := s.Runner.Delete(ctx, run); err != nil {
		return err
	}
	return planstate.WaitFor("Job %s to be deleted", name)
}
