package workdir

import (
	"bytes"
	"io"
	"os"
	"runtime"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/archive"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

func (d *Dir) platform() wslog.Platform {
	if d.stored != nil {
		return d.State.Lineage.Platform
	}
	return wslog.Platform{OS: runtime.GOOS, Arch: runtime.GOARCH, Libc: libc(), Root: d.Root}
}

// libc names the C library that the system's shell is linked to, or is empty if
// there is no telling, as in an image without a shell.
func libc() string {
	shell, err := os.Open("/bin/sh")
	if err != nil {
		return ""
	}
	defer func() { _ = shell.Close() }()
	start, _ := io.ReadAll(io.LimitReader(shell, 2048)) // the loader's path follows the program headers
	switch {
	case bytes.Contains(start, []byte("ld-musl")):
		return "musl"
	case bytes.Contains(start, []byte("ld-linux")):
		return "glibc"
	}
	return ""
}

// compatible reports whether dependencies built on one platform run on the other.
func compatible(a, b wslog.Platform) bool {
	return a.OS == b.OS && a.Arch == b.Arch && (a.Libc == b.Libc || a.Libc == "" || b.Libc == "")
}

func withoutDeps(tree *listing.Node) *listing.Node { return archive.Layer(tree, pack.RestLayer) }

func hasDeps(tree *listing.Node) bool {
	return tree.Holds(func(node *listing.Node) bool { return node.Class == pack.Deps })
}

// keepDeps returns the listing to save for a disk that went from known to found.
// Deps that a restore left out stay in it, for the platform that they belong to,
// until others are installed.
func (d *Dir) keepDeps(known, found *listing.Node) (tree *listing.Node, leftOut bool, err error) {
	if !d.State.DepsLeftOut || hasDeps(found) {
		return found, false, nil
	}
	tree, err = listing.Apply(d.State.Newest(), slices.Collect(listing.Diff(known, found)))
	return tree, true, err
}
