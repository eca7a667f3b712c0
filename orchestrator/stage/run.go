package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodejob"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const shownLogLines = 15

// run is the state of one call.
type run struct {
	// Client is a copy, since readRelease narrows its mirror to one release.
	Client
	scope         Scope
	release       api.Release
	needsPassword bool
	// all holds the cluster's nodes, and chosen those in the scope.
	all, chosen harvester.Nodes
	// lock is nil unless the call changes nodes.
	lock   *nodejob.Lock
	report Report
}

// call reads the release and the cluster, does the work, and completes the report.
func (c *Client) call(ctx context.Context, scope Scope, dryRun bool, work func(context.Context, *run) error) (Report, error) {
	r := &run{Client: *c, scope: scope, report: Report{DryRun: dryRun, Nodes: []NodeResult{}}}
	err := r.readCluster(ctx)
	if err == nil {
		if err = r.readRelease(ctx); err != nil {
			err = &MirrorError{err}
		}
	}
	if err == nil {
		err = work(ctx, r)
	}
	slices.SortFunc(r.report.Nodes, func(a, b NodeResult) int { return strings.Compare(a.Name, b.Name) })
	if err == nil {
		err = r.report.verdict()
	}
	if len(r.report.nodesWith(Failed)) > 0 {
		err = r.explainLostMirror(ctx, err)
	}
	if r.report.OK = err == nil; err != nil {
		r.report.Error = err.Error()
	}
	return r.report, err
}

func (r *run) readCluster(ctx context.Context) (err error) {
	if r.all, err = harvester.ListNodes(ctx, r.runner.Client); err != nil {
		return fmt.Errorf("%w: %w", ErrNoHarvester, err)
	}
	version, err := harvester.Settings.FindStrict(ctx, r.runner.Client, "server-version")
	switch {
	case errors.Is(err, harvester.ErrNotInstalled):
		return fmt.Errorf("%w: the cluster of %s lacks Harvester's Settings", ErrNoHarvester, cmp.Or(namelist.Join(r.all.Names()), "no nodes"))
	case err != nil:
		return err
	case len(r.all) == 0:
		return fmt.Errorf("%w: the cluster has no node", ErrNoHarvester)
	}
	r.report.Running = version.Effective()
	for _, name := range r.scope.Nodes {
		if !slices.Contains(r.all.Names(), name) {
			return fmt.Errorf("the cluster has no node %q; it has %s", name, namelist.Join(r.all.Names()))
		}
	}
	r.chosen = slices.DeleteFunc(slices.Clone(r.all), func(node corev1.Node) bool {
		return len(r.scope.Nodes) > 0 && !slices.Contains(r.scope.Nodes, node.Name)
	})
	return nil
}

// exclusively does work that changes nodes while it holds the lock. A dry run needs no lock.
func (r *run) exclusively(ctx context.Context, purpose string, work func(context.Context) error) error {
	if r.report.DryRun {
		return work(ctx)
	}
	lock, locked, err := r.runner.Lock(ctx, purpose, func(holder string) {
		r.progress("", "waiting to see whether an earlier run is still alive: "+holder)
	})
	if err != nil {
		return err
	}
	r.lock = lock
	return errors.Join(work(locked), lock.Release(ctx))
}

// nodesStillOK returns the chosen nodes that have passed every step so far.
func (r *run) nodesStillOK() harvester.Nodes {
	ok := r.report.nodesWith(OK)
	return slices.DeleteFunc(slices.Clone(r.chosen), func(node corev1.Node) bool { return !slices.Contains(ok, node.Name) })
}

// onNodes runs the task, and records each node's result. judge, if set, may revise the result of a
// node that has not failed.
func (r *run) onNodes(ctx context.Context, task nodejob.Task, judge func(nodejob.Result, *NodeResult)) error {
	task.Concurrency, task.Lock = r.scope.concurrency(), r.lock
	task.OnProgress = func(node, activity string) { r.progress(node, task.Name+": "+activity) }
	reported := map[string]bool{}
	task.OnResult = func(result nodejob.Result) {
		node := describe(result)
		if node.Result != Failed && judge != nil {
			judge(result, &node)
		}
		if node.Result == Failed {
			r.keepLog(task.Name, result.Log, &node)
		}
		reported[node.Name] = true
		r.record(node)
		r.progress(node.Name, fmt.Sprintf("%s: %s: %s", task.Name, node.Result, node.Message))
	}
	results, err := r.runner.Run(ctx, task)
	for _, result := range results {
		if !reported[result.Node] {
			r.record(describe(result))
		}
	}
	return err
}

// describe gives a node's result as isotool saw it. Success counts only with a report, because
// an exit code alone does not show that anything was looked at.
func describe(result nodejob.Result) NodeResult {
	node := NodeResult{Name: result.Node, Result: OK, Message: result.Report.Message}
	if result.Report.Verb != "" {
		node.Report = &result.Report
	}
	switch {
	case result.AnsweredNo() && node.Report != nil:
		node.Result = Refused
	case result.Err != nil:
		node.Result, node.Message = Failed, result.Err.Error()
	case !result.Report.OK:
		node.Result, node.Message = Failed, "the node's Job ended without a report; run this again"
	}
	return node
}

// record adds a node's result, or replaces that of an earlier step.
func (r *run) record(node NodeResult) {
	i := slices.IndexFunc(r.report.Nodes, func(earlier NodeResult) bool { return earlier.Name == node.Name })
	if i < 0 {
		r.report.Nodes = append(r.report.Nodes, node)
		return
	}
	node.BytesToFetch = cmp.Or(node.BytesToFetch, r.report.Nodes[i].BytesToFetch)
	r.report.Nodes[i] = node
}

// keepLog saves a failed node's log in a new file, because the pod that holds it is removed.
func (r *run) keepLog(task, log string, node *NodeResult) {
	if log == "" {
		return
	}
	node.Log = lastLines(log, shownLogLines)
	dir := cmp.Or(r.LogDir, os.TempDir())
	_ = os.MkdirAll(dir, 0o755) // If this fails, so does the next line.
	file, err := os.CreateTemp(dir, fmt.Sprintf("upgrade-repo-%s-%s-*.log", task, node.Name))
	if err == nil {
		_, err = file.WriteString(log + "\n")
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		r.warn("the log of %s could not be kept: %v", node.Name, err)
		return
	}
	node.LogFile = file.Name()
}

// accountForOtherNodes keeps the report from speaking for nodes that it did not look at.
func (r *run) accountForOtherNodes(ctx context.Context) error {
	now, err := harvester.ListNodes(ctx, r.runner.Client)
	if err != nil {
		return err
	}
	chosen := r.chosen.Names()
	others := slices.DeleteFunc(now.Names(), func(name string) bool { return slices.Contains(chosen, name) })
	if len(r.scope.Nodes) > 0 && len(others) > 0 {
		r.warn("these nodes were not looked at: %s", namelist.Join(others))
		return nil
	}
	for _, name := range others {
		r.record(NodeResult{Name: name, Result: Failed, Message: "the node joined the cluster during this run; run this again"})
	}
	return nil
}

func (r *run) warn(format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	r.report.Warnings = append(r.report.Warnings, warning)
	if r.OnWarning != nil {
		r.OnWarning(warning)
	}
}
