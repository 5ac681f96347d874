package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) verify() *cobra.Command {
	var options cairn.VerifyOptions
	var readData, all bool
	command := &cobra.Command{
		Use:   "verify",
		Short: "Check every stored byte, and mend damage",
		Long: `Check all of the workspace's history against its hashes, and name the checkpoints that
any damage affects. With --heal, store damaged content anew from this directory, from
an archive, or from elsewhere in the history.`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.here(func(ctx context.Context, w *cairn.Workspace, _ []string) error {
			options.SkipData = !readData
			return forEach(ctx, a, w, all, func(w *cairn.Workspace) (*cairn.VerifyReport, error) { return w.Verify(ctx, options) }, a.printVerified)
		}),
	}
	command.Flags().BoolVar(&readData, "read-data", true, "read the packs; with =false, only check that they are there")
	command.Flags().BoolVar(&options.Heal, "heal", false, "mend what can be mended")
	command.Flags().BoolVar(&all, "all", false, allHelp)
	return command
}

func (a *app) printVerified(report *cairn.VerifyReport) {
	for _, object := range report.Healed {
		a.printf("%s: healed\n", a.paint.green(object))
	}
	for _, damage := range report.Damage {
		a.printf("%s: %s", a.paint.red(damage.Object), oneLine(damage.Message))
		if damage.Path != "" {
			a.printf(" (first needed for %s in checkpoint %d)", damage.Path, damage.Checkpoint)
		}
		a.printf("\n")
	}
	if len(report.Affected) > 0 {
		a.say("Affected checkpoints: %s", runsOf(report.Affected))
	}
	if report.OK {
		a.printf("Workspace %s is %s: %s, %s, %s read\n", report.Workspace, a.paint.green("sound"),
			counted(report.Checkpoints, "checkpoint"), counted(report.Packs, "pack"), size(report.BytesRead))
	}
}

// runsOf writes rising numbers as in "1-4, 7".
func runsOf(numbers []uint64) string {
	var runs []string
	for len(numbers) > 0 {
		count := 1
		for count < len(numbers) && numbers[count] == numbers[0]+uint64(count) {
			count++
		}
		if runs = append(runs, fmt.Sprint(numbers[0])); count > 1 {
			runs[len(runs)-1] += fmt.Sprint("-", numbers[count-1])
		}
		numbers = numbers[count:]
	}
	return strings.Join(runs, ", ")
}
