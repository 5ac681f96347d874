// Package apply is the one routine that makes a directory equal a listing.
//
// It first fetches, checks and writes everything new under staging names, which
// changes nothing that a user sees. Then it swaps those in. It removes only
// paths that it was told of, never recursively, and only after moving each aside
// and finding it to be what the caller saw. Every call is relative to a handle
// and follows no symlink, so no listing can make it write outside the root.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/progress"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

var (
	// ErrInTheWay means that a path holds something that the caller did not know
	// of. It is left as it is.
	ErrInTheWay = errors.New("it holds something that is not saved")
	// ErrFolded means that the disk takes two of the listing's names for one.
	ErrFolded = errors.New("this disk does not tell the two names apart")
)

// Options say what to do.
type Options struct {
	Root     fsys.Dir
	RootPath string
	// From is what a scan found on the disk. Whatever of it To lacks must be in the
	// store. To gets the stamps of what is written or kept.
	From, To *listing.Node
	// Leftovers are staging names of an earlier run, which are removed.
	Leftovers []string
	// InPlace writes new paths straight under their own names, so that an
	// interrupted run need not be repeated from the start.
	InPlace bool
	// BeforeChange is called once, before the first change that a user could see.
	// It is not called if there is none.
	BeforeChange func() error

	// Content comes from the store, or else from Copy. That fills an empty file, and
	// sets its node's size and hash to what it wrote. Workers are below Workers(Root).
	Reader   *pack.Reader
	Copy     func(worker int, path string, node *listing.Node, into fsys.File) error
	Progress *progress.Meter
	// Permits, if set, bounds how many workers write at once. Each takes one, and puts it back.
	Permits chan struct{}
}

// Result counts what was done.
type Result struct {
	Written, Removed int // files and symlinks
	Bytes            int64
}

// run is one call of Run.
type run struct {
	Options
	*plan
	cursors []*fsys.Cursor // one for each worker
}

// Workers returns how many goroutines write to a directory.
func Workers(root fsys.Dir) int { return root.Parallel(pack.Workers()) }

// Run makes the directory equal To.
func Run(ctx context.Context, options Options) (Result, error) {
	r := &run{Options: options, plan: newPlan(options)}
	if r.err != nil {
		return Result{}, r.err
	}
	for range Workers(options.Root) {
		cursor := fsys.NewCursor(options.Root)
		defer cursor.Close()
		r.cursors = append(r.cursors, cursor)
	}
	r.Progress.Expect(progress.Writing, r.result.Written, r.result.Bytes)
	err := r.steps(ctx)
	if err != nil {
		// What was staged is only a copy, and may be what filled the disk.
		_ = r.discard(r.staged())
		_ = r.each(context.WithoutCancel(ctx), len(r.unlock), func(c *fsys.Cursor, i int) error {
			return setDirMode(c, r.unlock[i].path, r.unlock[i].node.Mode)
		})
	}
	return r.result, err
}

func (r *run) steps(ctx context.Context) error {
	if err := r.discard(r.Leftovers); err != nil || r.isEmpty() {
		return err
	}
	steps := []func(context.Context) error{r.checkRoom, r.write, r.link, r.swap, r.adjust, r.finishDirs}
	unlockAt, announceAt := 3, 3
	if r.unlockFirst {
		unlockAt, announceAt = 1, 4
	}
	steps = slices.Insert(steps, unlockAt, r.unlockDirs)
	if r.InPlace && len(r.unlock) > 0 {
		announceAt = 1
	} else if r.InPlace {
		announceAt = -1 // write does it, while the first blocks are on their way
	}
	for i, step := range steps {
		if i == announceAt {
			if err := r.announce(); err != nil {
				return err
			}
		}
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// announce calls BeforeChange, unless that is done.
func (r *run) announce() (err error) {
	if r.BeforeChange != nil {
		err, r.BeforeChange = r.BeforeChange(), nil
	}
	return err
}

// each calls do for every index below n, on all workers. Each starts on its own part
// and only then helps with the others', as two in one directory wait for its lock.
func (r *run) each(ctx context.Context, n int, do func(c *fsys.Cursor, i int) error) error {
	workers := min(len(r.cursors), n)
	taken := make([]atomic.Int64, workers) // of each part
	group, ctx := errgroup.WithContext(ctx)
	for worker, cursor := range r.cursors[:workers] {
		group.Go(func() error {
			for step := range workers {
				part := (worker + step) % workers
				for {
					i := part*n/workers + int(taken[part].Add(1)) - 1
					if i >= (part+1)*n/workers {
						break
					}
					if err := cmp.Or(r.permitted(func() error { return do(cursor, i) }), ctx.Err()); err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (r *run) permitted(do func() error) error {
	if r.Permits != nil {
		<-r.Permits
		defer func() { r.Permits <- struct{}{} }()
	}
	return do()
}

// discard removes staging names, with all that is under them.
func (r *run) discard(paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	root, err := os.OpenRoot(r.RootPath)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	for _, path := range paths {
		err = errors.Join(err, root.RemoveAll(path))
	}
	return err
}

// failure names the path in an error.
func failure(verb, path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", verb, wire.Path(path), err)
}
