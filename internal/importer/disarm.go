package importer

import (
	"bytes"
	"cmp"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/gitrepo"
	"github.com/cairn-workspaces/cairn/internal/listing"
)

// setAside is the ending of what disarm has renamed.
const setAside = ".imported"

// disarm keeps git from running or obeying anything of a .git, also after a restore. Hooks
// and configuration are renamed, and what leads out of a .git is removed.
func (s *stage) disarm() error { return s.disarmBelow("") }

func (s *stage) disarmBelow(top string) error {
	return s.walk(top, func(path string, entry fs.DirEntry) (bool, error) {
		dir, name := listing.Split(path)
		switch inGit := strings.Contains("/"+path, "/.git/"); {
		case name == ".git" && entry.IsDir(), inGit && entry.IsDir() && s.isRepo(path):
			return true, s.disarmRepo(path)
		case name == ".git" && (dir == "" || !entry.Type().IsRegular() || gitrepo.OpenWithin(s.path, filepath.Join(s.path, dir)) == nil),
			inGit && entry.Type() == fs.ModeSymlink:
			return false, s.root.Remove(path)
		}
		return !strings.HasSuffix(path, ".git/hooks"+setAside), nil
	})
}

// isRepo reports whether git could take a directory within a .git for a repository, as it does a submodule's.
func (s *stage) isRepo(dir string) bool {
	return s.lstat(dir+"/HEAD") != nil && (s.lstat(dir+"/objects") != nil || s.lstat(dir+"/commondir") != nil)
}

func (s *stage) disarmRepo(dir string) error {
	names := []string{"config.worktree", "commondir", "objects/info/alternates", "objects/info/http-alternates"}
	if !s.onlySamples(dir + "/hooks") {
		names = append(names, "hooks")
	}
	config, harmless, all := s.lstat(dir+"/config"), []byte(nil), false
	if s.isFile(dir + "/config") {
		text, err := gitrepo.ReadSmall(filepath.Join(s.path, dir, "config"))
		harmless, all = gitrepo.Harmless(text)
		all = all && err == nil
	}
	if !all {
		names = append(names, "config")
	}
	for _, name := range names {
		if path := dir + "/" + name; s.lstat(path) != nil {
			if err := cmp.Or(s.root.RemoveAll(path+setAside), s.root.Rename(path, path+setAside)); err != nil {
				return err
			}
			s.changed()
		}
	}
	if all || harmless == nil {
		return nil
	}
	return s.write(dir+"/config", 0o644, config.ModTime(), bytes.NewReader(harmless))
}

// onlySamples reports whether a directory of hooks has just those that `git init` puts there.
func (s *stage) onlySamples(dir string) bool {
	only := s.isDir(dir)
	return only && s.walk(dir, func(path string, _ fs.DirEntry) (bool, error) {
		only = only && strings.HasSuffix(path, ".sample")
		return false, nil
	}) == nil && only
}
