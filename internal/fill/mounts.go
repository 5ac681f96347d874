package fill

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/lazyfs"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Mount shows each directory until it has arrived. A call there fails once it has waited
// that long for the store. After an error some may be mounted.
func (f *Fill) Mount(patience time.Duration) error {
	f.permits = make(chan struct{}, max(pack.Workers(), 2))
	f.permit(f.modest())
	for _, d := range f.dirs {
		if err := d.cover(patience); err != nil {
			return fmt.Errorf("%s: %w", wire.Path(d.path), err)
		}
	}
	return nil
}

func (d *directory) cover(patience time.Duration) error {
	err := d.parent.KeepingTime(func() error { return d.parent.Mkdir(d.listed.Name, d.listed.Mode|0o700) })
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if !holdsOnlyCaches(d.parent, d.listed.Name, d.listed) {
		return errors.New("it holds files already, which a mount would hide")
	}
	beneath, err := d.parent.OpenDir(d.listed.Name)
	if err != nil {
		return err
	}
	if d.mount, err = lazyfs.New(beneath, d.listed, source{d, patience}); err == nil {
		d.attached++
	}
	return err
}

func holdsOnlyCaches(parent fsys.Dir, name string, listed *listing.Node) bool {
	dir, err := parent.OpenDir(name)
	if err != nil {
		return false
	}
	defer dir.Close()
	names, err := dir.Names()
	return err == nil && listed.IsDir() && !slices.ContainsFunc(names, func(inner string) bool {
		return !classify.IsToolCache(name, inner) && !holdsOnlyCaches(dir, inner, listed.Child(inner))
	})
}

// Mounted reports whether any mount is attached.
func (f *Fill) Mounted() bool { return len(f.mounts()) > 0 }

func (f *Fill) mounts() (attached []*lazyfs.Mount) {
	for _, d := range f.dirs {
		if d.mount != nil && d.mount.Attached() {
			attached = append(attached, d.mount)
		}
	}
	return attached
}

// Due says whether to detach a mount.
type Due func(*lazyfs.Mount) bool

// IsDue reports whether Detach would do anything.
func (f *Fill) IsDue(due Due) bool { return slices.ContainsFunc(f.mounts(), due) }

// Detach ends mounts whose files have arrived. It reports whether any has ended since the last call.
func (f *Fill) Detach(due Due) (ended bool, err error) {
	for _, m := range f.mounts() {
		if due(m) {
			err = errors.Join(err, m.Detach())
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.attached
	f.attached = len(f.mounts())
	return f.attached < before, err
}
