package stage

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/inuse"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodejob"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// UnstageOptions configure Unstage. The zero value unstages every node.
type UnstageOptions struct {
	Scope
	// DryRun tells what would be taken back, and changes nothing.
	DryRun bool
	// Force also takes back the images that workloads name.
	Force bool
}

// Unstage takes back the images, pins and archives that staging the release added, as each node's
// own records name them. It refuses once any part of the cluster runs the release. A node that
// would lose an image that a workload or VM names is Refused, and left as it is.
func (c *Client) Unstage(ctx context.Context, options UnstageOptions) (Report, error) {
	return c.call(ctx, options.Scope, options.DryRun, func(ctx context.Context, r *run) error {
		if err := guard(r.noUpgradeRuns).check(ctx); err != nil {
			return err
		}
		if err := r.checkNotUpgraded(); err != nil {
			return err
		}
		return r.exclusively(ctx, "unstage "+r.report.Release, func(ctx context.Context) error { return r.unstage(ctx, options.Force) })
	})
}

// unstage asks each node first what it would lose. An upgrade that failed early leaves every
// version as it was, and yet may have moved workloads such as Rancher to the staged images.
func (r *run) unstage(ctx context.Context, force bool) (err error) {
	var named []string
	if !force {
		if named, err = inuse.ImagesForAnyNode(ctx, r.runner.Client); err != nil {
			return err
		}
	}
	task := nodejob.Task{
		Name: "plan", Nodes: r.chosen, Timeout: nodeTimeout, Guard: r.noUpgradeRuns,
		Args: func(string) []string { return r.runner.NodeVerb("preload", "--undo", "--dry-run", "--output", "json") },
	}
	if err := r.onNodes(ctx, task, func(result nodejob.Result, node *NodeResult) { judgeUndoPlan(result, node, named) }); err != nil {
		return err
	}
	if !r.report.DryRun {
		task.Name, task.Nodes = "unstage", r.nodesStillOK()
		task.Args = func(string) []string { return r.runner.NodeVerb("preload", "--undo", "--output", "json") }
		if err := r.onNodes(ctx, task, judgeUndo); err != nil {
			return err
		}
	}
	return r.accountForOtherNodes(ctx)
}

func judgeUndoPlan(result nodejob.Result, node *NodeResult, named []string) {
	if node.Result != OK {
		return
	}
	plan, err := nodejob.DecodeOutput[api.UndoResult](result)
	if err != nil {
		node.Result, node.Message = Failed, err.Error()
		return
	}
	needed := slices.DeleteFunc(plan.Removed, func(name string) bool { return !slices.Contains(named, name) })
	if len(needed) > 0 {
		node.Result = Refused
		node.Message = fmt.Sprintf("it would lose %s, which workloads name; change them first, or give --force", namelist.Join(needed))
		return
	}
	node.Message += describeKept(plan.Kept)
}

// judgeUndo needs the log only for the kept names. The report has their number.
func judgeUndo(result nodejob.Result, node *NodeResult) {
	if undone, err := nodejob.DecodeOutput[api.UndoResult](result); err == nil && node.Result == OK {
		node.Message += describeKept(undone.Kept)
	}
}

// describeKept continues isotool's message, which ends with the number of kept names. It leaves out
// the IDs that go with the names.
func describeKept(kept []api.KeptName) string {
	var names []string
	for _, image := range kept {
		if !strings.HasPrefix(image.Name, "sha256:") {
			names = append(names, fmt.Sprintf("%s (%s)", image.Name, image.Reason))
		}
	}
	if len(names) == 0 {
		return ""
	}
	return ": " + namelist.Join(names)
}
