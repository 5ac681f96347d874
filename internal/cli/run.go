package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/daemon"
)

// runner is the settings of `cairn run`.
type runner struct {
	*app
	daemon.Config
	logFormat, logLevel, logFile string
}

func (a *app) run() *cobra.Command {
	r := &runner{app: a, Config: daemon.Config{PodOptions: cairn.PodDefaults(), StopTimeout: 10 * time.Second, Execute: execute}}
	command := &cobra.Command{
		Use:   "run [-- CMD...]",
		Short: "Restore, and keep the directory saved for as long as it runs",
		Long: `Restore the directory, or seed a new workspace from it, claim the workspace, and then
save every change. With CMD, run it once the directory is ready, and end with its exit
code. Without, run beside the agent until SIGTERM. Either way a last checkpoint and an
archive follow.

While it is live, other cairn commands in the directory go through it. Each of its own
flags can be set by a variable too: --stop-timeout by CAIRN_STOP_TIMEOUT, and so on.`,
		Example: `  cairn run -- claude
  CAIRN_TOKEN=… cairn -C /app run --listen 0.0.0.0:7474 --template /opt/starter`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && command.ArgsLenAtDash() != 0 {
				return errors.New(`put "--" before the command to run`)
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) (err error) {
			if os.Getpid() == 1 {
				a.exitCode, err = daemon.Init()
				return err
			}
			if err := r.complete(command.LocalNonPersistentFlags()); err != nil {
				return err
			}
			return a.here(r.serve)(command, args)
		},
	}
	flags := command.Flags()
	flags.StringVar(&r.Listen, "listen", "", "serve health, metrics and the agent's API at `[HOST:]PORT`; the host defaults to loopback")
	flags.StringVar(&a.options.Token, "token", "", "the `TOKEN` that guards the API over TCP, and is sent to the server")
	flags.StringVar(&a.options.Server, "server", "", "report each checkpoint to the server at `URL`")
	flags.StringVar(&a.options.Author, "author", "", `"Name <email>"`)
	flags.StringVar(&r.Template, "template", "", "seed a new workspace from `DIR`")
	flags.BoolVar(&r.ForeignDeps, "foreign-deps", false, foreignDepsHelp)
	flags.BoolVar(&r.SkipArchives, "skip-archives", false, skipArchivesHelp)
	flags.DurationVar(&r.Autosave, "autosave", r.Autosave, "save a change within this time")
	flags.DurationVar(&r.AutosaveState, "autosave-state", r.AutosaveState, "the same, if only state changed")
	flags.BoolVar(&r.Poll, "poll", false, "scan for changes instead of using inotify")
	flags.IntVar(&r.DegradeAfter, "degrade-after", r.DegradeAfter, "be degraded after `N` failed attempts in a row")
	flags.DurationVar(&r.Patience, "patience", r.Patience, "how long a turn waits for a silent store")
	flags.DurationVar(&r.Retry, "retry", r.Retry, "the longest pause between attempts in an outage")
	flags.DurationVar(&r.Handover, "handover", r.Handover, "how long to look out for the last save of the pod before")
	flags.DurationVar(&r.StopTimeout, "stop-timeout", r.StopTimeout, "how long CMD and calls in flight get after SIGTERM")
	flags.DurationVar(&r.SaveBudget, "save-budget", r.SaveBudget, "the time for the last checkpoint")
	flags.DurationVar(&r.ArchiveBudget, "archive-budget", r.ArchiveBudget, "the time for the last archive")
	flags.StringVar(&r.AfterRollback, "after-rollback", "", "run this shell `COMMAND` after a rollback, revert or merge")
	flags.StringVar(&r.SnapshotsDir, "snapshots-dir", "", "the `DIR` for build snapshots (default: .snapshots beside the directory)")
	flags.StringVar(&r.logFormat, "log-format", "", "json or text (default: text on a terminal)")
	flags.StringVar(&r.logLevel, "log-level", "", "debug, info, warn or error (default: info, but error beside CMD on a terminal)")
	flags.StringVar(&r.logFile, "log-file", "", "append the log to `FILE` instead of standard error")
	return command
}

// complete gives each flag that is not set its variable's value, and checks the numbers.
func (r *runner) complete(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "CAIRN_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" && !flag.Changed && flag.Name != "help" && flag.Value.Set(value) != nil {
			err = usagef("%s is %q, and must be like %s", variable, value, flag.DefValue)
		}
		value := flag.Value.String()
		if kind := flag.Value.Type(); err == nil && (kind == "duration" || kind == "int") && (value == "0s" || value == "0" || value[0] == '-') {
			err = usagef("--%s or %s is %s, and must be above zero", flag.Name, variable, value)
		}
	})
	return err
}

func (r *runner) serve(ctx context.Context, w *cairn.Workspace, command []string) (err error) {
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
	if r.Logger, err = r.logger(); err != nil {
		return err
	}
	settle()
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

func (r *runner) logger() (*slog.Logger, error) {
	out, format, level := io.Writer(os.Stderr), "json", "info"
	if r.logFile != "" {
		file, err := os.OpenFile(r.logFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return nil, usagef("--log-file: %v", err)
		}
		out = file
	} else if r.errPaint.terminal {
		if format = "text"; len(r.Command) > 0 { // lines would tear through its screen
			level = "error"
		}
	}
	var least slog.Level
	if least.UnmarshalText([]byte(cmp.Or(r.logLevel, level))) != nil {
		return nil, usagef("the log level %q is not debug, info, warn or error", r.logLevel)
	}
	switch options := (&slog.HandlerOptions{Level: least}); cmp.Or(r.logFormat, format) {
	case "json":
		return slog.New(slog.NewJSONHandler(out, options)), nil
	case "text":
		return slog.New(slog.NewTextHandler(out, options)), nil
	}
	return nil, usagef("the log format %q is not json or text", r.logFormat)
}

func within(dir, path string) bool {
	below, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(below)
}
