package gitrepo

import (
	"os"
	"path/filepath"
	"strings"
)

// Repo is the repository of one working tree.
type Repo struct {
	// Config merges the system's, the user's and the repository's settings.
	Config Config
	// InfoExclude and InfoAttributes are absolute paths, which may not exist.
	InfoExclude, InfoAttributes string

	gitDir string // of this working tree: holds HEAD and the index
	format objectFormat
}

// Open reads the repository whose working tree starts at dir. It returns nil if
// dir/.git is neither a directory nor a gitfile. Anything else that is
// unreadable or corrupt is taken as absent.
func Open(dir string) *Repo {
	dir = absolute(dir)
	namedGitDir, ok := findGitDir(dir)
	if !ok {
		return nil
	}
	gitDir := realPath(namedGitDir)
	commonDir := gitDir // shared by linked working trees: holds config and info
	if target, ok := readPointer(gitDir+"/commondir", ""); ok {
		commonDir = realPath(resolve(gitDir, target))
	}
	repo := &Repo{
		InfoExclude:    filepath.Join(commonDir, "info", "exclude"),
		InfoAttributes: filepath.Join(commonDir, "info", "attributes"),
		gitDir:         gitDir,
	}

	loader := loadGlobal(dir, []string{gitDir, namedGitDir})
	perWorktree := false
	// Extensions count only in the repository's own file, not in its includes.
	for _, s := range loader.load(commonDir+"/config", 0) {
		switch {
		case s.is("extensions", "objectformat") && s.value == "sha256":
			repo.format = formatSHA256
		case s.is("extensions", "worktreeconfig"):
			perWorktree = s.isTrue()
		}
	}
	if perWorktree {
		loader.load(gitDir+"/config.worktree", 0)
	}
	repo.Config = loader.config
	return repo
}

func findGitDir(dir string) (gitDir string, ok bool) {
	dotGit := filepath.Join(dir, ".git")
	info, err := os.Stat(dotGit)
	if err != nil {
		return "", false
	}
	if info.IsDir() {
		return dotGit, true
	}
	target, ok := readPointer(dotGit, "gitdir: ")
	return resolve(dir, target), ok
}

// readPointer reads a file that holds one name after a fixed prefix.
func readPointer(path, prefix string) (target string, ok bool) {
	data, err := ReadSmall(path)
	if err != nil {
		return "", false
	}
	target, ok = strings.CutPrefix(strings.TrimRight(string(data), "\r\n"), prefix)
	return target, ok && target != ""
}
