package cli

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cairn-workspaces/cairn"
)

const yesHelp = "do not ask first"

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

func (a *app) delete() *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "delete",
		Short: "Erase the workspace from its store",
		Long: `Erase the workspace's whole history and its archives from the store. The files on the
disk stay. This cannot be undone, and the name cannot be used again, so that no stale pod
brings the workspace back.`,
		Example:           "  cairn delete --workspace old-shop",
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.here(func(ctx context.Context, w *cairn.Workspace, _ []string) error {
			if !yes && w.Name() != "" {
				if err := a.confirm(ctx, "Erase %s and all of its history from %s, for good?", w.Name(), printable(w.Store())); err != nil {
					return err
				}
			}
			result, err := w.Delete(ctx)
			if err != nil {
				return err
			}
			return a.present(result, nil, func() { a.say("Erased %s, which took %s", result.Workspace, size(result.Removed.Bytes)) })
		}),
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, yesHelp)
	return command
}

// confirm asks a person. A script has to say --yes, as whatever is on its input is no answer.
func (a *app) confirm(ctx context.Context, format string, args ...any) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return usagef("this cannot be undone, and there is no terminal to ask on; pass --yes")
	}
	fmt.Fprintf(a.errOut, format+" [y/N] ", args...)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return &cairn.Error{Code: cairn.ErrInterrupted, Message: "nothing was changed"}
}
