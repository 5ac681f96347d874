package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

// listedPaths is how many paths of one kind a terminal is shown.
const listedPaths = 40

func (a *app) status() *cobra.Command {
	return &cobra.Command{
		Use:   "status [PATH...]",
		Short: "Show what is unsaved, or why a path has its class",
		Long: `Show what is unsaved, what is not yet durable, the store's health and any rescued
branches. With paths, show the class of each and the reason for it.`,
		Example: `  cairn status
  cairn status .env dist/app.js`,
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, paths []string) error {
			if len(paths) > 0 {
				return a.explain(ctx, w, paths)
			}
			status, err := w.Status(ctx)
			if err != nil {
				return err
			}
			return a.present(status, nil, func() { a.printStatus(status) })
		}),
	}
}

func (a *app) explain(ctx context.Context, w *cairn.Workspace, paths []string) error {
	explanations, err := w.Explain(ctx, a.fromRoot(w, paths...)...)
	if err != nil {
		return err
	}
	return a.present(explanations, nil, func() {
		var rows [][]string
		for _, e := range explanations {
			rows = append(rows, []string{e.Path.String(), string(e.Class), e.Reason})
		}
		a.table([]column{{title: "PATH"}, {title: "CLASS", paint: a.paint.cyan}, {title: "REASON"}}, rows)
	})
}

func (a *app) printStatus(s *cairn.Status) {
	if s.Workspace == "" {
		a.say("%s is not saved yet; `cairn checkpoint` starts a workspace in %s", s.Root, printable(s.Store))
	} else {
		a.say("Workspace %s in %s (%s)", a.paint.bold(s.Workspace), printable(s.Store), s.Mode)
	}
	if c := s.Checkpoint; c != nil {
		a.say("At checkpoint %d on %s, %s: %s", c.Number, c.Branch, a.paint.when(c.CreatedAt), oneLine(c.Message))
	}
	if pod := s.Pod; pod != nil {
		a.printPod(pod)
	}
	a.printArrival(s.Deps, s.Pod != nil)
	if s.StoreError != "" && (s.Pod == nil || !s.Pod.Degraded) {
		a.say("%s %s", a.paint.red("Degraded:"), printable(s.StoreError))
	}
	if len(s.Pending) > 0 {
		a.say("%s %s, the oldest from %s; %s sends what waits", a.paint.red("Not yet durable:"),
			counted(len(s.Pending), "capture"), a.paint.when(s.Pending[0].CreatedAt), map[bool]string{false: "`cairn checkpoint`", true: "the pod"}[s.Pod != nil])
	}
	switch {
	case s.Restoring:
		a.say("%s `cairn restore` completes it", a.paint.yellow("A restore has not finished:"))
	case s.Behind && s.Pod != nil:
		a.say("%s a newer pod has claimed the workspace, so saves go to a rescued branch", a.paint.yellow("Fenced:"))
	case s.Behind:
		a.say("%s a checkpoint would go to a rescued branch; `cairn restore` catches up", a.paint.yellow("Not at the head of main:"))
	}
	a.printRescued(s.Rescued)
	if !s.Restoring {
		a.printUnsaved(s)
	}
	a.printNotes("Kept private, although git would publish them", s.Private)
	a.printNotes("Cannot be captured", s.Problems)
	a.warn(s.Warnings...)
}

func (a *app) printPod(pod *cairn.Health) {
	if pod.Polling == "" {
		a.say("`cairn run` is live, and watching")
	} else {
		a.say("`cairn run` is live, and polling: %s", printable(pod.Polling))
	}
	if pod.Degraded {
		a.say("%s %s", a.paint.red("Degraded:"), printable(pod.Cause))
	}
	if pod.Archived {
		a.say("What is not durable is in an archive, which the next start takes in")
	}
}

func (a *app) printArrival(deps cairn.Arrival, live bool) {
	if len(deps.Awaited) == 0 {
		return
	}
	what := deps.Awaited[0].String()
	if others := len(deps.Awaited) - 1; others > 0 {
		what += fmt.Sprintf(" and %d more", others)
	}
	switch {
	case !live:
		a.say("%s %s; `cairn restore` brings the rest", a.paint.yellow("Dependencies have not arrived:"), what)
	case deps.Failed:
		a.say("%s %s; `cairn restore` tries again", a.paint.red("Dependencies cannot be fetched:"), printable(deps.Cause))
	case deps.Cause != "":
		a.say("%s %s", a.paint.yellow("Dependencies wait for the store:"), printable(deps.Cause))
	default:
		a.say("Dependencies are on their way: %s; `cairn wait` waits for them", what)
	}
}

func (a *app) printUnsaved(s *cairn.Status) {
	if len(s.Unsaved)+s.UnsavedDeps+s.UnsavedState == 0 {
		a.printf("Nothing has changed since the last checkpoint\n")
		return
	}
	a.printf("\nNot in a checkpoint yet:\n")
	a.printChanges(cairn.Changes{Source: s.Unsaved, Deps: s.UnsavedDeps, State: s.UnsavedState})
}

func (a *app) printChanges(changes cairn.Changes) {
	paint := map[cairn.ChangeKind]func(string) string{cairn.Added: a.paint.green, cairn.Modified: a.paint.yellow, cairn.Deleted: a.paint.red}
	a.printSome(len(changes.Source), func(i int) {
		kind := changes.Source[i].Kind
		a.printf("  %s%s%s\n", paint[kind](string(kind)), strings.Repeat(" ", 10-len(kind)), changes.Source[i].Path)
	})
	if changes.Deps > 0 {
		a.printf("  deps      %s\n", counted(changes.Deps, "path"))
	}
	if changes.State > 0 {
		a.printf("  state     %s\n", counted(changes.State, "path"))
	}
}

func (a *app) printRescued(branches []string) {
	if len(branches) > 0 {
		a.say("%s %s; `cairn merge BRANCH` takes one in", a.paint.yellow("Rescued work, not on main:"), strings.Join(branches, ", "))
	}
}

func (a *app) printNotes(title string, notes []cairn.Note) {
	if len(notes) > 0 {
		a.printf("\n%s:\n", title)
		a.printSome(len(notes), func(i int) { a.printf("  %s  %s\n", notes[i].Path, a.paint.faint("("+notes[i].Reason+")")) })
	}
}

// printSome prints the lines of a list, or on a terminal the first of a long one.
func (a *app) printSome(count int, line func(i int)) {
	for i := range count {
		if a.paint.terminal && i == listedPaths {
			a.printf("  and %d more; --json lists all\n", count-i)
			return
		}
		line(i)
	}
}
