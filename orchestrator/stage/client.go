// Package stage puts a release on every node of a Harvester cluster ahead of Harvester's own
// upgrade. It also audits that, takes it back, and cleans up after the upgrade.
//
// It needs nothing installed in the cluster. The work is done by short-lived Jobs in
// harvester-system, which take isotool from the mirror. Every call can be interrupted at any
// moment and made again.
package stage

import (
	"cmp"
	"net/http"

	"k8s.io/client-go/rest"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodejob"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// DefaultConcurrency is how many nodes work at once unless Scope says otherwise.
const DefaultConcurrency = 3

// Mirror says how to reach an isotool serve. The nodes use the same address.
type Mirror struct {
	URL string
	// CAFile names a file of authorities to trust besides the system's.
	CAFile             string
	Username, Password string
}

// Client works on one cluster with one mirror's release.
type Client struct {
	// LogDir is where the logs of failed nodes are kept. Empty means the temporary directory.
	LogDir string
	// ClusterFlags are the flags by which kubectl and upgrade-manager reach this cluster. The commands
	// of Report.NextSteps have them, since they are pasted days later and perhaps in another shell.
	ClusterFlags []string
	// OnProgress, if set, is told what is going on. The node is empty for the run as a whole.
	OnProgress func(node, activity string)
	// OnWarning, if set, is told each of Report.Warnings as soon as it is known.
	OnWarning func(warning string)

	runner nodejob.Runner
	mirror *repo.Client
	http   *http.Client
}

// New returns a client of the cluster and the mirror. It contacts neither.
func New(cluster *rest.Config, mirror Mirror) (*Client, error) {
	runner, err := nodejob.New(cluster, nodejob.Mirror(mirror))
	if err != nil {
		return nil, err
	}
	return newClient(runner)
}

func newClient(runner nodejob.Runner) (*Client, error) {
	c := &Client{runner: runner}
	if err := c.useMirror(runner.Mirror); err != nil {
		return nil, err
	}
	return c, nil
}

// useMirror points this process and the Jobs at the mirror.
func (c *Client) useMirror(mirror nodejob.Mirror) (err error) {
	c.runner.Mirror = mirror
	if c.mirror, err = mirror.Client(); err != nil {
		return err
	}
	if c.http, err = mirror.HTTPClient(); err != nil {
		return err
	}
	c.mirror.OnRetry = func(cause error) { c.progress("", "waiting for the mirror: "+cause.Error()) }
	return nil
}

// Scope says which nodes a call works on.
type Scope struct {
	// Nodes is empty for all nodes. A name that the cluster lacks is an error.
	Nodes []string
	// Concurrency is how many nodes work at once. Zero means DefaultConcurrency.
	Concurrency int
}

func (s Scope) concurrency() int { return cmp.Or(s.Concurrency, DefaultConcurrency) }

func (c *Client) progress(node, activity string) {
	if c.OnProgress != nil {
		c.OnProgress(node, activity)
	}
}
