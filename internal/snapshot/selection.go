package snapshot

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

const dockerignore = ".dockerignore"

// Selection says which paths a snapshot holds. The zero Selection is source, less
// what .dockerignore excludes.
type Selection struct {
	Deps, State bool
	// All is every path, whatever any rule says.
	All bool
	// Dockerfile is kept whatever .dockerignore says. The default is "Dockerfile".
	Dockerfile string
}

// shape names the selections whose trees are much alike.
func (s Selection) shape() string {
	shape := "source"
	switch {
	case s.All:
		return "all"
	case s.Deps:
		shape += "+deps"
	}
	if s.State {
		shape += "+state"
	}
	return shape
}

// selector applies a Selection. It is safe for concurrent use.
type selector struct {
	Selection
	ignoreFile string
	rules      wire.Hash // of its content, or zero if there is none
	warnings   []string

	mu      sync.Mutex // the matcher compiles its patterns as it goes
	matcher *patternmatcher.PatternMatcher
	matched map[string]match // each path is asked about several times
}

type match struct {
	ignored bool
	info    patternmatcher.MatchInfo
}

// newSelector reads Docker's rules with read, which returns nil for a missing file.
// As in BuildKit, a Dockerfile's own rules are used instead of the directory's.
func newSelector(selection Selection, read func(path string) ([]byte, error)) (*selector, error) {
	selection.Dockerfile = cmp.Or(selection.Dockerfile, "Dockerfile")
	s := &selector{Selection: selection, matched: map[string]match{}}
	if selection.All {
		return s, nil
	}
	for _, s.ignoreFile = range []string{selection.Dockerfile + dockerignore, dockerignore} {
		data, err := read(s.ignoreFile)
		if err == nil && data == nil {
			continue
		}
		var patterns []string
		s.rules = sha256.Sum256(data)
		switch {
		case err != nil:
		case bytes.HasPrefix(data, []byte{0xff, 0xfe}), bytes.HasPrefix(data, []byte{0xfe, 0xff}):
			err = errors.New("it is UTF-16, which Docker does not read; save it as UTF-8")
		default:
			if bytes.Contains(bytes.TrimSpace(data), []byte("\r")) && !bytes.Contains(bytes.TrimSpace(data), []byte("\n")) {
				s.warnings = []string{fmt.Sprintf("%s ends its lines with CR alone, which Docker reads as one line, so its rules have no effect; save it with LF", wire.Path(s.ignoreFile))}
			}
			patterns, err = ignorefile.ReadAll(bytes.NewReader(data))
		}
		if err == nil && len(patterns) > 0 {
			s.matcher, err = patternmatcher.New(patterns)
		}
		if err == nil && s.matcher != nil { // a bad pattern shows only when it is first used
			for _, pattern := range patterns {
				if _, err = patternmatcher.MatchesOrParentMatches("x", []string{strings.TrimPrefix(pattern, "!")}); err != nil {
					err = fmt.Errorf("pattern %q: %w", pattern, err)
					break
				}
			}
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", wire.Path(s.ignoreFile), err)
		}
		break
	}
	return s, nil
}

func (s *selector) admits(class pack.Class) bool {
	return s.All || class == pack.Source || class == pack.Deps && s.Deps || class == pack.State && s.State
}

// ignores reports whether Docker's rules exclude a path, whose directory they have
// been asked about. An excluded directory may still lead to something that they keep.
func (s *selector) ignores(path string, isDir bool) (ignored, leadsOn bool) {
	if s.matcher == nil {
		return false, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	found, known := s.matched[path]
	if !known {
		parent, _ := listing.Split(path)
		found.ignored, found.info, _ = s.matcher.MatchesUsingParentResults(path, s.matched[parent].info) // the patterns were tried already
		s.matched[path] = found
	}
	if path == s.Dockerfile || path == s.ignoreFile {
		return false, false
	}
	return found.ignored, found.ignored && isDir && (listing.Within(s.Dockerfile, path) ||
		slices.ContainsFunc(s.matcher.Patterns(), func(p *patternmatcher.Pattern) bool { return p.Exclusion() && mayMatchBelow(p.String(), path) }))
}

// mayMatchBelow spares a look into an excluded directory, which may be huge, busy or
// another user's, when no exception can apply in it.
func mayMatchBelow(pattern, dir string) bool {
	for name := range strings.SplitSeq(dir, "/") {
		part, rest, deeper := strings.Cut(pattern, "/")
		if strings.Contains(part, "**") || strings.ContainsAny(part, `[\`) { // these can match a slash
			return true
		}
		if matches, _ := filepath.Match(part, name); !matches || !deeper {
			return false
		}
		pattern = rest
	}
	return true
}

// prune returns a tree with only what is selected, and calls left with the topmost
// paths that are not.
func (s *selector) prune(dir string, tree *listing.Node, left func(path, reason string)) *listing.Node {
	if s.All {
		return tree
	}
	pruned, changed := *tree, false
	pruned.Children = make([]*listing.Node, 0, len(tree.Children))
	for _, child := range tree.Children {
		kept, class := child, classIn(tree, child)
		if !s.admits(class) {
			kept = nil
			left(listing.Join(dir, child.Name), class.String())
		} else if s.matcher != nil || child.IsDir() {
			kept = s.pruneChild(listing.Join(dir, child.Name), child, left)
		}
		if changed = changed || kept != child; kept != nil {
			pruned.Children = append(pruned.Children, kept)
		}
	}
	if !changed {
		return tree
	}
	return &pruned
}

// classIn returns the class that a path goes by. A database's log holds some of its
// rows, and is right only beside that very version of it.
func classIn(dir, node *listing.Node) pack.Class {
	if database := dir.DatabaseFor(node.Name); database != nil {
		return database.Class
	}
	return node.Class
}

func (s *selector) pruneChild(path string, child *listing.Node, left func(path, reason string)) *listing.Node {
	ignored, leadsOn := s.ignores(path, child.IsDir())
	if child.IsDir() && (!ignored || leadsOn) {
		if child = s.prune(path, child, left); len(child.Children) > 0 {
			return child
		}
	}
	if ignored {
		left(path, s.ignoreFile)
		return nil
	}
	return child
}
