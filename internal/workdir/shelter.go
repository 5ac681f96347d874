package workdir

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/archive"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// keptSheltered bounds local.State.Sheltered. Each marker removes those before it.
const keptSheltered = 64

// Shelter is the newest capture of the outbox, on its way to a pending archive in the
// fallback store, where it outlives this machine. Writing it needs no lock.
type Shelter struct {
	marker  wslog.Pending
	tree    *listing.Node
	known   []*wslog.Archive
	log     *wslog.Log
	root    string
	covered []string
	// sameDeps is set if no capture that waits has changed deps.
	sameDeps bool
}

// Unsheltered returns the newest capture that waits, or zero if none does.
func (d *Dir) Unsheltered() wire.ID {
	for _, p := range slices.Backward(d.State.Outbox) {
		if p.Intent != wslog.AsRefs {
			return p.ID
		}
	}
	return wire.ID{}
}

// Shelter readies the newest capture that waits. It is nil if there is none. The archive
// goes to the fallback store of config, whose policy may differ from this operation's.
func (d *Dir) Shelter(config Config) (*Shelter, error) {
	state := d.State
	if d.Unsheltered() == (wire.ID{}) || state.Moving {
		return nil, nil
	}
	host, _ := os.Hostname()
	s := &Shelter{tree: state.Newest(), known: state.KnownArchives(), log: d.newLog(), root: string(d.Root), covered: d.mounts(), marker: wslog.Pending{
		Writer: host, Last: state.Log.Last, LastID: state.Log.LastID, Parent: state.Lineage.Entry, Branch: state.Lineage.Branch, Claim: d.parent().Claim, Holder: state.Holds,
		Archive: wslog.Archive{Collected: state.Log.Collection.Entry},
	}}
	s.log.Archives = cmp.Or(config.Archives.Store, config.Remote.Store)
	s.sameDeps = !slices.ContainsFunc(state.Outbox, func(p *wslog.Proposal) bool {
		return changesAny(state.Saved, p.Tree, func(c listing.Change) bool {
			return c.Weight() > listing.Unseen && (c.Old != nil && c.Old.Class == pack.Deps || c.New != nil && c.New.Class == pack.Deps)
		})
	})
	holdInline(s.log, state.Log.Last+1, state.Outbox)
	for _, p := range state.Outbox {
		if p.Intent == wslog.AsRefs {
			continue
		}
		s.marker.Settings = s.marker.Settings.With(p.Settings)
		if s.marker.Captures, s.marker.Platform = append(s.marker.Captures, p.ID), p.Platform; p.Intent != wslog.AsAutosave {
			s.marker.Row, s.marker.RowOf = new(p.Checkpoint), p.ID
		}
	}
	if slices.Contains(state.Sheltered, s.Capture()) {
		return s, nil
	}
	state.Sheltered, state.Marking = append(slices.Clip(state.Sheltered[max(len(state.Sheltered)-keptSheltered+1, 0):]), s.Capture()), true
	return s, d.folder.Save(state)
}

// Capture returns the capture that it is for.
func (s *Shelter) Capture() wire.ID { return s.marker.Capture() }

// Write stores the archive and its marker. It calls safe as soon as all but deps is
// there, and returns the archive for Dir.NoteArchive.
func (s *Shelter) Write(ctx context.Context, safe func()) (*wslog.Archive, error) {
	root, err := fsys.OpenRoot(s.root)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: s.root, Err: err}
	}
	defer root.Close()
	packer, made := archive.Packer{Root: root, Covered: s.covered, Reader: s.log.Reader}, &s.marker.Archive
	if made.Rest, _, err = packer.Ensure(ctx, s.tree, pack.RestLayer, s.known...); err != nil {
		return nil, err
	}
	deps, found, err := packer.Find(ctx, s.tree, pack.DepsLayer, s.known...)
	if err == nil && !found { // source goes before deps
		made.Partial = true
		if err = s.log.Mark(ctx, &s.marker); err == nil {
			safe()
			deps, _, err = packer.Ensure(ctx, s.tree, pack.DepsLayer)
		}
	}
	if err == nil {
		made.Deps, made.Partial = deps, false
		err = s.log.Mark(ctx, &s.marker)
	}
	if err != nil {
		return nil, err
	}
	safe()
	_ = s.log.Unmark(ctx, s.marker.Captures[:len(s.marker.Captures)-1])
	return made, nil
}

// NoteArchive remembers tarballs that a later archive may use again, if there are any.
func (d *Dir) NoteArchive(made *wslog.Archive) error {
	d.State.Archive, d.State.Marking = cmp.Or(made, d.State.Archive), true
	return d.folder.Save(d.State)
}

// Unmark removes the directory's markers once its outbox is empty.
func (d *Dir) Unmark(ctx context.Context) error {
	if !d.State.Marking || len(d.State.Outbox) > 0 {
		return nil
	}
	// One try is enough: a cold start removes those that are accounted for.
	_ = d.Log.Unmark(ctx, d.State.Sheltered)
	d.State.Marking = false
	return d.folder.Save(d.State)
}

// unreachable stands in for a store that is known to be down, so that reads fail at once.
type unreachable struct {
	store.Store
	outage error
}

func (u unreachable) Open(context.Context, string, store.Range) (io.ReadCloser, error) {
	return nil, u.outage
}
