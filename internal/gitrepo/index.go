package gitrepo

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sort"
	"strings"
)

// Index is the sorted tracked paths below one directory. It is a cheap value,
// safe for concurrent use, and its zero value is empty.
//
// A sparse index lists a directory outside the checkout without its files. Such
// a directory is not Empty, yet Has no name.
type Index struct {
	paths  []string // from the top of the working tree
	dirLen int      // how much of each is this directory's path and its slash
}

// IndexFile returns the path of the index, which may not exist.
func (r *Repo) IndexFile() string { return filepath.Join(r.gitDir, "index") }

// Index reads the tracked paths. A missing index is empty; a corrupt one is an
// error.
func (r *Repo) Index() (Index, error) {
	path := r.IndexFile()
	file, err := readIndexFile(path, r.format)
	if errors.Is(err, fs.ErrNotExist) {
		return Index{}, nil
	}
	if err != nil {
		return Index{}, err
	}
	if file.link != nil {
		if file.paths, err = r.joinSplitIndex(file); err != nil {
			return Index{}, fmt.Errorf("split git index %s: %w", path, err)
		}
	}
	return Index{paths: file.paths}, nil
}

// Has reports whether the base name is tracked in this directory, at any stage
// of a merge. Submodules and files added with --intent-to-add count.
func (ix Index) Has(name string) bool {
	i := sort.Search(len(ix.paths), func(i int) bool { return ix.paths[i][ix.dirLen:] >= name })
	return name != "" && i < len(ix.paths) && ix.paths[i][ix.dirLen:] == name
}

// Sub narrows the index to a subdirectory.
func (ix Index) Sub(name string) Index {
	first := sort.Search(len(ix.paths), func(i int) bool { return ix.compareToDir(i, name) >= 0 })
	count := sort.Search(len(ix.paths)-first, func(i int) bool { return ix.compareToDir(first+i, name) > 0 })
	if count == 0 {
		return Index{}
	}
	return Index{paths: ix.paths[first : first+count], dirLen: ix.dirLen + len(name) + 1}
}

// Empty reports whether nothing is tracked in or below this directory.
func (ix Index) Empty() bool { return len(ix.paths) == 0 }

// compareToDir tells whether path i sorts before, within or after name + "/".
func (ix Index) compareToDir(i int, name string) int {
	path := ix.paths[i][ix.dirLen:]
	rest, found := strings.CutPrefix(path, name)
	switch {
	case !found:
		return strings.Compare(path, name)
	case rest == "":
		return -1
	}
	return int(rest[0]) - '/'
}
