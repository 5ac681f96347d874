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
}

// WriteReserved is Write for a fallback store that takes uploads to the slots, and may
// answer nothing else.
func (s *Shelter) WriteReserved(ctx context.Context, r *Reserve, safe func()) error {
	root, err := fsys.OpenRoot(s.root)
	if err != nil {
		return &fs.PathError{Op: "open", Path: s.root, Err: err}
	}
	defer root.Close()
	packer, marker, slot := archive.Packer{Root: root, Reader: s.log.Reader}, &s.marker, r.written%len(r.Slots.Rest)
	mark := func() error {
		marker.Slot = r.Slots.Markers[slot]
		err := s.log.Mark(ctx, marker)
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
	if err := mark(); err != nil {
		return err
	}
	if r.written++; s.sameDeps || !marker.Archive.Partial {
		return nil
	}
	deps, _, err := packer.Write(ctx, s.tree, r.Slots.Deps[r.depsWritten%len(r.Slots.Deps)])
	if err != nil {
		return err
	}
	marker.Archive.Deps, marker.Archive.Partial = deps, false
	if err = mark(); err == nil {
		r.deps, r.depsWritten = deps, r.depsWritten+1
	}
	return err
}
