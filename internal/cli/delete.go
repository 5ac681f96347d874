package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) delete() *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "delete",
		Short: "Erase the workspace from its store",
		Long: `Erase the workspace's whole history and its archives from the store. The files on the
disk stay. This cannot be undone, and the name cannot be used again, so that no stale pod
brings the workspace back.`,
		Example:           "  cairn delete --workspace old-shop",
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.here(func(ctx context.Context, w *cairn.Workspace, _ []string) error {
			if !yes && w.Name() != "" {
				if err := a.confirm(ctx, "Erase %s and all of its history from %s, for good?", w.Name(), printable(w.Store())); err != nil {
					return err
				}
			}
			result, err := w.Delete(ctx, cairn.DeleteOptions{})
			if err != nil {
				return err
			}
			return a.present(result, nil, func() { a.say("Erased %s, which took %s", result.Workspace, size(result.Removed.Bytes)) })
		}),
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, yesHelp)
	return command
}
