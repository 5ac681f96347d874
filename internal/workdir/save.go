package workdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/local"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

var (
	// ErrRestoring means that the disk is part way through a restore.
	ErrRestoring = errors.New("a restore of this directory did not finish")
	// ErrEmpty means that the directory has no files, and the workspace has.
	ErrEmpty = errors.New("the directory has no files, so saving it would empty the workspace")
	// ErrNameTaken means that another checkpoint has the name.
	ErrNameTaken = errors.New("the name is taken")
)

// SaveOptions describe a checkpoint. The caller has checked them.
type SaveOptions struct {
	Message, Name, Turn string
	Meta                map[string]string
	Author              gitview.Author
	Automatic           bool
	AllowEmpty          bool
	LFSThreshold        int64 // zero keeps the workspace's
	// Mode is for the first save of a workspace.
	Mode wslog.Mode
	// Release makes these files source from now on, and Unstick what these directories hold.
	Release []wire.Path
	Unstick []string

	// Autosave adds no checkpoint, unless it is the first of its branch.
	Autosave bool
	// Base makes it write a base, also if nothing changed.
	Base bool
	// SkipDeps keeps the deps of the last capture, without looking at them.
	SkipDeps bool
	// DeferState saves nothing if only state has changed.
	DeferState bool
	Narrow     scan.Narrow
}

// Saved is how a save ended.
type Saved struct {
	// Checkpoint is the new one, or the last if none was needed. It has no number
	// while it waits in the outbox.
	Checkpoint wslog.Checkpoint
	Created    bool
	// Outage is why something still waits in the outbox.
	Outage error
	// Scan is nil if the save was deferred.
	Scan *scan.Result
}

// Save captures the disk and appends it to the log. If the store is out of reach,
// the capture waits in the outbox.
func (d *Dir) Save(ctx context.Context, options SaveOptions) (*Saved, error) {
	saved, err := d.save(ctx, options)
	// A turn does not read the log first, so it may have failed for what has changed since.
	if known := d.State.Log.Last; len(d.State.Outbox) == 0 && (errors.Is(err, ErrQuota) || d.Log.Overtaken(ctx, d.State.Lineage.Collected, &err)) &&
		d.CatchUpLog(ctx) == nil && d.State.Log.Last > known {
		return d.save(ctx, options)
	}
	return saved, err
}

func (d *Dir) save(ctx context.Context, options SaveOptions) (*Saved, error) {
	if err := d.CheckRestored(); err != nil {
		return nil, err
	}
	before := d.State.Lineage.Checkpoint.Number
	if err := d.prepare(ctx); err != nil {
		return nil, err
	}
	if d.Remote.Path != "" && d.down() == nil { // asking is free, and packs go out before any entry does
		if err := d.tolerate(ctx, d.Log.Confirm(ctx, d.State.Log)); err != nil {
			return nil, err
		}
	}
	if err := d.deliver(ctx); err != nil {
		return nil, err
	}
	delivered := d.State.Lineage.Checkpoint.Number != before

	c := capture{Dir: d, options: options, settings: wslog.Settings{Released: options.Release, Mode: options.Mode}}
	if options.LFSThreshold != d.State.Settings().LFSThreshold {
		c.settings.LFSThreshold = options.LFSThreshold
	}
	if err := c.start(ctx); err != nil {
		return nil, err
	}
	if options.DeferState && c.scanner.OnlyState() {
		return &Saved{Outage: d.down()}, nil
	}
	if err := c.finish(ctx); err != nil {
		return nil, err
	}
	if err := d.deliver(ctx); err != nil {
		return nil, err
	}
	saved := &Saved{Scan: c.found}
	saved.Checkpoint, _ = d.State.LastCheckpoint()
	saved.Created = delivered || c.intent == wslog.AsCheckpoint || c.intent == wslog.AsAutosave && saved.Checkpoint.Entry == d.State.Log.Last && len(d.State.Outbox) == 0
	if len(d.State.Outbox) > 0 {
		saved.Outage = d.down()
		return saved, d.folder.Sync()
	}
	if c.intent == "" && (d.down() != nil || d.State.Contact.Endpoint != d.Remote.Endpoint) {
		// Nothing was sent, so nothing has shown that the store is still the same.
		return saved, d.Log.Confirm(ctx, d.State.Log)
	}
	return saved, nil
}

// CheckRestored fails while the disk is part way through a restore.
func (d *Dir) CheckRestored() error {
	if d.State.Restoring != nil {
		return fmt.Errorf("%s: %w", d.Root, ErrRestoring)
	}
	return nil
}

// prepare readies the directory for writing, and finishes a move that was interrupted.
func (d *Dir) prepare(ctx context.Context) error {
	if err := d.folder.Prepare(); err != nil {
		return err
	}
	d.folder.Sweep(d.State)
	for d.State.Moving {
		err := d.finishMove(ctx)
		if !d.Log.Overtaken(ctx, d.State.Lineage.Collected, &err) {
			return err
		}
		// What it was to bring has moved. Its entry is sent only once it is on the disk.
		if err = nil; !d.outdated() {
			err = d.fallBehind(ctx)
		}
		if err = cmp.Or(err, d.follow(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// start walks the disk against its lineage or, if it has none, against the head.
func (c *capture) start(ctx context.Context) (err error) {
	if c.known = c.Dir.known(); c.State.Rescan {
		c.options.Narrow.Hints = nil
	}
	if c.scanner, err = c.walkOwn(ctx, c.scanOptions()); c.scanner != nil || err != nil {
		return err
	}
	c.options.Narrow.Hints = nil // they are relative to the lineage
	if len(c.State.Outbox) > 0 {
		return c.down()
	}
	latest, err := c.firstContact(ctx)
	if err != nil {
		return err
	}
	tree := listing.Empty()
	if latest.Last != 0 {
		if c.head, tree, err = c.Log.Tree(ctx, latest.Branches[wslog.Main], wslog.Held{}); err != nil {
			return err
		}
	}
	c.becomeStranger(latest, c.head, tree)
	if c.known = tree; c.down() == nil {
		c.State.Contact = c.contact()
	}
	c.scanner, err = scan.Start(ctx, c.root, c.scanOptions())
	return err
}

func (c *capture) scanOptions() scan.Options {
	options := c.Dir.scanOptions(c.known, c.settings)
	options.Unstick, options.Narrow = c.options.Unstick, c.options.Narrow
	if c.options.SkipDeps {
		options.Choose = func(_ string, verdict classify.Verdict, _ bool) scan.Choice {
			return [...]scan.Choice{pack.Deps: scan.Freeze, pack.Scratch: scan.Omit}[verdict.Class]
		}
	}
	for _, path := range c.options.Release {
		options.Releasing = append(options.Releasing, string(path))
	}
	slices.Sort(options.Releasing)
	return options
}

// firstContact returns the state of the workspace for a directory that has no
// lineage. In an outage that is taken to be empty, which is safe: the capture
// claims no branch, so it becomes the head only by winning entry 1.
func (d *Dir) firstContact(ctx context.Context) (latest wslog.State, err error) {
	unseen := d.State.Log.Last == 0
	for _, remote := range []Remote{d.Remote, d.Archives} {
		if unseen && remote.Make != nil {
			if err := remote.Make(); err != nil {
				return latest, err
			}
		}
	}
	var group errgroup.Group
	group.Go(func() error { return d.Probe(ctx, d.Remote, d.Binding) })
	group.Go(func() (err error) {
		latest, err = d.Latest(ctx)
		return err
	})
	// A refusal at the first attempt is far more often a wrong setting than an outage.
	if err = group.Wait(); err != nil && unseen && store.Transient(err) {
		return wslog.State{}, d.tolerate(ctx, err)
	}
	return latest, err
}

// decide sets what the capture is to become, which may be nothing.
func (c *capture) decide(tree *listing.Node) error {
	last, marked := c.State.LastCheckpoint()
	switch {
	case c.intent != "":
	case last.Time.IsZero(), !c.options.Autosave && listing.Distance(marked, tree) == listing.Changed && !c.repeatsTurn():
		c.intent = wslog.AsCheckpoint
	case listing.Distance(c.State.Newest(), tree) > listing.Unseen, c.settings.LFSThreshold != 0, len(c.options.Release) > 0, c.options.Base, c.NeedsBackfill():
		c.intent = wslog.AsAutosave
	}
	name := c.options.Name
	holder, taken := c.State.Log.Named(name)
	waiting := slices.ContainsFunc(c.State.Outbox, func(p *wslog.Proposal) bool { return p.Checkpoint.Name == name })
	switch {
	case name == "":
	case c.intent != wslog.AsCheckpoint && (taken && holder == last.Number || waiting): // a repeated call
		c.options.Name = ""
	case taken || waiting:
		return fmt.Errorf("%w: there is a checkpoint called %q", ErrNameTaken, name)
	case c.intent == "":
		c.intent = wslog.AsRefs
	}
	return nil
}

// repeatsTurn reports whether a recent checkpoint of this line was for the same turn.
func (c *capture) repeatsTurn() bool {
	turn := c.options.Turn
	return turn != "" && (slices.ContainsFunc(c.State.Log.Recent, func(row wslog.Checkpoint) bool {
		_, apart := c.State.Log.Branches[row.Branch] // a take-in ends the branch that its turn opened
		return row.Turn == turn && (row.Branch == c.State.Lineage.Branch || !apart)
	}) || slices.ContainsFunc(c.State.Outbox, func(p *wslog.Proposal) bool { return p.Checkpoint.Turn == turn }))
}

// check refuses a disk that is not the workspace's present, whatever its lineage says.
func (c *capture) check() error {
	if c.intent == wslog.AsRescue {
		return nil
	}
	if c.rebooted() && c.lostInCrash(c.known, c.found.Tree) {
		c.State.Restoring = &local.Restoring{Entry: c.State.Lineage.Entry}
		return errors.Join(fmt.Errorf("%w: the machine went down before its files were written out", c.CheckRestored()), c.folder.Save(c.State))
	}
	if !c.options.AllowEmpty && emptied(c.known, c.found.Tree) {
		return fmt.Errorf("%s: %w", c.Root, ErrEmpty)
	}
	return nil
}

// emptied reports whether every file has gone, which is seldom anyone's work.
func emptied(before, after *listing.Node) bool {
	isLeaf := func(node *listing.Node) bool { return node.Kind != listing.Dir }
	return !after.Holds(isLeaf) && before.Holds(isLeaf)
}

// adoptHead gives a stranger the head as its lineage, if the disk is just that,
// times included. It is how a directory goes on after losing its local state.
func (c *capture) adoptHead(ctx context.Context) (adopted bool, err error) {
	if c.head.Entry == 0 || len(c.found.Skipped)+len(c.found.Unsettled) > 0 {
		return false, nil
	}
	for change := range listing.Diff(c.known, c.found.Tree) {
		if weight := change.Weight(); weight == listing.Changed || weight == listing.Touched && change.Old.MTime != change.New.MTime {
			return false, nil
		}
	}
	listing.Restamp(c.known, c.found.Tree)
	marked, err := c.Log.Marked(ctx, c.head, c.known)
	if err != nil {
		return false, err
	}
	c.standOn(c.State.Log, c.head, c.known, marked)
	return true, c.folder.Rewrite(c.State)
}
