package cairn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

const depsDir = "node_modules/"

func (v version) private() bool { return v.path == ".env" || strings.HasPrefix(v.path, depsDir) }

// versions is a set of files. No two edits of a simulation write the same version.
type versions map[version]bool

func (v versions) without(others ...versions) versions {
	rest := maps.Clone(v)
	maps.DeleteFunc(rest, func(file version, _ bool) bool {
		return slices.ContainsFunc(others, func(other versions) bool { return other[file] })
	})
	return rest
}

func (v versions) String() string {
	var files []string
	for file := range v {
		files = append(files, fmt.Sprintf("%s@%.4s", file.path, file.content))
	}
	slices.Sort(files)
	return strings.Join(files, " ")
}

// ledger is what a simulation's stores hold, and what its machines were promised. It reads
// each entry as it appears, and knows nothing of how a writer decides.
type ledger struct {
	state       wslog.State
	saves       map[uint64]versions // by entry
	checkpoints map[uint64]versions // by number
	mains       []uint64            // the entry of each head that main has had
	turns       map[string]*turnRecord
	read        map[placed]bool

	stored   versions // in any save
	archived versions // reported to be in an archive
	// givenUp is what a user replaced or rolled back, and so may go from every branch.
	givenUp       versions
	rollingBackTo []versions
	merging       map[string]bool // branches whose private files a user's merge may leave behind
}

// placed is a file, and where a listing says that it starts.
type placed struct {
	version
	block pack.Block
}

type turnRecord struct {
	caughtUp uint64 // its machine's
	row      uint64
}

func newLedger() ledger {
	return ledger{
		saves: map[uint64]versions{}, checkpoints: map[uint64]versions{}, turns: map[string]*turnRecord{}, read: map[placed]bool{},
		stored: versions{}, archived: versions{}, givenUp: versions{}, merging: map[string]bool{},
	}
}

func (l *ledger) head(branch string) versions { return l.saves[l.state.Branches[branch]] }

// wasMain reports whether a disk is what main held at an entry, or at any since.
func (l *ledger) wasMain(disk versions, since uint64) bool {
	for _, entry := range slices.Backward(l.mains) {
		if equal := maps.Equal(l.saves[entry], disk); equal || entry <= since {
			return equal
		}
	}
	return false
}

func (l *ledger) giveUp(files versions) { maps.Copy(l.givenUp, files) }

// noteArchived leaves out deps, as an archive counts from the moment that it has the rest.
func (l *ledger) noteArchived(disk versions) {
	for file := range disk {
		if !strings.HasPrefix(file.path, depsDir) {
			l.archived[file] = true
		}
	}
}

// observe reads the new entries, with nothing but the stores.
func (s *sim) observe() {
	log := s.log()
	for last := uint64(len(s.bucket.names(testWorkspace + "/log/"))); s.state.Last < last; {
		entry, data, err := log.Read(s.t.Context(), s.state.Last+1)
		must(s.t, err)
		// A server must take from a sandbox each entry that a real writer makes, but for an admin's.
		byAdmin := entry.Save == nil && (entry.Drop != "" || entry.Settings.Mode != "" || entry.Settings.Policy != nil || entry.Collects())
		if log.See(s.state); !entry.Collects() { // what came before that may be gone
			if _, err := log.Admit(s.t.Context(), s.state, data, byAdmin); err != nil {
				s.t.Fatalf("entry %d, with the save %+v: %v", entry.Number, entry.Save, err)
			}
		}
		for file := range s.head(entry.Drop) {
			if s.merging[entry.Drop] && file.private() {
				s.givenUp[file] = true
			}
		}
		s.state, err = s.state.After(entry)
		must(s.t, err)
		s.logf("\t%s", describeEntry(entry))
		if entry.Save != nil {
			s.observeSave(log, entry)
		}
		// Promise 3.
		kept := []versions{s.givenUp}
		for branch := range s.state.Branches {
			kept = append(kept, s.head(branch))
		}
		if gone := s.stored.without(kept...); len(gone) > 0 {
			s.t.Fatalf("work was replaced: after entry %d no branch has %v", entry.Number, gone)
		}
	}
}

func (s *sim) observeSave(log *wslog.Log, entry *wslog.Entry) {
	_, tree, err := log.Tree(s.t.Context(), entry.Number, wslog.Held{})
	must(s.t, err)
	s.checkNotRetired(log, tree)
	files := s.readFiles(log, tree)
	s.saves[entry.Number] = files
	maps.Copy(s.stored, files)
	if entry.Save.Branch == wslog.Main {
		s.mains = append(s.mains, entry.Number)
		for _, target := range s.rollingBackTo {
			s.giveUp(files.without(target))
		}
	}
	row := entry.Save.Checkpoint
	if row == nil {
		return
	}
	if s.checkpoints[row.Number] = files; row.Turn == "" {
		return
	}
	turn := s.turns[row.Turn]
	if turn.row != 0 {
		s.t.Fatalf("a turn has two rows: %s is checkpoints %d and %d", row.Turn, turn.row, row.Number)
	}
	if turn.row = row.Number; row.Branch == wslog.Main && s.state.Claim.Entry > turn.caughtUp {
		s.t.Fatalf("a fenced writer moved main: turn %s knew the log up to entry %d, and entry %d is a claim", row.Turn, turn.caughtUp, s.state.Claim.Entry)
	}
}

// readFiles reads all content that a listing has in a new place.
func (s *sim) readFiles(log *wslog.Log, tree *listing.Node) versions {
	files := versions{}
	for path, node := range tree.All() {
		if !node.IsFile() || path == leak {
			continue
		}
		file := placed{version{path, fmt.Sprintf("%.8x", node.Hash[:])}, *node.Pieces[0].Block}
		if !s.read[file] {
			content, err := log.Reader.Load(s.t.Context(), node.Pieces)
			if err != nil || treetest.Digest(content) != file.content {
				s.t.Fatalf("an entry names content that is not stored: %s: %v", path, err)
			}
		}
		s.read[file], files[file.version] = true, true
	}
	return files
}

func describeEntry(e *wslog.Entry) string {
	text := fmt.Sprint("entry ", e.Number)
	if save := e.Save; save != nil {
		text += fmt.Sprintf(" on %s, archived %v, recovered %v", save.Branch, save.Archived, e.Recovers != wire.ID{})
		if row := save.Checkpoint; row != nil {
			text += fmt.Sprintf(": checkpoint %d of %d and %d, forked %d, turn %q, %q", row.Number, row.Parent, row.Merged, row.Forked, row.Turn, row.Message)
		}
	}
	if e.Collects() {
		text += ", collects"
	}
	if e.Claim != nil {
		text += fmt.Sprintf(", claim %d ended %v", e.Claim.Entry, e.Claim.Ended)
	}
	if e.Drop != "" {
		text += ", drops " + e.Drop
	}
	if e.Displaced != nil {
		text += fmt.Sprint(", displaces ", *e.Displaced)
	}
	return text
}

// checkAcknowledged is promise 1. A pod may have changed the disk, by taking in another's save.
func (s *sim) checkAcknowledged(turn string, before, after versions, onMain bool) {
	holds := func(disk versions) func(versions) bool {
		return func(save versions) bool { return maps.Equal(save, disk) }
	}
	saves := slices.Collect(maps.Values(s.saves))
	if onMain && !s.wasMain(after, 0) || !slices.ContainsFunc(saves, holds(after)) && !slices.ContainsFunc(saves, holds(before)) {
		s.t.Fatalf("an acknowledged save is not stored: the disk has %v, and main has %v", after, s.head(wslog.Main))
	}
	if missing := before.without(s.stored, s.givenUp); len(missing) > 0 {
		s.t.Fatalf("an acknowledged save is not stored: no save has %v", missing)
	}
	if turn != "" && s.turns[turn].row == 0 {
		s.t.Fatalf("an acknowledged turn has no row: %s", turn)
	}
}

// moment is how things stood as a call began.
type moment struct {
	entry    uint64
	archived versions
}

func (l *ledger) now() moment { return moment{l.state.Last, maps.Clone(l.archived)} }

// checkColdStart is promise 4, and that of an archive.
func (s *sim) checkColdStart(began moment, disk versions) {
	if missing := began.archived.without(s.stored, s.givenUp); len(missing) > 0 {
		s.t.Fatalf("an archived save was left behind: after a cold start no save has %v", missing)
	}
	if isNew := began.entry == 0 && len(disk) == 0; !isNew && !s.wasMain(disk, began.entry) {
		s.t.Fatalf("a cold start did not restore main: the disk has %v, and main has %v", disk, s.head(wslog.Main))
	}
}

// checkFailure allows the failures that a user can expect.
func (s *sim) checkFailure(err error, m *mishap) {
	explain(&err)
	allowed := []error{nil, ErrRescued, ErrConflict, ErrHeadMoved, ErrUnfinishedRestore, ErrEmptyDirectory, ErrNotFound}
	if m.struck != nil && m.fate != paused || m.outage {
		allowed = append(allowed, ErrNotDurable, ErrStore, context.Canceled)
	}
	if !slices.ContainsFunc(allowed, func(code error) bool { return errors.Is(err, code) }) {
		s.t.Fatalf("a call failed without cause: %v", err)
	}
}
