package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) fork() *cobra.Command {
	var options cairn.ForkOptions
	command := &cobra.Command{
		Use:   "fork NEW [REF]",
		Short: "Start a new workspace from a checkpoint",
		Long: `Make the workspace NEW from a checkpoint's source and dependencies. It stands alone,
and the store copies the content itself.`,
		Example:           "  cairn --workspace template fork sandbox-42",
		Args:              arguments(1, 2),
		ValidArgsFunction: a.completeSecondRef,
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, args []string) error {
			options.Ref = argument(args, 1)
			result, err := w.Fork(ctx, args[0], options)
			if err != nil {
				return err
			}
			return a.present(result, nil, func() {
				a.printf("Forked checkpoint %d as workspace %s. To start from it:\n  %s\n", result.From, a.paint.bold(result.Workspace), restoreCommand(w.Location(), result.Store, result.Workspace))
				if result.SourceOnly {
					a.warn("retention has kept only the source of that checkpoint, so the fork has no dependencies; install them")
				}
			})
		}),
	}
	addWithFlag(command, &options.With, "state", "with `state`, give it ignored files, secrets and .git too")
	command.Flags().StringVar(&a.options.Author, "author", "", authorHelp)
	return command
}
