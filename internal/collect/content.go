package collect

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/progress"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

const (
	// mostWaste is the share of dead bytes that the packs which stay may hold between them.
	mostWaste = 0.02
	// window is how much content is held at once while it moves.
	window = 8 << 20
)

// content is the pieces that history keeps, and what becomes of each.
type content struct {
	c      *collector
	writer *pack.Writer
	lane   *pack.Lane
	blocks map[pack.Block]*block
	seen   map[pack.Object]bool
	fresh  []*use // not yet moved, if they are to be
	// stays has each object that the plan decided on.
	stays map[pack.Object]bool
}

// block is the pieces in use of one block.
type block struct {
	uses map[spot]*use
	size int64
}

// spot tells apart two claims on one place: they are one piece only if they agree in all.
type spot struct {
	hash         wire.Hash
	offset, size uint32
	class        pack.Class
}

// use is a piece that is kept. Its place changes when it moves.
type use struct {
	pack.Piece
	class pack.Class
	path  string // the first that had it
	head  bool   // a cold start reads it
}

// stored returns its share of its block's bytes in the store.
func (u *use) stored() int64 {
	if u.Block.Size == 0 {
		return min(int64(u.Size), int64(u.Block.Length))
	}
	return int64(u.Block.Length) * int64(min(u.Size, u.Block.Size)) / int64(u.Block.Size)
}

func newContent(ctx context.Context, c *collector) *content {
	n := &content{c: c, blocks: map[pack.Block]*block{}, seen: map[pack.Object]bool{}, stays: map[pack.Object]bool{}}
	n.open(ctx)
	return n
}

func (n *content) open(ctx context.Context) {
	upload := n.c.log.Upload
	if n.c.DryRun {
		upload = func(context.Context, pack.Pack) error { return nil }
	}
	n.writer = pack.NewWriter(ctx, upload, nil)
	n.writer.Tight = true
	n.lane = n.writer.Lane()
}

func (n *content) close() { n.writer.Abort() }

func (n *content) find(piece pack.Piece, class pack.Class) *use {
	if b := n.blocks[*piece.Block]; b != nil {
		return b.uses[spot{piece.Hash, piece.Offset, piece.Size, class}]
	}
	return nil
}

// use notes pieces that are kept.
func (n *content) use(pieces []pack.Piece, class pack.Class, path string) {
	for _, piece := range pieces {
		if piece.IsHole() || n.find(piece, class) != nil {
			continue
		}
		b, u := n.blocks[*piece.Block], &use{Piece: piece, class: class, path: path}
		if b == nil {
			b = &block{uses: map[spot]*use{}}
			n.blocks[*piece.Block] = b
		}
		b.uses[spot{piece.Hash, piece.Offset, piece.Size, class}], b.size = u, b.size+int64(piece.Size)
		n.fresh = append(n.fresh, u)
	}
}

func (n *content) markHead(tree *listing.Node) {
	for node := range tree.Nodes() {
		for _, piece := range node.Pieces {
			if !piece.IsHole() {
				n.find(piece, node.Class).head = true
			}
		}
	}
}

// plan decides which packs stay as they are. All other content moves.
func (n *content) plan(ctx context.Context) error {
	live := pack.Spread{}
	for place, b := range n.blocks {
		if place.Entry == 0 && place.Layer == 0 {
			live[place.Object] += int64(place.Length) * min(b.size, int64(place.Size)) / max(int64(place.Size), 1)
		}
	}
	retired, waste := n.c.index.Retires(), map[pack.Object]int64{}
	var allLive, allWaste int64
	for object, bytes := range live {
		stored, there := n.c.shelves.objects[object.Below()]
		waste[object] = stored.Size - pack.Overhead - bytes
		n.stays[object] = there && !retired[object.Below()] && waste[object] < bytes && !n.c.Heal.distrusts(object) && (n.c.Purge == nil || waste[object] == 0)
		if allLive += bytes; n.stays[object] {
			allWaste += waste[object]
		}
	}
	share := func(object pack.Object) float64 { return float64(waste[object]) / float64(live[object]+1) }
	for _, object := range slices.SortedFunc(maps.Keys(live), func(a, b pack.Object) int { return cmp.Compare(share(b), share(a)) }) {
		if n.stays[object] && float64(allWaste) > mostWaste*float64(allLive) {
			n.stays[object], allWaste = false, allWaste-waste[object]
		}
	}
	n.gather()
	return ctx.Err()
}

// gather lets the smallest packs of each class move too, so that their number stays low.
func (n *content) gather() {
	var spreads [pack.Meta + 1]pack.Spread
	for _, u := range n.fresh {
		if spreads[u.class] == nil {
			spreads[u.class] = pack.Spread{}
		}
		object := u.Block.Object
		if !n.stays[object] {
			object = pack.Object{} // what moves will lie together
		}
		spreads[u.class][object] += u.stored()
	}
	for _, spread := range spreads {
		for object := range spread.Scattered() {
			n.stays[object] = false
		}
	}
}

// moves reports whether content leaves an object. The plan knows nothing of a pack that came after it.
func (n *content) moves(object pack.Object) bool {
	stays, planned := n.stays[object]
	return !stays && (planned || object.Entry != 0 || object.Layer != 0 || n.c.Purge != nil)
}

// move stores again the fresh pieces that cannot stay. The head's lie together, for a cold
// start. The others follow by path, where the versions of a file compress each other.
func (n *content) move(ctx context.Context) error {
	moving := slices.DeleteFunc(n.fresh, func(u *use) bool { return !n.moves(u.Block.Object) })
	n.fresh = nil
	rank := func(u *use) int {
		if u.head {
			return 2 * int(u.class)
		}
		return 2*int(u.class) + 1
	}
	slices.SortStableFunc(moving, func(a, b *use) int { return cmp.Or(rank(a)-rank(b), listing.Compare(a.path, b.path)) })
	for _, u := range moving {
		n.c.Progress.Expect(progress.Repacking, 1, int64(u.Size))
	}
	for len(moving) > 0 {
		count, size := 1, moving[0].Size
		for ; count < len(moving) && size < window && rank(moving[count]) == rank(moving[0]); count++ {
			size += moving[count].Size
		}
		if err := n.copy(ctx, moving[:count]); err != nil {
			return err
		}
		if count == len(moving) || rank(moving[count]) != rank(moving[0]) {
			n.lane.Flush()
		}
		moving = moving[count:]
	}
	_, err := n.writer.Close(0, 0)
	n.open(ctx)
	return err
}

func (n *content) copy(ctx context.Context, uses []*use) error {
	pieces := make([]pack.Piece, len(uses))
	for i, u := range uses {
		pieces[i] = u.Piece
	}
	contents, err := n.load(ctx, pieces)
	if err == nil && n.c.Heal != nil {
		err = n.mend(ctx, pieces, contents)
	}
	if err != nil {
		return err
	}
	for i, u := range uses {
		n.c.Progress.Add(1, int64(u.Size))
		if name := u.Block.Name(n.c.log.Workspace); contents[i] == nil {
			if !slices.Contains(n.c.report.Unread, name) {
				n.c.report.Unread = append(n.c.report.Unread, name)
			}
			continue
		}
		n.c.report.Repacked += u.stored()
		if u.Piece, err = n.lane.Put(u.class, false, u.Hash, contents[i]); err != nil {
			return err
		}
	}
	return nil
}

// load returns the content of each piece, or nil where it is damaged.
func (n *content) load(ctx context.Context, pieces []pack.Piece) ([][]byte, error) {
	contents := make([][]byte, len(pieces))
	return contents, n.c.log.Salvage(ctx, pieces, func(i int, content []byte) { contents[i] = slices.Clone(content) })
}
