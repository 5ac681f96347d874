package mirror

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// errUnsaved rejects a push onto source that no commit holds yet. The next try gives it one.
const errUnsaved Rejection = "the workspace was autosaved during the push; push again, and pull if git says so"

// maxRules is the largest file of rules, or of attributes, that is read.
const maxRules = 4 << 20

// Propose returns the checkpoint that the push makes of a head. Its commit is the pushed
// tip, and its listing is what a scan would find in a checkout of that.
func (p *Push) Propose(head *workdir.Dir) (*wslog.Proposal, error) {
	state := head.State
	if state.Lineage.Checkpoint.Commit != p.Old {
		return nil, ErrBehind
	}
	for range gitview.Changes(state.Marked, state.Saved) {
		return nil, errUnsaved
	}
	net, err := p.changes(false)
	if err != nil {
		return nil, err
	}
	writer := pack.NewWriter(p.ctx, p.log.Upload, nil)
	defer writer.Abort()
	t := &pushedTree{Push: p, head: state.Saved, settings: state.Log.Settings, first: state.Log.Last == 0, lane: writer.Lane(), now: time.Now().UnixNano()}
	t.atTip, t.literal, t.granted = map[string]bool{}, map[wire.GitID]bool{}, map[wire.Path]bool{}
	t.uploads = map[wire.Hash]content{}
	for _, c := range net {
		t.atTip[c.path] = c.mode != 0
	}
	if err := t.loadRules(net); err != nil {
		return nil, err
	}
	if err := t.check(); err != nil {
		return nil, err
	}
	tree, err := t.apply(net)
	if err != nil {
		return nil, err
	}
	large, err := keepLarge(t.uploads, t.head, tree, t.lane)
	if err != nil {
		return nil, err
	}
	pushed, err := p.keep(t.lane)
	if err != nil {
		return nil, err
	}
	if _, err := writer.Close(0, 0); err != nil {
		return nil, err
	}
	proposal, err := head.Propose(p.ctx, tree, workdir.SaveOptions{Message: "push"})
	if err != nil {
		return nil, err
	}
	proposal.Commit, proposal.Pushed, proposal.Settings.Released = "", pushed, slices.Sorted(maps.Keys(t.granted))
	proposal.Large = large
	return proposal, p.describe(&proposal.Checkpoint)
}

// pushedTree works out the listing after a push.
type pushedTree struct {
	*Push
	head     *listing.Node
	settings wslog.Settings
	first    bool
	lane     *pack.Lane
	now      int64

	rules   string // a directory that has the files of rules, and nothing else
	scopes  map[string]scope
	atTip   map[string]bool     // the paths that the push writes
	literal map[wire.GitID]bool // the head's small files, which are what they hold even if that is a pointer
	granted map[wire.Path]bool
	uploads map[wire.Hash]content // that its commits name, and that are in no pack yet
}

type scope struct {
	*classify.Scope
	verdict classify.Verdict
}

const attributesFile = ".gitattributes"

// isRules reports whether a file of this name bears on the class of others.
func isRules(name string) bool {
	return name == ".gitignore" || name == ".cairnignore" || name == attributesFile || name == "pyvenv.cfg"
}

// eachFile visits the files in a tree's source directories.
func eachFile(path string, dir *listing.Node, visit func(path string, file *listing.Node) error) (err error) {
	for _, node := range dir.Children {
		if node.IsDir() && node.Class == pack.Source {
			err = eachFile(listing.Join(path, node.Name), node, visit)
		} else if node.IsFile() {
			err = visit(listing.Join(path, node.Name), node)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// loadRules lays out the rules as they are after the push, where the classifier can read them.
func (t *pushedTree) loadRules(net []change) (err error) {
	if t.rules, err = os.MkdirTemp(t.dir, "rules-"); err != nil {
		return err
	}
	files := map[string][]byte{}
	err = eachFile("", t.head, func(path string, file *listing.Node) (err error) {
		if file.Class == pack.Source && file.Flags&listing.Pointer == 0 && file.Size < gitview.MaxPointer {
			t.literal[file.GitID] = true
		}
		if isRules(file.Name) && file.Size <= maxRules {
			files[path], err = t.log.Reader.Load(t.ctx, file.Pieces)
		}
		return err
	})
	for _, c := range net {
		if _, name := listing.Split(c.path); isRules(name) && err == nil {
			if delete(files, c.path); c.mode != 0 && c.mode != modeSymlink && c.mode != modeGitlink {
				files[c.path], _, err = t.objects.small(c.id, maxRules)
				files[c.path], _ = gitview.StripAttributes(files[c.path])
			}
		}
	}
	for path, content := range files {
		if file := filepath.Join(t.rules, path); err == nil && filepath.IsLocal(path) && os.MkdirAll(filepath.Dir(file), 0o700) == nil {
			_ = os.WriteFile(file, content, 0o600) // a path that is in another's way is rejected later
		}
	}
	options := classify.Options{Detached: true, Purged: t.settings.Purged, Warn: func(string) {}}
	for _, path := range t.settings.Released {
		options.Released = append(options.Released, string(path))
	}
	t.scopes = map[string]scope{"": {Scope: classify.Root(t.rules, options, t.has(""))}}
	return err
}

func (t *pushedTree) has(dir string) func(string) bool {
	return func(name string) bool {
		_, err := os.Lstat(filepath.Join(t.rules, dir, name))
		return err == nil
	}
}

func (t *pushedTree) scope(dir string) scope {
	found, known := t.scopes[dir]
	if !known {
		above, name := listing.Split(dir)
		parent, old := t.scope(above), t.head.Find(dir)
		found.Scope, found.verdict = parent.Enter(name, parent.Classify(name, true, old), old, t.has(dir))
		t.scopes[dir] = found
	}
	return found
}

// judge returns the verdict that a pod's next scan would give a pushed file, and rejects
// it unless that is source. What is source already counts as tracked, as does a secret's
// name at the tip of a first push. One that is only in its history must not be released.
func (t *pushedTree) judge(path string) (classify.Verdict, error) {
	dir, name := listing.Split(path)
	old := t.head.Find(path)
	verdict := t.scope(dir).Classify(name, false, old)
	for at := path; at != ""; at, _ = listing.Split(at) {
		if node := t.head.Find(at); node != nil && node.Class != pack.Source {
			return verdict, rejectf("%s is private in the workspace; remove it from every commit of the push", wire.Path(path))
		}
	}
	switch {
	case verdict.Class == pack.Source, old != nil && !old.IsDir():
	case verdict.Reason == classify.Secret:
		return verdict, t.grant(path, verdict)
	default:
		return verdict, errPrivate(path, verdict)
	}
	return verdict, nil
}

// grant releases a path that only Cairn's own rules make private, if this push may.
func (t *pushedTree) grant(path string, verdict classify.Verdict) error {
	if !t.first || !t.atTip[path] {
		return errPrivate(path, verdict)
	}
	t.granted[wire.Path(path)] = true
	return nil
}

func errPrivate(path string, verdict classify.Verdict) error {
	return rejectf("%s would be private in the workspace (%s); remove it from every commit of the push", wire.Path(path), verdict.Explain())
}

// ownAttributes returns a pushed attributes file less the view's lines. Generated is set if it has no others.
func (t *pushedTree) ownAttributes(c change) (own []byte, is, generated bool, err error) {
	if _, name := listing.Split(c.path); name != attributesFile || c.mode == 0 || c.mode == modeSymlink {
		return nil, false, false, nil
	}
	lines, fits, err := t.objects.small(c.id, maxRules)
	own, exists := gitview.StripAttributes(lines)
	return own, fits, !exists, err
}

// check goes through every commit, as each of them will be in every clone.
func (t *pushedTree) check() error {
	all, err := t.changes(true)
	if err != nil {
		return err
	}
	judged, found := map[string]bool{}, map[wire.GitID]bool{}
	for _, c := range all {
		if c.mode == modeGitlink {
			return rejectf("%s is a submodule, which a workspace cannot hold; commit its files instead", wire.Path(c.path))
		}
		if _, _, generated, err := t.ownAttributes(c); err != nil {
			return err
		} else if generated {
			continue
		}
		if c.mode != 0 && !judged[c.path] {
			if err := checkPath(c.path); err != nil {
				return err
			}
			if _, err := t.judge(c.path); err != nil {
				return err
			}
			judged[c.path] = true
		}
		if c.mode != 0 && !found[c.id] {
			large, _, err := t.resolve(c)
			if err != nil {
				return err
			}
			if large.Upload != "" {
				t.uploads[large.ID] = large.content(t.ctx, t.log)
			}
			found[c.id] = true
		}
	}
	return nil
}

// resolve finds the content that a pushed blob points to, if it is a pointer.
func (t *pushedTree) resolve(c change) (large Large, isPointer bool, err error) {
	blob, _, err := t.objects.small(c.id, gitview.MaxPointer)
	id, size, isPointer := parsePointer(blob)
	if err != nil || !isPointer || c.mode == modeSymlink {
		return Large{}, false, err
	}
	if large, err = t.repo.FindLarge(t.ctx, t.log, id, size); errors.Is(err, ErrNoObject) {
		if t.literal[c.id] {
			return Large{}, false, nil
		}
		err = rejectf("the LFS object of %s is missing; install git-lfs and push again, or run `git lfs push --all origin`", wire.Path(c.path))
	}
	return large, true, err
}

func (t *pushedTree) apply(net []change) (*listing.Node, error) {
	nodes := map[string]*listing.Node{}
	for _, c := range net {
		var node *listing.Node
		if c.mode != 0 {
			var err error
			if node, err = t.node(c); err != nil {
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

// node stores a pushed file. It is nil for an attributes file that has only the view's lines.
func (t *pushedTree) node(c change) (*listing.Node, error) {
	_, name := listing.Split(c.path)
	node := &listing.Node{Name: name, Kind: listing.File, Mode: 0o644, MTime: t.now}
	if old := t.head.Find(c.path); old.IsFile() && (old.Mode&0o100 != 0) == (c.mode == modeExecutable) {
		node.Mode = old.Mode
	} else if c.mode == modeExecutable {
		node.Mode = 0o755
	}
	if c.mode == modeSymlink {
		target, fits, err := t.objects.small(c.id, listing.MaxTarget-1)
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
	verdict, err := t.judge(c.path)
	if err != nil {
		return nil, err
	}
	ingest := func(size int64, content io.Reader) error {
		if size > listing.MaxFileSize {
			return rejectf("%s is over the limit of %d GiB for one file", wire.Path(c.path), listing.MaxFileSize>>30)
		}
		in := bufio.NewReader(content)
		if head, _ := in.Peek(int(min(size, 512))); scan.IsDatabaseHeader(head) {
			if node.Flags = listing.Database; !t.head.Find(c.path).IsFile() && verdict.Reason != classify.Released {
				if err := t.grant(c.path, classify.Verdict{Reason: classify.Database}); err != nil {
					return err
				}
			}
		}
		node.Size = size
		node.Flags |= t.large(node, verdict)
		return scan.Ingest(node, in, t.lane)
	}
	if isAttributes {
		return node, ingest(int64(len(own)), bytes.NewReader(own))
	}
	large, isPointer, err := t.resolve(c)
	if err != nil {
		return nil, err
	}
	if !isPointer {
		return node, t.objects.read(c.id, ingest)
	}
	stream := piped(func(w io.Writer) error { return large.Copy(t.ctx, t.log, w) })
	defer stream.Close()
	if err = ingest(large.Size, stream); err == nil && node.Hash != large.ID {
		err = wire.Corruptf("LFS object %s does not match its id", large.ID)
	}
	return node, err
}

// large returns listing.Large if a rule puts a file in LFS.
func (t *pushedTree) large(file *listing.Node, verdict classify.Verdict) listing.Flags {
	if gitview.IsLarge(file.Name, file.Size, cmp.Or(t.settings.LFSThreshold, gitview.DefaultThreshold), verdict.LFS) {
		return listing.Large
	}
	return 0
}

// reflag moves the files that pushed attributes put in LFS, or take out of it, as a pod's next scan would.
func (t *pushedTree) reflag(tree *listing.Node) (*listing.Node, error) {
	nodes := map[string]*listing.Node{}
	err := eachFile("", tree, func(path string, file *listing.Node) error {
		dir, name := listing.Split(path)
		large := t.large(file, t.scope(dir).Classify(name, false, file))
		if file.Class != pack.Source || large == file.Flags&listing.Large {
			return nil
		}
		node := *file
		node.Flags, nodes[path] = node.Flags&^(listing.Large|listing.Pointer)|large, &node
		stream := piped(func(w io.Writer) error { return t.log.Copy(t.ctx, w, file.Pieces) })
		defer stream.Close()
		return scan.Ingest(&node, stream, nil)
	})
	if err != nil {
		return nil, err
	}
	return listing.Apply(tree, changesOf(nodes))
}

// piped returns what write writes, and then its error.
func piped(write func(io.Writer) error) io.ReadCloser {
	stream, written := io.Pipe()
	go func() { written.CloseWithError(write(written)) }()
	return stream
}
