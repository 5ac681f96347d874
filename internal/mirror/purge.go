package mirror

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Purge takes paths out of the commits that were pushed or imported. It builds a repository
// to read them from once it meets the first, so a workspace with none needs no git.
type Purge struct {
	dir   string
	log   *wslog.Log
	paths []wire.Path

	repo    Repo
	objects *objects
	rows    []wslog.Checkpoint
	// passed is the commits of earlier checkpoints, up to the row at next, and all that those reach.
	passed map[wire.GitID]bool
	next   int

	out      *packfile
	stripped map[subtree]wire.GitID
	made     map[wire.GitID][]byte // the trees that are in no repository
	removed  map[wire.GitID]bool   // the blobs that were at the paths
}

// subtree is a tree at a path.
type subtree struct {
	path string
	id   wire.GitID
}

// NewPurge returns a purge that keeps its files under dir. It must be closed.
func NewPurge(dir string, log *wslog.Log, paths []wire.Path) *Purge {
	return &Purge{dir: dir, log: log, paths: paths, stripped: map[subtree]wire.GitID{}, made: map[wire.GitID][]byte{}, removed: map[wire.GitID]bool{}}
}

// Close removes its files.
func (p *Purge) Close() {
	if p.objects != nil {
		p.objects.close()
	}
	if p.repo != "" {
		_ = os.RemoveAll(string(p.repo))
	}
	p.objects, p.repo = nil, ""
}

// reach readies the repository for a checkpoint. An earlier one than the last starts all over.
func (p *Purge) reach(ctx context.Context, row *wslog.Checkpoint) error {
	if again := p.repo == "" || row.Number <= uint64(p.next); again || row.Number > uint64(len(p.rows)) {
		if again {
			p.Close()
			_ = os.MkdirAll(p.dir, 0o700)
			dir, err := os.MkdirTemp(p.dir, "")
			if err != nil {
				return err
			}
			p.repo, p.passed, p.next = Repo(dir), map[wire.GitID]bool{}, 0
		}
		state, err := p.log.Load(ctx, wslog.State{})
		if err == nil {
			p.rows, err = p.log.History(ctx, state, 1, state.Checkpoints)
		}
		if err == nil {
			err = p.repo.Build(ctx, p.log, state)
		}
		if err == nil && again {
			p.objects, err = p.repo.git(ctx).openObjects()
		}
		if err != nil {
			return err
		}
	}
	for _, earlier := range p.rows[p.next : row.Number-1] {
		p.passed[earlier.Commit] = true
	}
	p.next = int(row.Number)
	return nil
}

// Rewrite is collect.Purge.Pushed.
func (p *Purge) Rewrite(ctx context.Context, save *wslog.Save, commits map[wire.GitID]wire.GitID, lane *pack.Lane) error {
	if err := p.reach(ctx, save.Checkpoint); err != nil {
		return err
	}
	if _, changed := commits[save.Checkpoint.Commit]; changed {
		// An earlier save brought this commit, and has its replacement. The pack only repeats the old one.
		save.Pushed, save.Large = nil, nil
		return nil
	}
	added, err := p.added(save.Checkpoint.Commit)
	if err != nil {
		return err
	}
	changed := false
	for i := range added {
		c := &added[i]
		if c.tree, err = p.strip("", c.tree); err != nil {
			return err
		}
		if text := gitview.Recommit(c.text, c.tree, commits); !bytes.Equal(text, c.text) {
			c.text, commits[c.id], changed = text, gitview.ObjectID("commit", text), true
		}
	}
	if !changed {
		return nil
	}
	if p.out, err = newPackfile(p.repo.git(ctx)); err != nil {
		return err
	}
	defer p.out.file.Close()
	for _, c := range added {
		if err := p.write(c); err != nil {
			return err
		}
	}
	save.Large = slices.DeleteFunc(slices.Clone(save.Large), func(large wslog.Large) bool {
		pointer := &listing.Node{Hash: large.Hash}
		for _, piece := range large.Pieces {
			pointer.Size += int64(piece.Size)
		}
		id := gitview.ObjectID("blob", gitview.Pointer(pointer))
		return p.removed[id] && !p.out.has[id]
	})
	whole, err := p.out.whole()
	if err != nil {
		return err
	}
	kept := &keptPack{lane: lane}
	if _, err = io.Copy(kept, whole); err == nil {
		save.Pushed, err = kept.finish()
	}
	return err
}

type commit struct {
	id, tree wire.GitID
	parents  []wire.GitID
	text     []byte
}

func (p *Purge) commit(id wire.GitID) (c commit, err error) {
	c.id = id
	c.text, err = p.content(id)
	head, _, _ := bytes.Cut(c.text, []byte("\n\n"))
	for line := range bytes.SplitSeq(head, []byte("\n")) {
		var link wire.GitID
		if name, value, _ := bytes.Cut(line, []byte(" ")); link.UnmarshalText(value) != nil {
			break
		} else if string(name) == "tree" {
			c.tree = link
		} else {
			c.parents = append(c.parents, link)
		}
	}
	return c, err
}

// added returns the commits that a tip brings, parents first.
func (p *Purge) added(tip wire.GitID) (added []commit, _ error) {
	for stack := []commit{{id: tip}}; len(stack) > 0; {
		top := stack[len(stack)-1]
		switch stack = stack[:len(stack)-1]; {
		case top.text != nil:
			added = append(added, top)
		case !p.passed[top.id]:
			p.passed[top.id] = true
			c, err := p.commit(top.id)
			if err != nil {
				return nil, err
			}
			stack = append(stack, c)
			for _, parent := range c.parents {
				stack = append(stack, commit{id: parent})
			}
		}
	}
	return added, nil
}

func (p *Purge) content(id wire.GitID) (content []byte, err error) {
	if content, made := p.made[id]; made {
		return content, nil
	}
	content, _, err = p.objects.small(id, math.MaxInt64)
	return content, err
}

// treeEntry is one name of a tree, and its bytes there.
type treeEntry struct {
	name           string
	id             wire.GitID
	isDir, foreign bool
	raw            []byte
}

func (p *Purge) entries(tree wire.GitID) (entries []treeEntry, _ error) {
	if tree == (wire.GitID{}) {
		return nil, nil
	}
	content, err := p.content(tree)
	for err == nil && len(content) > 0 {
		head, rest, _ := bytes.Cut(content, []byte{0})
		mode, name, _ := bytes.Cut(head, []byte(" "))
		if len(rest) < len(tree) {
			return nil, wire.Corruptf("tree %s is cut short", tree)
		}
		mode = bytes.TrimLeft(mode, "0")
		entry := treeEntry{name: string(name), id: wire.GitID(rest), isDir: string(mode) == "40000", foreign: string(mode) == "160000", raw: content[:len(head)+1+len(tree)]}
		entries, content = append(entries, entry), rest[len(tree):]
	}
	return entries, err
}

// leadsOn reports whether a path is a directory above one of those that go.
func (p *Purge) leadsOn(path string) bool {
	return slices.ContainsFunc(p.paths, func(purged wire.Path) bool { return listing.Within(string(purged), path) })
}

// strip returns a tree less the paths. It is zero for a directory that held nothing else.
func (p *Purge) strip(path string, tree wire.GitID) (wire.GitID, error) {
	if id, done := p.stripped[subtree{path, tree}]; done {
		return id, nil
	}
	entries, err := p.entries(tree)
	var content []byte
	for i := 0; i < len(entries) && err == nil; i++ {
		entry := entries[i]
		switch at := listing.Join(path, entry.name); {
		case (wslog.Settings{Purged: p.paths}).Bars(at):
			if p.removed[entry.id] = true; entry.isDir {
				_, err = p.strip(at, entry.id)
			}
			continue
		case entry.isDir && p.leadsOn(at):
			if entry.id, err = p.strip(at, entry.id); entry.id == (wire.GitID{}) {
				continue
			}
		}
		content = append(append(content, entry.raw[:len(entry.raw)-len(entry.id)]...), entry.id[:]...)
	}
	id := gitview.ObjectID("tree", content)
	if len(content) == 0 && len(entries) > 0 && path != "" {
		id = wire.GitID{}
	} else if id != tree {
		p.made[id] = content
	}
	p.stripped[subtree{path, tree}] = id
	return id, err
}

// write adds a commit to the pack, with all that it has and its first parent lacks.
func (p *Purge) write(c commit) error {
	var before wire.GitID
	if len(c.parents) > 0 {
		parent, err := p.commit(c.parents[0])
		if err == nil {
			before, err = p.strip("", parent.tree)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(p.out.add("commit", c.text, wire.GitID{}), p.writeTree("", before, c.tree))
}

func (p *Purge) writeTree(path string, before, tree wire.GitID) error {
	content, err := p.content(tree)
	if err != nil {
		return err
	}
	old, err := p.entries(before)
	if err = errors.Join(err, p.out.add("tree", content, tree)); err != nil {
		return err
	}
	had := make(map[string]treeEntry, len(old))
	for _, entry := range old {
		had[entry.name] = entry
	}
	entries, err := p.entries(tree)
	for i := 0; i < len(entries) && err == nil; i++ {
		entry, at := entries[i], listing.Join(path, entries[i].name)
		// On the way to the paths, a parent that the view made has other attributes now.
		unsure := p.leadsOn(path) && (entry.name == attributesFile || entry.isDir && p.leadsOn(at))
		switch earlier := had[entry.name]; {
		case entry.foreign, earlier.id == entry.id && !unsure:
		case entry.isDir && earlier.isDir:
			err = p.writeTree(at, earlier.id, entry.id)
		case entry.isDir:
			err = p.writeTree(at, wire.GitID{}, entry.id)
		case !p.out.has[entry.id]:
			err = p.objects.read(entry.id, func(size int64, blob io.Reader) error {
				return p.out.stream("blob", entry.id, size, func(w io.Writer) error {
					_, err := io.Copy(w, blob)
					return err
				})
			})
		}
	}
	return err
}
