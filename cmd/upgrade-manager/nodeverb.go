package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/stage"
)

// nodeVerb holds what stage, audit, cleanup and unstage have in common.
type nodeVerb struct {
	cluster *connection
	mirror  *mirrorFlags
	output  *cli.Format
	scope   stage.Scope
	logDir  string
}

func addNodeVerbFlags(cmd *cobra.Command, cluster *connection) *nodeVerb {
	v := &nodeVerb{cluster: cluster, mirror: addMirrorFlags(cmd), output: cli.AddOutputFlag(cmd)}
	flags := cmd.Flags()
	flags.StringArrayVar(&v.scope.Nodes, "node", nil, "work only on the node of this `NAME`; may be repeated")
	flags.IntVar(&v.scope.Concurrency, "concurrency", stage.DefaultConcurrency, "work on `N` nodes at a time")
	flags.StringVar(&v.logDir, "log-dir", "", "keep the logs of failed nodes in `DIR` (default: the temporary directory)")
	return v
}

// run makes the library call and prints its report. The text ends with what conclude writes, if
// the call returned no error.
func (v *nodeVerb) run(call func(*cobra.Command, *stage.Client) (stage.Report, error), conclude func(*cli.Table, stage.Report)) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := v.open(cmd, args[0])
		if err != nil {
			return err
		}
		report, err := call(cmd, client)
		return cli.PrintVerdict(cmd, *v.output, report, func(out *cli.Table, report stage.Report) {
			renderNodes(out, report)
			if report.OK {
				conclude(out, report)
			}
		}, withExitCode(err))
	}
}

func (v *nodeVerb) open(cmd *cobra.Command, location string) (*stage.Client, error) {
	if v.scope.Concurrency < 1 {
		return nil, cli.WrongUsage(errors.New("--concurrency must be 1 or more"))
	}
	// A comma cannot be part of a node's name.
	if len(v.scope.Nodes) > 0 {
		v.scope.Nodes = strings.Split(strings.Join(v.scope.Nodes, ","), ",")
	}
	mirror, err := v.mirror.open(cmd, location)
	if err != nil {
		return nil, err
	}
	config, err := v.cluster.restConfig()
	if err != nil {
		return nil, err
	}
	config.WarningHandler = rest.NoWarnings{}
	access := mirror.access
	client, err := stage.New(config, stage.Mirror{URL: mirror.client.URL(), CAFile: access.CAFile, Username: access.Username, Password: access.Password})
	if err != nil {
		return nil, err
	}
	if client.ClusterFlags, err = v.cluster.flags(); err != nil {
		return nil, err
	}
	client.LogDir = v.logDir
	client.OnWarning = func(warning string) { cmd.PrintErrln("warning:", cli.Printable(warning)) }
	client.OnProgress = func(node, activity string) {
		cmd.PrintErrln("progress:", cli.Printable(strings.TrimPrefix(node+": "+activity, ": ")))
	}
	return client, nil
}

// withExitCode marks the errors that are findings about the cluster.
func withExitCode(err error) error {
	if _, ofMirror := errors.AsType[*stage.MirrorError](err); ofMirror {
		return explainMirror(err)
	}
	if apierrors.IsForbidden(err) && !errors.Is(err, stage.ErrNoHarvester) {
		return fmt.Errorf("%w; give an administrator's kubeconfig", err)
	}
	for _, no := range []error{stage.ErrNodesRefused, stage.ErrUpgradeRunning, stage.ErrWrongRelease, stage.ErrNotEligible, stage.ErrNotUpgraded, stage.ErrUpgraded} {
		if errors.Is(err, no) {
			return cli.AnswerNo(err)
		}
	}
	return err
}

func renderNodes(out *cli.Table, report stage.Report) {
	if len(report.Nodes) == 0 {
		return
	}
	renderCleanupPlan(out, report)
	for _, node := range report.Nodes {
		if node.Log != "" {
			out.Linef("The log of %s ends with:", node.Name)
			for line := range strings.SplitSeq(node.Log, "\n") {
				out.Linef("    %s", line)
			}
			if node.LogFile != "" {
				out.Linef("All of it is in %s", node.LogFile)
			}
			out.Row()
		}
	}
	out.Row("NODE", "RESULT", "DETAIL")
	for _, node := range report.Nodes {
		out.Row(node.Name, string(node.Result), node.Message)
	}
	out.Row()
}
