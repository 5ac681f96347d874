package mirror

import (
	"crypto/sha1" //nolint:gosec // git's checksum
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/klauspost/compress/zlib"

	"github.com/cairn-workspaces/cairn/internal/gitodb"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// addition is what clones need for a commit to have its id, beside its view and the commits before it.
type addition struct {
	*Step
	commits   []wire.GitID
	objects   []wire.GitID // with the commits
	seen      map[wire.GitID]bool
	large     map[wire.Hash]content
	malformed wire.GitID
	paths     []string // of its blobs
}

// keep gives a proposal the objects of its commit, or fails with unsound.
func (s *Step) keep(p *wslog.Proposal) (err error) {
	a := &addition{Step: s, seen: map[wire.GitID]bool{}, large: map[wire.Hash]content{}}
	view := *p.Tree
	view.GitID = p.Checkpoint.Tree
	if err := a.gather(&view); err != nil {
		return err
	}
	if p.Large, err = keepLarge(a.large, s.head, p.Tree, s.lane); errors.Is(err, errTooMuchKept) {
		return unsound("the commits that it merges name more LFS content than one checkpoint can list")
	} else if err != nil {
		return err
	}
	const longestText = 256 << 10
	if raw := s.commit.Raw; len(a.objects) == 1 && s.commit.Tree == view.GitID && len(raw) <= longestText && utf8.Valid(raw) {
		p.Commit = string(raw)
	} else if p.Pushed, err = a.write(); err != nil {
		return err
	}
	for _, id := range a.commits {
		s.kept[id] = true
	}
	for _, path := range a.paths {
		_ = s.admit(path, false) // it only takes note
	}
	if s.Malformed == (wire.GitID{}) {
		s.Malformed = a.malformed
	}
	return nil
}

// isKept reports whether clones have a commit.
func (c *Converter) isKept(id wire.GitID) (bool, error) {
	if c.kept[id] || len(c.unwalked) > 0 && id == c.unwalked[len(c.unwalked)-1] {
		return true, nil
	}
	for ; len(c.unwalked) > 0; c.unwalked = c.unwalked[1:] {
		if err := c.repo.Walk(c.unwalked[0], c.kept); err != nil {
			return false, err
		}
	}
	return c.kept[id], nil
}

// gather finds the commits that are new, and in each the objects that neither its parents nor the
// view have. Parents go first, so a tree that has been seen is whole.
func (a *addition) gather(view *listing.Node) error {
	type visit struct {
		*gitodb.Commit
		entered bool
		trees   []wire.GitID // of its parents
	}
	for stack := []visit{{Commit: a.commit}}; len(stack) > 0; {
		top := stack[len(stack)-1]
		switch stack = stack[:len(stack)-1]; {
		case top.entered:
			oldFault, err := a.tree("", top.Tree, top.trees, view)
			if err != nil {
				return err
			}
			if oldFault || !wellSigned().Match(top.Raw) {
				a.malformed = top.ID
			}
			a.commits, a.objects = append(a.commits, top.ID), append(a.objects, top.ID)
		case !a.seen[top.ID]:
			trees, unkept, err := a.parents(top.Commit)
			if err != nil {
				return err
			}
			a.seen[top.ID], stack = true, append(stack, visit{top.Commit, true, trees})
			for _, parent := range unkept {
				stack = append(stack, visit{Commit: parent})
			}
		}
	}
	return nil
}

// parents checks a commit, and returns the trees of its parents, and those parents that clones lack.
func (a *addition) parents(commit *gitodb.Commit) (trees []wire.GitID, unkept []*gitodb.Commit, _ error) {
	if !hasHeaders(commit.Raw, commitHeaders()) {
		return nil, nil, unsound(fmt.Sprintf("commit %.10s is too malformed for git to serve", commit.ID))
	}
	for _, id := range commit.Parents {
		kept, err := a.isKept(id)
		if err != nil {
			return nil, nil, err
		}
		if !kept && a.lost[id] {
			return nil, nil, unsound("an earlier commit has a new id")
		}
		parent, err := a.repo.Commit(id)
		switch missing := errors.Is(err, gitodb.ErrMissing); {
		case missing && kept:
			continue
		case missing && a.repo.Shallow[commit.ID]:
			return nil, nil, unsound("the repository is a shallow clone")
		case err != nil:
			return nil, nil, err
		}
		if trees = append(trees, parent.Tree); !kept {
			unkept = append(unkept, parent)
		}
	}
	return trees, unkept, nil
}

// isNew reports, once, whether an object is in none of the places where it may be already.
func (a *addition) isNew(id wire.GitID, parents []wire.GitID, view *listing.Node) bool {
	if a.seen[id] || slices.Contains(parents, id) || view != nil && view.GitID == id {
		return false
	}
	a.seen[id], a.objects = true, append(a.objects, id)
	return true
}

func (a *addition) tree(dir string, id wire.GitID, parents []wire.GitID, view *listing.Node) (oldFault bool, _ error) {
	if id == (wire.GitID{}) || strings.Count(dir, "/") > listing.MaxDepth {
		return false, unsound("git does not allow its tree")
	}
	if !a.isNew(id, parents, view) {
		return false, nil
	}
	entries, err := a.repo.Tree(id)
	if err == nil {
		oldFault, err = checkTree(dir, entries)
	}
	if err != nil {
		return false, err
	}
	type named struct {
		name string
		mode uint32
	}
	before := map[named][]wire.GitID{}
	for _, parent := range parents {
		theirs, err := a.repo.Tree(parent)
		if err != nil {
			return false, err
		}
		for _, entry := range theirs {
			key := named{entry.Name, plainMode(entry.Mode)}
			before[key] = append(before[key], entry.ID)
		}
	}
	for _, entry := range entries {
		c, shown := change{listing.Join(dir, entry.Name), plainMode(entry.Mode), entry.ID}, view.Child(entry.Name)
		if !gitview.Shows(shown) || shown.IsDir() != (c.mode == gitview.ModeDir) {
			shown = nil
		}
		if a.settings.Bars(c.path) {
			return false, unsound(fmt.Sprintf("%s has been purged", wire.Path(c.path)))
		}
		below, theirs := false, before[named{entry.Name, c.mode}]
		if c.mode == gitview.ModeDir {
			below, err = a.tree(c.path, c.id, theirs, shown)
		} else if c.mode != gitview.ModeGitlink && a.isNew(c.id, theirs, shown) {
			err = a.blob(c)
		}
		if oldFault = oldFault || below; err != nil {
			return false, err
		}
	}
	return oldFault, nil
}

func (a *addition) blob(c change) error {
	large, err := a.resolve(c)
	if a.paths = append(a.paths, c.path); large != nil {
		a.large[large.id] = *large
	}
	return err
}

// storers leave objects as they are, since the block that holds them finds more to share than zlib would.
var storers = sync.Pool{New: func() any {
	w, _ := zlib.NewWriterLevel(nil, zlib.NoCompression) // the level is valid
	return w
}}

// write stores the objects as a pack with no delta.
func (a *addition) write() ([]pack.Piece, error) {
	kept, sum, deflate := &keptPack{lane: a.lane}, sha1.New(), storers.Get().(*zlib.Writer) //nolint:gosec // git's checksum
	defer storers.Put(deflate)
	out := io.MultiWriter(sum, kept)
	_, err := out.Write(packHeader(len(a.objects)))
	write := func(kind string, size int64, content io.Reader) error {
		return writeObject(out, deflate, kind, size, func(w io.Writer) error {
			_, err := io.Copy(w, content)
			return err
		})
	}
	for i := 0; i < len(a.objects) && err == nil; i++ {
		if a.objects[i] == gitodb.EmptyTree {
			err = write("tree", 0, strings.NewReader(""))
		} else {
			err = a.repo.Read(a.objects[i], write)
		}
	}
	if err != nil {
		return nil, err
	}
	_, _ = kept.Write(sum.Sum(nil)) // a failure sticks
	return kept.finish()
}
