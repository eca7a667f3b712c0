package preflight

import (
	"context"
	"errors"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/hostfacts"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodedisk"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodejob"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	// jobTimeout bounds a Job that only reads.
	jobTimeout = 10 * time.Minute
	// parallelJobs bounds the nodes that download isotool at once.
	parallelJobs = 20
)

// ErrNotOnNodes is why a check that needs Options.OnNodes was skipped. Options.Advise is given it.
var ErrNotOnNodes = errors.New("this takes a Job on each node")

// host is what a node's Job has found. If err is set, facts is empty.
type host struct {
	node  corev1.Node
	facts hostfacts.Facts
	err   error
}

// readHosts runs isotool host-facts on every node.
func (c *checker) readHosts(ctx context.Context) ([]host, error) {
	nodes, err := c.health.Nodes()
	switch {
	case err != nil:
		return nil, err
	case c.served().status == nil:
		return nil, errors.New("the nodes take isotool from the mirror, which does not answer; see the check mirror")
	case c.cluster.Jobs == nil:
		return nil, errors.New("no client for Jobs was given; set Cluster.Jobs")
	}
	results, err := c.runJobs(ctx, "host-facts", nodes, func(string) []string { return []string{"host-facts", "--output", "json"} })
	if err != nil {
		return nil, err
	}
	hosts := make([]host, len(nodes))
	for i, result := range results {
		if hosts[i] = (host{node: nodes[i], err: result.Err}); result.Err == nil {
			hosts[i].facts, hosts[i].err = nodejob.DecodeOutput[hostfacts.Facts](result)
		}
	}
	return hosts, nil
}

// dryRun is a node's own answer to what staging would add.
type dryRun struct {
	api.PreloadResult
	err error
}

// dryRunOnNodes asks the nodes whose first Job and whose kubelet have answered.
func (c *checker) dryRunOnNodes(ctx context.Context, disks map[string]nodedisk.Reading) map[string]dryRun {
	hosts, _ := c.hosts() // The host checks report the error.
	var nodes harvester.Nodes
	for _, host := range hosts {
		if host.err == nil && disks[host.node.Name].Err == nil {
			nodes = append(nodes, host.node)
		}
	}
	if len(nodes) == 0 {
		return nil
	}
	results, _ := c.runJobs(ctx, "measure", nodes, func(node string) []string {
		limit := strconv.Itoa(nodedisk.FillLimit(disks[node].Threshold))
		return c.runner().NodeVerb("preload", "--dry-run", "--pin", "--threshold", limit, "--output", "json")
	}) // Each node that the error kept from its end has an error of its own.
	dryRuns := map[string]dryRun{}
	for _, result := range results {
		plan, err := nodejob.DecodeOutput[api.PreloadResult](result)
		if result.Err != nil && !result.AnsweredNo() {
			err = result.Err
		} else if err == nil && !plan.Disk.Measured {
			err = errors.New("isotool could not measure the disk")
		}
		dryRuns[result.Node] = dryRun{plan, err}
	}
	return dryRuns
}

func (c *checker) runner() nodejob.Runner {
	mirror := nodejob.Mirror(*c.options.Mirror)
	if s := c.served(); s.release != nil {
		if i := nodejob.FindRelease(*s.status, *s.release); i >= 0 {
			mirror = mirror.At(s.status.Releases[i])
		}
	}
	return nodejob.Runner{Client: c.cluster.Jobs, Core: c.cluster.Core, Mirror: mirror}
}

func (c *checker) runJobs(ctx context.Context, name string, nodes harvester.Nodes, args func(node string) []string) ([]nodejob.Result, error) {
	return c.runner().Run(ctx, nodejob.Task{
		Name: name, Nodes: nodes, Args: args, Concurrency: parallelJobs, Timeout: jobTimeout,
		OnProgress: func(node, activity string) { c.progress(node + ": " + name + ": " + activity) },
	})
}
