package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) wait() *cobra.Command {
	var timeout time.Duration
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
			if timeout < 0 {
				return usagef("--timeout is %v, and must not be negative", timeout)
			}
			if timeout > 0 {
				limit := timeout
				if a.pod == nil { // a pod that is ready answers in time, and says why
					limit += min(timeout, time.Second)
				}
				ctx, cancel := context.WithTimeout(command.Context(), limit)
				defer cancel()
				command.SetContext(ctx)
			}
			return a.withWorkspace(a.awaitDeps)(command, args)
		},
	}
	command.Flags().DurationVar(&timeout, "timeout", 0, "fail after this time (default: never)")
	return command
}

func (a *app) awaitDeps(ctx context.Context, w *cairn.Workspace, _ []string) error {
	result, err := w.Wait(ctx)
	if err != nil {
		return err
	}
	return a.present(result, nil, func() {})
}
