package stage

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/inuse"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodejob"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// The files that a cleanup's Jobs read.
const (
	planFile      = "plan.json"
	workloadsFile = "workload-images.txt"
)

// CleanupOptions configure Cleanup. The zero value only plans.
type CleanupOptions struct {
	Scope
	// From is the release that the cluster was upgraded from, or api.AllPrevious. If it is empty,
	// it is taken from the cluster.
	From string
	// Apply carries the plan out.
	Apply bool
}

// Cleanup removes the previous release's images that no workload names and nothing on the node
// needs, and releases our pins and staged archives. It refuses until every node runs the release.
func (c *Client) Cleanup(ctx context.Context, options CleanupOptions) (Report, error) {
	return c.call(ctx, options.Scope, !options.Apply, func(ctx context.Context, r *run) (err error) {
		if err := guard(r.noUpgradeRuns).check(ctx); err != nil {
			return err
		}
		if err := r.checkUpgraded(); err != nil {
			return err
		}
		if r.report.From = options.From; options.From == "" {
			if r.report.From, err = r.previousRelease(ctx); err != nil {
				return err
			}
		}
		if metadata.SameVersion(r.report.From, r.report.Release) {
			return fmt.Errorf("%s is the release that the cluster runs now; name the one that it was upgraded from", r.report.From)
		}
		return r.exclusively(ctx, "cleanup "+r.report.Release, r.cleanUp)
	})
}

func (r *run) cleanUp(ctx context.Context) error {
	var list api.Cleanup
	err := r.mirror.Get(ctx, "cleanup?from="+url.QueryEscape(r.report.From), &list)
	if isNotFound(err) {
		return fmt.Errorf("the mirror has no image list of %s; name a release that its ISO lists (%s), or serve the ISO of %[1]s beside it",
			r.report.From, cmp.Or(strings.Join(r.release.UpgradeFrom, ", "), "none"))
	}
	if err != nil {
		return &MirrorError{fmt.Errorf("list the images of %s: %w", r.report.From, err)}
	}
	plan, err := json.Marshal(list)
	if err != nil {
		return err
	}
	args := []string{"cleanup", "--plan", nodejob.File(planFile), "--workload-images", nodejob.File(workloadsFile), "--unstage", "--output", "json"}
	if !r.report.DryRun {
		args = append(args, "--yes")
	}
	err = r.onNodes(ctx, nodejob.Task{
		Name: "cleanup", Nodes: r.chosen, Timeout: nodeTimeout, Guard: r.noUpgradeRuns,
		Args:  func(string) []string { return r.runner.NodeVerb(args...) },
		Files: map[string][]byte{planFile: plan}, FreshFiles: r.listNamedImages,
	}, r.judgeCleanup)
	if err != nil {
		return err
	}
	return r.accountForOtherNodes(ctx)
}

// listNamedImages is called before each node, since workloads change while a large cluster is cleaned up.
func (r *run) listNamedImages(ctx context.Context) (map[string][]byte, error) {
	named, err := inuse.Images(ctx, r.runner.Client)
	if err != nil {
		return nil, err
	}
	return map[string][]byte{workloadsFile: []byte("# The images that the cluster's workloads name.\n" + strings.Join(named, "\n") + "\n")}, nil
}

func (r *run) judgeCleanup(result nodejob.Result, node *NodeResult) {
	cleanup, err := nodejob.DecodeOutput[api.CleanupResult](result)
	switch {
	case node.Result != OK:
	case err != nil && r.report.DryRun:
		node.Result, node.Message = Failed, err.Error()
	case err != nil:
		r.warn("%s was cleaned up, but its images cannot be listed: %v", node.Name, err)
	case cleanup.UpgradeAhead != "":
		node.Message += "; our pins and archives stay, since " + cleanup.UpgradeAhead
	}
	node.Images = cleanup.Images
}
