package classify

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/cairn-workspaces/cairn/internal/gitrepo"
	"github.com/cairn-workspaces/cairn/internal/gitrules"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// repo is one git repository's rules, as they stand in one directory.
type repo struct {
	dir        string // from the repository's top
	index      gitrepo.Index
	indexLost  bool
	foldsCase  bool
	ignore     *gitrules.Ignore
	ignored    *gitrules.Rule // set when the directory itself is
	inTree     *gitrules.Attributes
	info       []byte               // info/attributes, which beats every other file
	attributes *gitrules.Attributes // inTree, then info
}

// match returns the rule that ignores a name in the directory, or nil.
func (r *repo) match(name string, isDir bool) *gitrules.Rule {
	rule := r.ignored
	switch {
	case rule != nil:
	case r.foldsCase:
		rule = r.ignore.MatchFold(listing.Join(r.dir, name), isDir)
	default:
		rule = r.ignore.Match(listing.Join(r.dir, name), isDir)
	}
	if rule == nil || rule.Negated {
		return nil
	}
	return rule
}

func (r *repo) filter(name string) (string, bool) {
	switch {
	case r.attributes == nil:
		return "", false
	case r.foldsCase:
		return r.attributes.FilterFold(listing.Join(r.dir, name))
	}
	return r.attributes.Filter(listing.Join(r.dir, name))
}

// enter returns the rules as they stand in a subdirectory, before its own.
func (r repo) enter(name string, isSubmodule bool) repo {
	if isSubmodule { // no rule ignores one
		r.ignored = nil
	} else {
		r.ignored = r.match(name, true)
	}
	r.dir, r.index = listing.Join(r.dir, name), r.index.Sub(name)
	return r
}

func holdsGitDir(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

func (r *repo) addAttributes(data []byte) {
	if len(data) > 0 {
		r.inTree = r.inTree.Push(r.dir, data)
	}
	if r.attributes = r.inTree; len(r.info) > 0 {
		r.attributes = r.inTree.Push("", r.info)
	}
}

// findRepo returns the repository whose working tree starts at a directory, if there is one.
func (s *Scope) findRepo(dir string) *gitrepo.Repo {
	if s.options.Detached {
		return gitrepo.OpenWithin(s.root, dir)
	}
	return gitrepo.Open(dir)
}

// openRepo reads the rules that a repository keeps outside its tree. A directory
// that is no repository still has the user's own.
func (s *Scope) openRepo(found *gitrepo.Repo, dir string) repo {
	var opened repo
	if found == nil {
		found = &gitrepo.Repo{Config: gitrepo.Global()}
	} else if index, version, err := s.options.Memo.index(found); err == nil {
		opened.index = index
		s.note(version)
	} else {
		opened.indexLost = true
		s.warnf("the git index of %s cannot be read, so what was source stays source: %v", wire.Path(dir), err)
	}
	for _, file := range []string{found.Config.ExcludesFile, found.InfoExclude} {
		opened.ignore = opened.ignore.Push(s.label(file), "", s.read(file))
	}
	opened.foldsCase, opened.info = found.Config.IgnoreCase, s.read(found.InfoAttributes)
	s.note(opened.foldsCase)
	opened.addAttributes(s.read(found.Config.AttributesFile))
	return opened
}

// readRules adds the rule files of one directory of the repository's tree.
func (s *Scope) readRules(r *repo, dir string, has func(name string) bool) {
	if file := filepath.Join(dir, ".gitignore"); r.ignored == nil && has(".gitignore") {
		r.ignore = r.ignore.Push(s.label(file), r.dir, s.readInTree(file))
	}
	if has(".gitattributes") {
		r.addAttributes(s.readInTree(filepath.Join(dir, ".gitattributes")))
	}
}

// enclosingRepo returns the rules that reach the root from a repository above
// it. One that ignores the root, as a repository of dotfiles does, has no say.
func (s *Scope) enclosingRepo() (outer repo, found bool) {
	top := s.root
	var git *gitrepo.Repo
	for git == nil {
		if top == filepath.Dir(top) {
			return repo{}, false
		}
		top = filepath.Dir(top)
		git = gitrepo.Open(top)
	}
	outer = s.openRepo(git, top)
	for name := range strings.SplitSeq(strings.TrimPrefix(s.root[len(top):], "/"), "/") {
		s.readRules(&outer, filepath.Join(top, outer.dir), func(string) bool { return true })
		outer = outer.enter(name, false)
	}
	return outer, outer.ignored == nil || !outer.index.Empty()
}

// readInTree is read for a file of the working tree, where git follows no symlink.
func (s *Scope) readInTree(file string) []byte {
	if info, err := os.Lstat(file); err == nil && !info.Mode().IsRegular() {
		return nil
	}
	return s.read(file)
}

// read returns a rule file, or nothing if there is none.
func (s *Scope) read(file string) []byte {
	if file == "" || file == os.DevNull {
		return nil
	}
	data, err := gitrepo.ReadSmall(file)
	s.note(string(data))
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
	case errors.Is(err, fs.ErrPermission) && !strings.HasPrefix(file, s.root+"/"):
		// A pod's HOME is often another user's. Git passes over it too.
	case err != nil:
		s.rulesUnread = true
		s.warnf("%s cannot be read, so new files beside it are kept private: %v", wire.Path(s.label(file)), err)
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		s.warnf("%s is UTF-16, which git does not read, so its rules have no effect; save it as UTF-8", wire.Path(s.label(file)))
	case bytes.Contains(data, []byte("\r")) && !bytes.Contains(data, []byte("\n")):
		s.warnf("%s ends its lines with CR alone, which git reads as one line, so its rules have no effect; save it with LF", wire.Path(s.label(file)))
	}
	return data
}

// label names a rule file for people: from the root, if it is in the workspace.
func (s *Scope) label(file string) string { return strings.TrimPrefix(file, s.root+"/") }

func (s *Scope) warnf(format string, args ...any) { s.options.Warn(fmt.Sprintf(format, args...)) }
