package fill

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// readAhead is how many blocks of a large file are fetched together.
const readAhead = 16

var (
	// errInCompany means that a block was asked for with others, and one of them failed.
	errInCompany = errors.New("the blocks were not all fetched")
	errPurged    = errors.New("the file has been purged")
)

// source gives a mount its content: from the stage where that has it, or else from the store.
type source struct {
	*directory
	patience time.Duration
}

// Open implements lazyfs.Source.
func (s source) Open(ctx context.Context, path string) (fsys.File, error) {
	s.noteUse(listing.Join(s.path, path))
	listed := s.listed.Find(path)
	if file := s.openStaged(path, listed); file >= 0 {
		return file, nil
	}
	return -1, s.ReadAt(ctx, path, make([]byte, min(listed.Size, 1)), 0)
}

func (s source) openStaged(path string, listed *listing.Node) fsys.File {
	stage, err := fsys.OpenRoot(s.stagePath())
	if err != nil {
		return -1
	}
	defer stage.Close()
	cursor := fsys.NewCursor(stage)
	defer cursor.Close()
	file, err := cursor.Open(listing.Join(s.name, path))
	if err != nil {
		return -1
	}
	if info, err := file.Stat(); err != nil || !info.IsFile() || !isWhole(info.Size, info.MTime, listed) {
		_ = file.Close()
		return -1
	}
	return file
}

// AwaitWrites implements lazyfs.Source.
func (s source) AwaitWrites(ctx context.Context) error { return s.Wait(ctx) }

// ReadAt implements lazyfs.Source.
func (s source) ReadAt(ctx context.Context, path string, into []byte, offset int64) error {
	ctx, cancel := context.WithTimeout(ctx, s.patience)
	defer cancel()
	for ahead := readAhead; ; ahead = 1 {
		placed := s.placed.Load()
		file := placed.Find(s.path).Find(path)
		if file == nil {
			return errPurged
		}
		err := s.read(ctx, file.Pieces, into, offset, ahead)
		if _, damaged := errors.AsType[*pack.Damage](err); damaged {
			err = s.relist(ctx, placed, err)
		} else if err == nil {
			return nil
		}
		switch {
		case ctx.Err() != nil, s.life.Err() != nil:
			return errors.Join(err, ctx.Err(), s.life.Err())
		case pack.IsOutage(err):
			time.Sleep(100 * time.Millisecond)
		case err != nil && !errors.Is(err, errInCompany):
			return err
		}
	}
}

func (f *Fill) read(ctx context.Context, pieces []pack.Piece, into []byte, offset int64, ahead int) error {
	for i := 0; len(into) > 0; i++ {
		piece := &pieces[i]
		if offset >= int64(piece.Size) {
			offset -= int64(piece.Size)
			continue
		}
		part := into[:min(int64(len(into)), int64(piece.Size)-offset)]
		if clear(part); !piece.IsHole() {
			content, err := f.blocks.get(ctx, blocksOf(nil, pieces[i:], ahead))
			if err != nil {
				return err
			}
			if !piece.Fits(content) {
				return wire.Corruptf("a piece lies outside its block")
			}
			copy(part, content[int64(piece.Offset)+offset:])
		}
		into, offset = into[len(part):], 0
	}
	return nil
}

// blocksOf adds the first blocks of some pieces to others that lack them.
func blocksOf(blocks []pack.Block, pieces []pack.Piece, most int) []pack.Block {
	most += len(blocks)
	for i := 0; i < len(pieces) && len(blocks) < most; i++ {
		if block := pieces[i].Block; !pieces[i].IsHole() && (i == 0 || block != pieces[i-1].Block) && !slices.Contains(blocks, *block) {
			blocks = append(blocks, *block)
		}
	}
	return blocks
}
