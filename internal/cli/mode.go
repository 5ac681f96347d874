package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/fleet"
)

var modes = []string{string(cairn.GitOnly), string(cairn.DualShadow), string(cairn.S3)}

func (a *app) mode() *cobra.Command {
	var rollout fleet.Rollout
	command := &cobra.Command{
		Use:   "mode [MODE]",
		Short: "Show or set the sync mode",
		Long: `Show or set where the workspace's saves go. A running pod keeps its mode until its next
start, and CAIRN_MODE overrides it. No switch loses anything.

  git_only     the log; an archive too while degraded, and as a pod stops
  dual_shadow  both; a cold start reads the archive
  s3           archives alone`,
		Args:      arguments(0, 1),
		ValidArgs: modes,
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, args []string) (err error) {
			var result *cairn.ModeResult
			if len(args) == 0 {
				result, err = w.Mode(ctx)
			} else {
				result, err = w.SetMode(ctx, cairn.Mode(args[0]))
			}
			if result == nil {
				return err
			}
			return a.present(result, err, func() {
				if a.printf("%s\n", result.Mode); result.Effective != result.Mode && a.pod != nil {
					a.warn("the running pod stays in " + string(result.Effective) + " until its next start")
				} else if result.Effective != result.Mode {
					a.warn("--mode or CAIRN_MODE overrides it here with " + string(result.Effective))
				}
			})
		}),
	}
	a.forCohort(command, &rollout.Cohort, func(ctx context.Context, args []string) error {
		rollout.Mode = cairn.Mode(argument(args, 0))
		return a.rollOut(ctx, rollout)
	})
	command.Flags().BoolVarP(&rollout.DryRun, "dry-run", "n", false, "list what would change in the cohort")
	command.Flags().BoolVar(&rollout.Force, "force", false, "allow more than 10 workspaces in dual_shadow")
	return command
}
