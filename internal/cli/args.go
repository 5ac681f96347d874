package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

// arguments accepts between least and most arguments, none of them empty.
func arguments(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		switch {
		case most == 0 && len(args) > 0:
			return fmt.Errorf("%s takes no arguments, and was given %q", command.Name(), args[0])
		case len(args) < least || len(args) > most:
			return fmt.Errorf("`cairn %s` was given %s", command.Use, counted(len(args), "argument"))
		case slices.Contains(args, ""): // most likely a variable that was never set
			return errors.New("an argument is empty")
		}
		return nil
	}
}

// refsThenPaths accepts up to most refs, and any paths after "--".
func refsThenPaths(most int, refs, paths *[]string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		*refs = args
		if dash := command.ArgsLenAtDash(); dash >= 0 {
			*refs, *paths = args[:dash], args[dash:]
		}
		if len(*refs) > most {
			return usagef("too many refs: %q; put paths after \"--\"", *refs)
		}
		return arguments(0, most)(command, *refs)
	}
}

const addClassesHelp = "add these `CLASSES` to source: deps, state, or deps,state"

// addWithFlag adds --with, which takes classes by commas or by repeating it.
func addWithFlag(command *cobra.Command, classes *[]cairn.Class, choices, help string) {
	command.Flags().Func("with", help, func(list string) error {
		for class := range strings.SplitSeq(list, ",") {
			*classes = append(*classes, cairn.Class(strings.TrimSpace(class)))
		}
		return nil
	})
	_ = command.RegisterFlagCompletionFunc("with", cobra.FixedCompletions(strings.Split(choices, ","), cobra.ShellCompDirectiveNoFileComp))
}

func argument(args []string, i int) string {
	if i < len(args) {
		return args[i]
	}
	return ""
}

// fromRoot turns paths as the user typed them into paths from the workspace's root.
func (a *app) fromRoot(w *cairn.Workspace, paths ...string) []string {
	typedDir, _ := filepath.Abs(a.dir)
	dir, err := filepath.EvalSymlinks(typedDir)
	if err != nil {
		dir = w.Root()
	}
	relative := make([]string, len(paths))
	for i, path := range paths {
		full := filepath.Join(dir, path)
		if filepath.IsAbs(path) {
			full = path
			if rest, err := filepath.Rel(typedDir, path); err == nil && filepath.IsLocal(rest) {
				full = filepath.Join(dir, rest)
			}
		}
		relative[i], _ = filepath.Rel(w.Root(), full) // both are absolute
		if strings.HasSuffix(path, "/") {
			relative[i] += "/"
		}
	}
	return relative
}

// completing opens the workspace for a shell's completion, which must not hang.
func (a *app) completing(command *cobra.Command, list func(context.Context, *cairn.Workspace) []cobra.Completion) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), 2*time.Second)
	defer cancel()
	w, err := cairn.Open(ctx, a.dir, a.options)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return list(ctx, w), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

func (a *app) completeWorkspace(command *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.completing(command, func(ctx context.Context, w *cairn.Workspace) (names []cobra.Completion) {
		infos, _ := w.Workspaces(ctx)
		for _, info := range infos {
			names = append(names, info.Name)
		}
		return names
	})
}

func (a *app) completeRef(command *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.completing(command, func(ctx context.Context, w *cairn.Workspace) (refs []cobra.Completion) {
		checkpoints, _ := w.Log(ctx, cairn.LogOptions{Limit: 50})
		seen := map[string]bool{"": true}
		for _, c := range checkpoints {
			for _, ref := range append([]string{strconv.FormatUint(c.Number, 10), oneLine(c.Name), c.Branch}, c.Tags...) {
				if !seen[ref] {
					seen[ref], refs = true, append(refs, cobra.CompletionWithDesc(ref, oneLine(c.Message)))
				}
			}
		}
		return refs
	})
}

func (a *app) completeRefThenPaths(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return a.completeRef(command, args, typed)
}

// completeSecondRef is for a command whose first argument is a new name.
func (a *app) completeSecondRef(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) != 1 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.completeRef(command, args, typed)
}

// completeFile completes REF:PATH, one directory at a time.
func (a *app) completeFile(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ref, start, hasPath := strings.Cut(typed, ":")
	if !hasPath {
		refs, directive := a.completeRef(command, args, typed)
		for i := range refs {
			refs[i] = strings.Replace(refs[i], "\t", ":\t", 1)
		}
		return refs, directive | cobra.ShellCompDirectiveNoSpace
	}
	paths, directive := a.completing(command, func(ctx context.Context, w *cairn.Workspace) (paths []cobra.Completion) {
		files, _ := w.List(ctx, cairn.ListOptions{Ref: ref})
		for _, file := range files {
			if rest, found := strings.CutPrefix(file.Path.String(), start); found {
				if next := ref + ":" + start + strings.SplitAfter(rest, "/")[0]; len(paths) == 0 || paths[len(paths)-1] != next {
					paths = append(paths, next)
				}
			}
		}
		return paths
	})
	return paths, directive | cobra.ShellCompDirectiveNoSpace
}
