package classify

import (
	"hash/maphash"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cairn-workspaces/cairn/internal/gitrepo"
	"github.com/cairn-workspaces/cairn/internal/listing"
)

// Reach is what a change to a path can do to the classes of others in its directory
// and below.
type Reach uint8

// The reaches.
const (
	Nothing    Reach = iota
	Classes          // any but those inside deps and a .git
	Everything       // any
)

// ReachOf returns the reach of a change to a name, or to the path below it if there is one.
func ReachOf(name, below string) Reach {
	first, _, _ := strings.Cut(below, "/")
	switch {
	case below == "" && (name == ".cairnignore" || slices.Contains(environmentMarks[:], name)):
		return Everything
	case name == ".gitignore", name == ".gitattributes",
		name == ".git" && slices.Contains([]string{"", "index", "config", "config.worktree", "info", "modules", "worktrees"}, first):
		return Classes
	}
	return Nothing
}

// Memo is what one scan of a directory tells the next about its rules. It spares
// parsing an index that has not changed, and notices changes to the rules that lie
// where no watcher may look. The nil Memo remembers nothing.
type Memo struct {
	mu      sync.Mutex
	indexes map[string]readIndex
	parsed  uint64 // counts the reads of an index
	rules   maphash.Hash
	last    uint64
	// followed has the files that a path in the tree, such as a nested .git, leads to.
	followed map[string]map[string]look
}

type readIndex struct {
	look  look
	index gitrepo.Index
	read  uint64
}

// look is what stat said of a file.
type look struct {
	file  fs.FileInfo // nil if there is none
	young bool        // so it could be replaced by another that looks the same
}

func lookAt(path string) look {
	file, err := os.Stat(path)
	if err != nil {
		return look{}
	}
	return look{file, time.Since(file.ModTime()).Abs() <= 20*time.Millisecond}
}

// vouchesFor reports whether a later look is sure to be of the same content.
func (l look) vouchesFor(later look) bool {
	a, b := l.file, later.file
	if a == nil || b == nil {
		return a == b
	}
	return !l.young && os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) && a.Size() == b.Size() && a.Mode() == b.Mode()
}

// index returns a repository's index, and a number that changes when that may have.
func (m *Memo) index(repo *gitrepo.Repo) (gitrepo.Index, uint64, error) {
	if m == nil {
		index, err := repo.Index()
		return index, 0, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	now := lookAt(repo.IndexFile())
	if known := m.indexes[repo.IndexFile()]; now.file != nil && known.look.vouchesFor(now) {
		return known.index, known.read, nil
	}
	index, err := repo.Index()
	if now.file == nil && index.Empty() {
		return index, 0, err
	}
	if m.parsed++; err == nil {
		if m.indexes == nil {
			m.indexes = map[string]readIndex{}
		}
		m.indexes[repo.IndexFile()] = readIndex{now, index, m.parsed}
	}
	return index, m.parsed, err
}

// note adds to what the root's rules were made from.
func (s *Scope) note(input any) {
	if m := s.options.Memo; m != nil && s.path == "" {
		maphash.WriteComparable(&m.rules, input)
	}
}

// follow makes a change to any of these files count as one to a name in the directory.
// It comes before they are read.
func (s *Scope) follow(name string, files ...string) {
	m, path := s.options.Memo, listing.Join(s.path, name)
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.followed == nil {
		m.followed = map[string]map[string]look{}
	}
	if m.followed[path] == nil {
		m.followed[path] = map[string]look{}
	}
	for _, file := range files {
		if _, known := m.followed[path][file]; !known {
			m.followed[path][file] = lookAt(file)
		}
	}
}

// Changed follows each call of Root. It returns the paths to take as changed, for the
// rules that differ from those of the scan before. The LFS threshold counts as one.
func (m *Memo) Changed(threshold int64) (paths []string) {
	if m == nil {
		return nil
	}
	maphash.WriteComparable(&m.rules, threshold)
	if now := m.rules.Sum64(); now != m.last {
		m.last, paths = now, []string{".gitignore"}
	}
	m.rules.Reset()
	for path, files := range m.followed {
		for file, then := range files {
			if now := lookAt(file); !then.vouchesFor(now) {
				files[file], paths = now, append(paths, path)
			}
		}
	}
	return paths
}
