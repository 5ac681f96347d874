package workdir

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/compare"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/patch"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// maxMissed is how many skipped, and how many unsettled, paths a checkpoint names.
const maxMissed = 1000

// describe gives a proposal its row of history and, if source changed, its commit.
// New content is read with read, if that is set. Merged is a second parent, if any.
func (c *capture) describe(ctx context.Context, p *wslog.Proposal, read func(string, *listing.Node) ([]byte, error), merged wslog.Checkpoint) error {
	last, marked := c.State.LastCheckpoint()
	return c.describeAfter(ctx, p, read, last, marked, merged)
}

// describeAfter is describe for any first parent, whose listing is marked.
func (c *capture) describeAfter(ctx context.Context, p *wslog.Proposal, read func(string, *listing.Node) ([]byte, error), last wslog.Checkpoint, marked *listing.Node, merged wslog.Checkpoint) error {
	if outage, reader := c.down(), c.Log.Reader; outage != nil {
		reader.Store, reader.Archives = unreachable{outage: outage}, nil
		defer func() { reader.Store, reader.Archives = c.Remote, c.Archives.Store }()
	}
	row := wslog.Checkpoint{
		Merged: merged.Number, Commit: last.Commit, View: gitview.Version, Name: c.options.Name, Author: c.options.Author.String(),
		Automatic: c.options.Automatic, Time: time.Now().UTC().Truncate(time.Millisecond), Turn: c.options.Turn, Meta: c.options.Meta,
		Skipped: missed(c.found.Skipped), Unsettled: missed(c.found.Unsettled), Size: last.Size.After(marked, p.Tree),
	}
	defer c.holdInline(p)()
	var err error
	row.Tree, err = gitview.Hash(c.State.Newest(), p.Tree, func(file *listing.Node) ([]byte, error) {
		return c.Log.Reader.Load(ctx, file.Pieces)
	})
	if err != nil {
		return err
	}
	files := compare.Files(ctx, compare.Options{Old: marked, New: p.Tree, Reader: c.Log.Reader, ReadNew: read, AsView: true})
	files = count(&row, files)
	row.Message = cmp.Or(c.options.Message, summary(files, last.Time.IsZero() && c.State.Log.Last == 0))
	if row.Tree != last.Tree {
		commit := gitview.Commit(row.Tree, []wire.GitID{last.Commit, merged.Commit}, c.options.Author, row.Time, row.Message)
		row.Commit, p.Commit = gitview.ObjectID("commit", commit), string(commit)
	}
	p.Checkpoint = row
	return ctx.Err()
}

// holdInline makes the content that waiting entries will carry readable, and that of
// any more after them, until the returned function is called.
func (d *Dir) holdInline(more ...*wslog.Proposal) (release func()) {
	return holdInline(d.Log, d.State.Log.Last+1, slices.Concat(d.State.Outbox, more))
}

func holdInline(log *wslog.Log, first uint64, waiting []*wslog.Proposal) (release func()) {
	for i, p := range waiting {
		log.Hold(pack.Object{Entry: first + uint64(i)}, append(make([]byte, wslog.HeaderSize), p.Inline...))
	}
	return func() {
		for i := range waiting {
			log.Release(pack.Object{Entry: first + uint64(i)})
		}
	}
}

// ReadBack returns the content of a file that a scan of the disk found.
func (d *Dir) ReadBack(path string, node *listing.Node) ([]byte, error) {
	if d.stored != nil {
		return d.Log.Reader.Load(context.Background(), node.Pieces)
	}
	return scan.ReadBack(d.root, path, node)
}

// count fills in what changed, and returns the files with renames paired. A save
// never fails for its statistics: if neither the cache nor the store gives an
// old version, only the lines of whole files are counted from there on.
func count(row *wslog.Checkpoint, files []patch.File) []patch.File {
	paired, err := patch.FindRenames(files, false)
	readable := err == nil
	if !readable {
		paired, _ = patch.FindRenames(files, true) // this reads nothing
	}
	row.FilesChanged = len(paired)
	for _, file := range paired {
		if readable || file.Old == nil || file.New == nil {
			added, deleted, _, err := file.Stat()
			row.Additions, row.Deletions, readable = row.Additions+added, row.Deletions+deleted, readable && err == nil
		}
	}
	return paired
}

// summary is the message of a checkpoint that was given none. It names source only.
func summary(files []patch.File, first bool) string {
	if first {
		return "First checkpoint"
	}
	if len(files) == 0 {
		return "Update dependencies or state"
	}
	verb, side := "Update", files[0].New
	switch {
	case files[0].Old == nil:
		verb = "Add"
	case side == nil:
		verb, side = "Delete", files[0].Old
	}
	switch len(files) {
	case 1:
		return fmt.Sprintf("%s %s", verb, wire.Path(side.Path))
	case 2:
		return fmt.Sprintf("Change %s and 1 more file", wire.Path(side.Path))
	}
	return fmt.Sprintf("Change %s and %d more files", wire.Path(side.Path), len(files)-1)
}

func missed(notes []scan.Note) (paths []wire.Path) {
	for _, note := range notes[:min(len(notes), maxMissed)] {
		paths = append(paths, wire.Path(note.Path))
	}
	return paths
}
