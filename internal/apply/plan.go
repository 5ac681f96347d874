package apply

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// item is a path of the listing, and where it is written.
type item struct {
	node     *listing.Node
	path, at string
}

// exchange replaces what is at a path. Either side may be missing.
type exchange struct {
	item               // at is the staging name
	old  *listing.Node // what must be there
}

// hardLink gives one more name to a file.
type hardLink struct {
	item
	to item
}

// linkGroup is what the names of one file have in common.
type linkGroup struct {
	link  uint64
	hash  wire.Hash
	mode  uint16
	mtime int64
}

// anchor is the name that a group's other names are linked to.
type anchor struct {
	item
	onDisk uint64 // its link number, if it is there already and has one
}

// use is one piece of one file.
type use struct {
	file   *item
	piece  *pack.Piece
	offset int64
}

// plan is the difference between two listings, as lists of work.
type plan struct {
	inPlace bool
	copying bool
	token   string // makes this run's staging names its own
	names   int
	root    fsys.Dir
	// stage is where the directory that is being compared has its new paths staged.
	stage string
	// unlockFirst is set if a read-only directory is written to before the swap.
	unlockFirst bool
	result      Result
	err         error // why the plan must not be carried out

	unlock       []item   // directories that are there and must be made writable
	newDirs      [][]item // by depth
	dirs         [][]item // by depth: all whose mode or time must be set at the end
	blanks       []*item  // what takes no content: symlinks, empty files, and the shells of large ones
	large        []*item
	copies       []*item
	wants        pack.Wants[use]
	links        []hardLink
	exchanges    []exchange
	adjusted     []exchange // the same content with another mode or time
	staleIndexes []string

	linked  []item // files to write that have other names
	anchors map[linkGroup]anchor
	claimed map[uint64]bool // the link numbers, on disk, of files that stay
}

func newPlan(options Options) *plan {
	p := &plan{inPlace: options.InPlace, unlockFirst: options.InPlace, root: options.Root, copying: options.Copy != nil, token: wire.NewID().String()[:12], anchors: map[linkGroup]anchor{}, claimed: map[uint64]bool{}}
	p.compare("", 0, options.From, options.To)
	for _, file := range p.linked {
		if first, found := p.anchors[groupOf(file.node)]; found {
			p.links = append(p.links, hardLink{item: file, to: first.item})
		} else {
			p.anchors[groupOf(file.node)] = anchor{item: file}
			p.writeFile(file)
		}
	}
	return p
}

func groupOf(node *listing.Node) linkGroup {
	return linkGroup{node.Link, node.Hash, node.Mode, node.MTime}
}

func (p *plan) isEmpty() bool {
	return p.result == Result{} && len(p.dirs) == 0 && len(p.exchanges) == 0 && len(p.adjusted) == 0
}

// compare plans a directory that is there and stays. It reports whether any
// name in it comes or goes.
func (p *plan) compare(dir string, depth int, from, to *listing.Node) (touched bool) {
	// The disk may take a name that has yet to go for one that comes.
	inPlace := p.inPlace && !slices.ContainsFunc(from.Entries(), func(old *listing.Node) bool { return to.Child(old.Name) == nil })
	for old, node := range listing.Pairs(from, to) {
		if old != node && !listing.SameContent(old, node) {
			p.noteDatabase(dir, from, to, old, node)
		}
		switch {
		case node == nil:
			path := listing.Join(dir, old.Name)
			p.remove(path, old)
			p.exchanges = append(p.exchanges, exchange{item: item{path: path}, old: old})
			touched = true
		case old.IsDir() && node.IsDir():
			path := listing.Join(dir, node.Name)
			here := item{node: node, path: path, at: path}
			stage := p.stage
			p.chooseStage(path, old)
			inside := p.compare(path, depth+1, old, node)
			if inside {
				p.needWritable(path, old)
				p.unlockFirst = p.unlockFirst || p.stage == path && isReadOnly(old)
				touched = touched || p.stage != path
			}
			p.stage = stage
			if inside || old.Mode != node.Mode || old.MTime != node.MTime {
				p.dirs = addAt(p.dirs, depth, here)
			}
			if old != node {
				node.Stamp = listing.Stamp{} // it would vouch for names that the listing lacks
			}
		case keeps(old, node) && (old == node || !p.copying && !isStored(node) || p.linkedAlike(old, node)):
			p.keep(dir, old, node)
		default:
			path := listing.Join(dir, node.Name)
			p.remove(path, old)
			p.create(item{node: node, path: path, at: path}, depth, old, old != nil || !inPlace)
			touched = true
		}
	}
	return touched
}

// noteDatabase plans for the shared memory of a database that changes. It describes
// the log that goes, and would corrupt the database that comes.
func (p *plan) noteDatabase(dir string, from, to, old, node *listing.Node) {
	if old == nil {
		old = node
	}
	if database := cmp.Or(from.DatabaseFor(old.Name), to.DatabaseFor(old.Name)); database != nil && from.Child(database.Name+listing.SharedMemory) == nil {
		p.staleIndexes = append(p.staleIndexes, listing.Join(dir, database.Name+listing.SharedMemory))
	}
}

// keeps reports whether what is there can stay. A file with other names cannot
// be adjusted, as those may lie outside the tree.
func keeps(old, node *listing.Node) bool {
	return listing.SameContent(old, node) && (old.Link == 0 || old.Mode == node.Mode && old.MTime == node.MTime)
}

// isStored reports whether a file can be written from its pieces. One that a scan
// only hashed cannot: the disk has its only copy.
func isStored(node *listing.Node) bool {
	size := int64(0)
	for _, piece := range node.Pieces {
		size += int64(piece.Size)
	}
	return !node.IsFile() || size == node.Size
}

// linkedAlike reports whether a file shares its inode with just those files kept
// so far that it should share it with.
func (p *plan) linkedAlike(old, node *listing.Node) bool {
	if node.Link != 0 {
		if first, found := p.anchors[groupOf(node)]; found {
			return old.Link != 0 && old.Link == first.onDisk
		}
	}
	return old.Link == 0 || !p.claimed[old.Link]
}

func (p *plan) keep(dir string, old, node *listing.Node) {
	same := old.Mode == node.Mode && old.MTime == node.MTime
	if same && old != node {
		node.Stamp = old.Stamp
	}
	if old.Link != 0 {
		p.claimed[old.Link] = true
	}
	if same && node.Link == 0 {
		return
	}
	path := listing.Join(dir, node.Name)
	here := item{node: node, path: path, at: path}
	if node.Link != 0 {
		p.anchors[groupOf(node)] = anchor{item: here, onDisk: old.Link}
	}
	if !same {
		p.adjusted = append(p.adjusted, exchange{item: here, old: old})
	}
}

// remove counts what goes with a path, and makes its directories writable.
func (p *plan) remove(path string, old *listing.Node) {
	if old != nil && old.Kind != listing.Dir {
		p.result.Removed++
	} else if old != nil {
		p.needWritable(path, old)
		for _, child := range old.Children {
			p.remove(listing.Join(path, child.Name), child)
		}
	}
}

func isReadOnly(dir *listing.Node) bool { return dir.Mode&ownerAll != ownerAll }

// chooseStage leaves a read-only directory's staging to the nearest writable one above,
// if a rename can reach it from there. A kill would leave one that was unlocked so.
func (p *plan) chooseStage(path string, dir *listing.Node) {
	if !p.inPlace && isReadOnly(dir) {
		above, _ := p.root.Stat(cmp.Or(p.stage, "."))
		if here, err := p.root.Stat(path); err == nil && here.Device == above.Device {
			return
		}
	}
	p.stage = path
}

func (p *plan) needWritable(path string, dir *listing.Node) {
	if isReadOnly(dir) {
		p.unlock = append(p.unlock, item{node: dir, path: path})
	}
}

// create plans a new path and all below it. A file of several pieces is always
// staged, so that no half-written one is ever seen under its name.
func (p *plan) create(here item, depth int, old *listing.Node, staged bool) {
	node := here.node
	node.Stamp = listing.Stamp{}
	if staged || isLarge(node) && here.at == here.path && !p.copying {
		dir := p.stage
		if p.inPlace { // its directory may be new
			dir, _ = listing.Split(here.path)
		}
		p.names++
		here.at = listing.Join(dir, fmt.Sprintf("%s%s-%d", classify.StagingPrefix, p.token, p.names))
		p.exchanges = append(p.exchanges, exchange{item: here, old: old})
		if old != nil && old.Kind != listing.Dir && node.Kind != listing.Dir {
			p.result.Removed-- // it is replaced
		}
	}
	if node.Kind != listing.Dir {
		if p.result.Written++; node.IsFile() && node.Link != 0 {
			p.linked = append(p.linked, here)
		} else {
			p.writeFile(here)
		}
		return
	}
	p.newDirs, p.dirs = addAt(p.newDirs, depth, here), addAt(p.dirs, depth, here)
	for _, child := range node.Children {
		below := item{node: child, path: listing.Join(here.path, child.Name)}
		if below.at = below.path; here.at != here.path {
			below.at = listing.Join(here.at, child.Name)
		}
		p.create(below, depth+1, nil, false)
	}
}

// isLarge reports whether a file takes more than one write.
func isLarge(node *listing.Node) bool {
	return len(node.Pieces) > 1 || len(node.Pieces) == 1 && node.Pieces[0].IsHole()
}

func (p *plan) writeFile(file item) {
	if p.copying && file.node.IsFile() {
		p.copies, p.result.Bytes = append(p.copies, &file), p.result.Bytes+file.node.Size
		return
	}
	if !isStored(file.node) {
		p.err = failure("write", file.path, ErrInTheWay)
	}
	if len(file.node.Pieces) == 0 || isLarge(file.node) {
		p.blanks = append(p.blanks, &file)
	}
	if isLarge(file.node) {
		p.large = append(p.large, &file)
	}
	offset := int64(0)
	for i := range file.node.Pieces {
		piece := &file.node.Pieces[i]
		if !piece.IsHole() {
			p.wants.Add(piece.Block, use{file: &file, piece: piece, offset: offset})
			p.result.Bytes += int64(piece.Size)
		}
		offset += int64(piece.Size)
	}
}

// staged returns the staging names.
func (p *plan) staged() (paths []string) {
	for _, e := range p.exchanges {
		if e.node != nil {
			paths = append(paths, e.at)
		}
	}
	return paths
}

func addAt(levels [][]item, depth int, dir item) [][]item {
	for len(levels) <= depth {
		levels = append(levels, nil)
	}
	levels[depth] = append(levels[depth], dir)
	return levels
}
