package phases

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/settings"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// chartPatience is how long Fleet may take to deploy a change of the harvester chart's values.
const chartPatience = 30 * time.Minute

// pausedByScript lists the ManagedCharts that the cluster script pauses while it works.
var pausedByScript = []string{"harvester", "harvester-crd", "rancher-monitoring-crd", "rancher-logging-crd"}

// ClusterUpgrade runs the payload's script for Rancher, Harvester and their charts.
type ClusterUpgrade struct {
	Client   client.Writer
	State    *planstate.State
	Build    manifests.Builder
	Settings settings.Overrides
	Runner   jobs.Runner
	Progress *jobs.Progress
}

// Run is the work of the phase ClusterUpgrading.
func (c ClusterUpgrade) Run(ctx context.Context) error {
	// The ISO's script stops the updates itself. The toolkit's does not.
	if c.State.Checkpoint.Payload == upgradeplan.PayloadToolkit {
		if err := c.stopWorkloadUpdates(ctx); err != nil {
			return err
		}
	}
	run, err := c.Runner.Ensure(ctx, c.Build.ClusterUpgradeJob())
	if err != nil {
		return err
	}
	betweenAttempts := run.Job != nil && run.Job.Status.Failed > 0 && run.Job.Status.Active == 0
	switch {
	case run.State == jobs.Complete:
		return nil
	case run.Broken():
		diagnosis, err := c.Runner.Diagnose(ctx, run)
		if err != nil {
			return err
		}
		return upgradeplan.ClusterUpgradeFailed.Errorf("%s", diagnosis.Message)
	case betweenAttempts:
		if err := c.deleteSystemPlan(ctx); err != nil {
			return err
		}
	}
	return planstate.WaitFor("%s", c.Progress.Describe(run, "the cluster upgrade script"))
}

// stopWorkloadUpdates acts only until the script has started, because the script changes the same chart.
func (c ClusterUpgrade) stopWorkloadUpdates(ctx context.Context) error {
	if run, err := c.Runner.Find(ctx, c.Build.JobName(manifests.ClusterUpgrade, "")); err != nil || run.Job != nil {
		return err
	}
	err := c.Settings.StopWorkloadUpdates(ctx)
	if wait, waits := errors.AsType[planstate.Waiting](err); waits && timeInPhase(c.State) > chartPatience {
		return upgradeplan.ClusterUpgradeFailed.Errorf("waited %s for %s; nothing has been upgraded, so repair that chart and create a new plan", chartPatience, string(wait))
	}
	return err
}

// timeInPhase is the time since the plan entered its current phase.
func timeInPhase(state *planstate.State) time.Duration {
	history := state.Plan.Status.PhaseTransitionTimestamps
	return time.Since(history[len(history)-1].Timestamp.Time)
}

// deleteSystemPlan removes the system-upgrade-controller Plan that the script leaves behind
// when its pod dies. Every later attempt would fail because that Plan exists.
func (c ClusterUpgrade) deleteSystemPlan(ctx context.Context) error {
	return harvester.SystemPlans.Delete(ctx, c.Client, c.State.Plan.Name+"-skip-restart-rancher-system-agent")
}

// undoUnfinished removes what the script leaves in place when it does not reach its end.
func (c ClusterUpgrade) undoUnfinished(ctx context.Context) error {
	if status := c.State.Plan.Status; !status.Reached(upgradeplan.ClusterUpgrading) || status.Reached(upgradeplan.ClusterUpgraded) {
		return nil
	}
	for _, chart := range pausedByScript {
		if err := harvester.ManagedCharts.Set(ctx, c.Client, chart, false, "spec", "paused"); err != nil {
			return err
		}
	}
	return c.deleteSystemPlan(ctx)
}
