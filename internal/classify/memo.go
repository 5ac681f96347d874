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
// outside the directory, where no watcher looks. The nil Memo remembers nothing.
type Memo struct {
	mu      sync.Mutex
	indexes map[string]readIndex
	parsed  uint64 // counts the reads of an index
	rules   maphash.Hash
	last    uint64
}

type readIndex struct {
	file  fs.FileInfo // nil if there is none
	index gitrepo.Index
	read  uint64
}

// index returns a repository's index, and a number that changes when that may have.
func (m *Memo) index(repo *gitrepo.Repo) (gitrepo.Index, uint64, error) {
	if m == nil {
		index, err := repo.Index()
		return index, 0, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	file, err := os.Stat(repo.IndexFile())
	if os.IsNotExist(err) {
		return gitrepo.Index{}, 0, nil
	}
	known := m.indexes[repo.IndexFile()]
	if err == nil && known.file != nil && os.SameFile(file, known.file) && file.ModTime().Equal(known.file.ModTime()) && file.Size() == known.file.Size() {
		return known.index, known.read, nil
	}
	// One that is this young could be replaced by another that looks the same.
	settled := err == nil && time.Since(file.ModTime()).Abs() > 20*time.Millisecond
	index, err := repo.Index()
	if m.parsed++; err == nil && settled {
		if m.indexes == nil {
			m.indexes = map[string]readIndex{}
		}
		m.indexes[repo.IndexFile()] = readIndex{file, index, m.parsed}
	}
	return index, m.parsed, err
}

// note adds to what the root's rules were made from.
func (s *Scope) note(input any) {
	if m := s.options.Memo; m != nil && s.path == "" {
		maphash.WriteComparable(&m.rules, input)
	}
}

// RulesChanged reports whether the last call of Root found other rules than the one before it.
func (m *Memo) RulesChanged() bool {
	if m == nil {
		return false
	}
	before := m.last
	m.last = m.rules.Sum64()
	m.rules.Reset()
	return m.last != before
}
