package cli

import (
	"context"
	"math"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) policy() *cobra.Command {
	var keepAll, keepDaily span
	var quota string
	var allow []string
	var all bool
	command := &cobra.Command{
		Use:   "policy",
		Short: "Show or set what is kept, and the quota",
		Long: `Show or set how long dependencies, state and autosaves are kept, and how much the
workspace may store. Source history is always kept. So is all of a checkpoint that has
a tag or a name, or is on a rescued branch.`,
		Example:           "  cairn policy --keep-all 3d --keep-daily 90d --quota 20GB",
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := command.Flags()
	command.RunE = a.here(func(ctx context.Context, w *cairn.Workspace, _ []string) error {
		change := cairn.PolicyChange{Allow: a.fromRoot(w, allow...)}
		if flags.Changed("keep-all") {
			change.KeepAll = new(int64(time.Duration(keepAll) / time.Second))
		}
		if flags.Changed("keep-daily") {
			if change.KeepDaily = new(int64(time.Duration(keepDaily) / day)); time.Duration(keepDaily)%day != 0 {
				return usagef("--keep-daily takes whole days, such as 30d")
			}
		}
		if quota == "none" {
			change.Quota = new(int64)
		} else if flags.Changed("quota") {
			bytes, err := humanize.ParseBytes(quota)
			if change.Quota = new(int64(bytes)); err != nil || bytes > math.MaxInt64 {
				return usagef("--quota %q is not a size such as 20GB, or none", quota)
			}
		}
		return forEach(ctx, a, w, all, func(w *cairn.Workspace) (*cairn.PolicyResult, error) { return w.Policy(ctx, change) }, a.printPolicy)
	})
	flags.Var(&keepAll, "keep-all", "keep every save whole for this long (at first 1d)")
	flags.Var(&keepDaily, "keep-daily", "keep each day's last checkpoint whole for this long (at first 30d)")
	flags.StringVar(&quota, "quota", "", "refuse a save that would store more than `SIZE` in all, or none")
	flags.StringArrayVar(&allow, "allow", nil, "let a `PATH` that was purged be saved again")
	flags.BoolVar(&all, "all", false, allHelp)
	return command
}

func (a *app) printPolicy(result *cairn.PolicyResult) {
	quota := "has no quota"
	if result.Quota > 0 {
		quota = "uses " + size(result.Stored) + " of its quota of " + size(result.Quota)
	}
	a.say("%s keeps every save whole for %s, and each day's last checkpoint for %dd. It %s.",
		a.paint.bold(result.Workspace), new(span(time.Duration(result.KeepAll)*time.Second)), result.KeepDaily, quota)
	for _, path := range result.Purged {
		a.printf("purged, and never saved: %s\n", path)
	}
}
