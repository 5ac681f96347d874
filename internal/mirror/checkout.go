package mirror

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"path"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// checkout works out the listing that a scan would find after git's changes to another.
type checkout struct {
	policy    policy
	blobs     blobs
	stored    storedContent
	head      *listing.Node
	threshold int64
	lane      *pack.Lane
	now       int64
}

// policy is where a push and an import differ.
type policy interface {
	// inLFS reports whether the project's attributes, as they are after the changes, put a file in LFS.
	inLFS(path string) bool
	// admit says why a file may not be source, if it may not.
	admit(path string, isDatabase bool) error
	// resolve returns what a blob points to, or nil if the blob is to be taken as it is.
	resolve(c change) (*content, error)
	// unfit hears of a path that cannot be listed, which is left out unless it returns an error.
	unfit(path string, why Rejection) error
}

// blobs reads a repository's files.
type blobs interface {
	read(id wire.GitID, use func(size int64, content io.Reader) error) error
	// small returns a blob, unless it is longer than limit.
	small(id wire.GitID, limit int64) (content []byte, fits bool, err error)
}

// storedContent reads the files of a workspace.
type storedContent struct {
	ctx context.Context
	log *wslog.Log
}

func (s storedContent) load(file *listing.Node) ([]byte, error) {
	return s.log.Reader.Load(s.ctx, file.Pieces)
}

func (s storedContent) open(file *listing.Node) io.ReadCloser {
	return piped(func(w io.Writer) error { return s.log.Copy(s.ctx, w, file.Pieces) })
}

// pointer reads a changed blob, if it is an LFS pointer.
func (t *checkout) pointer(c change) (id wire.Hash, size int64, is bool, err error) {
	blob, _, err := t.blobs.small(c.id, gitview.MaxPointer)
	id, size, is = gitview.ParsePointer(blob)
	return id, size, is && c.mode != gitview.ModeSymlink, err
}

// ownAttributes returns an attributes file less the view's lines. Generated is set if it has no others.
func (t *checkout) ownAttributes(c change) (own []byte, is, generated bool, err error) {
	if _, name := listing.Split(c.path); name != attributesFile || c.mode == 0 || c.mode == gitview.ModeSymlink {
		return nil, false, false, nil
	}
	lines, fits, err := t.blobs.small(c.id, maxRules)
	own, exists := gitview.StripAttributes(lines)
	return own, fits, !exists, err
}

func (t *checkout) apply(net []change) (*listing.Node, error) {
	nodes := map[string]*listing.Node{}
	for _, c := range net {
		var node *listing.Node
		if c.mode != 0 {
			var err error
			node, err = t.node(c)
			if why, unfit := errors.AsType[Rejection](err); unfit {
				node, err = nil, t.policy.unfit(c.path, why)
			}
			if err != nil {
				return nil, err
			}
		}
		old := t.head.Find(c.path)
		if node != nil && old.IsDir() && old.Holds(func(n *listing.Node) bool { return n.Class != pack.Source }) {
			return nil, rejectf("%s is a directory that holds private files in the workspace", wire.Path(c.path))
		}
		// The view has attributes files that the workspace lacks, and adds to those that it has.
		if node == nil && (!gitview.Shows(old) || old.IsDir()) || listing.SameContent(old, node) && old.Mode == node.Mode || node == nil && nodes[c.path] != nil {
			continue
		}
		nodes[c.path] = node
		for dir, _ := listing.Split(c.path); node != nil && dir != ""; dir, _ = listing.Split(dir) {
			if _, name := listing.Split(dir); !t.head.Find(dir).IsDir() {
				nodes[dir] = &listing.Node{Name: name, Kind: listing.Dir, Mode: 0o755, MTime: t.now}
			}
		}
	}
	for path, node := range nodes { // a directory that becomes a file takes what it held along
		for dir, _ := listing.Split(path); node == nil && dir != ""; dir, _ = listing.Split(dir) {
			if nodes[dir] != nil && !nodes[dir].IsDir() {
				delete(nodes, path)
			}
		}
	}
	tree, err := listing.Apply(t.head, changesOf(nodes))
	if err == nil && slices.ContainsFunc(net, func(c change) bool { return path.Base(c.path) == attributesFile }) {
		tree, err = t.reflag(tree)
	}
	// As in a checkout, a directory goes with its last file.
	for emptied := nodes; err == nil && len(emptied) > 0; {
		gone := map[string]*listing.Node{}
		for path, node := range emptied {
			if dir, _ := listing.Split(path); node == nil && dir != "" && tree.Find(dir).IsDir() && len(tree.Find(dir).Children) == 0 {
				gone[dir] = nil
			}
		}
		tree, err = listing.Apply(tree, changesOf(gone))
		emptied = gone
	}
	return tree, err
}

func changesOf(nodes map[string]*listing.Node) (changes []listing.Change) {
	for _, path := range slices.SortedFunc(maps.Keys(nodes), listing.Compare) {
		changes = append(changes, listing.Change{Path: path, New: nodes[path]})
	}
	return changes
}

// node stores a file. It is nil for an attributes file that has only the view's lines.
func (t *checkout) node(c change) (*listing.Node, error) {
	_, name := listing.Split(c.path)
	node := &listing.Node{Name: name, Kind: listing.File, Mode: 0o644, MTime: t.now}
	if old := t.head.Find(c.path); old.IsFile() && (old.Mode&0o100 != 0) == (c.mode == gitview.ModeExecutable) {
		node.Mode = old.Mode
	} else if c.mode == gitview.ModeExecutable {
		node.Mode = 0o755
	}
	if c.mode == gitview.ModeSymlink {
		target, fits, err := t.blobs.small(c.id, listing.MaxTarget-1)
		if err == nil && (!fits || len(target) == 0 || bytes.IndexByte(target, 0) >= 0) {
			err = rejectf("the symlink %s has a target that no disk takes", wire.Path(c.path))
		}
		node.Kind, node.Mode, node.Target, node.Size, node.GitID, node.Lines = listing.Symlink, 0o777, string(target), int64(len(target)), c.id, 1
		return node, err
	}
	own, isAttributes, generated, err := t.ownAttributes(c)
	if err != nil || generated {
		return nil, err
	}
	ingest := func(size int64, content io.Reader) error {
		if size > listing.MaxFileSize {
			return rejectf("%s is over the limit of %d GiB for one file", wire.Path(c.path), listing.MaxFileSize>>30)
		}
		in := bufio.NewReader(content)
		head, err := in.Peek(int(min(size, 512)))
		if scan.IsDatabaseHeader(head) {
			node.Flags = listing.Database
		}
		if err = cmp.Or(err, t.policy.admit(c.path, node.Flags != 0)); err != nil {
			return err
		}
		node.Size = size
		node.Flags |= t.large(c.path, node)
		return scan.Ingest(node, in, t.lane)
	}
	if isAttributes {
		return node, ingest(int64(len(own)), bytes.NewReader(own))
	}
	switch large, err := t.policy.resolve(c); {
	case err != nil:
		return nil, err
	case large != nil:
		return node, large.ingest(node, ingest)
	}
	return node, t.blobs.read(c.id, ingest)
}

// large returns listing.Large if a rule puts a file in LFS.
func (t *checkout) large(path string, file *listing.Node) listing.Flags {
	if gitview.IsLarge(file.Name, file.Size, cmp.Or(t.threshold, gitview.DefaultThreshold), t.policy.inLFS(path)) {
		return listing.Large
	}
	return 0
}

// reflag moves the files that new attributes put in LFS, or take out of it, as a pod's next scan would.
func (t *checkout) reflag(tree *listing.Node) (*listing.Node, error) {
	nodes := map[string]*listing.Node{}
	for path, file := range files(tree) {
		large := t.large(path, file)
		if file.Class != pack.Source || large == file.Flags&listing.Large {
			continue
		}
		node := *file
		node.Flags, nodes[path] = node.Flags&^(listing.Large|listing.Pointer)|large, &node
		stream := t.stored.open(file)
		if err := cmp.Or(scan.Ingest(&node, stream, nil), stream.Close()); err != nil {
			return nil, err
		}
	}
	return listing.Apply(tree, changesOf(nodes))
}

// piped returns what write writes, and then its error.
func piped(write func(io.Writer) error) io.ReadCloser {
	stream, written := io.Pipe()
	go func() { written.CloseWithError(write(written)) }()
	return stream
}
