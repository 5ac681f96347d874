package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/daemon"
)

// runner is the settings of `cairn run`.
type runner struct {
	*app
	daemon.Config
	logging
}

func (a *app) run() *cobra.Command {
	r := &runner{app: a, Config: daemon.Config{PodOptions: cairn.PodDefaults(), StopTimeout: 10 * time.Second, Execute: execute}}
	becomes := false
	command := &cobra.Command{
		Use:   "run [-- CMD...]",
		Short: "Restore, and keep the directory saved for as long as it runs",
		Long: `Restore the directory, or seed a new workspace from it, claim the workspace, and then
save every change. With CMD, run it once the directory is ready, and end with its exit
code. Without, run beside the agent until SIGTERM. Either way a last checkpoint and an
archive follow.

While it is live, the commands that save, restore or read the directory's history go
through it. Each of its own flags can be set by a variable too: --stop-timeout by
CAIRN_STOP_TIMEOUT, and so on.`,
		Example: `  cairn run -- claude
  cairn run --lazy -- npm run dev
  CAIRN_TOKEN=… cairn -C /app run --listen 0.0.0.0:7474 --template /opt/starter`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && command.ArgsLenAtDash() != 0 {
				return errors.New(`put "--" before the command to run`)
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) (err error) {
			if becomes {
				a.exitCode, err = daemon.Become(args)
				return err
			}
			if os.Getpid() == 1 {
				a.exitCode, err = daemon.Init()
				return err
			}
			if err := completeFlags(command.LocalNonPersistentFlags()); err != nil {
				return err
			}
			return a.here(r.start)(command, args)
		},
	}
	flags := command.Flags()
	flags.StringVar(&r.Listen, "listen", "", "serve health, metrics and the agent's API at `[HOST:]PORT`; the host defaults to loopback")
	flags.StringVar(&a.options.Token, "token", "", "the `TOKEN` that guards the API over TCP, and is sent to the server")
	flags.StringVar(&a.options.Server, "server", "", "report each checkpoint to the server at `URL`")
	flags.StringVar(&a.options.Author, "author", "", `"Name <email>"`)
	flags.StringVar(&r.Template, "template", "", "seed a new workspace from `DIR`")
	flags.StringVar((*string)(&r.Ready), "ready", string(r.Ready), "be ready once `WHAT` is on the disk: all, or source, with dependencies following")
	flags.BoolVar(&r.Lazy, "lazy", false, "be ready before dependencies are on the disk, and show them through FUSE until then")
	flags.BoolVar(&r.ForeignDeps, "foreign-deps", false, foreignDepsHelp)
	flags.BoolVar(&r.SkipArchives, "skip-archives", false, skipArchivesHelp)
	flags.Var((*positiveSpan)(&r.Autosave), "autosave", "save a change within this time")
	flags.Var((*positiveSpan)(&r.AutosaveState), "autosave-state", "save a change to state alone within this time")
	flags.BoolVar(&r.Poll, "poll", false, "scan for changes instead of using inotify")
	flags.IntVar(&r.DegradeAfter, "degrade-after", r.DegradeAfter, "be degraded after `N` failed attempts in a row")
	flags.Var((*positiveSpan)(&r.Patience), "patience", "how long a turn waits for a silent store")
	flags.Var((*positiveSpan)(&r.Retry), "retry", "the longest pause between attempts in an outage")
	flags.Var((*positiveSpan)(&r.Handover), "handover", "how long to look out for the last save of the pod before")
	flags.Var((*positiveSpan)(&r.StopTimeout), "stop-timeout", "how long CMD and calls in flight get after SIGTERM")
	flags.Var((*positiveSpan)(&r.SaveBudget), "save-budget", "the time for the last checkpoint")
	flags.Var((*positiveSpan)(&r.ArchiveBudget), "archive-budget", "the time for the last archive")
	flags.StringVar(&r.AfterRollback, "after-rollback", "", "run this shell `COMMAND` after a rollback, revert or merge")
	flags.StringVar(&r.SnapshotsDir, "snapshots-dir", "", "the `DIR` for build snapshots (default: .snapshots beside the directory)")
	flags.BoolVar(&becomes, daemon.BecomeFlag, false, "")
	flags.Lookup(daemon.BecomeFlag).Hidden = true
	addImportFlags(flags, &r.Import)
	r.addLogFlags(flags, "info, but error beside CMD on a terminal")
	return command
}

func (r *runner) start(ctx context.Context, w *cairn.Workspace, command []string) (err error) {
	r.Command, r.Token = command, r.options.Token
	if r.Dir, err = filepath.Abs(r.dir); err != nil {
		return err
	}
	for _, path := range []*string{&r.Template, &r.SnapshotsDir, &r.logFile} {
		if rest, tilde := strings.CutPrefix(*path, "~/"); tilde { // no shell has expanded it, as in a Dockerfile
			home, err := os.UserHomeDir()
			if err != nil {
				return usagef("%s: %v", *path, err)
			}
			*path = filepath.Join(home, rest)
		} else if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(r.Dir, *path)
		}
	}
	for flag, path := range map[string]string{"--snapshots-dir": r.SnapshotsDir, "--log-file": r.logFile} {
		if path != "" && (within(w.Root(), path) || within(r.Dir, path)) {
			return usagef("%s is %s, where it would be saved as work; keep it outside the workspace", flag, path)
		}
	}
	level := "info"
	if len(command) > 0 { // lines would tear through its screen
		level = "error"
	}
	if r.Logger, err = r.logger(r.errPaint.terminal, level); err != nil {
		return err
	}
	if r.Lazy || r.Ready == cairn.ReadySource { // no answer to a mount or a turn is to wait for a thread
		oversubscribe()
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	go keepUp(running, w)
	result, err := daemon.Run(ctx, w, r.Config)
	if err != nil && r.logFile != "" { // standard error has it too, but nobody may be reading that
		r.Logger.Error("failed", "cause", err.Error())
	}
	if r.exitCode = result.ExitCode; result.Last == nil || len(command) > 0 { // standard output is the command's
		r.answered = result.Last != nil
		return err
	}
	return r.present(result.Last, err, func() {})
}

func within(dir, path string) bool {
	below, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(below)
}
