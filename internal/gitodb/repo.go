// Package gitodb reads the refs and objects of a git repository that nobody vouches for.
//
// It runs nothing and reads no configuration, so hooks, filters, includes, grafts and
// replacements have no effect. It opens no file outside the repository, and so follows no
// alternates. Every object is checked against its id, and is decoded within limits.
package gitodb

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/cairn-workspaces/cairn/internal/lru"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// ErrSHA256 means that a repository names its objects by SHA-256.
var ErrSHA256 = errors.New("the repository has SHA-256 ids, and a workspace's history has SHA-1 ids; " +
	"convert it with `git fast-export --all` and `git fast-import` into a new repository, and import that")

// Repo is an open repository. It is for one goroutine at a time.
type Repo struct {
	// Refs has every ref by its full name, and HEAD unless that is unborn.
	Refs Refs
	// Shallow has the commits whose parents a shallow clone left out.
	Shallow map[wire.GitID]bool
	// Also, if set, is asked for the objects that this one lacks.
	Also *Repo

	root    *os.Root
	packs   []*packFile
	indexed bool
	cache   *lru.Cache[place, object]
}

// Refs maps names to ids.
type Refs map[string]wire.GitID

// Open reads the refs of the repository in a directory such as .git. Head is the content
// of a linked working tree's own HEAD, or empty.
func Open(dir, head string) (_ *Repo, err error) {
	const cachedBytes = 32 << 20
	r := &Repo{Refs: Refs{}, Shallow: map[wire.GitID]bool{}, cache: lru.New[place, object](cachedBytes)}
	if r.root, err = os.OpenRoot(dir); err != nil {
		return nil, err
	}
	if err := r.readRefs(head); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close releases the repository's files.
func (r *Repo) Close() {
	for _, p := range r.packs {
		_ = p.scanner.Close() // it was only read
	}
	_ = r.root.Close()
}

// OpenFile opens a regular file of the repository. It never waits on a FIFO.
func (r *Repo) OpenFile(name string) (*os.File, error) {
	file, err := r.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, cmp.Or(err, fmt.Errorf("%s is not a regular file", name))
	}
	return file, nil
}

// eachLine visits the lines of a file, which may be missing.
func (r *Repo) eachLine(name string, visit func(line string) error) error {
	file, err := r.OpenFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		if err := visit(strings.TrimSpace(lines.Text())); err != nil {
			return err
		}
	}
	return lines.Err()
}

func (r *Repo) readRefs(head string) error {
	if _, err := r.root.Lstat("reftable"); err == nil {
		return errors.New("the repository keeps its refs in a reftable; import a copy from `git clone --bare --ref-format=files`")
	}
	err := r.eachLine("packed-refs", r.Refs.Add)
	symbolic := map[string]string{}
	set := func(name, text string) error {
		if target, is := strings.CutPrefix(text, "ref: "); is {
			symbolic[name] = target
			return nil
		}
		return r.Refs.Add(text + " " + name)
	}
	read := func(name string) error { return r.eachLine(name, func(text string) error { return set(name, text) }) }
	// Not fs.WalkDir, which takes only names in UTF-8.
	var walk func(dir string) error
	walk = func(dir string) error {
		entries, err := r.readDir(dir)
		for _, entry := range entries {
			if name := dir + "/" + entry.Name(); entry.IsDir() {
				err = cmp.Or(err, walk(name))
			} else if !strings.HasSuffix(name, ".lock") {
				err = cmp.Or(err, read(name))
			}
		}
		return err
	}
	if err = cmp.Or(err, walk("refs"), read("HEAD")); head != "" {
		delete(symbolic, "HEAD")
		err = cmp.Or(err, set("HEAD", strings.TrimSpace(head)))
	}
	for name, target := range symbolic {
		if id, found := r.Refs[target]; found {
			r.Refs[name] = id
		}
	}
	return cmp.Or(err, r.eachLine("shallow", func(line string) error {
		var id wire.GitID
		err := id.UnmarshalText([]byte(line))
		r.Shallow[id] = true
		return err
	}))
}

// readDir returns what a directory holds, and nothing if it is missing.
func (r *Repo) readDir(name string) ([]fs.DirEntry, error) {
	dir, err := r.root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.ReadDir(-1)
}

// Add takes a line of packed-refs or of `git ls-remote`: an id, and a name.
func (refs Refs) Add(line string) error {
	const sha256Digits = 64
	fields := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
	if len(fields) == 0 || strings.ContainsAny(line[:1], "#^") || strings.HasSuffix(line, "^{}") {
		return nil
	}
	var id wire.GitID
	switch {
	case len(fields[0]) == sha256Digits:
		return ErrSHA256
	case len(fields) != 2 || id.UnmarshalText([]byte(fields[0])) != nil:
		return fmt.Errorf("the ref %.200q is damaged; mend or delete it", fields[len(fields)-1])
	}
	refs[fields[1]] = id
	return nil
}

// Main returns the ref of the main line: the branch that is asked for, or else HEAD. It is empty
// if there is no commit. A bare repository's HEAD often names a branch that was never pushed.
func (refs Refs) Main(branch string) (string, error) {
	names := []string{"HEAD", "refs/heads/main", "refs/heads/master"}
	if branch != "" {
		names = []string{"refs/heads/" + branch}
	}
	for _, name := range names {
		if _, found := refs[name]; found {
			return name, nil
		}
	}
	if branch != "" {
		return "", fmt.Errorf("the repository has no branch %q", branch)
	}
	for name := range refs {
		if strings.HasPrefix(name, "refs/heads/") {
			return "", errors.New("the repository's HEAD names none of its branches; name one with --branch")
		}
	}
	return "", nil
}
