package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) wait() *cobra.Command {
	var timeout time.Duration
	within := func(ctx context.Context, extra time.Duration) (context.Context, context.CancelFunc) {
		if timeout == 0 {
			return ctx, func() {}
		}
		return context.WithTimeout(ctx, timeout+extra)
	}
	wait := a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, _ []string) error {
		ctx, cancel := within(ctx, 0)
		defer cancel()
		result, err := w.Wait(ctx)
		if err != nil {
			return err
		}
		return a.present(result, nil, func() {})
	})
	command := &cobra.Command{
		Use:   "wait",
		Short: "Wait until the dependencies are on the disk",
		Long: `Wait for the dependencies that "cairn run --ready source" or "--lazy" has left for
later. It returns at once if they are there. It fails if they are missing and no pod is
fetching them, or the pod has given up.`,
		Example: `  cairn wait && npm test
  cairn wait --timeout 30s`,
		Args: arguments(0, 0),
		RunE: func(command *cobra.Command, args []string) error {
			// A pod that is ready keeps the time itself, and says why. One that is still restoring does not answer.
			ctx, cancel := within(command.Context(), 2*time.Second)
			defer cancel()
			command.SetContext(ctx)
			return wait(command, args)
		},
	}
	command.Flags().Var((*span)(&timeout), "timeout", "fail after this time (default: never)")
	return command
}
