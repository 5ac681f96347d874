package workdir

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/apply"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/merge"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// keepOrRescue returns the listing to make the disk equal to. That keeps the
// disk's unsaved changes if it can; if not, they are saved on a rescued branch.
func (r *restore) keepOrRescue(ctx context.Context) (*listing.Node, error) {
	to, merged := r.merge()
	if r.options.onlyIfClean && (!merged || r.result.KeptChanges) {
		return nil, ErrConflicts
	}
	if !merged {
		to = r.target
		unsaved, err := r.holdsUnsaved(ctx)
		if err == nil && unsaved {
			err = r.rescue(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	if i := slices.IndexFunc(r.found.Missed(), func(note scan.Note) bool { return to.Find(note.Path) != nil }); i >= 0 && !r.own {
		return nil, errUnread(r.found.Missed()[i])
	}
	for _, note := range r.found.Missed() {
		r.result.Warnings = append(r.result.Warnings, fmt.Sprintf("%s was left as it is, and may differ from the checkpoint: %s", wire.Path(note.Path), note.Reason))
	}
	return to, checkMissed(r.found, to)
}

// checkMissed fails if going to a listing would change a path that the scan could
// not capture. The scan's listing has only an earlier version of those, or none.
func checkMissed(found *scan.Result, to *listing.Node) error {
	for _, note := range found.Missed() {
		seen, wanted := found.Tree.Find(note.Path), to.Find(note.Path)
		if seen != wanted && (!listing.SameContent(seen, wanted) || listing.Distance(seen, wanted) == listing.Changed) {
			return errUnread(note)
		}
	}
	return nil
}

func errUnread(note scan.Note) error {
	return fmt.Errorf("replace %s: %w (%s)", wire.Path(note.Path), apply.ErrInTheWay, note.Reason)
}

// merge takes main's changes into a disk that has changes of its own.
func (r *restore) merge() (merged *listing.Node, ok bool) {
	if !r.own || r.options.Ref != "" || r.State.Lineage.Branch != wslog.Main {
		return nil, false
	}
	base, ours := r.visible(r.known()), r.from()
	if emptied(base, ours) {
		return nil, false
	}
	resuming := r.State.Restoring != nil
	if resuming {
		var err error
		if ours, err = withoutAsides(ours, base); err != nil {
			return nil, false
		}
	}
	if listing.Distance(base, ours) < listing.Changed {
		if r.State.Lineage.Entry == r.result.Version.Entry && r.State.DepsLeftOut == r.result.DepsLeftOut {
			return ours, true
		}
		return r.target, true
	}
	merged, conflicts := merge.Trees(base, ours, r.target, merge.Rules{Deps: true, State: true, Git: true, Resuming: resuming})
	if len(conflicts) > 0 || !resuming && exposes(base, ours, r.target) {
		return nil, false
	}
	r.result.KeptChanges = true
	return merged, true
}

// exposes reports whether taking in theirs could make an unsaved private file
// public: only a saved one stays private when its rule goes.
func exposes(base, ours, theirs *listing.Node) bool {
	return changesAny(base, theirs, func(c listing.Change) bool {
		_, name := listing.Split(c.Path)
		return c.Old != nil && c.Weight() == listing.Changed && (name == ".gitignore" || name == ".gitattributes" || name == "exclude")
	}) && changesAny(base, ours, func(c listing.Change) bool {
		return c.New != nil && c.New.Class != pack.Source && (c.Old == nil || c.Old.Class == pack.Source)
	})
}

func changesAny(a, b *listing.Node, wanted func(listing.Change) bool) bool {
	for change := range listing.Diff(a, b) {
		if wanted(change) {
			return true
		}
	}
	return false
}

// holdsUnsaved reports whether the disk has a file or symlink that no save known
// to concern it has at that path.
func (r *restore) holdsUnsaved(ctx context.Context) (bool, error) {
	if len(r.from().Children) == 0 {
		return false, nil
	}
	saves := []*listing.Node{r.tree, r.State.Saved}
	unfinished := r.State.Restoring
	for _, entry := range unfinished.Targets() {
		if entry == r.result.Version.Entry || entry == 0 {
			continue
		}
		_, earlier, err := r.Log.Tree(ctx, entry, r.Held())
		if err != nil {
			return false, err
		}
		saves = append(saves, earlier)
	}
	for change := range listing.Diff(r.tree, r.from()) {
		found := change.New
		if found == nil || found.Kind == listing.Dir {
			continue
		}
		held := slices.ContainsFunc(saves, func(save *listing.Node) bool { return listing.SameContent(save.Find(change.Path), found) })
		for i := 0; !held && unfinished != nil && i < len(saves); i++ {
			var err error
			if held, err = r.isDebris(ctx, saves[i], change.Path, found); err != nil {
				return false, err
			}
		}
		if !held {
			return true, nil
		}
	}
	return false, nil
}

// isDebris reports whether an interrupted restore left a file as it is: moved
// aside, or written in part.
func (r *restore) isDebris(ctx context.Context, save *listing.Node, path string, found *listing.Node) (bool, error) {
	if isAside(save, path, found) {
		return true, nil
	}
	whole := save.Find(path)
	if !whole.IsFile() || !found.IsFile() || found.Size >= whole.Size || found.Size > 0 && whole.Size > pack.MaxChunk {
		return false, nil
	}
	if found.Size == 0 {
		return true, nil
	}
	content, err := r.Log.Reader.Load(ctx, whole.Pieces)
	return err == nil && sha256.Sum256(content[:found.Size]) == found.Hash, err
}

// rescue saves the disk on a rescued branch.
func (r *restore) rescue(ctx context.Context) error {
	if !r.own {
		unfinished := r.State.Restoring
		r.becomeStranger(r.result.Log, r.result.Version, r.tree)
		r.State.Restoring = unfinished
	}
	r.State.Log = r.result.Log
	c := capture{Dir: r.Dir, intent: wslog.AsRescue, known: r.known(), options: SaveOptions{
		Message: "Unsaved work found by a restore", Author: r.options.Author, Automatic: true,
	}}
	var err error
	if c.scanner, err = scan.Start(ctx, r.root, r.scanOptions(c.known)); err != nil {
		return err
	}
	if err := c.finish(ctx); err != nil {
		return err
	}
	if err := r.deliverAll(ctx); err != nil {
		return err
	}
	// The restore goes on from just what was saved.
	r.found, r.result.Log, r.result.Rescued = c.found, r.State.Log, r.State.Lineage.Branch
	return nil
}
