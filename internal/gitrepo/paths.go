package gitrepo

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"
)

// resolve makes path absolute against dir. It leaves ".." to the kernel, since
// cleaning it away gives another file when dir is reached through a symlink.
func resolve(dir, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return strings.TrimSuffix(dir, "/") + "/" + path
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// expandHome replaces a leading "~" or "~user". It gives "" if there is no such
// home directory.
func expandHome(path string) string {
	if !strings.HasPrefix(path, "~") {
		return path
	}
	name, _, _ := strings.Cut(path[1:], "/")
	home := os.Getenv("HOME")
	if name != "" {
		account, err := user.Lookup(name)
		if err != nil {
			return ""
		}
		home = account.HomeDir
	}
	if home == "" {
		return ""
	}
	return strings.TrimSuffix(home, "/") + path[1+len(name):]
}

// xdgFile gives the path of one of the user's git files, or "" without a home.
func xdgFile(name string) string {
	if dir := os.Getenv("XDG_CONFIG_HOME"); dir != "" {
		return filepath.Join(dir, "git", name)
	}
	return expandHome("~/.config/git/" + name)
}
