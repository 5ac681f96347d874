package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) gc() *cobra.Command {
	options := cairn.GCOptions{Grace: new(cairn.DefaultGrace)}
	var all, upkeep bool
	command := &cobra.Command{
		Use:   "gc",
		Short: "Thin old history, and free the space",
		Long: `Thin the workspace's history by its policy, repack what stays, and remove what nothing
needs any more. Source history always stays. It is safe beside agents that are saving.

What a collection retires is removed by the first one that runs a grace period later.
A server, and a store that is a directory, collect by themselves.`,
		Example: `  cairn gc --dry-run
  cairn gc --all --grace 0`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.here(func(ctx context.Context, w *cairn.Workspace, _ []string) error {
			if upkeep {
				return w.Upkeep(ctx)
			}
			return forEach(ctx, a, w, all, func(w *cairn.Workspace) (*cairn.GCResult, error) { return w.GC(ctx, options) }, a.printGC)
		}),
	}
	flags := command.Flags()
	flags.BoolVar(&all, "all", false, allHelp)
	flags.BoolVarP(&options.DryRun, "dry-run", "n", false, "say what would go, and change nothing")
	flags.Var((*span)(options.Grace), "grace", "how long what is retired stays for readers")
	flags.TimeVar(&options.Now, "now", time.Time{}, []string{time.RFC3339, time.DateOnly}, "thin as if it were this `DATE`")
	flags.BoolVar(&upkeep, "upkeep", false, "")
	flags.Lookup("upkeep").Hidden = true
	return command
}

func (a *app) printGC(result *cairn.GCResult) {
	whole, swept := "thinned %s and %s, repacked %s, and removed %s", "removed %s"
	if result.DryRun {
		whole, swept = "would thin %s and %s, repack %s, and remove %s", "would remove %s"
	}
	text := fmt.Sprintf(swept, size(result.Removed.Bytes))
	if result.Collected {
		text = fmt.Sprintf(whole, counted(result.ThinnedCheckpoints, "checkpoint"), counted(result.DroppedAutosaves, "autosave"), size(result.BytesRepacked), size(result.Removed.Bytes))
	}
	if result.Waiting.Objects > 0 {
		text += fmt.Sprintf("; %s more can go after the grace period", size(result.Waiting.Bytes))
	}
	a.say("%s: %s", a.paint.bold(result.Workspace), text)
}

// startUpkeep has a local store collected in the background, if that is due. A failure is no
// concern of the save that came first, and shows when the user runs `cairn gc`.
func startUpkeep(w *cairn.Workspace) {
	program, err := os.Executable()
	if err != nil || !w.UpkeepDue() {
		return
	}
	at := w.Location()
	command := exec.Command(program, "gc", "--upkeep", "--directory="+at.Root, "--store="+at.Store, "--home="+at.Home)
	if command.SysProcAttr = (&syscall.SysProcAttr{Setsid: true}); command.Start() == nil {
		_ = syscall.Setpriority(syscall.PRIO_PROCESS, command.Process.Pid, 19)
		go func() { _ = command.Wait() }()
	}
}

// keepUp is startUpkeep for a pod, which may run for weeks.
func keepUp(ctx context.Context, w *cairn.Workspace) {
	for hours := time.Tick(time.Hour); ; {
		startUpkeep(w)
		select {
		case <-hours:
		case <-ctx.Done():
			return
		}
	}
}
