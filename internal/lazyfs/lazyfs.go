// Package lazyfs shows a directory of a listing before its files are on the disk. It is
// a FUSE mount over the real directory, for as long as that is being filled.
//
// Its invariants:
//
//   - Until Complete, the mount shows just the listing and tools' caches. Those caches
//     are written straight to the directory beneath, and any other write waits. So a
//     save may take the listing for what the mount holds.
//   - From Complete on, every call goes to the directory beneath. That also serves
//     whoever still holds something in the mount once it is detached.
//   - This process stays out of its own mounts. A thread that is killed while it waits
//     for its own process's answer never ends.
package lazyfs

import (
	"context"

	"github.com/cairn-workspaces/cairn/internal/fsys"
)

// Source has the content of a mount's listing. Paths are from the mount's top.
type Source interface {
	// Open waits until the start of a file is at hand. It returns the file itself if
	// that is whole on the disk, and otherwise -1.
	Open(ctx context.Context, path string) (fsys.File, error)
	// ReadAt fills all of into, which lies within the file.
	ReadAt(ctx context.Context, path string, into []byte, offset int64) error
	// AwaitWrites waits until what the listing names may be changed.
	AwaitWrites(ctx context.Context) error
}
