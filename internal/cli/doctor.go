package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) doctor() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check that the store is safe to use",
		Long: `Try out everything that Cairn relies on in the store. Above all, race several
writers for one name and expect exactly one winner. What it writes is removed.`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, _ []string) error {
			checks, err := w.Doctor(ctx)
			if checks == nil {
				return err
			}
			report := struct {
				Store  string        `json:"store"`
				OK     bool          `json:"ok"`
				Checks []cairn.Check `json:"checks"`
			}{w.Store(), err == nil, checks}
			return a.present(report, err, func() { a.printChecks(checks) })
		}),
	}
}

func (a *app) printChecks(checks []cairn.Check) {
	const passed, failed = "ok", "FAILED"
	var rows [][]string
	for _, check := range checks {
		outcome := failed
		if check.OK {
			outcome = passed
		}
		rows = append(rows, []string{outcome, check.Name, check.Elapsed.Round(time.Millisecond).String(), oneLine(check.Detail)})
	}
	paint := func(outcome string) string {
		if outcome == passed {
			return a.paint.green(outcome)
		}
		return a.paint.red(outcome)
	}
	a.table([]column{{paint: paint}, {title: "CHECK"}, {title: "TOOK", right: true}, {title: "DETAIL"}}, rows)
}
