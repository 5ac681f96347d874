package collect

import (
	"context"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/progress"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// survey goes through history twice. It reads each entry, to learn what stays and where
// that lies; and once the content has moved, it rewrites each from what it noted.
type survey struct {
	*collector
	*content
	retention *retention
	purge     *purge // nil unless paths are taken out
	unswept   []wslog.Retirement
	// named is the objects that any entry has named, and live those that the rewritten ones do.
	named map[string]bool
	live  map[pack.Object]bool

	last         uint64
	held         wslog.Held    // the last listing that was read
	tree, source *listing.Node // the last that was thinned, before and after
	steps        []step
	// Each kind of listing is noted as changes to the last of that kind.
	thinned, whole track
}

// step is an entry as it is to be, but for the places of its content.
type step struct {
	entry   *wslog.Entry
	track   *track // nil if it has no listing
	records []byte
}

// track is the last listing that was noted, and the last that was rewritten, before and after.
type track struct {
	noted, before, after *listing.Node
}

func (c *collector) newSurvey(ctx context.Context) (s *survey, err error) {
	empty := listing.Empty()
	s = &survey{collector: c, named: setOf(c.index.Kept), live: map[pack.Object]bool{}, thinned: track{empty, empty, empty}, whole: track{empty, empty, empty}}
	if s.retention, err = newRetention(ctx, c.log, c.state, c.shelves.markers, c.Now); err != nil {
		return nil, err
	}
	if s.unswept, err = c.unswept(ctx); err != nil {
		return nil, err
	}
	s.content = newContent(ctx, c)
	if c.Purge != nil {
		s.purge = newPurge(c)
	}
	return s, nil
}

// read notes the entries up to a number.
func (s *survey) read(ctx context.Context, last uint64) error {
	s.Progress.Expect(progress.Surveying, int(last-s.last), 0)
	for entry, err := range s.log.Walk(ctx, s.last+1, last) {
		if err == nil {
			err = s.note(ctx, entry)
		}
		if err != nil {
			return err
		}
		s.last = entry.Number
		s.Progress.Add(1, 0)
	}
	return nil
}

func (s *survey) note(ctx context.Context, stored *wslog.Entry) error {
	s.nameObjects(stored)
	entry := new(*stored)
	entry.State, entry.Records, entry.Archive = nil, nil, nil
	s.steps = append(s.steps, step{entry: entry})
	defer s.purge.retag(entry) // its commit may be this entry's own
	if stored.Save == nil {
		return nil
	}
	save := new(*stored.Save)
	entry.Save, save.Thinned = save, !s.retention.keeps(stored)
	if save.Checkpoint != nil {
		save.Checkpoint = new(*save.Checkpoint)
	}
	save.Archived = save.Archived && !save.Thinned && s.keepsArchive(stored.Archive)
	if save.Archived {
		entry.Archive = stored.Archive
		for _, tarball := range entry.Archive.Tarballs() {
			s.live[tarball.Object] = true
		}
		return nil
	}
	tree, err := s.kept(ctx, stored, save)
	if tree == nil || err != nil {
		return err
	}
	pushed := save.Pushed
	if s.purge != nil {
		if tree, err = s.purge.take(ctx, save, tree, s.lane); err != nil {
			return err
		}
	}
	if slices.Equal(pushed, save.Pushed) { // or this collection is itself writing them
		s.use(pushed, pack.Meta, "")
	}
	s.noteListing(entry, tree)
	return nil
}

// kept returns what retention leaves of a save's listing, which may be nothing.
func (s *survey) kept(ctx context.Context, stored *wslog.Entry, save *wslog.Save) (tree *listing.Node, err error) {
	gone := save.Thinned && save.Checkpoint == nil
	if gone && !stored.Save.Thinned {
		s.report.Autosaves++
	}
	switch {
	case gone && (stored.Rewritten != 0 || stored.Save.Archived):
		return nil, nil
	case save.Thinned && stored.Save.Archived:
		// Each of these has all of its source in another place. One copy is enough.
		if tree, err = s.log.ArchiveTree(ctx, stored.Archive.Rest); err == nil && s.source != nil {
			tree = listing.Lend(tree, s.source, func(_, _ *listing.Node) bool { return true })
		}
	default:
		_, tree, err = s.log.Tree(ctx, stored.Number, s.held)
	}
	if err != nil {
		return nil, err
	}
	if stored.Rewritten == 0 && !stored.Save.Archived {
		for change := range listing.Diff(s.held.Tree, tree) {
			if change.New != nil {
				s.name(change.New.Pieces)
			}
		}
		s.held = wslog.Held{Entry: stored.Number, Tree: tree}
	}
	if gone {
		return nil, nil
	}
	if !save.Thinned {
		return tree, nil
	}
	s.tree, s.source = tree, listing.Source(tree, s.tree, s.source)
	if !stored.Save.Thinned {
		if save.Thinned = s.source != tree || stored.Save.Archived && len(stored.Archive.Tarballs()) > 1; save.Thinned {
			s.report.Checkpoints++
		}
	}
	save.Checkpoint.Thinned = save.Thinned
	return s.source, nil
}

func (s *survey) noteListing(entry *wslog.Entry, tree *listing.Node) {
	save, step := entry.Save, &s.steps[len(s.steps)-1]
	if step.track = &s.whole; save.Thinned {
		step.track = &s.thinned
	}
	for change := range listing.Diff(step.track.noted, tree) {
		if change.New != nil {
			s.use(change.New.Pieces, change.New.Class, change.Path)
		}
	}
	step.records, step.track.noted = listing.Encode(step.track.noted, tree, listing.Stored), tree
	for _, large := range save.Large {
		s.use(large.Pieces, pack.Source, "")
	}
	if entry.Number == s.state.Branches[wslog.Main] {
		s.markHead(tree)
	}
}

// nameObjects notes all that an entry names, but for the content of its listing.
func (s *survey) nameObjects(entry *wslog.Entry) {
	for _, tarball := range entry.Archive.Tarballs() {
		s.named[tarball.Object.Below()] = true
	}
	if base := entry.State; base != nil {
		for _, page := range base.Pages {
			s.name([]pack.Piece{page.Piece})
		}
	}
	if save := entry.Save; save != nil {
		s.name(slices.Concat(save.Shards, save.Outside()))
	}
}

func (s *survey) name(pieces []pack.Piece) {
	for _, piece := range pieces {
		if !piece.IsHole() && piece.Block.Entry == 0 && !s.seen[piece.Block.Object] {
			s.seen[piece.Block.Object], s.named[piece.Block.Below()] = true, true
		}
	}
}

// rewrite moves the content of the entries that were read, and hands them on with its new places.
func (s *survey) rewrite(ctx context.Context, rewrite *wslog.Rewrite) error {
	s.log.Rest()
	if err := s.move(ctx); err != nil {
		return err
	}
	for i, step := range s.steps {
		tree, err := s.relist(step)
		if err == nil {
			err = rewrite.Add(step.entry, tree, step.entry.Number == s.state.Branches[wslog.Main])
		}
		if s.steps[i].records = nil; err != nil {
			return err
		}
	}
	s.steps = nil
	return nil
}

func (s *survey) relist(step step) (*listing.Node, error) {
	t, save := step.track, step.entry.Save
	if t == nil {
		return nil, nil
	}
	save.Pushed, save.Large = s.place(save.Pushed, pack.Meta), slices.Clone(save.Large)
	for i := range save.Large {
		save.Large[i].Pieces = s.place(save.Large[i].Pieces, pack.Source)
	}
	changes, err := listing.Records(t.before, step.records, listing.Stored, new(listing.Budget))
	if err == nil {
		t.before, err = listing.Apply(t.before, changes)
	}
	if err != nil {
		return nil, err
	}
	for i, change := range changes {
		if change.New.IsFile() {
			changes[i].New = new(*change.New)
			changes[i].New.Pieces = s.place(change.New.Pieces, change.New.Class)
		}
	}
	t.after, err = listing.Apply(t.after, changes)
	return t.after, err
}

// place returns pieces as they lie now, and notes that their objects are needed.
func (s *survey) place(pieces []pack.Piece, class pack.Class) []pack.Piece {
	pieces = slices.Clone(pieces)
	for i, piece := range pieces {
		if piece.IsHole() {
			continue
		}
		if u := s.find(piece, class); u != nil {
			pieces[i] = u.Piece
		}
		s.live[pieces[i].Block.Object] = true
	}
	return pieces
}

// staying returns the objects that the plan leaves where they are.
func (s *survey) staying() map[pack.Object]bool {
	for object, stays := range s.stays {
		if stays {
			s.live[object] = true
		}
	}
	for _, u := range s.fresh {
		if !s.stays[u.Block.Object] {
			s.report.Repacked += u.stored()
		}
	}
	return s.live
}
