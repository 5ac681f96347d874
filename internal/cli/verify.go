package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) verify() *cobra.Command {
	var readData bool
	command := &cobra.Command{
		Use:               "verify",
		Short:             "Check every stored byte of the workspace",
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, _ []string) error {
			report, err := w.Verify(ctx, cairn.VerifyOptions{SkipData: !readData})
			if report == nil {
				return err
			}
			return a.present(report, err, func() {
				for _, damage := range report.Damage {
					a.printf("%s: %s", a.paint.red(damage.Object), oneLine(damage.Message))
					if damage.Path != "" {
						a.printf(" (first needed for %s in checkpoint %d)", damage.Path, damage.Checkpoint)
					}
					a.printf("\n")
				}
				if report.OK {
					a.printf("Workspace %s is %s: %s, %s, %s read\n", report.Workspace, a.paint.green("sound"),
						counted(report.Checkpoints, "checkpoint"), counted(report.Packs, "pack"), size(report.BytesRead))
				}
			})
		}),
	}
	command.Flags().BoolVar(&readData, "read-data", true, "read the packs; with =false, only check that they are there")
	return command
}
