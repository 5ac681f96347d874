// Package cli is the cairn command: it parses arguments, calls package cairn and
// presents the result, as text for people or as one JSON value.
package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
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
	dir     string
	options cairn.Options
	json    bool

	out      *bufio.Writer
	paint    palette // for out
	bar      *progressBar
	exitCode int  // of a command that was run for the user
	answered bool // the JSON value has been printed
}

// Main runs the command with the process's arguments, and returns its exit code.
func Main() int {
	tuneCollector()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	a := &app{out: bufio.NewWriterSize(os.Stdout, 64<<10), paint: paletteFor(os.Stdout)}
	command, err := a.root().ExecuteContextC(ctx)
	if _, ours := errors.AsType[*cairn.Error](err); err != nil && !ours {
		// Cobra may have stopped before it reached the flag.
		a.json = a.json || slices.Contains(os.Args[1:], "--json") || slices.Contains(os.Args[1:], "--json=true")
		// Its suggestions come on lines of their own.
		cause := strings.NewReplacer("\n\nDid you mean this?\n\t", "; did you mean ", "\n\t", " or ", "\n", "").Replace(err.Error())
		err = usagef("%s; see `%s --help`", cause, command.CommandPath())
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
a branch, or HEAD. REF~N goes back N checkpoints.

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
	flags.StringVar(&a.options.Store, "store", "", "a directory or s3://bucket/prefix (CAIRN_STORE)")
	flags.StringVarP(&a.options.Workspace, "workspace", "w", "", "the workspace's `NAME` (CAIRN_WORKSPACE)")
	flags.StringVar(&a.options.Home, "home", "", "the `DIR` for local state (CAIRN_HOME)")
	flags.BoolVar(&a.json, "json", false, "print one JSON value")
	// These fail only for a flag that does not exist.
	_ = root.MarkPersistentFlagDirname("directory")
	_ = root.MarkPersistentFlagDirname("home")
	_ = root.RegisterFlagCompletionFunc("workspace", a.completeWorkspace)
	root.AddCommand(a.checkpoint(), a.restore(), a.status(), a.log(), a.show(), a.diff(), a.ls(), a.cat(),
		a.rollback(), a.revert(), a.undo(), a.merge(), a.branch(), a.tag(), a.publish(), a.release(), a.fork(), a.move(), a.export(), a.snapshot(),
		a.workspaces(), a.verify(), a.doctor(), a.version())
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

// withWorkspace makes a command's body of a function that needs the workspace.
func (a *app) withWorkspace(run func(ctx context.Context, w *cairn.Workspace, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		// An empty value is most likely a variable that was never set.
		for _, name := range []string{"directory", "store", "workspace", "home"} {
			if flag := command.Flag(name); flag.Changed && flag.Value.String() == "" {
				return usagef("--%s is empty; give it a value, or leave it out", name)
			}
		}
		a.watchProgress()
		w, err := cairn.Open(command.Context(), a.dir, a.options)
		if err != nil {
			return err
		}
		return run(command.Context(), w, args)
	}
}

func (a *app) watchProgress() {
	if a.json {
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
	code, paint := exitFailed, paletteFor(os.Stderr)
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
	fmt.Fprintln(os.Stderr, paint.wrap(paint.red("cairn:")+" "+printable(err.Error())))
	return code
}
