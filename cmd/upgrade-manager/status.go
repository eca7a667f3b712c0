package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const (
	watchInterval = time.Second
	// watchTimeout gives up on one request, as when the API server's node is rebooting.
	watchTimeout = 15 * time.Second
	clearScreen  = "\x1b[H\x1b[2J"
)

func newStatusCommand(cluster *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [PLAN]",
		Short: "Show a plan's phases and nodes, and what it waits for",
		Long: `Show a plan's phases and nodes, and what it waits for.

Without PLAN it shows the plan that is running, or else the newest. It exits with 3 if
the plan has failed.`,
		Args: cobra.MaximumNArgs(1),
	}
	watch := cmd.Flags().BoolP("watch", "w", false, "keep showing changes until the plan ends")
	output := cli.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		operator, err := cluster.operator()
		if err != nil {
			return err
		}
		plan, err := operator.Find(cmd.Context(), strings.Join(args, ""))
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		redraw := *watch && *output == cli.Text && isTerminal(out)
		for shown := ""; ; {
			if redraw || plan.ResourceVersion != shown {
				summary := plan.Summarize(time.Now())
				text := renderSummary(summary)
				if redraw {
					text = clearScreen + text
				} else if shown != "" {
					text = "\n" + text
				}
				if err := cli.Print(out, *output, summary, text); err != nil {
					return err
				}
				shown = plan.ResourceVersion
			}
			if !*watch || plan.Status.CurrentPhase.Terminal() {
				break
			}
			if plan, err = lookAgain(cmd, operator, plan.Name); err != nil {
				return err
			}
		}
		if plan.Status.HasFailed() {
			return cli.AnswerNo(fmt.Errorf("UpgradePlan %s has failed", plan.Name))
		}
		return nil
	}
	return cmd
}

// lookAgain waits out the API server's restarts, which are part of every upgrade.
func lookAgain(cmd *cobra.Command, operator *orchestrator.Operator, name string) (*upgradeplan.UpgradePlan, error) {
	for told := false; ; told = true {
		select {
		case <-cmd.Context().Done():
			return nil, cmd.Context().Err()
		case <-time.After(watchInterval):
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), watchTimeout)
		plan, err := operator.Find(ctx, name)
		cancel()
		if err == nil || apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
			return plan, err
		}
		if !told && cmd.Context().Err() == nil {
			cmd.PrintErrf("Waiting for the API server: %v\n", err)
		}
	}
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func renderSummary(s upgradeplan.Summary) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(cells ...string) { fmt.Fprintln(table, strings.TrimRight(strings.Join(cells, "\t"), "\t")) }
	field := func(name, value string) {
		if value != "" {
			row(name+":", strings.ReplaceAll(cli.PrintableLines(value), "\n", "\n\t"))
		}
	}
	field("Plan", s.Name)
	field("Upgrade", cmp.Or(s.From, "?")+" to "+cmp.Or(s.To, "?"))
	field("Phase", string(s.Phase))
	field("Waiting for", s.WaitingFor)
	field("Retrying", s.Retrying)
	field("Cause", s.Failure)
	field("Note", s.Note)
	if s.Resumable {
		field("Next", "repair the cause, then run: upgrade-manager resume "+s.Name)
	}
	row()
	row("PHASE", "STATE", "TIME")
	for _, stage := range s.Stages {
		duration := "-"
		if stage.State != upgradeplan.StagePending {
			duration = (time.Duration(stage.Seconds) * time.Second).String()
		}
		row(stage.Name, string(stage.State), duration)
	}
	if len(s.Nodes) > 0 {
		row()
		row("NODE", "STATE", "PROGRESS")
	}
	for _, node := range s.Nodes {
		firstLine, _, _ := strings.Cut(node.Message, "\n")
		row(node.Name, string(node.State), cmp.Or(cli.PrintableLines(firstLine), "-"))
	}
	_ = table.Flush() // A strings.Builder does not fail.
	return text.String()
}
