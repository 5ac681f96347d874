package cairn

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// xdgDir returns Cairn's directory under an XDG base directory.
func xdgDir(variable, underHome, setting string) (string, error) {
	if base := os.Getenv(variable); filepath.IsAbs(base) {
		return filepath.Join(base, "cairn"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", failf(ErrInvalid, "HOME is not set, so there is no default for %s; set either", setting)
	}
	return filepath.Join(home, underHome, "cairn"), nil
}

// typedPath checks a path as it was typed in a setting, and expands its tilde.
func typedPath(setting, path string) (string, error) {
	// No shell has expanded it, as in a Dockerfile or an env file.
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", failf(ErrInvalid, "%s %q: %w", setting, path, err)
		}
		path = home + path[1:]
	}
	if strings.TrimSpace(path) != path || strings.ContainsAny(path[:1], `"'`) {
		return "", failf(ErrInvalid, "%s %q starts or ends with a space, a quote or a line ending; remove it", setting, path)
	}
	return path, nil
}

// localPath returns the absolute form of a setting that names a directory.
func localPath(setting, path string) (_ string, err error) {
	if path, err = typedPath(setting, path); err != nil {
		return "", err
	}
	if info, err := os.Stat(path); err == nil && !info.IsDir() || errors.Is(err, syscall.ENOTDIR) {
		return "", failf(ErrInvalid, "%s %q is not a directory; name one, or a path where one can be made", setting, path)
	}
	return realPath(path)
}

// realPath makes a path absolute, and resolves symlinks as far as it exists.
func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if !os.IsNotExist(err) {
		return resolved, err
	}
	parent, err := realPath(filepath.Dir(path))
	return filepath.Join(parent, filepath.Base(path)), err
}

// cleanPath returns a path from the root in the form that listings use.
func cleanPath(path string) (string, error) {
	clean := filepath.Clean(path)
	if !filepath.IsLocal(clean) || strings.ContainsRune(clean, 0) {
		return "", failf(ErrInvalid, "path %s is not inside the workspace", Path(path))
	}
	if clean == "." {
		return "", nil
	}
	return clean, nil
}

func cleanPaths(paths []string) ([]string, error) {
	clean := make([]string, len(paths))
	for i, path := range paths {
		var err error
		if clean[i], err = cleanPath(path); err != nil {
			return nil, err
		}
	}
	return clean, nil
}
