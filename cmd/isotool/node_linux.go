package main

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func nodeCommands() []*cobra.Command {
	return []*cobra.Command{newPreloadCommand(), newAuditCommand(), newCleanupCommand(), newHostFactsCommand()}
}

// nodeFlags are the flags of every verb that runs on a node.
type nodeFlags struct {
	client       *clientFlags
	format       *cli.Format
	config       node.Config
	repoURL      string
	reportFile   string
	stallTimeout time.Duration
	lastFault    atomic.Pointer[repoFault]
}

// repoFault is a fault of the repo that was waited out.
type repoFault struct {
	cause error
	at    time.Time
}

// explainStall adds to a stall the fault that the repo had during it, if it had one.
func (f *nodeFlags) explainStall(err error) error {
	if fault := f.lastFault.Load(); errors.Is(err, node.ErrNoProgress) && fault != nil && time.Since(fault.at) <= f.stallTimeout {
		return fmt.Errorf("%w; the repo's last fault was: %w", err, fault.cause)
	}
	return err
}

func addNodeFlags(cmd *cobra.Command) *nodeFlags {
	f := &nodeFlags{client: addClientFlags(cmd), format: cli.AddOutputFlag(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&f.repoURL, "repo", "", "the repo's base `URL`, with or without /harvester-iso")
	flags.StringVar(&f.config.Socket, "containerd", "", "containerd's `SOCKET` (default "+node.DefaultSocket+" under --host-root)")
	flags.StringVar(&f.config.HostRoot, "host-root", "", "the `DIR` where the node's / is mounted; / on the node itself")
	flags.StringVar(&f.config.Snapshotter, "snapshotter", node.DefaultSnapshotter, "the snapshotter that the kubelet uses")
	flags.StringVar(&f.reportFile, "report", "", "write a short JSON summary to `FILE`, on failure too")
	flags.DurationVar(&f.stallTimeout, "stall-timeout", node.DefaultStallTimeout, "give up after this long without progress")
	return f
}

// nodeVerb does a verb's work, and fills in the report with what it has done, also on failure.
type nodeVerb func(cmd *cobra.Command, n *node.Node, report *api.NodeReport) error

// run checks the usage, connects to containerd and runs the verb, and then writes the report.
func (f *nodeFlags) run(checkUsage func() error, verb nodeVerb) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) (err error) {
		if f.reportFile != "" {
			if err := reportOutput.Check(f.reportFile); err != nil {
				return err
			}
		}
		report := api.NodeReport{Verb: cmd.Name()}
		defer func() {
			if report.OK = err == nil; err != nil {
				report.Message = strings.ReplaceAll(withAdvice(err), "\n", "; ")
			}
			if saveErr := f.saveReport(report); err == nil {
				err = saveErr
			}
		}()
		if err := checkUsage(); err != nil {
			return cli.WrongUsage(err)
		}
		if f.stallTimeout <= 0 {
			return cli.WrongUsage(errors.New("--stall-timeout must be above 0"))
		}
		f.config.Socket = strings.TrimPrefix(f.config.Socket, "unix://")
		n, err := node.Connect(cmd.Context(), f.config)
		if err != nil {
			return err
		}
		defer n.Close()
		return verb(cmd, n, &report)
	}
}

// saveReport writes in place, since a termination log is a mounted file.
func (f *nodeFlags) saveReport(report api.NodeReport) error {
	if f.reportFile == "" {
		return nil
	}
	data, err := report.Encode()
	if err != nil {
		return err
	}
	return reportOutput.WriteFile(f.reportFile, data)
}

func (f *nodeFlags) needRepo() error {
	if f.repoURL == "" {
		return errors.New("--repo is missing")
	}
	_, err := repo.NewClient(f.repoURL, http.DefaultClient)
	return err
}

// openRepo returns a client once the repo answers. One that is not ready yet is waited for.
func (f *nodeFlags) openRepo(cmd *cobra.Command) (*repo.Client, error) {
	httpClient, err := f.client.httpClient(cmd, f.repoURL)
	if err != nil {
		return nil, err
	}
	client, err := repo.NewClient(f.repoURL, httpClient)
	if err != nil {
		return nil, err
	}
	occasionally := rate.Sometimes{Interval: cli.LineInterval}
	client.Patience = f.stallTimeout
	client.OnRetry = func(cause error) {
		f.lastFault.Store(&repoFault{cause, time.Now()})
		occasionally.Do(func() { cmd.PrintErrln("progress: waiting for the repo:", cli.Printable(cause.Error())) })
	}
	err = client.WaitReady(cmd.Context())
	if err != nil && !errors.Is(err, httpio.ErrNoProgress) {
		err = fmt.Errorf("%w; check that --repo is the URL of a running 'isotool serve'", err)
	}
	return client, err
}
