package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

const (
	foreignDepsHelp  = "restore dependencies that were installed on another platform"
	skipArchivesHelp = "go by the log alone, without asking the fallback store for newer work"
)

func (a *app) restore() *cobra.Command {
	var options cairn.RestoreOptions
	command := &cobra.Command{
		Use:   "restore [REF]",
		Short: "Fill the directory, resume, or catch up",
		Long: `Fill the directory from the workspace, finish an interrupted restore, or catch up
with main, keeping unsaved changes where they do not conflict. With a REF, make the
directory equal to that checkpoint.

Whatever would be overwritten, and is not in the store, is first saved on a rescued
branch.`,
		Example: `  cairn -C app restore --store s3://my-bucket/agents --workspace shop
  cairn -C /tmp/before restore --workspace shop 41`,
		Args:              arguments(0, 1),
		ValidArgsFunction: a.completeRef,
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, args []string) error {
			options.Ref = argument(args, 0)
			if a.pod == nil {
				oversubscribe()
			}
			result, err := w.Restore(ctx, options)
			if err != nil {
				return err
			}
			return a.present(result, nil, func() { a.printRestoreResult(result) })
		}),
	}
	command.Flags().BoolVar(&options.ForeignDeps, "foreign-deps", false, foreignDepsHelp)
	command.Flags().BoolVar(&options.SkipArchives, "skip-archives", false, skipArchivesHelp)
	command.Flags().BoolVar(&options.Forget, "forget", false, forgetHelp)
	return command
}

func (a *app) printRestoreResult(result *cairn.RestoreResult) {
	if result.Checkpoint == nil {
		a.printf("Workspace %s is new, so there is nothing to restore\n", result.Workspace)
		return
	}
	if result.SavedTo != "" {
		a.printf("Saved what was here on %s\n", a.paint.yellow(result.SavedTo))
	}
	title := a.paint.bold(fmt.Sprintf("checkpoint %d", result.Checkpoint.Number))
	if result.FilesWritten+result.FilesRemoved == 0 {
		a.printf("The directory is at %s of %s\n", title, result.Workspace)
	} else {
		a.printf("Restored %s of %s: wrote %s (%s)", title, result.Workspace, counted(result.FilesWritten, "file"), size(result.BytesWritten))
		if result.FilesRemoved > 0 {
			a.printf(", removed %s", counted(result.FilesRemoved, "file"))
		}
		a.printf("\n")
	}
	if result.KeptChanges {
		a.printf("Its unsaved changes were kept; `cairn restore main` sets them aside\n")
	}
	a.printRescued(result.Rescued)
	a.warn(result.Warnings...)
}
