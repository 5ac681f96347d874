package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/fleet"
)

func (a *app) parity() *cobra.Command {
	window := cairn.DefaultParityWindow
	command := &cobra.Command{
		Use:   "parity",
		Short: "Compare the newest archive with the log",
		Long: `Read the newest archive as tar would, compare it by content with the same save in the
log, and count the checkpoints of each turn. Exit 1 if they differ, if a turn has more
than one checkpoint, or if the mode wants an archive that is not there.`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, _ []string) error {
			result, err := w.Parity(ctx, window)
			if result == nil {
				return err
			}
			return a.present(result, err, func() { a.printParity(result) })
		}),
	}
	command.Flags().Var((*positiveSpan)(&window), "since", "count the checkpoints of this long")
	var cohort fleet.Cohort
	a.forCohort(command, &cohort, func(ctx context.Context, _ []string) error { return a.cohortParity(ctx, cohort, window) })
	return command
}

func (a *app) printParity(p *cairn.Parity) {
	switch archive := p.Archive; {
	case archive == nil:
		a.say("Workspace %s (%s) has no archive to compare", p.Workspace, p.Mode)
	case p.Problem == "" && len(p.Differences)+p.PrivateDifferences == 0:
		a.say("The archive as of checkpoint %d equals the log: %s, in %s", archive.Checkpoint, counted(archive.Files, "file"), size(archive.Bytes))
	default:
		a.say("The newest archive is as of checkpoint %d:", archive.Checkpoint)
	}
	if p.Archive != nil {
		for _, tarball := range p.Archive.Tarballs {
			a.printf("  %s\n", printable(tarball))
		}
	}
	a.printNotes("Differences", p.Differences)
	if p.PrivateDifferences > 0 {
		a.printf("Private paths that differ: %d\n", p.PrivateDifferences)
	}
	a.say("%s for %s", counted(p.Checkpoints, "checkpoint"), counted(p.Turns, "named turn"))
	a.printSome(len(p.Repeated), func(i int) {
		a.printf("  turn %s has checkpoints %v\n", oneLine(p.Repeated[i].Turn), p.Repeated[i].Checkpoints)
	})
}
