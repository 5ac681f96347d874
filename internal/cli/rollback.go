package cli

import (
	"context"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

// change makes one of the commands that move through history. Done says what it did.
func (a *app) change(command *cobra.Command, done string, run func(context.Context, *cairn.Workspace, []string, cairn.ChangeOptions) (*cairn.ChangeResult, error)) *cobra.Command {
	var options cairn.ChangeOptions
	command.RunE = a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, args []string) error {
		if command.Flag("expect").Changed && options.Expect == "" {
			return usagef("--expect is empty; give it a ref, or leave it out")
		}
		result, err := run(ctx, w, args, options)
		if result == nil {
			return err
		}
		if len(result.Conflicts) > 0 { // no checkpoint was made, so none is described
			return a.present(map[string]any{"conflicts": result.Conflicts}, err, func() { a.printConflicts(result.Conflicts) })
		}
		return a.present(result, err, func() {
			a.printChange(done, result)
			if command.Name() == "merge" && result.Durable && !result.DryRun {
				a.printf("Ended %s; this directory is on %s\n", args[0], result.Branch)
			}
		})
	})
	flags := command.Flags()
	flags.BoolVarP(&options.DryRun, "dry-run", "n", false, "list the changes without making them")
	flags.StringVar(&options.Expect, "expect", "", "do nothing unless `REF` is the head of main")
	flags.StringVarP(&options.Message, "message", "m", "", "describe the new checkpoint")
	flags.StringVar(&a.options.Author, "author", "", authorHelp)
	if command.Name() != "merge" {
		addWithFlag(command, &options.With, "state", "with `state`, bring back ignored files and databases too")
	}
	if command.Name() != "rollback" {
		flags.StringVar((*string)(&options.Prefer), "prefer", "", "settle conflicts for `SIDE`: ours or theirs")
		_ = command.RegisterFlagCompletionFunc("prefer", cobra.FixedCompletions([]string{"ours", "theirs"}, cobra.ShellCompDirectiveNoFileComp))
	}
	return command
}

func (a *app) rollback() *cobra.Command {
	return a.change(&cobra.Command{
		Use:   "rollback REF [PATH...]",
		Short: "Bring a checkpoint back, as a new one",
		Long: `Save what is here, bring back the source and dependencies of REF, and add a
checkpoint, so that the rollback can itself be undone. Ignored files and databases
go back only with --with state, and a .git never.`,
		Example: `  cairn rollback 12 --dry-run
  cairn rollback HEAD~3 src/app.ts`,
		Args:              arguments(1, math.MaxInt),
		ValidArgsFunction: a.completeRefThenPaths,
	}, "Rolled back to", func(ctx context.Context, w *cairn.Workspace, args []string, options cairn.ChangeOptions) (*cairn.ChangeResult, error) {
		options.Paths = a.fromRoot(w, args[1:]...)
		return w.Rollback(ctx, args[0], options)
	})
}

func (a *app) revert() *cobra.Command {
	return a.change(&cobra.Command{
		Use:   "revert REF [PATH...]",
		Short: "Undo one turn, and keep the later ones",
		Long: `Undo what one checkpoint changed, as a new checkpoint. Text is merged by line. On a
conflict nothing changes, and the paths are listed.`,
		Args:              arguments(1, math.MaxInt),
		ValidArgsFunction: a.completeRefThenPaths,
	}, "Reverted", func(ctx context.Context, w *cairn.Workspace, args []string, options cairn.ChangeOptions) (*cairn.ChangeResult, error) {
		options.Paths = a.fromRoot(w, args[1:]...)
		return w.Revert(ctx, args[0], options)
	})
}

func (a *app) undo() *cobra.Command {
	return a.change(&cobra.Command{
		Use:               "undo",
		Short:             "Undo the last turn",
		Long:              "Revert the directory's last checkpoint. Unsaved changes are kept. A second undo undoes the first.",
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, "Reverted", func(ctx context.Context, w *cairn.Workspace, _ []string, options cairn.ChangeOptions) (*cairn.ChangeResult, error) {
		return w.Undo(ctx, options)
	})
}

func (a *app) merge() *cobra.Command {
	return a.change(&cobra.Command{
		Use:   "merge BRANCH",
		Short: "Take a rescued branch into main",
		Long: `Take a rescued branch into main, and end the branch. The directory goes to the head
of main first. Text is merged by line. On a conflict nothing changes, and the paths
are listed.`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeRescued,
	}, "Merged", func(ctx context.Context, w *cairn.Workspace, args []string, options cairn.ChangeOptions) (*cairn.ChangeResult, error) {
		return w.Merge(ctx, args[0], options)
	})
}

func (a *app) printConflicts(conflicts []cairn.Note) {
	a.printSome(len(conflicts), func(i int) {
		a.printf("%s  %s  %s\n", a.paint.red("conflict"), conflicts[i].Path, a.paint.faint("("+conflicts[i].Reason+")"))
	})
}

func (a *app) printChange(done string, result *cairn.ChangeResult) {
	if result.Safety != 0 {
		a.printf("Saved what was here as checkpoint %d\n", result.Safety)
	}
	switch {
	case len(result.Source)+result.Deps+result.State == 0:
		a.printf("Nothing to change\n")
	case result.DryRun:
		a.printf("This would change:\n")
	case !result.Durable:
		a.printf("%s checkpoint %d:\n", done, result.Target)
	default:
		a.printf("%s checkpoint %d, as %s on %s:\n", done, result.Target, a.paint.bold(fmt.Sprintf("checkpoint %d", result.Number)), result.Branch)
	}
	a.printChanges(result.Changes)
	a.printNotes(fmt.Sprintf("Left as they are, though checkpoint %d has others", result.Target), result.Kept)
	a.warn(result.Warnings...)
}
