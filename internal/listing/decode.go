package listing

import (
	"cmp"
	"crypto/sha256"
	"strings"
	"sync/atomic"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// decoder reads what an encoder wrote. It allocates in slabs, since a turn
// spends much of its time loading the stat cache.
type decoder struct {
	*wire.Decoder
	form   Form
	old    *Node
	path   string
	mtime  int64
	stamp  Stamp
	pieces pack.Decoder

	text  strings.Builder
	nodes []Node
	ones  []pack.Piece
}

var emptyHash wire.Hash = sha256.Sum256(nil)

// Decode returns the tree that the records make of old.
func Decode(old *Node, records []byte, form Form) (*Node, error) {
	changes, err := Records(old, records, form, new(Budget))
	if err != nil {
		return nil, err
	}
	return Apply(old, changes)
}

// Budget bounds the memory that the records of one tree decode to, since a few
// bytes can stand for a long path or many pieces. It is safe for concurrent use.
type Budget struct {
	spent atomic.Int64
	paths int64 // zero for MaxPaths
}

// NewBudget returns a budget for fewer paths than a tree may have.
func NewBudget(paths int64) *Budget { return &Budget{paths: paths} }

// What a record and a piece take in memory. A tree may take twice that of its records.
const (
	recordCost = 256
	pieceCost  = 48
)

// Records decodes records that were made against old, ready for Apply. No path
// that it returns can lead out of the tree.
func Records(old *Node, records []byte, form Form, budget *Budget) ([]Change, error) {
	d := decoder{Decoder: wire.NewDecoder(records), form: form, old: old}
	const typicalRecord = 56
	changes := make([]Change, 0, len(records)/typicalRecord)
	cost := 0
	for d.Left() > 0 {
		previous := d.path
		name := d.nextPath()
		if Compare(previous, d.path) >= 0 { // before a flood of repeats takes any memory
			d.Failf("path %s is out of order", wire.Path(d.path))
		}
		node := d.node(name)
		changes = append(changes, Change{Path: d.path, New: node})
		if cost += recordCost + len(d.path); node != nil {
			cost += pieceCost * len(node.Pieces)
		}
		if cost > 1<<20 || d.Left() == 0 {
			if paths := cmp.Or(budget.paths, MaxPaths); budget.spent.Add(int64(cost)) > 2*paths*recordCost {
				d.Failf("a listing is past the limit of %d paths", paths)
			}
			cost = 0
		}
	}
	return changes, d.Err()
}

// slab returns how many items to allocate at once: few for a short delta.
func (d *decoder) slab() int { return min(d.Left()/48+1, 1024) }

// nextPath reads a path into d.path, and returns its last name.
func (d *decoder) nextPath() string {
	shared := int(d.Uint(uint64(len(d.path))))
	rest := d.Bytes(MaxPath - shared)
	size := shared + len(rest)
	if d.text.Cap()-d.text.Len() < size {
		d.text.Reset()
		d.text.Grow(size + 64*d.slab())
	}
	d.text.WriteString(d.path[:shared])
	d.text.Write(rest)
	d.path = d.text.String()[d.text.Len()-size:]
	// The names that it shares in full were checked with the path before.
	unchecked := d.path[strings.LastIndexByte(d.path[:shared], '/')+1:]
	for {
		name, more, deeper := strings.Cut(unchecked, "/")
		if name == "" || name == "." || name == ".." || len(name) > MaxName || strings.IndexByte(name, 0) >= 0 {
			d.Failf("a listing holds the impossible path %s", wire.Path(d.path))
		}
		if !deeper {
			if size > MaxDepth && strings.Count(d.path, "/") >= MaxDepth {
				d.Failf("a path is more than %d directories deep", MaxDepth)
			}
			return name
		}
		unchecked = more
	}
}

func (d *decoder) node(name string) *Node {
	tag := d.Byte()
	if tag == 0 {
		return nil
	}
	if len(d.nodes) == 0 {
		d.nodes = make([]Node, d.slab())
	}
	node := &d.nodes[0]
	d.nodes = d.nodes[1:]
	node.Name, node.Kind, node.Class = name, Kind(tag&tagKind), pack.Class(tag>>tagClassShift&3)
	node.Flags = Flags(d.Byte())
	if node.Kind == 0 || node.Class > pack.State || tag >= 2*tagWhole || node.Flags&^allFlags != 0 {
		d.Failf("%s has an unknown kind, class or flag", wire.Path(d.path))
	}
	node.Mode = KeptMode(node.Kind, uint32(d.Uint(0o7777)))
	d.mtime += d.Int()
	node.MTime = d.mtime
	if tag&tagGitID != 0 {
		d.Fill(node.GitID[:])
		node.Lines = uint32(d.Uint(1<<32 - 1))
	}
	if tag&tagLink != 0 {
		node.Link = d.Uint64()
	}
	switch node.Kind {
	case Symlink:
		node.Target = string(d.Bytes(MaxTarget))
		if node.Size = int64(len(node.Target)); node.Size == 0 || strings.IndexByte(node.Target, 0) >= 0 {
			d.Failf("symlink %s has an impossible target", wire.Path(d.path))
		}
	case File:
		node.Size = int64(d.Uint(MaxFileSize))
		d.Fill(node.Hash[:])
		if tag&tagWhole != 0 {
			d.whole(node)
		} else if d.form != Bare {
			d.chunks(node)
		}
		if d.form != Bare && len(node.Pieces) == 0 && node.Hash != emptyHash || len(node.Pieces) == 1 && !node.Pieces[0].IsHole() && node.Pieces[0].Hash != node.Hash {
			d.Failf("the pieces of %s do not add up to its hash", wire.Path(d.path))
		}
	}
	if d.form != Stored {
		d.stamp.Inode += uint64(d.Int())
		d.stamp.CTime += d.Int()
		d.stamp.Rest = d.Uint64()
		node.Stamp = d.stamp
	}
	return node
}

func (d *decoder) whole(node *Node) {
	if len(d.ones) == 0 {
		d.ones = make([]pack.Piece, d.slab())
	}
	node.Pieces, d.ones = d.ones[:1:1], d.ones[1:]
	piece := &node.Pieces[0]
	piece.Hash, piece.Size = node.Hash, uint32(node.Size)
	if d.pieces.Read(d.Decoder, piece, true); int64(piece.Size) != node.Size {
		d.Failf("the pieces of %s do not add up to its size", wire.Path(d.path))
	}
}

func (d *decoder) chunks(node *Node) {
	var previous []pack.Piece
	if old := d.old.Find(d.path); old != nil {
		previous = old.Pieces
	}
	size := int64(0)
	for size < node.Size && len(node.Pieces) <= MaxPieces && d.Err() == nil {
		from := len(node.Pieces)
		if run := d.Uint(uint64(len(previous))); run > 0 {
			start := d.Uint(uint64(len(previous)) - run)
			node.Pieces = append(node.Pieces, previous[start:start+run]...)
		} else {
			node.Pieces = append(node.Pieces, pack.Piece{})
			d.pieces.Read(d.Decoder, &node.Pieces[from], false)
		}
		for _, piece := range node.Pieces[from:] {
			size += int64(piece.Size)
		}
	}
	if size != node.Size || len(node.Pieces) > MaxPieces {
		d.Failf("the pieces of %s do not add up to its size", wire.Path(d.path))
	}
}
