package cli

import (
	"context"
	"math"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) release() *cobra.Command {
	return &cobra.Command{
		Use:   "release PATH...",
		Short: "Make a private path source",
		Long: `Make paths source that Cairn keeps private although git would not: a file with a
secret's name, a database, or a path whose ignore rule has gone. "cairn status" lists
them. The directory is saved, and they are in its history from then on.`,
		Args: arguments(1, math.MaxInt),
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, paths []string) error {
			result, err := w.Release(ctx, a.fromRoot(w, paths...)...)
			if result == nil {
				return err
			}
			return a.present(result, err, func() { a.printCheckpointResult(w, result) })
		}),
	}
}
