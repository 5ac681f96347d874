package mirror

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

const (
	config = `[core]
	repositoryformatversion = 0
	bare = true
	fsync = none
[gc]
	auto = 0
[uploadpack]
	allowFilter = true
	allowAnySHA1InWant = true
`
	// window is how many checkpoints are fetched together, and batchBytes how much content.
	window     = 64
	batchBytes = 16 << 20
	// mostObjects bounds what one pack makes this process remember.
	mostObjects = 200_000
)

// progress is how far a repository has been built.
type progress struct {
	Last        uint64  `json:"last"`
	LastID      wire.ID `json:"last_id"`
	Checkpoints uint64  `json:"checkpoints"`
	// Entry is that of the last checkpoint, all of whose view the repository has.
	Entry uint64                `json:"entry"`
	Tags  map[string]wire.GitID `json:"tags"`
}

func (r Repo) path(parts ...string) string {
	return filepath.Join(append([]string{string(r)}, parts...)...)
}

func (r Repo) write(name string, content []byte) error {
	if err := os.WriteFile(r.path(name+".new"), content, 0o644); err != nil {
		return err
	}
	return os.Rename(r.path(name+".new"), r.path(name))
}

func (r Repo) create() error {
	for _, dir := range []string{"objects/pack", "refs", "cairn/lfs"} {
		if err := os.MkdirAll(r.path(dir), 0o755); err != nil {
			return err
		}
	}
	return errors.Join(r.write("config", []byte(config)), r.write("HEAD", []byte("ref: refs/heads/main\n")))
}

func (r Repo) progress() (built progress, err error) {
	data, err := os.ReadFile(r.path("cairn", "built"))
	if err == nil {
		err = json.Unmarshal(data, &built)
	}
	return built, err
}

// Current reports whether the repository has been built to a state, or past it.
func (r Repo) Current(state wslog.State) bool {
	built, err := r.progress()
	return err == nil && (built.Last > state.Last || built.Last == state.Last && built.LastID == state.LastID)
}

// Build brings the repository up to a state, and creates it if need be. One caller at a time may build.
func (r Repo) Build(ctx context.Context, log *wslog.Log, state wslog.State) error {
	if r.Current(state) {
		return nil
	}
	built, err := r.progress()
	if err != nil {
		if built, err = (progress{}), r.create(); err != nil {
			return err
		}
	}
	if err := log.Confirm(ctx, wslog.State{Last: built.Last, LastID: built.LastID}); err != nil {
		return err
	}
	log.See(state)
	log.Walking()
	b := &builder{ctx: ctx, log: log, repo: r}
	if b.packfile, err = newPackfile(r.git(ctx)); err != nil {
		return err
	}
	defer b.file.Close()
	if err := b.checkpoints(state, &built); err != nil {
		return err
	}
	if err := b.refs(state, &built); err != nil {
		return err
	}
	built.Last, built.LastID, built.Checkpoints = state.Last, state.LastID, state.Checkpoints
	data, err := json.Marshal(built)
	if err != nil {
		return err
	}
	return r.write("cairn/built", data)
}

type builder struct {
	*packfile
	ctx  context.Context
	log  *wslog.Log
	repo Repo

	held  wslog.Held      // the last listing whose view was written
	blobs []*listing.Node // yet to be fetched
	packs [][]pack.Piece  // the same, of imported commits
	bytes int64
}

func (b *builder) checkpoints(state wslog.State, built *progress) error {
	if built.Checkpoints == state.Checkpoints {
		return nil
	}
	if b.held.Entry = built.Entry; built.Entry != 0 {
		var err error
		if _, b.held.Tree, err = b.log.Tree(b.ctx, built.Entry, wslog.Held{}); err != nil {
			return err
		}
	}
	for first := built.Checkpoints + 1; first <= state.Checkpoints; first += window {
		rows, err := b.log.History(b.ctx, state, first, first+window-1)
		if err != nil {
			return err
		}
		var fetching errgroup.Group
		for _, row := range rows {
			fetching.Go(func() error {
				_, err := b.log.Entry(b.ctx, row.Entry)
				return err
			})
		}
		if err := fetching.Wait(); err != nil {
			return err
		}
		for _, row := range rows {
			if err := b.checkpoint(row); err != nil {
				return fmt.Errorf("checkpoint %d: %w", row.Number, err)
			}
		}
		if err = b.fetchBlobs(); err == nil && len(b.has) > mostObjects {
			err = b.flush()
		}
		if err != nil {
			return err
		}
		b.log.Forget()
	}
	built.Entry = b.held.Entry
	return nil
}

func (b *builder) checkpoint(row wslog.Checkpoint) error {
	_, tree, err := b.log.Tree(b.ctx, row.Entry, b.held)
	if err == nil {
		err = b.tree(b.held.Tree, tree, row.Tree)
	}
	if err != nil {
		return err
	}
	b.held = wslog.Held{Entry: row.Entry, Tree: tree}
	entry, err := b.log.Entry(b.ctx, row.Entry)
	if err != nil {
		return err
	}
	for _, large := range entry.Save.Large {
		if err := b.repo.noteKept(large); err != nil {
			return err
		}
	}
	switch {
	case len(entry.Save.Pushed) > 0 && entry.Import != nil && sizeOf(entry.Save.Pushed) <= batchBytes:
		b.packs = append(b.packs, entry.Save.Pushed)
		return b.await(sizeOf(entry.Save.Pushed))
	case len(entry.Save.Pushed) > 0:
		return b.pushed(entry.Save.Pushed)
	case entry.Save.Commit == "":
		return nil
	case !strings.HasPrefix(entry.Save.Commit, "tree "+row.Tree.String()+"\n"):
		return wire.Corruptf("its commit is not of its source")
	}
	return b.add("commit", []byte(entry.Save.Commit), row.Commit)
}

func (b *builder) pushed(pieces []pack.Piece) error {
	if err := cmp.Or(b.fetchBlobs(), b.flush()); err != nil {
		return err
	}
	stream, fetched := io.Pipe()
	copied := make(chan error, 1)
	go func() {
		err := b.log.Copy(b.ctx, fetched, pieces)
		fetched.CloseWithError(err)
		copied <- err
	}()
	err := b.take(stream)
	_ = stream.Close()
	if failure := <-copied; failure != nil && !errors.Is(failure, io.ErrClosedPipe) {
		return failure
	}
	return err
}

// tree writes the objects of a directory that the one written before lacks.
func (b *builder) tree(old, now *listing.Node, id wire.GitID) error {
	content, attributes, err := gitview.Tree(now, func(file *listing.Node) ([]byte, error) { return b.log.Reader.Load(b.ctx, file.Pieces) })
	if err == nil && attributes != nil {
		err = b.add("blob", attributes, wire.GitID{})
	}
	if err = cmp.Or(err, b.add("tree", content, id)); err != nil {
		return err
	}
	for before, after := range listing.Pairs(old, now) {
		if !gitview.Shows(before) || before.GitID == (wire.GitID{}) {
			before = nil
		}
		switch {
		case !gitview.Shows(after) || after.GitID == (wire.GitID{}) || before != nil && before.GitID == after.GitID && before.Flags == after.Flags:
		case after.IsDir():
			err = b.tree(before, after, after.GitID)
		case after.Kind == listing.Symlink:
			err = b.add("blob", []byte(after.Target), after.GitID)
		case after.Flags&listing.Pointer != 0:
			err = cmp.Or(b.add("blob", gitview.Pointer(after), after.GitID), b.repo.noteLarge(after))
		case after.Size > batchBytes:
			err = b.stream("blob", after.GitID, after.Size, func(w io.Writer) error { return b.log.Copy(b.ctx, w, after.Pieces) })
		case !b.has[after.GitID]:
			b.blobs = append(b.blobs, after)
			err = b.await(after.Size)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func sizeOf(pieces []pack.Piece) (size int64) {
	for _, piece := range pieces {
		size += int64(piece.Size)
	}
	return size
}

// await counts content that is yet to be fetched, and fetches it once there is enough.
func (b *builder) await(size int64) error {
	if b.bytes += size; b.bytes > batchBytes {
		return b.fetchBlobs()
	}
	return nil
}

func (b *builder) fetchBlobs() error {
	var pieces []pack.Piece
	for _, file := range b.blobs {
		pieces = append(pieces, file.Pieces...)
	}
	content, err := b.log.Reader.Load(b.ctx, append(pieces, slices.Concat(b.packs...)...))
	for i := 0; i < len(b.blobs) && err == nil; i++ {
		file := b.blobs[i]
		blob := content[:file.Size]
		if gitview.AddsTo(file) {
			blob = gitview.Attributes(blob)
		}
		err, content = b.add("blob", blob, file.GitID), content[file.Size:]
	}
	for i := 0; i < len(b.packs) && err == nil; i++ {
		size := sizeOf(b.packs[i])
		err, content = b.addPack(content[:size]), content[size:]
	}
	b.blobs, b.packs, b.bytes = b.blobs[:0], b.packs[:0], 0
	return err
}
