package roll

import (
	"context"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobspec"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/settings"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Preparation makes the changes that must come before the first drain. Teardown undoes them.
type Preparation struct {
	State    *planstate.State
	Settings settings.Overrides
	Runner   jobs.Runner
	Build    jobspec.Builder
	Nodes    []string
}

func (p Preparation) run(ctx context.Context) error {
	if err := p.changeSettings(ctx); err != nil {
		return err
	}
	runs, err := p.Runner.RunBatch(ctx, jobs.Batch{Nodes: p.Nodes, Build: p.Build.SkipMultusJob})
	if err != nil {
		return err
	}
	if broken := runs.Broken(); len(broken) > 0 {
		diagnosis, err := p.Runner.Diagnose(ctx, broken[0])
		if err != nil {
			return err
		}
		return upgradeplan.NodeUpgradeFailed.Errorf("%s: %s", broken[0].Node, diagnosis.Message)
	}
	if unfinished := runs.Unfinished(); len(unfinished) > 0 {
		return planstate.WaitFor("the Multus skip file on %s", namelist.Join(unfinished.Nodes()))
	}
	return nil
}

func (p Preparation) changeSettings(ctx context.Context) error {
	if p.State.Checkpoint.RollPrepared {
		return nil
	}
	if err := p.Settings.ExtendReplenishment(ctx); err != nil {
		return err
	}
	if err := p.Settings.DisableDescheduler(ctx); err != nil {
		return err
	}
	p.State.Checkpoint.RollPrepared = true
	return p.State.SaveMetadata(ctx)
}
