package cairn

import (
	"cmp"
	"context"
	"os"

	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// read runs an operation that writes nothing.
func (w *Workspace) read(ctx context.Context, do func(*workdir.Dir) error) error {
	if w.Name() == "" {
		return w.errUnnamed(ctx)
	}
	return w.look(ctx, do)
}

// readRows is read for an operation that needs no listing. Loading those is most of a read.
func (w *Workspace) readRows(ctx context.Context, do func(*workdir.Dir) error) error {
	reader := w.clone()
	reader.rowsOnly = true
	return reader.read(ctx, do)
}

// look runs an operation without the lock. It first finishes a move that was
// interrupted, or waits for one that is running, so that nobody sees half of one.
func (w *Workspace) look(ctx context.Context, do func(*workdir.Dir) error) error {
	moving := false
	err := w.run(w.Name(), false, func(dir *workdir.Dir) error {
		if moving = dir.State.Moving; moving {
			return nil
		}
		return do(dir)
	})
	if !moving {
		return err
	}
	// If it cannot be finished now, history can still be read; a write says why.
	_ = w.clone().write(ctx, false, func(dir *workdir.Dir) error { return dir.Finish(ctx) })
	return w.run(w.Name(), false, do)
}

// change is write for an operation that needs a workspace to exist.
func (w *Workspace) change(ctx context.Context, do func(*workdir.Dir) error) error {
	if w.Name() == "" {
		return w.errUnnamed(ctx)
	}
	return w.write(ctx, false, do)
}

// write runs an operation under the directory's lock. If the workspace has no name
// yet, it takes the one that a writer before it chose, or makes one.
func (w *Workspace) write(ctx context.Context, forget bool, do func(*workdir.Dir) error) error {
	switch {
	case w.stored != nil:
		return do(w.stored.Dir(nil))
	case w.pod != nil && forget:
		return failf(ErrConflict, "a running pod cannot forget its state; stop it first")
	case w.pod != nil:
		return w.pod.write(ctx, do)
	}
	unlock, err := w.home().Lock(ctx, w.root)
	if err != nil {
		return err
	}
	defer unlock()
	if w.Name() == "" {
		binding, known, err := w.home().Binding(w.root)
		if !known {
			// Remembered at once, so that a run that is killed is taken up by the next.
			binding = w.binding(newLabel(w.root))
			err = cmp.Or(err, w.home().Bind(binding))
		}
		if err != nil {
			return err
		}
		w.mu.Lock()
		w.name = binding.Workspace
		w.mu.Unlock()
	}
	if forget {
		w.encryption.Forget(w.Name())
	}
	return w.run(w.Name(), forget, func(dir *workdir.Dir) error {
		if err := w.encryption.admit(ctx, dir); err != nil {
			return err
		}
		return do(dir)
	})
}

func (w *Workspace) run(name string, forget bool, do func(*workdir.Dir) error) error {
	if w.stored != nil {
		return do(w.stored.Dir(w.pinned))
	}
	config := w.config(name)
	config.Progress, config.RowsOnly = w.options.meter(), w.rowsOnly
	defer config.Progress.Stop()
	dir, err := workdir.Open(config, forget)
	if os.IsNotExist(err) {
		return w.errNoRoot()
	}
	if err != nil {
		return err
	}
	defer dir.Close()
	if w.encryption != nil {
		w.encryption.recallKeys(dir)
	}
	return do(dir)
}
