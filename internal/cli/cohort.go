package cli

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/fleet"
	"github.com/cairn-workspaces/cairn/internal/server"
)

// forCohort gives a command the flags that pick a cohort, and has it run through a server if any is set.
func (a *app) forCohort(command *cobra.Command, cohort *fleet.Cohort, run func(context.Context, []string) error) {
	flags, forOne := command.Flags(), command.RunE
	flags.StringSliceVar(&cohort.Workspaces, "workspaces", nil, "cohort: the workspaces with these `NAMES`")
	flags.StringToStringVar(&cohort.Labels, "label", nil, "cohort: the workspaces that have the label `NAME=VALUE`")
	flags.StringVar((*string)(&cohort.From), "from", "", "cohort: the workspaces that are in `MODE`")
	flags.BoolVar(&cohort.All, "all", false, "cohort: every workspace")
	flags.Lookup("label").DefValue = "" // or help shows "[]"
	command.Long += "\n\nGiven a cohort, it acts through the server on the workspaces that match each such flag."
	a.addServerFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if flags.Changed("workspaces") || flags.Changed("label") || flags.Changed("from") || flags.Changed("all") {
			return run(command.Context(), args)
		}
		if flags.Changed("dry-run") || flags.Changed("force") {
			return usagef("--dry-run and --force are for a cohort; name one with --workspaces, --label, --from or --all")
		}
		return forOne(command, args)
	}
}

func (a *app) rollOut(ctx context.Context, rollout fleet.Rollout) (err error) {
	listing := rollout.Mode == ""
	if listing {
		rollout.Mode, rollout.DryRun = cairn.GitOnly, true
	}
	var result server.Switches
	if err := a.callServer(ctx, http.MethodPost, "/api/fleet/mode", rollout, &result); err != nil {
		return err
	}
	var rows [][]string
	for i, s := range result.Workspaces {
		outcome := "unchanged"
		switch {
		case listing:
			outcome, result.Workspaces[i].To, result.Workspaces[i].Changed = "", s.From, false
		case s.Error != nil:
			outcome, err = oneLine(s.Error.Message), &cairn.Error{Code: s.Error.Code, Message: "not every mode was set; run the command again"}
		case s.Changed && rollout.DryRun:
			outcome = "would become " + string(s.To)
		case s.Changed:
			outcome = string(s.To) + " from its next start"
		}
		rows = append(rows, []string{s.Workspace, string(s.From), outcome})
	}
	return a.present(result, err, func() { a.table([]column{{title: "WORKSPACE"}, {title: "MODE"}, {title: "CHANGE", cut: true}}, rows) })
}

func (a *app) cohortParity(ctx context.Context, cohort fleet.Cohort, window time.Duration) (err error) {
	var report server.ParityReport
	if err := a.callServer(ctx, http.MethodPost, "/api/fleet/parity", server.ParityQuery{Cohort: cohort, Hours: int((window + time.Hour - 1) / time.Hour)}, &report); err != nil {
		return err
	}
	var rows [][]string
	for _, row := range report.Workspaces {
		parity, verdict := new(cairn.Parity), "equal"
		if row.Parity != nil {
			parity = row.Parity
		}
		if row.Error != nil {
			verdict, err = oneLine(row.Error.Message), &cairn.Error{Code: cairn.ErrMismatch, Message: "not every workspace is in parity"}
		} else if parity.Archive == nil {
			verdict = "no archive"
		}
		if row.Overdue {
			verdict += "; in dual_shadow for over 7 days"
		}
		rows = append(rows, []string{row.Workspace, string(parity.Mode), fmt.Sprint(parity.Checkpoints), fmt.Sprint(parity.Turns), verdict})
	}
	return a.present(report, err, func() {
		a.table([]column{{title: "WORKSPACE"}, {title: "MODE"}, {title: "CHECKPOINTS", right: true}, {title: "TURNS", right: true}, {title: "PARITY", cut: true}}, rows)
	})
}
