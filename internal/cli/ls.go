package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) ls() *cobra.Command {
	var refs, paths []string
	var with []cairn.Class
	var all, long bool
	command := &cobra.Command{
		Use:               "ls [REF] [-- PATH...]",
		Short:             "List the files of a checkpoint",
		Long:              "List the source files of a checkpoint, or with --with or --all its private ones too.",
		Args:              refsThenPaths(1, &refs, &paths),
		ValidArgsFunction: a.completeRef,
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, _ []string) error {
			options := cairn.ListOptions{Ref: argument(refs, 0), Paths: a.fromRoot(w, paths...), With: with}
			if all {
				options.With = []cairn.Class{cairn.Deps, cairn.State}
			}
			files, err := w.List(ctx, options)
			if err != nil {
				return err
			}
			return a.present(files, nil, func() { a.printFiles(files, long) })
		}),
	}
	addWithFlag(command, &with, "deps,state", addClassesHelp)
	command.Flags().BoolVarP(&all, "all", "a", false, "list every class")
	command.Flags().BoolVarP(&long, "long", "l", false, "show mode, class, size and time")
	return command
}

func (a *app) printFiles(files []cairn.File, long bool) {
	var rows [][]string
	for _, file := range files {
		path, bytes := file.Path, strconv.FormatInt(file.Size, 10)
		if file.Type == "directory" {
			path += "/"
		}
		name := path.String()
		if !long {
			a.printf("%s\n", name)
			continue
		}
		if file.Target != "" {
			name += " -> " + file.Target.String()
		}
		if a.paint.terminal {
			bytes = size(file.Size)
		}
		rows = append(rows, []string{file.Mode, string(file.Class), bytes, a.paint.when(file.ModTime), name})
	}
	a.table([]column{{title: "MODE"}, {title: "CLASS", paint: a.paint.cyan}, {title: "SIZE", right: true}, {title: "MODIFIED"}, {title: "PATH"}}, rows)
}
