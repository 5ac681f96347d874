package workdir

import (
	"context"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fill"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/local"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

func (d *Dir) identity() local.Identity {
	info, _ := d.root.Stat(".") // a root that has gone has no identity
	return local.Identity{Inode: info.Inode, Born: d.root.Born(), CTime: info.CTime}
}

// known returns what the disk held when it was last captured or restored.
func (d *Dir) known() *listing.Node {
	if d.State.DepsLeftOut {
		return withoutDeps(d.State.Newest())
	}
	return d.State.Newest()
}

// Current reports whether the lineage's listing is as the log has it, for all that has been read.
func (d *Dir) Current() bool {
	return !d.State.Lineage.Rewritten && d.State.Lineage.Collected >= d.Log.Collected()
}

// Tree is wslog.Log.Tree for a caller that does not take the listing's stamps for the disk's.
// It makes no request for a save that the directory has stood on lately.
func (d *Dir) Tree(ctx context.Context, entry uint64, held wslog.Held) (wslog.Version, *listing.Node, error) {
	if d.folder != nil {
		// Any other's listing may differ from the log's, or name places that are gone.
		version, tree := d.folder.Earlier(entry)
		if tree != nil && version.Branch != "" && !version.Archived && !version.Rewritten && version.Collected == d.Log.Collected() && entry > version.Collected {
			return version, tree, nil
		}
	}
	return d.Log.Tree(ctx, entry, held)
}

// Held returns the lineage's listing, for reading those that derive from it. One that
// came from an archive is not what the log's deltas were made against.
func (d *Dir) Held() wslog.Held {
	if d.State.Lineage.Archived || !d.Current() {
		return wslog.Held{}
	}
	return wslog.Held{Entry: d.State.Lineage.Entry, Tree: d.State.Saved}
}

// rebooted reports whether a crash may have cut off what a restore wrote.
func (d *Dir) rebooted() bool {
	return d.State.Unsynced != nil && d.State.Unsynced.Boot != fsys.Boot()
}

// scanOptions returns what a scan needs, with these changes to the settings.
func (d *Dir) scanOptions(known *listing.Node, changes wslog.Settings) scan.Options {
	settings := d.State.Settings().With(changes)
	options := scan.Options{
		Root: string(d.Root), Known: known, Reread: d.rebooted(), Own: []string{string(d.Home)},
		First:     d.State.Log.Last == 0 && len(d.State.Outbox) == 0,
		Threshold: settings.LFSThreshold, Progress: d.Progress, Covered: d.mounts(),
	}
	if len(d.State.Awaited) > 0 {
		options.Own = append(options.Own, fill.Stage)
	}
	if options.Threshold == 0 {
		options.Threshold = gitview.DefaultThreshold
	}
	for _, path := range []string{d.Remote.Path, d.Archives.Path} {
		if path != "" {
			options.Own = append(options.Own, path)
		}
	}
	for _, path := range settings.Released {
		options.Released = append(options.Released, string(path))
	}
	slices.Sort(options.Released)
	options.Purged = settings.Purged
	for _, path := range d.State.Private {
		if options.Private == nil {
			options.Private = map[string]bool{}
		}
		options.Private[string(path)] = true
	}
	return options
}

// walkOwn walks the disk against its lineage. The scanner is nil if there is no
// lineage, or this is not the disk that it was recorded for.
//
// The root's inode alone does not settle that. An overlay gives it a new one at
// the first write, so files that are provably the same count too; and a new
// container of the same image has all the old ones, but from further back.
func (d *Dir) walkOwn(ctx context.Context, options scan.Options) (*scan.Scanner, error) {
	if !d.State.HasLineage() {
		return nil, nil
	}
	options.Awaited = d.Awaited()
	scanner, err := scan.Start(ctx, d.root, options)
	if err != nil {
		return nil, err
	}
	then, now := d.State.Root, d.identity()
	sameRoot := then.Inode == now.Inode && then.Born == now.Born
	rewound := scanner.Rewound() || then.Inode == now.Inode && now.CTime < then.CTime
	if rewound && !options.Reread || !sameRoot && !scanner.Recognized() {
		return nil, nil
	}
	return scanner, nil
}

// becomeStranger drops the lineage. The version only lends its content, so that
// it is not uploaded again, and its classes, so that private paths stay so.
func (d *Dir) becomeStranger(log wslog.State, version wslog.Version, tree *listing.Node) {
	d.State = local.Empty()
	version.Branch, version.Checkpoint = "", wslog.Checkpoint{}
	d.State.Log, d.State.Lineage, d.State.Saved = log, version, tree
}

// standOn records that the disk is equal to a save, whose listing has its stamps.
func (d *Dir) standOn(log wslog.State, version wslog.Version, tree, marked *listing.Node) {
	before := d.State
	version.Claim = log.Claim.Entry
	d.State = &local.State{
		Log: log, Lineage: version, Saved: tree, Marked: marked, Root: d.identity(), Contact: d.contact(),
		Holds: before.Holds, Claiming: before.Claiming, Archive: before.Archive, Sheltered: before.Sheltered, Marking: before.Marking,
	}
}

// lostInCrash reports whether the disk differs from what a restore wrote in a
// place that nothing has touched since.
func (d *Dir) lostInCrash(known, found *listing.Node) bool {
	until := d.State.Unsynced.Until
	cursor := fsys.NewCursor(d.root)
	defer cursor.Close()
	for change := range listing.Diff(known, found) {
		if change.Old == nil || listing.SameContent(change.Old, change.New) {
			continue
		}
		dir, name, err := cursor.Parent(change.Path)
		if err != nil { // its directory has gone, and was judged itself
			continue
		}
		info, err := dir.Stat(name)
		if err == nil && change.New == nil { // it has become scratch
			continue
		}
		if err != nil {
			info, err = dir.Stat(".")
		}
		if err == nil && info.CTime <= until {
			return true
		}
	}
	return false
}

// ScanOptions returns what a scan needs to class paths as the next save would.
func (d *Dir) ScanOptions() scan.Options { return d.scanOptions(d.known(), wslog.Settings{}) }

// keepPrivate returns the paths that a change of the disk could make source for the
// first time, by taking away the rule that made them scratch.
func (d *Dir) keepPrivate(found *scan.Result, to *listing.Node) []wire.Path {
	private := d.State.Private
	if len(found.Excluded) > 0 && changesAny(found.Tree, to, func(c listing.Change) bool {
		_, name := listing.Split(c.Path)
		return name == ".cairnignore" && !listing.SameContent(c.Old, c.New)
	}) {
		for _, path := range found.Excluded {
			private = append(private, wire.Path(path))
		}
	}
	return private
}

// Explain returns the class that the next save would give a path, and why.
func (d *Dir) Explain(path string) (classify.Verdict, error) {
	return scan.Explain(d.root, d.ScanOptions(), path)
}

// privateIn returns the outermost private paths below a directory.
func privateIn(path string, dir *listing.Node) (private []wire.Path) {
	for _, child := range dir.Children {
		if at := listing.Join(path, child.Name); child.Class != pack.Source {
			private = append(private, wire.Path(at))
		} else if child.IsDir() {
			private = append(private, privateIn(at, child)...)
		}
	}
	return private
}
