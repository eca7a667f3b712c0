package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const clearScreen = "\x1b[H\x1b[2J"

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
		plans, err := cluster.planClient()
		if err != nil {
			return err
		}
		view := statusView{cmd: cmd, format: *output, redraw: *watch && *output == cli.Text && isTerminal(cmd.OutOrStdout())}
		onOutage := func(err error) { cmd.PrintErrf("Waiting for the API server: %v\n", err) }
		for plan, err := range plans.Watch(cmd.Context(), planName(args), onOutage) {
			if err != nil {
				return err
			}
			if err := view.show(plan); err != nil {
				return err
			}
			if !*watch {
				break
			}
		}
		if view.shown.Status.HasFailed() {
			return cli.AnswerNo(fmt.Errorf("UpgradePlan %s has failed", view.shown.Name))
		}
		return nil
	}
	return cmd
}

// planName returns the optional PLAN argument, or "" if it was left out.
func planName(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}

// statusView prints a plan each time that it changes.
type statusView struct {
	cmd    *cobra.Command
	format cli.Format
	// redraw clears the terminal and prints the plan even if unchanged, so that its times advance.
	redraw bool
	shown  *upgradeplan.UpgradePlan
}

func (v *statusView) show(plan *upgradeplan.UpgradePlan) error {
	var separator string
	switch {
	case v.redraw:
		separator = clearScreen
	case v.shown == nil:
	case v.shown.ResourceVersion == plan.ResourceVersion:
		return nil
	default:
		separator = "\n"
	}
	v.shown = plan
	summary := plan.Summarize(time.Now())
	// The text is written in one piece, so that a redrawn screen does not flicker.
	return cli.Print(v.cmd.OutOrStdout(), v.format, summary, separator+renderSummary(summary))
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func renderSummary(s upgradeplan.Summary) string {
	var text strings.Builder
	table := cli.NewTable(&text)
	field := func(label, value string) {
		for line := range strings.Lines(value) {
			table.Row(label, strings.TrimSuffix(line, "\n"))
			label = ""
		}
	}
	field("Plan:", s.Name)
	field("Upgrade:", cmp.Or(s.From, "?")+" to "+cmp.Or(s.To, "?"))
	field("Phase:", string(s.Phase))
	if s.Aborted {
		field("Aborted:", "the plan goes once the manager has finished its teardown")
	}
	field("Waiting for:", s.WaitingFor)
	field("Retrying:", s.Retrying)
	field("Cause:", s.Failure)
	field("Note:", s.Note)
	field("Logs:", s.Logs)
	if s.Resumable {
		field("Next:", "repair the cause, then run: upgrade-manager resume "+s.Name)
	}
	table.Row()
	table.Row("PHASE", "STATE", "TIME")
	for _, stage := range s.Stages {
		duration := "-"
		if stage.State != upgradeplan.StagePending {
			duration = (time.Duration(stage.Seconds) * time.Second).String()
		}
		table.Row(stage.Name, string(stage.State), duration)
	}
	if len(s.Nodes) > 0 {
		table.Row()
		table.Row("NODE", "STATE", "PROGRESS")
	}
	for _, node := range s.Nodes {
		firstLine, _, _ := strings.Cut(node.Message, "\n")
		table.Row(node.Name, string(node.State), cmp.Or(firstLine, "-"))
	}
	_ = table.Flush() // A strings.Builder does not fail.
	return text.String()
}
