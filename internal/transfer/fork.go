// Package transfer copies history: one save to a new workspace, or all of a
// workspace to another store.
package transfer

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/compare"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// ErrExists means that the destination has a history of its own.
var ErrExists = errors.New("the workspace exists already")

// copies is how many packs the store is asked to copy at once.
const copies = 32

// Fork describes a new workspace that starts from a save of another.
type Fork struct {
	From, To  *wslog.Log // in one store
	Settings  wslog.Settings
	Platform  wslog.Platform
	Tree      *listing.Node
	WithState bool
	Message   string
	Author    gitview.Author
}

// Run makes the workspace, and returns its first checkpoint.
//
// Packs are copied inside the store. Only content that lies in log entries or
// archives, beside that of other classes, passes through here; and source, if any was withdrawn.
func (f Fork) Run(ctx context.Context) (wslog.Checkpoint, error) {
	if entries, err := f.To.List(ctx, 0, 1); err != nil || len(entries) > 0 {
		return wslog.Checkpoint{}, errors.Join(err, exists(len(entries) > 0))
	}
	moving := map[*listing.Node]bool{}
	packs := map[wire.ID]bool{}
	tree := listing.Rewrite(f.Tree, func(node *listing.Node) *listing.Node {
		if node.Class == pack.State && !f.WithState {
			return nil
		}
		if node.IsDir() { // its git id is about to be set
			return new(*node)
		}
		for _, piece := range node.Pieces {
			if f.passesThrough(node, piece) {
				node = new(*node)
				node.Pieces, moving[node] = slices.Clone(node.Pieces), true
				break
			}
		}
		for _, piece := range node.Pieces {
			if !piece.IsHole() && !f.passesThrough(node, piece) {
				packs[piece.Block.Pack] = true
			}
		}
		return node
	})
	p := &wslog.Proposal{ID: wire.NewID(), Intent: wslog.AsCheckpoint, Platform: f.Platform, Tree: tree, Settings: f.settingsFor(tree)}
	if err := f.describe(ctx, p); err != nil {
		return wslog.Checkpoint{}, err
	}
	group, copying := errgroup.WithContext(ctx)
	group.SetLimit(copies)
	group.Go(func() (err error) {
		p.Inline, err = f.storeAgain(copying, moving)
		return err
	})
	for id := range packs {
		object := pack.Object{Pack: id}
		group.Go(func() error {
			return f.From.Damaged(object, f.From.Store.Copy(copying, object.Name(f.From.Workspace), object.Name(f.To.Workspace)))
		})
	}
	if err := group.Wait(); err != nil {
		return wslog.Checkpoint{}, err
	}
	p.Added = stored(tree)
	entry, err := f.To.Append(ctx, wslog.State{}, wslog.Version{}, nil, p)
	if err != nil {
		return wslog.Checkpoint{}, errors.Join(err, exists(errors.Is(err, wslog.ErrLost)))
	}
	return *entry.Save.Checkpoint, nil
}

// stored returns the bytes of the blocks that a tree names.
func stored(tree *listing.Node) (bytes int64) {
	counted := map[pack.Block]bool{}
	for node := range tree.Nodes() {
		for _, piece := range node.Pieces {
			if !piece.IsHole() && !counted[*piece.Block] {
				counted[*piece.Block], bytes = true, bytes+int64(piece.Block.Length)
			}
		}
	}
	return bytes
}

func exists(does bool) error {
	if does {
		return ErrExists
	}
	return nil
}

func (f Fork) passesThrough(node *listing.Node, piece pack.Piece) bool {
	return !piece.IsHole() && (piece.Block.Entry != 0 || piece.Block.Layer != 0 || node.Class == pack.Source && f.Settings.Withdrawn)
}

// settingsFor leaves out the names of released files that the fork does not get.
func (f Fork) settingsFor(tree *listing.Node) wslog.Settings {
	return wslog.Settings{LFSThreshold: f.Settings.LFSThreshold, Purged: f.Settings.Purged, Released: slices.DeleteFunc(slices.Clone(f.Settings.Released), func(path wire.Path) bool {
		node := tree.Find(string(path))
		return node == nil || node.Class != pack.Source
	})}
}

func (f Fork) describe(ctx context.Context, p *wslog.Proposal) (err error) {
	row := &p.Checkpoint
	*row = wslog.Checkpoint{View: gitview.Version, Message: f.Message, Author: f.Author.String(), Time: time.Now().UTC().Truncate(time.Millisecond)}
	row.Size = row.Size.After(nil, p.Tree)
	row.Tree, err = gitview.Hash(nil, p.Tree, func(file *listing.Node) ([]byte, error) { return f.From.Reader.Load(ctx, file.Pieces) })
	for _, file := range compare.Files(ctx, compare.Options{New: p.Tree, AsView: true}) {
		added, _, _, _ := file.Stat() // a new file's lines are known without reading it
		row.FilesChanged, row.Additions = row.FilesChanged+1, row.Additions+added
	}
	commit := gitview.Commit(row.Tree, nil, f.Author, row.Time, row.Message)
	row.Commit, p.Commit = gitview.ObjectID("commit", commit), string(commit)
	return err
}

// storeAgain gives the pieces that pass through a place in the new workspace.
func (f Fork) storeAgain(ctx context.Context, nodes map[*listing.Node]bool) (inline []byte, err error) {
	var moves []pack.Move
	for node := range nodes {
		for i, piece := range node.Pieces {
			if f.passesThrough(node, piece) {
				moves = append(moves, pack.Move{Piece: &node.Pieces[i], Class: node.Class})
			}
		}
	}
	writer := pack.NewWriter(ctx, f.To.Upload, nil)
	defer writer.Abort()
	if err := f.From.Repack(ctx, writer, moves); err != nil {
		return nil, err
	}
	return writer.Close(1, wslog.HeaderSize)
}
