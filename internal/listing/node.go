// Package listing describes a directory tree: every path with its class,
// metadata and content.
//
// A tree is never changed once built. A new one shares every untouched subtree
// with the old, so comparing them costs what changed, not what they hold. The
// one exception is Stamp, which belongs to a disk and not to the tree.
package listing

import (
	"iter"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// The limits of a tree. Decoders and the scanner refuse what is past them.
const (
	MaxPaths    = 5_000_000
	MaxDepth    = 256
	MaxName     = 1024 // bytes; 255 characters of a disk that counts those
	MaxPath     = 32 << 10
	MaxTarget   = 4096
	MaxFileSize = 100 << 30
	MaxPieces   = 1_200_000
)

// Kind is the type of a path. These numbers are stored.
type Kind uint8

// The kinds. Sockets, FIFOs and devices are never listed.
const (
	File Kind = iota + 1
	Dir
	Symlink
)

func (k Kind) String() string { return [...]string{"", "file", "directory", "symlink"}[k] }

// Flags are facts about a file that would take its content to find again.
type Flags uint8

// The flags. These bits are stored.
const (
	Binary   Flags = 1 << iota // source that is not text
	Large                      // source that the view's rules put in LFS
	Pointer                    // the view shows an LFS pointer in its place
	Database                   // a SQLite database
	Guarded                    // private even when tracked, until it is released
	allFlags = Binary | Large | Pointer | Database | Guarded
)

// Node is one path. The root is a Dir with no name and no metadata.
type Node struct {
	Name     string
	Children []*Node // of a Dir, in byte order of their names

	Kind  Kind
	Class pack.Class
	Flags Flags
	Mode  uint16 // permission bits; see KeptMode
	MTime int64  // nanoseconds since 1970
	Stamp Stamp

	Size   int64
	Hash   wire.Hash // of a File's content
	Pieces []pack.Piece
	Target string // of a Symlink
	Link   uint64 // files that share a number other than zero are hard links

	GitID wire.GitID // of source: its blob or tree in the view, or zero if it has none
	Lines uint32     // of source text
}

// Stamp is the stat cache: how a path looked on the local disk when the node
// was true of it. It is never stored. The zero Stamp matches nothing.
type Stamp struct {
	Inode uint64
	CTime int64
	Rest  uint64 // a digest of size, mtime and mode
}

// KeptMode returns the permission bits that are stored. Owners are not, so a
// setuid file would come back with the rights of whoever restores it.
func KeptMode(kind Kind, mode uint32) uint16 {
	switch kind {
	case Dir:
		return uint16(mode & 0o7777)
	case File:
		return uint16(mode & 0o1777)
	}
	return 0o777
}

// Empty returns a tree with no paths.
func Empty() *Node { return &Node{Kind: Dir} }

// IsDir reports whether n is a directory. A nil node is not.
func (n *Node) IsDir() bool { return n != nil && n.Kind == Dir }

// IsFile reports whether n is a regular file. A nil node is not.
func (n *Node) IsFile() bool { return n != nil && n.Kind == File }

// IsText reports whether n is source whose lines are counted and compared.
func (n *Node) IsText() bool { return n.Class == pack.Source && n.Flags&(Binary|Pointer) == 0 }

// Entries returns n's children. A nil node has none.
func (n *Node) Entries() []*Node {
	if n == nil {
		return nil
	}
	return n.Children
}

// Child returns the child with that name, or nil.
func (n *Node) Child(name string) *Node {
	children := n.Entries()
	i, found := slices.BinarySearchFunc(children, name, func(child *Node, name string) int {
		return strings.Compare(child.Name, name)
	})
	if !found {
		return nil
	}
	return children[i]
}

// Find returns the node at a path below n, or nil. The empty path is n.
func (n *Node) Find(path string) *Node {
	for path != "" && n != nil {
		var name string
		name, path, _ = strings.Cut(path, "/")
		n = n.Child(name)
	}
	return n
}

// Nodes yields everything below n, each directory before what it holds.
func (n *Node) Nodes() iter.Seq[*Node] {
	return func(yield func(*Node) bool) { n.nodes(yield) }
}

func (n *Node) nodes(yield func(*Node) bool) bool {
	for _, child := range n.Entries() {
		if !yield(child) || !child.nodes(yield) {
			return false
		}
	}
	return true
}

// All is Nodes with each one's path.
func (n *Node) All() iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) {
		for change := range Diff(nil, n) {
			if !yield(change.Path, change.New) {
				return
			}
		}
	}
}

// SameContent reports whether two nodes are of one kind and hold the same
// bytes. Directories are not looked into.
func SameContent(a, b *Node) bool {
	return a != nil && b != nil && a.Kind == b.Kind && a.Hash == b.Hash && a.Target == b.Target
}

// sameStored reports whether two nodes would be stored as the same record.
func sameStored(a, b *Node) bool {
	return SameContent(a, b) && a.Class == b.Class && a.Flags == b.Flags && a.Mode == b.Mode &&
		a.MTime == b.MTime && a.Link == b.Link && a.GitID == b.GitID &&
		slices.EqualFunc(a.Pieces, b.Pieces, pack.Piece.Equal)
}

// Join returns the path of a name in a directory.
func Join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

// Split undoes Join.
func Split(path string) (dir, name string) {
	i := strings.LastIndexByte(path, '/')
	return path[:max(i, 0)], path[i+1:]
}

// Within reports whether path is dir or lies below it.
func Within(path, dir string) bool {
	return dir == "" || strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/')
}

// Compare orders paths as a tree is walked: name by name, parents first.
func Compare(a, b string) int {
	n := commonPrefix(a, b)
	switch {
	case n == len(a) || n == len(b):
		return len(a) - len(b)
	case a[n] == '/':
		return -1
	case b[n] == '/':
		return 1
	}
	return int(a[n]) - int(b[n])
}

func commonPrefix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
