package workdir

import (
	"context"
	"fmt"
	"time"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// propose appends an entry that saves nothing. If it has to wait in the outbox, the
// cause is returned as the outage.
func (d *Dir) propose(ctx context.Context, p *wslog.Proposal) (outage, err error) {
	if d.stored != nil {
		return nil, d.proposeStored(ctx, p)
	}
	p.ID, p.Intent, p.Tree, p.Checkpoint.Time = wire.NewID(), wslog.AsRefs, d.State.Newest(), time.Now().UTC().Truncate(time.Millisecond)
	if err := d.enqueue(p); err != nil {
		return nil, err
	}
	if err := d.deliver(ctx); err != nil || len(d.State.Outbox) == 0 {
		return nil, err
	}
	return d.down(), d.folder.Sync()
}

// CatchUpLog sends what waits, and brings State.Log up to date.
func (d *Dir) CatchUpLog(ctx context.Context) (err error) {
	if d.stored != nil {
		d.State.Log, err = d.Latest(ctx)
		return err
	}
	if err := d.prepare(ctx); err != nil {
		return err
	}
	if err := d.deliverAll(ctx); err != nil {
		return err
	}
	latest, err := d.Latest(ctx)
	if err != nil {
		return err
	}
	d.State.Log, d.State.Contact = latest, d.contact()
	return d.follow(ctx)
}

// Learn is CatchUpLog for a change that was made without the directory, which it then remembers.
func (d *Dir) Learn(ctx context.Context) error {
	if !d.State.HasLineage() {
		return nil
	}
	if err := d.CatchUpLog(ctx); err != nil {
		return err
	}
	return d.folder.Save(d.State)
}

// Tag tags a checkpoint of State.Log, and returns the tag as it was made. Making the
// same tag again is no error, and is not created.
func (d *Dir) Tag(ctx context.Context, name string, target wslog.Checkpoint, message string, tagger gitview.Author) (tag wslog.Tag, created bool, outage, err error) {
	tag = wslog.Tag{
		Name: name, Checkpoint: target.Number, Commit: target.Commit, Message: message, Tagger: tagger.String(), Time: time.Now().UTC().Truncate(time.Second),
	}
	if d.State.Log.CanTag(name) {
		if outage, err = d.propose(ctx, &wslog.Proposal{Tag: &tag}); outage != nil || err != nil {
			return tag, outage != nil, outage, err
		}
		entry, err := d.Log.Entry(ctx, d.State.Log.Last)
		if err != nil {
			return tag, false, nil, err
		}
		if entry.Tag != nil { // or another writer took the name first
			return *entry.Tag, true, nil, nil
		}
	}
	if place, found := d.State.Log.Tags[name]; found && place.Checkpoint == target.Number {
		tags, err := d.Log.Tags(ctx, d.State.Log, name)
		if err != nil {
			return tag, false, nil, err
		}
		return tags[0], false, nil, nil
	}
	other, _ := d.State.Log.Blocking(name)
	number, _ := d.State.Log.Named(other)
	return tag, false, nil, fmt.Errorf("%w: %q is on checkpoint %d, and never moves", ErrNameTaken, other, number)
}

// Name gives a checkpoint of State.Log a name. Giving the same again is no error.
func (d *Dir) Name(ctx context.Context, name string, number uint64) (outage, err error) {
	if _, taken := d.State.Log.Named(name); !taken {
		if outage, err = d.propose(ctx, &wslog.Proposal{Name: &wslog.Naming{Name: name, Checkpoint: number}}); outage != nil || err != nil {
			return outage, err
		}
	}
	if holder, _ := d.State.Log.Named(name); holder != number {
		return nil, fmt.Errorf("%w: checkpoint %d is called %q", ErrNameTaken, holder, name)
	}
	return nil, nil
}

// Drop ends a rescued branch of State.Log, and returns its last checkpoint, which
// stays in the history.
func (d *Dir) Drop(ctx context.Context, branch string) (last wslog.Checkpoint, outage, err error) {
	head := wslog.BranchHead{Branch: branch, Entry: d.State.Log.Branches[branch]}
	if head.Entry == 0 || branch == wslog.Main {
		return last, nil, errNoBranch(d.State.Log, branch)
	}
	if last, err = d.Log.Row(ctx, head.Entry); err != nil {
		return last, nil, err
	}
	if outage, err = d.propose(ctx, &wslog.Proposal{Drop: &head}); outage == nil && err == nil && d.State.Log.Branches[branch] != 0 {
		err = fmt.Errorf("%w: %s got another save just now, so it was not dropped", ErrHeadMoved, branch)
	}
	return last, outage, err
}

// SetMode sets the workspace's mode, which must exist.
func (d *Dir) SetMode(ctx context.Context, mode wslog.Mode) (outage, err error) {
	return d.Set(ctx, wslog.Settings{Mode: mode})
}

// Set changes the settings of the workspace, which must exist.
func (d *Dir) Set(ctx context.Context, changes wslog.Settings) (outage, err error) {
	return d.propose(ctx, &wslog.Proposal{Settings: changes})
}

// Rebind makes the directory go on in another store, which holds all of State.Log.
func (d *Dir) Rebind(config Config) error {
	d.Config, d.folder = config, config.Home.Folder(config.Binding)
	d.State.Contact = d.contact()
	if err := d.folder.Erase(); err != nil {
		return err
	}
	if err := d.folder.Prepare(); err != nil {
		return err
	}
	if err := d.folder.Rewrite(d.State); err != nil {
		return err
	}
	return d.remember()
}
