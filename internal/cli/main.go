// Package cli is the cairn command: it parses arguments, calls package cairn and
// presents the result, as text for people or as one JSON value.
package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

// The exit codes.
const (
	exitDone       = 0
	exitFailed     = 1
	exitUsage      = 2
	exitIncomplete = 3
	exitRescued    = 4
	exitNotDurable = 5
)

// app is one run of the command.
type app struct {
	args    []string
	getenv  func(string) string
	dir     string
	options cairn.Options
	json    bool

	// pod is set if the command was forwarded to this process, from one in cwd.
	pod *cairn.Workspace
	cwd string

	out             *bufio.Writer
	errOut          io.Writer
	paint, errPaint palette
	bar             *progressBar
	exitCode        int  // of a command that was run for the user
	answered        bool // the JSON value has been printed
}

func newApp(args []string, out, errOut io.Writer) *app {
	return &app{args: args, getenv: os.Getenv, out: bufio.NewWriterSize(out, 64<<10), errOut: errOut}
}

// Main runs the command with the process's arguments, and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	a := newApp(os.Args[1:], os.Stdout, os.Stderr)
	a.paint, a.errPaint = paletteFor(os.Stdout), paletteFor(os.Stderr)
	return a.execute(ctx)
}

func (a *app) execute(ctx context.Context) int {
	root := a.root()
	root.SetArgs(append([]string{}, a.args...)) // nil would mean the process's own
	command, err := root.ExecuteContextC(ctx)
	if _, ours := errors.AsType[*cairn.Error](err); err != nil && !ours {
		// Cobra may have stopped before it reached the flag.
		a.json = a.json || slices.Contains(a.args, "--json") || slices.Contains(a.args, "--json=true")
		// Its suggestions come on lines of their own.
		cause := strings.NewReplacer("\n\nDid you mean this?\n\t", "; did you mean ", "\n\t", " or ", "\n", "").Replace(err.Error())
		err = usagef("%s; see `%s --help`", cause, command.CommandPath())
	}
	if exitCode, isHook := a.finishHook(command, err); isHook {
		return exitCode
	}
	return a.finish(err)
}

func (a *app) root() *cobra.Command {
	var version bool
	root := &cobra.Command{
		Use:   "cairn",
		Short: "Durable, versioned workspaces for coding agents",
		Long: `Cairn saves a working directory to your own bucket, dependencies included, and
brings the same bytes back on any machine.

A REF is a checkpoint's number or name, a commit id or the start of one, a tag,
a branch, or HEAD. REF~N goes back N checkpoints. A duration is such as 30s,
90m, 12h or 7d.

Exit codes: 0 done and durable, 1 failed, 2 wrong usage, 3 saved but for some
paths, 4 saved on a rescued branch, 5 captured but not yet in the store.`,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(root *cobra.Command, _ []string) error {
			switch {
			case version:
				return a.version().RunE(root, nil)
			case a.json:
				return errors.New("no command was given")
			}
			return root.Help()
		},
	}
	root.Flags().BoolVarP(&version, "version", "v", false, "print the version")
	flags := root.PersistentFlags()
	flags.StringVarP(&a.dir, "directory", "C", ".", "act as if started in `DIR`")
	flags.StringVar(&a.options.Store, "store", "", "the `STORE`: a directory, a bucket (s3://, gs:// or az://), or a server (CAIRN_STORE)")
	flags.StringVarP(&a.options.Workspace, "workspace", "w", "", "the workspace's `NAME` (CAIRN_WORKSPACE)")
	flags.StringVar(&a.options.Home, "home", "", "the `DIR` for local state (CAIRN_HOME)")
	flags.StringVar(&a.options.FallbackStore, "fallback-store", "", "the `STORE` for archives (CAIRN_FALLBACK_STORE)")
	flags.StringVar((*string)(&a.options.Mode), "mode", "", "override the workspace's sync `MODE` (CAIRN_MODE)")
	flags.StringVar(&a.options.KeyFile, "key-file", "", "an age key's `FILE`; encrypts a new workspace (CAIRN_KEY_FILE)")
	flags.BoolVar(&a.options.AllowPlain, "allow-plain", false, "with a key, still use a plain workspace (CAIRN_ALLOW_PLAIN)")
	flags.BoolVar(&a.json, "json", false, "print one JSON value")
	// These fail only for a flag that does not exist.
	_ = root.MarkPersistentFlagDirname("directory")
	_ = root.MarkPersistentFlagDirname("home")
	_ = root.RegisterFlagCompletionFunc("workspace", a.completeWorkspace)
	_ = root.RegisterFlagCompletionFunc("mode", cobra.FixedCompletions(modes, cobra.ShellCompDirectiveNoFileComp))
	a.addCommands(root)
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	for _, command := range root.Commands() {
		// Cobra's own commands answer a word that they do not know with help and exit 0.
		switch command.Name() {
		case "completion":
			command.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
		case "help":
			command.Args = func(_ *cobra.Command, topic []string) error {
				_, _, err := root.Find(topic)
				return err
			}
		}
	}
	return root
}

// body is a command that needs the workspace.
type body func(ctx context.Context, w *cairn.Workspace, args []string) error

// withWorkspace runs a body in the directory's pod if that is live, and otherwise here.
func (a *app) withWorkspace(run body) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if a.pod != nil {
			if !filepath.IsAbs(a.dir) {
				a.dir = filepath.Join(a.cwd, a.dir)
			}
			if a.getenv(needsEncryption) != "" {
				if err := a.pod.NeedEncrypted(command.Context()); err != nil {
					return err
				}
			}
			return run(command.Context(), a.pod.As(cmp.Or(a.options.Author, a.getenv("CAIRN_AUTHOR"))), args)
		}
		if err := checkGlobals(command); err != nil {
			return err
		}
		if taken, err := a.forward(command.Context()); taken || err != nil {
			return err
		}
		return a.here(run)(command, args)
	}
}

// here runs a body in this process.
func (a *app) here(run body) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if err := checkGlobals(command); err != nil {
			return err
		}
		if command.Name() != "run" {
			a.watchProgress()
		}
		tuneCollector()
		w, err := cairn.Open(command.Context(), a.dir, a.options)
		if err != nil {
			return err
		}
		return run(command.Context(), w, args)
	}
}

// checkGlobals refuses an empty value, which is most likely a variable that was never set.
func checkGlobals(command *cobra.Command) error {
	for _, name := range []string{"directory", "store", "workspace", "home", "fallback-store", "mode", "key-file"} {
		if flag := command.Flag(name); flag.Changed && flag.Value.String() == "" {
			return usagef("--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}

func (a *app) watchProgress() {
	if a.json || !a.errPaint.terminal {
		return
	}
	if a.bar = newProgressBar(os.Stderr); a.bar != nil {
		a.options.Progress = a.bar.show
	}
}

func usagef(format string, args ...any) error {
	return &cairn.Error{Code: cairn.ErrInvalid, Message: fmt.Sprintf(format, args...)}
}

// finish reports how the command ended. It is the one switch from error to exit code.
func (a *app) finish(err error) int {
	a.bar.clear()
	if err != nil && a.json && !a.answered {
		a.printJSON(err)
	}
	if failed := a.out.Flush(); failed != nil && err == nil {
		err = fmt.Errorf("write the output: %w", failed)
	}
	if err == nil {
		return cmp.Or(a.exitCode, exitDone)
	}
	code, paint := exitFailed, a.errPaint
	switch {
	case errors.Is(err, cairn.ErrInvalid):
		code = exitUsage
	case errors.Is(err, cairn.ErrIncomplete):
		code = exitIncomplete
	case errors.Is(err, cairn.ErrRescued):
		code = exitRescued
	case errors.Is(err, cairn.ErrNotDurable):
		code = exitNotDurable
	}
	fmt.Fprintln(a.errOut, paint.wrap(paint.red("cairn:")+" "+printable(err.Error())))
	return cmp.Or(a.exitCode, code)
}
