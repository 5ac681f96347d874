package workdir

import (
	"context"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Sight is the disk as it is now, beside the last checkpoint.
type Sight struct {
	*scan.Result
	// Marked is the listing of the directory's last checkpoint, or of the head if it
	// has no lineage.
	Marked     *listing.Node
	HasLineage bool
}

// Look scans the disk without storing or recording anything. It calls latest only
// for a directory with no lineage.
func (d *Dir) Look(ctx context.Context, latest func() (wslog.State, error)) (*Sight, error) {
	return d.look(ctx, latest, func(*scan.Options) {})
}

// LookAtSource is Look for a caller with no use for private paths, which its listing lacks.
func (d *Dir) LookAtSource(ctx context.Context, latest func() (wslog.State, error)) (*Sight, error) {
	return d.look(ctx, latest, func(options *scan.Options) {
		options.Choose = func(_ string, verdict classify.Verdict, _ bool) scan.Choice {
			if verdict.Class == pack.Source {
				return scan.Include
			}
			return scan.Omit
		}
	})
}

func (d *Dir) look(ctx context.Context, latest func() (wslog.State, error), adjust func(*scan.Options)) (*Sight, error) {
	known := d.known()
	options := d.scanOptions(known, wslog.Settings{})
	adjust(&options)
	scanner, err := d.walkOwn(ctx, options)
	if err != nil {
		return nil, err
	}
	sight := &Sight{HasLineage: scanner != nil}
	if _, sight.Marked = d.State.LastCheckpoint(); scanner == nil {
		log, err := latest()
		if known = listing.Empty(); err == nil && log.Last != 0 {
			_, known, err = d.Log.Tree(ctx, log.Branches[wslog.Main], wslog.Held{})
		}
		if err != nil {
			return nil, err
		}
		stranger := Dir{Config: d.Config}
		stranger.becomeStranger(log, wslog.Version{}, known)
		options = stranger.scanOptions(known, wslog.Settings{})
		adjust(&options)
		if scanner, err = scan.Start(ctx, d.root, options); err != nil {
			return nil, err
		}
		sight.Marked = known
	}
	if sight.Result, err = scanner.Read(ctx, nil); err == nil && sight.HasLineage {
		sight.Tree, _, err = d.keepDeps(known, sight.Tree)
	}
	return sight, err
}
