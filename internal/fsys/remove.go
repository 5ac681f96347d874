package fsys

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// RemoveTree is os.RemoveAll for a tree of Cairn's own. It works on several
// directories at once, gets into read-only ones, and stays out of other volumes
// that are mounted in it.
func RemoveTree(ctx context.Context, path string) error {
	parent, err := OpenRoot(filepath.Dir(path) + "/.")
	if err != nil {
		return &fs.PathError{Op: "open", Path: filepath.Dir(path), Err: err}
	}
	defer parent.Close()
	top, _ := parent.Stat(".")
	r := remover{ctx: ctx, device: top.Device, slots: make(chan struct{}, parent.Parallel(4))}
	r.remove(parent, filepath.Base(path), path)
	return errors.Join(r.err, ctx.Err())
}

type remover struct {
	ctx    context.Context
	device uint64
	slots  chan struct{}
	failed sync.Once
	err    error
}

func (r *remover) remove(parent Dir, name, path string) {
	err := parent.Remove(name)
	if err != nil && !IsGone(err) {
		if info, _ := parent.Stat(name); info.IsDir() {
			if info.Device == r.device {
				r.empty(parent, name, path, info)
			}
			err = parent.RemoveDir(name)
		}
	}
	if err != nil && !IsGone(err) {
		r.failed.Do(func() { r.err = &fs.PathError{Op: "remove", Path: path, Err: err} })
	}
}

// empty removes what a directory holds. What it cannot shows when that is removed.
func (r *remover) empty(parent Dir, name, path string, info Info) {
	if info.Mode&0o700 != 0o700 {
		_ = unix.Fchmodat(int(parent), name, 0o700, 0)
	}
	dir, err := parent.OpenDir(name)
	if err != nil {
		return
	}
	defer dir.Close()
	names, _ := dir.Names()
	var helpers sync.WaitGroup
	defer helpers.Wait()
	for _, name := range names {
		if r.ctx.Err() != nil || dir.Remove(name) == nil {
			continue
		}
		select {
		case r.slots <- struct{}{}:
			helpers.Go(func() {
				r.remove(dir, name, path+"/"+name)
				<-r.slots
			})
		default:
			r.remove(dir, name, path+"/"+name)
		}
	}
}
