package workdir

import (
	"context"
	"io/fs"

	"github.com/cairn-workspaces/cairn/internal/archive"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Reserve is a pod's slots, and how far it has come round them. It is for one goroutine at a time.
type Reserve struct {
	Slots wslog.Slots

	written     int
	depsWritten int
	deps        wslog.Tarball // the last that went in a slot
	// unsure is a marker that may or may not have been stored. Until it is known to be, no slot
	// is free: the newest archive is either its own or the one before.
	unsure *wslog.Pending
}

func (r *Reserve) settle(ctx context.Context, log *wslog.Log) (err error) {
	if r.unsure != nil {
		if err = log.Mark(ctx, r.unsure); err == nil {
			r.unsure = nil
		}
	}
	return err
}

// WriteReserved is Write for a fallback store that takes uploads to the slots, and may
// answer nothing else.
func (s *Shelter) WriteReserved(ctx context.Context, r *Reserve, safe func()) error {
	root, err := fsys.OpenRoot(s.root)
	if err != nil {
		return &fs.PathError{Op: "open", Path: s.root, Err: err}
	}
	defer root.Close()
	if err := r.settle(ctx, s.log); err != nil {
		return err
	}
	packer, marker, slot := archive.Packer{Root: root, Reader: s.log.Reader}, &s.marker, r.written%len(r.Slots.Rest)
	mark := func() error {
		marker.Slot = r.Slots.Markers[slot]
		r.unsure = new(*marker)
		err := r.settle(ctx, s.log)
		if err == nil {
			safe()
		}
		return err
	}
	if marker.Archive.Rest, _, err = packer.Write(ctx, s.tree, r.Slots.Rest[slot]); err != nil {
		return err
	}
	marker.SameDeps = s.sameDeps
	if marker.Archive.Partial = s.sameDeps || archive.Digest(archive.Layer(s.tree, pack.DepsLayer)) != r.deps.Digest; !marker.Archive.Partial {
		marker.Archive.Deps = r.deps
	}
	r.written++
	if err := mark(); err != nil || s.sameDeps || !marker.Archive.Partial {
		return err
	}
	deps, _, err := packer.Write(ctx, s.tree, r.Slots.Deps[r.depsWritten%len(r.Slots.Deps)])
	if err != nil {
		return err
	}
	marker.Archive.Deps, marker.Archive.Partial = deps, false
	r.deps, r.depsWritten = deps, r.depsWritten+1
	return mark()
}
