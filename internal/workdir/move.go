package workdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/merge"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

var (
	// ErrHeadMoved means that main is not where the caller expected it.
	ErrHeadMoved = errors.New("the head has moved")
	// ErrConflicts means that both sides changed some source in different ways.
	ErrConflicts = errors.New("the changes conflict")
	// ErrNoBranch means that a name is not that of a rescued branch.
	ErrNoBranch = errors.New("no such rescued branch")
	// ErrNoPath means that a path is neither on the disk nor in the checkpoint.
	ErrNoPath = errors.New("no such path")
	// ErrUnrestored means that the directory is empty, and has never held the workspace.
	ErrUnrestored = errors.New("the directory is empty, and was never restored")
	// ErrThinned means that deps or state were asked for that retention has taken.
	ErrThinned = errors.New("retention has kept only its source")
	// ErrFirst means that there is nothing before a checkpoint to go back to.
	ErrFirst = errors.New("it is the first of its line, so nothing came before it")
)

// MoveKind is a way to move through history.
type MoveKind int

// The kinds, by the changes that they make to the disk.
const (
	Rollback MoveKind = iota // from the disk to Ref
	Revert                   // from Ref to its parent
	Merge                    // from where the branch Ref parted from main, to its head
	TakeIn                   // from where the directory's branch parted from main, to main's head
)

// MoveOptions describe a move.
type MoveOptions struct {
	Kind      MoveKind
	Ref       string
	Paths     []string
	WithState bool
	DryRun    bool
	Expect    string // a ref that the head of main must be
	Prefer    merge.Side
	Message   string
	Author    gitview.Author
	// Automatic is for a move that nobody asked for. As a merge it changes nothing unless the
	// directory is at the head, and ends the branch only if it takes all of it.
	Automatic bool
}

// Moved is how a move ended.
type Moved struct {
	Saved
	// Target is the checkpoint that Ref names, and Safety the one that was made of
	// unsaved changes, if any.
	Target wslog.Checkpoint
	Safety uint64
	// From and To are the disk before and after.
	From, To  *listing.Node
	Conflicts []merge.Conflict
	// ForeignDeps is set if deps were left alone, for being another platform's.
	ForeignDeps bool
	// Thinned is a checkpoint whose deps and state it needed, if retention has taken those.
	Thinned uint64
	// Withheld is those of the paths that are state, which was not asked for.
	Withheld []string
	// Rescued is a branch on which catching up put unsaved work.
	Rescued string
}

// move is one call of Move.
type move struct {
	*Dir
	options MoveOptions
	result  Moved

	latest       wslog.State
	base, theirs *listing.Node // base is nil for a rollback
	theirVersion wslog.Version
	branch       *wslog.BranchHead
	mergedBefore bool // main has an earlier save of the branch

	over     *wslog.Takeover // of a take-in
	rejected bool            // it takes nothing
}

// Move saves what is on the disk, changes the disk, and saves that as a new
// checkpoint. With ErrConflicts it returns the result too, and has changed nothing.
func (d *Dir) Move(ctx context.Context, options MoveOptions) (*Moved, error) {
	for {
		m := &move{Dir: d, options: options}
		moved, err := m.start(ctx)
		if len(d.State.Outbox) > 0 || m.latest.Last == 0 || !d.Log.Overtaken(ctx, m.latest.Collection.Entry, &err) {
			return moved, err
		}
		if options.Kind <= Revert && m.result.Safety != 0 { // the refs meant what they did before that checkpoint
			options.Ref, options.Expect = fmt.Sprint(m.result.Target.Number), ""
		}
	}
}

func (m *move) start(ctx context.Context) (*Moved, error) {
	d, options := m.Dir, m.options
	if err := d.CheckRestored(); err != nil {
		return nil, err
	}
	if err := d.prepare(ctx); err != nil {
		return nil, err
	}
	waited := slices.ContainsFunc(d.State.Outbox, func(p *wslog.Proposal) bool { return p.Drop != nil && p.Drop.Branch == options.Ref })
	if err := d.deliverAll(ctx); err != nil {
		return nil, err
	}
	if waited && options.Kind == Merge && d.State.Log.Branches[options.Ref] == 0 { // this is the same merge again, after an outage
		m.result.Checkpoint, _ = d.State.LastCheckpoint()
		m.result.Scan, m.result.Created = new(scan.Result), true
		return &m.result, nil
	}
	sight, err := m.survey(ctx)
	if options.Automatic && m.latest.Last > d.State.Log.Last { // so that the caller decides again on what is new
		d.State.Log = m.latest
	}
	if err == nil && options.Kind == Merge && (!sight.HasLineage || !m.atHead()) {
		if options.Automatic {
			return nil, ErrHeadMoved
		}
		sight, err = m.goToMain(ctx, sight)
	}
	if err == nil && sight != nil {
		err = m.run(ctx, sight)
	}
	if err != nil && !errors.Is(err, ErrConflicts) {
		return nil, err
	}
	if !m.result.Created {
		m.result.Checkpoint, _ = d.State.LastCheckpoint()
	}
	return &m.result, err
}

func (m *move) atHead() bool {
	return m.State.Lineage.Branch == wslog.Main && m.State.Lineage.Entry == m.latest.Branches[wslog.Main]
}

// goToMain brings the directory to the head of main, where a merge belongs, unless
// the merge would then fail. A dry run ends here, with no sight.
func (m *move) goToMain(ctx context.Context, sight *Sight) (*Sight, error) {
	_, ours, err := m.Log.Tree(ctx, m.latest.Branches[wslog.Main], wslog.Held{})
	if err != nil {
		return nil, err
	}
	// Unsaved changes count for the side on which they will end up.
	joinsBranch := sight.HasLineage && m.State.Lineage.Entry == m.branch.Entry && m.isUnsaved(sight)
	if joinsBranch {
		m.theirs = sight.Tree
	} else if sight.HasLineage && m.State.Lineage.Branch == wslog.Main {
		if caughtUp, conflicts := merge.Trees(m.State.Saved, sight.Tree, ours, merge.Rules{Deps: true, State: true, Git: true}); len(conflicts) == 0 {
			ours = caughtUp
		}
	}
	m.result.Scan = sight.Result
	if err := m.plan(ctx, ours, nil); err != nil || m.options.DryRun {
		return nil, err
	}
	if joinsBranch {
		if _, err := m.saveFirst(ctx); err != nil {
			return nil, err
		}
	}
	restored, err := m.Restore(ctx, RestoreOptions{Author: m.options.Author})
	if err != nil {
		return nil, err
	}
	if restored.Rescued != m.branch.Branch {
		m.result.Rescued = restored.Rescued
	}
	return m.survey(ctx)
}

func (m *move) isUnsaved(sight *Sight) bool {
	return !sight.HasLineage || m.rebooted() || listing.Distance(sight.Marked, sight.Tree) == listing.Changed ||
		listing.Distance(m.State.Newest(), sight.Tree) == listing.Changed
}

// saveFirst makes a durable checkpoint of the disk, and returns what it holds.
func (m *move) saveFirst(ctx context.Context) (*scan.Result, error) {
	saved, err := m.Save(ctx, SaveOptions{Message: "Before: " + m.summary(), Author: m.options.Author, Automatic: true, AllowEmpty: m.State.HasLineage()})
	if errors.Is(err, ErrEmpty) { // no flag of a move's allows that
		return nil, fmt.Errorf("%s: %w", m.Root, ErrUnrestored)
	}
	if err != nil {
		return nil, err
	}
	if saved.Created {
		m.result.Safety = saved.Checkpoint.Number
	}
	saved.Scan.Tree = m.State.Newest()
	return saved.Scan, saved.Outage
}

func (m *move) summary() string {
	target, paths := m.result.Target, ""
	subject, _, _ := strings.Cut(target.Message, "\n")
	if len(m.options.Paths) > 0 {
		paths = "some paths "
	}
	return [...]string{
		Rollback: fmt.Sprintf("Roll back %sto checkpoint %d", paths, target.Number),
		Revert:   fmt.Sprintf("Revert checkpoint %d: %.100s", target.Number, subject),
		Merge:    "Merge " + m.options.Ref,
		TakeIn:   fmt.Sprintf("Take in checkpoint %d, which another writer saved", target.Number),
	}[m.options.Kind]
}

// run plans the move on what a scan saw, so that a move that cannot be made adds no
// checkpoint. Then it saves the disk, plans again on what was saved, and moves.
func (m *move) run(ctx context.Context, sight *Sight) (err error) {
	if m.result.Scan = sight.Result; m.options.DryRun || m.isUnsaved(sight) {
		if err := m.plan(ctx, sight.Tree, nil); err != nil || m.options.DryRun {
			return err
		}
		if m.result.Scan, err = m.saveFirst(ctx); err != nil {
			return err
		}
	}
	if m.latest.Last > m.State.Log.Last {
		m.State.Log = m.latest
	}
	m.State.Contact = m.contact()
	if m.over != nil && m.State.Log.Branches[wslog.Main] != m.over.Entry {
		return ErrHeadMoved
	}
	// Saving may have met a collection, which the other side's places are from before.
	m.State.Lineage.Collected = min(m.State.Lineage.Collected, m.theirVersion.Collected)
	writer := pack.NewWriter(ctx, m.upload, m.folder.Cache())
	defer writer.Abort()
	if err := m.plan(ctx, m.result.Scan.Tree, writer.Lane()); err != nil {
		return err
	}
	inline, err := writer.Close(m.State.Log.Last+1, wslog.HeaderSize)
	if err != nil {
		return err
	}
	return m.carryOut(ctx, inline)
}

func (m *move) checkPaths(ours *listing.Node) error {
	m.result.Withheld = nil
	for _, path := range m.options.Paths {
		switch node := cmp.Or(ours.Find(path), m.theirs.Find(path), m.base.Find(path)); {
		case node == nil:
			return fmt.Errorf("%w: %s is neither here nor in checkpoint %d", ErrNoPath, quoted(path), m.result.Target.Number)
		case node.Class != pack.Source && m.result.Thinned != 0:
			return fmt.Errorf("%w: checkpoint %d no longer has %s", ErrThinned, m.result.Thinned, quoted(path))
		case node.Class == pack.State && !m.options.WithState:
			m.result.Withheld = append(m.result.Withheld, path)
		}
	}
	return nil
}

// plan works out what the disk should become. Merged text is stored with lane, if that is set.
func (m *move) plan(ctx context.Context, ours *listing.Node, lane *pack.Lane) error {
	if err := m.checkPaths(ours); err != nil {
		return err
	}
	text := textMerger{Dir: m.Dir, ctx: ctx, lane: lane}
	isMerge, whole := m.options.Kind == Merge || m.options.Kind == TakeIn, m.result.Thinned == 0
	to, conflicts := merge.Trees(cmp.Or(m.base, ours), ours, m.theirs, merge.Rules{
		Paths: m.options.Paths, Deps: whole && !m.result.ForeignDeps && !m.State.DepsLeftOut, State: whole && (m.options.WithState || isMerge), Git: isMerge,
		Now: time.Now().UnixNano(), Prefer: m.options.Prefer, Text: text.merge,
	})
	if text.err != nil {
		return text.err
	}
	to, occupied, err := m.spareScratch(ours, to)
	if err != nil {
		return err
	}
	m.result.From, m.result.To, m.result.Conflicts = ours, to, slices.Concat(conflicts, occupied)
	if !isMerge {
		if err := m.keepHooks(ctx); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(conflicts, func(c merge.Conflict) bool { return !c.Private }) {
		m.result.To, err = ours, ErrConflicts
	} else if ours == m.result.Scan.Tree {
		err = checkMissed(m.result.Scan, m.result.To)
	}
	if m.over != nil {
		m.settleConflicts(ours, err != nil)
		return nil
	}
	return err
}
