package gitrepo

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/gitrules"
)

const (
	maxIncludeDepth = 10 // as in git
	// A file that includes itself many times stays shallow, so the includes of
	// one configuration are limited in number and in size as well.
	maxIncludes      = 256
	maxIncludedBytes = 8 << 20
)

// Config holds the git settings that Cairn uses.
type Config struct {
	// ExcludesFile and AttributesFile are absolute paths, which may not exist.
	// They are empty if they are turned off, or need a home and there is none.
	ExcludesFile, AttributesFile string
	IgnoreCase                   bool
	UserName, UserEmail          string
}

// Global reads the system's and the user's settings, for a directory that is no
// repository. Relative paths in them start from the current directory.
func Global() Config {
	return loadGlobal(absolute("."), nil).config
}

// configLoader applies config files in rising order of precedence.
type configLoader struct {
	config  Config
	workDir string   // what relative paths in settings start from
	gitDirs []string // the real path and then the given one; none outside a repository
	branch  *string  // read on first use

	includes, includedBytes int
}

func loadGlobal(workDir string, gitDirs []string) *configLoader {
	l := &configLoader{workDir: workDir, gitDirs: gitDirs}
	l.config.ExcludesFile = resolve(workDir, xdgFile("ignore"))
	l.config.AttributesFile = resolve(workDir, xdgFile("attributes"))
	for _, path := range globalFiles() {
		if path != "" {
			l.load(resolve(workDir, path), 0)
		}
	}
	return l
}

func globalFiles() (paths []string) {
	if !parseBool(os.Getenv("GIT_CONFIG_NOSYSTEM")) {
		system, overridden := os.LookupEnv("GIT_CONFIG_SYSTEM")
		if !overridden {
			system = "/etc/gitconfig"
		}
		paths = append(paths, system)
	}
	if global, overridden := os.LookupEnv("GIT_CONFIG_GLOBAL"); overridden {
		return append(paths, global)
	}
	return append(paths, xdgFile("config"), expandHome("~/.gitconfig"))
}

// load applies a file with its includes, and returns the file's own settings.
func (l *configLoader) load(path string, depth int) []setting {
	data, err := ReadSmall(path)
	if err != nil {
		return nil
	}
	if depth > 0 {
		l.includedBytes += len(data)
	}
	settings, ok := parseConfig(string(data))
	if !ok {
		return nil
	}
	for _, s := range settings {
		switch {
		case s.is("core", "ignorecase"):
			l.config.IgnoreCase = s.isTrue()
		case s.bare: // the others all need a value
		case s.is("core", "excludesfile"):
			l.config.ExcludesFile = resolve(l.workDir, expandHome(s.value))
		case s.is("core", "attributesfile"):
			l.config.AttributesFile = resolve(l.workDir, expandHome(s.value))
		case s.is("user", "name"):
			l.config.UserName = s.value
		case s.is("user", "email"):
			l.config.UserEmail = s.value
		case s.key == "path":
			l.include(s, path, depth+1)
		}
	}
	return settings
}

// include follows a "path" setting from the given file, if it is an include
// whose condition holds.
func (l *configLoader) include(s setting, from string, depth int) {
	condition, conditional := strings.CutPrefix(s.section, "includeif.")
	if !conditional && s.section != "include" {
		return
	}
	l.includes++
	l.includedBytes += len(condition)
	if depth > maxIncludeDepth || l.includes > maxIncludes || l.includedBytes > maxIncludedBytes {
		return
	}
	if !conditional || l.holds(condition, from) {
		dir, _ := filepath.Split(from)
		l.load(resolve(dir, expandHome(s.value)), depth)
	}
}

func (l *configLoader) holds(condition, from string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if len(l.gitDirs) == 0 {
		return false
	}
	switch kind {
	case "gitdir", "gitdir/i":
		return slices.ContainsFunc(gitDirPatterns(pattern, from), func(pattern string) bool {
			return slices.ContainsFunc(l.gitDirs, func(dir string) bool {
				return gitrules.MatchGlob(andBelow(pattern), dir, kind == "gitdir/i")
			})
		})
	case "onbranch":
		branch := l.currentBranch()
		return branch != "" && gitrules.MatchGlob(andBelow(pattern), branch, false)
	}
	return false
}

// gitDirPatterns spells out the shorthands of a gitdir condition.
func gitDirPatterns(pattern, from string) []string {
	switch {
	case strings.HasPrefix(pattern, "~/"):
		// The home directory may be a symlink, and git compares real paths.
		home := expandHome("~/")
		if home == "" {
			return nil
		}
		return []string{home + pattern[2:], strings.TrimSuffix(realPath(home), "/") + pattern[1:]}
	case strings.HasPrefix(pattern, "~"):
		return []string{expandHome(pattern)}
	case strings.HasPrefix(pattern, "./"):
		dir, _ := filepath.Split(realPath(from))
		return []string{gitrules.EscapeGlob(dir) + pattern[2:]}
	case strings.HasPrefix(pattern, "/"):
		return []string{pattern}
	}
	return []string{"**/" + pattern}
}

// andBelow makes a pattern that ends in a slash match everything under it.
func andBelow(pattern string) string {
	if strings.HasSuffix(pattern, "/") {
		return pattern + "**"
	}
	return pattern
}

// currentBranch is "" when HEAD is detached or names nothing plausible.
func (l *configLoader) currentBranch() string {
	const maxRefName = 4096
	if l.branch == nil {
		l.branch = new(string)
		if name, ok := readPointer(l.gitDirs[0]+"/HEAD", "ref: refs/heads/"); ok && len(name) <= maxRefName {
			*l.branch = name
		}
	}
	return *l.branch
}
