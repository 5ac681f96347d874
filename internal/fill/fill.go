// Package fill brings directories of deps to a disk on which an agent is at work already.
//
// They are written in a stage that no scan looks at, and moved into place when all are
// whole. That move replaces nothing. So no partial file is ever seen, and whatever the
// agent wrote meanwhile stays. A mount can show each directory until then.
package fill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/cairn-workspaces/cairn/internal/apply"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/lazyfs"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/progress"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Options say what to bring.
type Options struct {
	Root string
	// Paths are the directories, which Tree holds.
	Paths []string
	Tree  *listing.Node

	Reader *pack.Reader
	// Relist returns the tree with its content where the store has that now.
	Relist   func(context.Context, *listing.Node) (*listing.Node, error)
	Progress *progress.Meter
}

// Fill is the arrival of some directories. It is safe for concurrent use.
type Fill struct {
	Options
	dirs   []*directory
	placed atomic.Pointer[listing.Node] // Tree, after any Relist
	blocks *blocks

	life context.Context
	end  context.CancelFunc

	permits   chan struct{} // nil without mounts
	hurry     func()
	hurried   chan struct{}
	release   func()
	released  chan struct{}
	relisting sync.Mutex

	// Whoever holds turn may use the stage, and the fields up to the next blank line.
	turn   chan struct{}
	staged *listing.Node // with its stamps, once it is whole
	over   bool          // nothing more is to be staged

	mu       sync.Mutex
	failure  error
	failed   chan struct{} // closed while there is a failure
	used     []string
	isUsed   map[string]bool
	attached int
}

// directory is one of Paths.
type directory struct {
	*Fill
	path   string
	listed *listing.Node
	// parent follows the directory above, if the agent renames that.
	parent fsys.Dir
	name   string // in the stage
	mount  *lazyfs.Mount
}

// New opens what is above each directory, and leaves out those of which that has gone.
// The caller ends with Close.
func New(options Options) (*Fill, error) {
	f := &Fill{
		Options: options, turn: make(chan struct{}, 1), isUsed: map[string]bool{},
		hurried: make(chan struct{}), released: make(chan struct{}), failed: make(chan struct{}),
	}
	f.release = sync.OnceFunc(func() { close(f.released) })
	f.hurry = sync.OnceFunc(func() {
		close(f.hurried)
		f.permit(cap(f.permits) - f.modest())
	})
	f.life, f.end = context.WithCancel(context.Background())
	f.placed.Store(options.Tree)
	f.blocks = newBlocks(f.life, options.Reader)
	err := f.each(options.Paths, func(path string, above fsys.Dir, err error) error {
		if listed := options.Tree.Find(path); err == nil && listed.IsDir() {
			if above, err = above.OpenDir("."); err == nil {
				f.dirs = append(f.dirs, &directory{Fill: f, path: path, listed: listed, parent: above, name: stagedName(path)})
			}
		}
		if err != nil && !fsys.IsGone(err) {
			return fmt.Errorf("open the directory above %s: %w", wire.Path(path), err)
		}
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// each visits the directory that is now above each path.
func (f *Fill) each(paths []string, visit func(path string, above fsys.Dir, err error) error) error {
	root, err := fsys.OpenRoot(f.Root)
	if err != nil {
		return &fs.PathError{Op: "open", Path: f.Root, Err: err}
	}
	defer root.Close()
	cursor := fsys.NewCursor(root)
	defer cursor.Close()
	for _, path := range paths {
		above, _, err := cursor.Parent(path)
		if err := visit(path, above, err); err != nil {
			return err
		}
	}
	return nil
}

// Displaced reports whether a directory above one of them has been renamed.
func (f *Fill) Displaced() bool {
	for _, d := range f.dirs {
		held, _ := d.parent.Stat(".")
		moved := f.each([]string{d.path}, func(_ string, above fsys.Dir, err error) error {
			if now, _ := above.Stat("."); err == nil && now.Inode == held.Inode {
				return nil
			}
			return fs.ErrNotExist
		})
		if moved != nil && held.Links > 0 {
			return true
		}
	}
	return false
}

// modest is how many workers write beside mounts, whose users need cores too.
func (f *Fill) modest() int { return min(max(runtime.NumCPU()/2, 1), cap(f.permits)/2) }

func (f *Fill) permit(workers int) {
	for range workers {
		f.permits <- struct{}{}
	}
}

// Hurry says that someone waits for the end of the fill, which may then take every core.
func (f *Fill) Hurry() { f.hurry() }

// Hurried is closed by Hurry.
func (f *Fill) Hurried() <-chan struct{} { return f.hurried }

// Done is closed by Release.
func (f *Fill) Done() <-chan struct{} { return f.released }

// Fail says that no more attempts are being made, or with nil that they are again.
func (f *Fill) Fail(cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure == nil && cause != nil {
		close(f.failed)
	} else if f.failure != nil && cause == nil {
		f.failed = make(chan struct{})
	}
	f.failure = cause
}

// Wait hurries the fill, and returns at its end or its failure.
func (f *Fill) Wait(ctx context.Context) error {
	for f.Hurry(); !f.IsDone(); {
		f.mu.Lock()
		failure, failed := f.failure, f.failed
		f.mu.Unlock()
		if err := cmp.Or(failure, ctx.Err(), f.life.Err()); err != nil {
			return err
		}
		select {
		case <-f.released:
		case <-failed:
		case <-ctx.Done():
		case <-f.life.Done():
		}
	}
	return nil
}

// IsDone reports whether Release has been called.
func (f *Fill) IsDone() bool {
	select {
	case <-f.released:
		return true
	default:
		return false
	}
}

// Deliver stages what is left, and moves all into place. It gives the paths of tree the
// stamps of what it wrote. The caller keeps scans away, records the arrival, and calls Release.
func (f *Fill) Deliver(ctx context.Context, tree *listing.Node) error {
	f.Hurry()
	return f.inTurn(ctx, func() error {
		if err := f.stage(ctx); err != nil {
			return err
		}
		staged := f.staged
		f.staged = nil // whatever comes of it, the stage is no longer whole
		stage, err := fsys.OpenRoot(f.stagePath())
		if err != nil {
			return &fs.PathError{Op: "open", Path: f.stagePath(), Err: err}
		}
		defer stage.Close()
		for _, d := range f.dirs {
			written := *staged.Child(d.name)
			if written.Name = d.listed.Name; d.mount != nil && d.mount.Attached() {
				err = d.mount.Complete(func(beneath fsys.Dir) error { return apply.GraftInto(stage, d.name, beneath, &written) })
			} else {
				err = apply.Graft(stage, d.name, d.parent, &written)
			}
			if err != nil {
				return fmt.Errorf("bring %s: %w", wire.Path(d.path), err)
			}
			if dir := tree.Find(d.path); dir.IsDir() {
				dir.Stamp = listing.Stamp{}
				listing.Restamp(dir, &written)
			}
		}
		f.over = true
		return nil
	})
}

func (f *Fill) inTurn(ctx context.Context, do func() error) error {
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
		return do()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Release removes the stage, detaches the mounts that nobody holds, and lets writes go ahead.
func (f *Fill) Release(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	err := f.inTurn(ctx, func() error {
		f.staged, f.over = nil, true
		return removeStage(ctx, f.Root)
	})
	_, failure := f.Detach(func(m *lazyfs.Mount) bool { return !m.Held() })
	f.release()
	f.end()
	f.blocks.drop()
	f.closeParents()
	return errors.Join(err, failure)
}

// Close gives up what is left of the fill, and leaves no mount. The stage stays for the next.
func (f *Fill) Close() (err error) {
	f.end()
	for _, d := range f.dirs {
		if d.mount != nil {
			if err = errors.Join(err, d.mount.Close()); !f.IsDone() {
				_ = d.parent.KeepingTime(func() error { return d.parent.RemoveDir(d.listed.Name) }) // unless it holds a cache
			}
		}
	}
	f.closeParents()
	return err
}

func (f *Fill) closeParents() {
	for _, d := range f.dirs {
		d.parent.Close()
		d.parent = -1
	}
}
