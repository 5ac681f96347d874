package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) du() *cobra.Command {
	var largest int
	var all bool
	command := &cobra.Command{
		Use:               "du",
		Short:             "Show what takes the space in the store",
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.here(func(ctx context.Context, w *cairn.Workspace, _ []string) error {
			show := a.printUsage
			if all {
				show = func(usage *cairn.Usage) { a.printf("%s\t%s\n", size(usage.Total), usage.Workspace) }
			}
			return forEach(ctx, a, w, all, func(w *cairn.Workspace) (*cairn.Usage, error) { return w.Usage(ctx, largest) }, show)
		}),
	}
	command.Flags().IntVarP(&largest, "limit", "n", 10, "list the `N` largest paths")
	command.Flags().BoolVar(&all, "all", false, allHelp)
	return command
}

func (a *app) printUsage(usage *cairn.Usage) {
	a.say("%s takes %s in the store, compressed.", a.paint.bold(usage.Workspace), size(usage.Total))
	columns := []column{{title: "NOW", right: true}, {title: "HISTORY", right: true}, {title: "WHAT", cut: true}}
	a.table(columns, [][]string{
		{size(usage.Head.Source), size(usage.History.Source), "source"},
		{size(usage.Head.Deps), size(usage.History.Deps), "deps"},
		{size(usage.Head.State), size(usage.History.State), "state"},
		{"", size(usage.Archives), "archives"},
		{"", size(usage.Other + usage.Uploads), "listings, and what nothing needs any more"},
	})
	var rows [][]string
	for _, path := range usage.Largest {
		rows = append(rows, []string{size(path.Head), size(path.History), path.Path.String() + " (" + string(path.Class) + ")"})
	}
	if columns[2].title = "LARGEST PATHS"; len(rows) > 0 {
		a.printf("\n")
		a.table(columns, rows)
	}
	a.printf("\n")
	a.printPolicy(&usage.PolicyResult)
	a.say("This machine's cache and state take %s.", size(usage.Local))
}
