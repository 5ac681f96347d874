package mirror

import (
	"iter"
	"os"
	"path/filepath"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

const attributesFile = ".gitattributes"

// maxRules is the largest file of rules, or of attributes, that is read.
const maxRules = 4 << 20

// isRules reports whether a file of this name bears on the class of others.
func isRules(name string) bool {
	return name == ".gitignore" || name == ".cairnignore" || name == attributesFile || name == "pyvenv.cfg"
}

// files yields the files in a tree's source directories.
func files(tree *listing.Node) iter.Seq2[string, *listing.Node] {
	return func(yield func(string, *listing.Node) bool) { filesIn("", tree, yield) }
}

func filesIn(path string, dir *listing.Node, yield func(string, *listing.Node) bool) bool {
	for _, node := range dir.Children {
		if node.IsDir() && node.Class == pack.Source && !filesIn(listing.Join(path, node.Name), node, yield) ||
			node.IsFile() && !yield(listing.Join(path, node.Name), node) {
			return false
		}
	}
	return true
}

// ruleFiles returns the content of a tree's files of rules.
func ruleFiles(tree *listing.Node, load func(*listing.Node) ([]byte, error)) (found map[string][]byte, err error) {
	found = map[string][]byte{}
	for path, file := range files(tree) {
		if isRules(file.Name) && file.Size <= maxRules && err == nil {
			found[path], err = load(file)
		}
	}
	return found, err
}

// rules is the scanner's classifier, for a tree that is on no disk.
type rules struct {
	dir    string // it has the files of rules, and nothing else
	past   *listing.Node
	scopes map[string]*classify.Scope
}

// newRules lays files of rules out in a new directory below another. What is private in past stays so.
func newRules(below string, files map[string][]byte, past *listing.Node, settings wslog.Settings) (*rules, error) {
	dir, err := os.MkdirTemp(below, "rules-")
	if err != nil {
		return nil, err
	}
	for path, content := range files {
		if file := filepath.Join(dir, path); filepath.IsLocal(path) && os.MkdirAll(filepath.Dir(file), 0o700) == nil {
			_ = os.WriteFile(file, content, 0o600) // a path that is in another's way is rejected later
		}
	}
	options := classify.Options{Detached: true, Purged: settings.Purged, Warn: func(string) {}}
	for _, path := range settings.Released {
		options.Released = append(options.Released, string(path))
	}
	r := &rules{dir: dir, past: past}
	r.scopes = map[string]*classify.Scope{"": classify.Root(dir, options, r.has(""))}
	return r, nil
}

func (r *rules) has(dir string) func(string) bool {
	return func(name string) bool {
		_, err := os.Lstat(filepath.Join(r.dir, dir, name))
		return err == nil
	}
}

func (r *rules) scope(dir string) *classify.Scope {
	if r.scopes[dir] == nil {
		above, name := listing.Split(dir)
		parent, old := r.scope(above), r.past.Find(dir)
		r.scopes[dir], _ = parent.Enter(name, parent.Classify(name, true, old), old, r.has(dir))
	}
	return r.scopes[dir]
}

// classify returns the verdict that a scan would give a file that git does not track.
func (r *rules) classify(path string, old *listing.Node) classify.Verdict {
	dir, name := listing.Split(path)
	return r.scope(dir).Classify(name, false, old)
}
