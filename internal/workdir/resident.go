package workdir

import (
	"io/fs"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/local"
)

// Suspend lets go of the directory between two operations, and keeps its state in
// memory. After an operation that failed, that state is not trusted.
func (d *Dir) Suspend(failed bool) {
	d.Close()
	d.folder.Leave(failed)
	d.Log.Forget()
}

// Resume readies a suspended directory for another operation, under its lock. It reports
// whether the state had to be read again, as when another process has written it.
func (d *Dir) Resume(config Config) (reloaded bool, err error) {
	d.Config, d.outage = config, nil
	d.Log = d.newLog()
	if reloaded = d.folder.Changed(); reloaded {
		var state *local.State
		if state, err = d.folder.Load(); err != nil {
			return true, err
		}
		d.State = state
	}
	if d.root, err = fsys.OpenRoot(string(config.Root)); err != nil {
		return reloaded, &fs.PathError{Op: "open", Path: config.Root.String(), Err: err}
	}
	return reloaded, nil
}

// Offline makes the operation leave the store alone, as if it had just failed with that cause.
func (d *Dir) Offline(cause error) { d.outage = cause }

// Outage returns why the operation stopped trying the store, if it has.
func (d *Dir) Outage() error { return d.down() }

// Tidy does the local work that a pod keeps off the path of a turn.
func (d *Dir) Tidy() error { return d.folder.Compact(d.State) }
