package pack

import (
	"context"
	"crypto/sha256"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

const (
	blockTarget = 1 << 20
	// textTarget is for source text, of which a diff or a rollback needs a file here and there.
	textTarget = 256 << 10
	// packTarget keeps a pack to one plain PUT, and to one range of a cold start.
	packTarget = 8 << 20
	// MaxInline is the most that one Writer leaves for a log entry to carry.
	MaxInline = 1 << 20
	// uploads bounds the packs in flight, and with them the memory.
	uploads = 3
)

// Pack is a finished pack. Data is valid only until Upload returns.
type Pack struct {
	ID     wire.ID
	Class  Class
	Data   []byte
	Pieces []Piece
}

// Upload puts a pack where it is safe.
type Upload func(ctx context.Context, p Pack) error

// Writer turns pieces into blocks and packs, compressing and uploading in the
// background. Put hands out a piece at once, but its Block is filled in only
// when Close returns.
type Writer struct {
	// Tight, if set before the first Put, takes about three times as long to save a tenth of the bytes.
	Tight bool

	ctx      context.Context
	cancel   context.CancelCauseFunc
	upload   Upload
	cache    *Cache
	compress errgroup.Group
	send     errgroup.Group
	blocks   buffers
	packs    buffers
	// adding is held until a full pack is on its way, or each worker would fill one behind a slow store.
	adding sync.Mutex
	open   [Meta + 1]openPack

	mu      sync.Mutex
	known   [Meta + 1]map[wire.Hash]*Piece
	avoided map[*Block]bool
	lanes   []*Lane
}

type openPack struct {
	data   []byte
	blocks []*Block
	pieces []Piece
}

// NewWriter returns a Writer, which must be closed or aborted. The cache may be nil.
func NewWriter(ctx context.Context, upload Upload, cache *Cache) *Writer {
	w := &Writer{upload: upload, cache: cache}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.compress.SetLimit(Workers())
	w.send.SetLimit(uploads)
	for class := range w.known {
		w.known[class] = map[wire.Hash]*Piece{}
	}
	return w
}

// Know tells the writer of stored pieces that it may hand out instead of
// storing their bytes again. It keeps the slice.
func (w *Writer) Know(class Class, pieces []Piece) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range pieces {
		if !pieces[i].IsHole() {
			w.known[class][pieces[i].Hash] = &pieces[i]
		}
	}
}

// Avoid makes the writer store pieces again that it knows only in these blocks.
func (w *Writer) Avoid(blocks map[*Block]bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.avoided = blocks
}

// Lane collects one goroutine's pieces, so that neighbours share a block.
type Lane struct {
	w    *Writer
	open [Meta + 1][2]openBlock // by class, and by whether it is for the cache
}

type openBlock struct {
	place   *Block
	content []byte
	pieces  []Piece
}

// Lane returns a new lane, for use by one goroutine at a time.
func (w *Writer) Lane() *Lane {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lanes = append(w.lanes, &Lane{w: w})
	return w.lanes[len(w.lanes)-1]
}

// Put stores content that has the given hash, unless it is known already. With
// cached, its block also goes to the local cache.
func (l *Lane) Put(class Class, cached bool, hash wire.Hash, content []byte) (Piece, error) {
	open, target := &l.open[class][0], blockTarget
	if cached {
		open, target = &l.open[class][1], textTarget
	}
	if len(open.content)+len(content) > target {
		l.flush(class, cached, open)
	}
	if open.place == nil {
		*open = openBlock{place: new(Block), content: l.w.blocks.get()}
	}
	l.w.mu.Lock()
	piece, known := l.w.known[class][hash]
	if known = known && !l.w.avoided[piece.Block]; !known {
		piece = &Piece{Hash: hash, Block: open.place, Offset: uint32(len(open.content)), Size: uint32(len(content))}
		l.w.known[class][hash] = piece
	}
	l.w.mu.Unlock()
	if !known {
		open.content = append(roomFor(open.content, len(content), blockTarget), content...)
		open.pieces = append(open.pieces, *piece)
	}
	return *piece, context.Cause(l.w.ctx)
}

// Flush ends the lane's open blocks.
func (l *Lane) Flush() {
	for class := range l.open {
		l.flush(Class(class), false, &l.open[class][0])
		l.flush(Class(class), true, &l.open[class][1])
	}
}

func (l *Lane) flush(class Class, cached bool, open *openBlock) {
	if len(open.pieces) == 0 {
		return
	}
	w, block := l.w, *open
	*open = openBlock{}
	w.compress.Go(func() error {
		compressor := encoder
		if w.Tight {
			compressor = tightEncoder
		}
		frame := appendFrame(compressor(), slices.Grow(w.blocks.get(), len(block.content)+frameHeader), block.content)
		block.place.Length, block.place.Size, block.place.Hash = uint32(len(frame)), uint32(len(block.content)), sha256.Sum256(frame)
		if cached {
			w.cache.Put(block.place, frame)
		}
		w.add(class, block, frame)
		w.blocks.put(block.content)
		w.blocks.put(frame)
		return nil
	})
}

// add appends a frame to its class's pack, and sends the pack once it is full.
func (w *Writer) add(class Class, block openBlock, frame []byte) {
	w.adding.Lock()
	defer w.adding.Unlock()
	open := &w.open[class]
	if open.data == nil {
		open.data = append(w.packs.get(), make([]byte, packHeader)...)
	}
	block.place.Offset = int64(len(open.data))
	open.data = append(roomFor(open.data, len(frame), packTarget+blockTarget+frameHeader), frame...)
	open.blocks = append(open.blocks, block.place)
	open.pieces = append(open.pieces, block.pieces...)
	if len(open.data) >= packTarget {
		w.seal(class, *open)
		*open = openPack{}
	}
}

func (w *Writer) seal(class Class, full openPack) {
	if full.data == nil {
		return
	}
	id := wire.NewID()
	putHeader(full.data, class, id)
	for _, block := range full.blocks {
		block.Pack = id
	}
	w.send.Go(func() error {
		if w.ctx.Err() != nil {
			return nil
		}
		if err := w.upload(w.ctx, Pack{ID: id, Class: class, Data: full.data, Pieces: full.pieces}); err != nil {
			w.cancel(err)
		}
		w.packs.put(full.data)
		return nil
	})
}

// Close waits until every pack is uploaded. What is left over, if it is small,
// is returned instead: the caller must put it at that offset of that log entry.
// With entry zero, all goes in packs.
func (w *Writer) Close(entry uint64, offset int) (inline []byte, err error) {
	defer w.Abort()
	for _, lane := range w.lanes {
		lane.Flush()
	}
	_ = w.compress.Wait() // failures go through cancel
	for class, open := range w.open {
		if open.data == nil || entry == 0 || len(inline)+len(open.data) > MaxInline {
			w.seal(Class(class), open)
			continue
		}
		for _, block := range open.blocks {
			block.Entry = entry
			block.Offset += int64(offset + len(inline) - packHeader)
		}
		inline = append(inline, open.data[packHeader:]...)
	}
	_ = w.send.Wait()
	return inline, context.Cause(w.ctx)
}

// Abort stops the background work. It does nothing after Close.
func (w *Writer) Abort() {
	w.cancel(nil)
	_ = w.compress.Wait()
	_ = w.send.Wait()
}
