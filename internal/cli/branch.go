package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) branch() *cobra.Command {
	list := a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, _ []string) error {
		branches, err := w.Branches(ctx)
		if err != nil {
			return err
		}
		return a.present(branches, nil, func() { a.printBranches(branches) })
	})
	command := &cobra.Command{
		Use:     "branch",
		Aliases: []string{"branches"},
		Short:   "List or drop rescued branches",
		Long: `List main and the rescued branches. "cairn diff main BRANCH" compares one with main,
"cairn merge BRANCH" takes it in, and "cairn branch drop BRANCH" ends it unmerged.`,
		Args: cobra.NoArgs,
		RunE: list,
	}
	command.AddCommand(&cobra.Command{Use: "list", Short: "List the branches", Args: arguments(0, 0), RunE: list}, &cobra.Command{
		Use:               "drop BRANCH",
		Short:             "End a rescued branch without merging it",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeRescued,
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, args []string) error {
			branch, err := w.DropBranch(ctx, args[0])
			if branch == nil {
				return err
			}
			return a.present(branch, err, func() {
				a.printf("Dropped %s; its last save is still there as checkpoint %d\n", branch.Name, branch.Checkpoint.Number)
			})
		}),
	})
	return command
}

func (a *app) printBranches(branches []cairn.Branch) {
	var rows [][]string
	for _, branch := range branches {
		c, here := branch.Checkpoint, ""
		if branch.Current {
			here = "*"
		}
		rows = append(rows, []string{branch.Name, here, strconv.FormatUint(c.Number, 10), a.paint.when(c.CreatedAt), oneLine(c.Message)})
	}
	a.table([]column{{title: "BRANCH", paint: a.paint.bold}, {title: "HERE"}, {title: "#", right: true}, {title: "WHEN"}, {title: "MESSAGE", cut: true}}, rows)
}

func (a *app) completeRescued(command *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.completing(command, func(ctx context.Context, w *cairn.Workspace) (names []cobra.Completion) {
		branches, _ := w.Branches(ctx)
		for _, branch := range branches[min(len(branches), 1):] {
			names = append(names, cobra.CompletionWithDesc(branch.Name, oneLine(branch.Checkpoint.Message)))
		}
		return names
	})
}
