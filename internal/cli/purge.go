package cli

import (
	"context"
	"math"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) purge() *cobra.Command {
	var options cairn.PurgeOptions
	var yes bool
	command := &cobra.Command{
		Use:   "purge PATH...",
		Short: "Remove a secret or a huge file from all history",
		Long: `Remove files or directories from every checkpoint, and all of their bytes from the
store, and never save them again. The copy on the disk stays. This cannot be undone.

Checkpoints keep their numbers. Their commits change, so clones must be made anew. All
archives are removed too. A secret that has leaked must still be revoked.`,
		Example: "  cairn purge --dry-run config/keys.json",
		Args:    arguments(1, math.MaxInt),
		RunE: a.here(func(ctx context.Context, w *cairn.Workspace, args []string) error {
			paths := a.fromRoot(w, args...)
			if !yes && !options.DryRun {
				if err := a.confirm(ctx, "Remove %q from all history of %s, for good?", paths, w.Name()); err != nil {
					return err
				}
			}
			result, err := w.Purge(ctx, paths, options)
			if err != nil {
				return err
			}
			return a.present(result, nil, func() { a.printPurge(result) })
		}),
	}
	command.Flags().BoolVarP(&options.DryRun, "dry-run", "n", false, "say what would change, and change nothing")
	command.Flags().BoolVarP(&yes, "yes", "y", false, yesHelp)
	return command
}

func (a *app) printPurge(result *cairn.PurgeResult) {
	format := "Purged from %s, and changed %s. The old ids still work as refs; --json maps them to the new."
	if result.DryRun {
		format = "Would purge from %s, and change %s."
	}
	a.say(format, counted(result.Saves, "save"), counted(len(result.Commits), "commit"))
	a.printf("Out of reach:\n")
	for _, place := range result.Copies {
		a.printf("  %s\n", place)
	}
	if result.Saves+len(result.Commits) == 0 {
		a.warn("no checkpoint that is kept has any of these paths; check them with `cairn ls --all REF`")
	}
}
