package stage

import (
	"context"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodejob"
)

// UnstageOptions configure Unstage. The zero value unstages every node.
type UnstageOptions struct {
	Scope
	// DryRun tells what would be taken back, and changes nothing.
	DryRun bool
}

// Unstage takes back the images, pins and archives that staging the release added, as each node's
// own records name them. It refuses once any part of the cluster runs the release.
func (c *Client) Unstage(ctx context.Context, options UnstageOptions) (Report, error) {
	return c.call(ctx, options.Scope, options.DryRun, func(ctx context.Context, r *run) error {
		if err := guard(r.noUpgradeRuns).check(ctx); err != nil {
			return err
		}
		if err := r.checkNotUpgraded(); err != nil {
			return err
		}
		args := []string{"preload", "--undo"}
		if options.DryRun {
			args = append(args, "--dry-run")
		}
		return r.exclusively(ctx, "unstage "+r.report.Release, func(ctx context.Context) error {
			err := r.onNodes(ctx, nodejob.Task{
				Name: "unstage", Nodes: r.chosen, Timeout: nodeTimeout, Guard: r.noUpgradeRuns,
				Args: func(string) []string { return r.runner.NodeVerb(args...) },
			}, func(nodejob.Result, *NodeResult) {})
			if err != nil {
				return err
			}
			return r.accountForOtherNodes(ctx)
		})
	})
}
