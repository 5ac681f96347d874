package classify

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/gitrepo"
	"github.com/cairn-workspaces/cairn/internal/gitrules"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Options are what the workspace's history adds to the rules on disk.
type Options struct {
	// Released paths are free of the rules that Cairn adds to git's, such as a
	// secret's name. A release lifts no ignore rule.
	Released []string
	// Releasing are those that are released just now, and so were saved as private.
	Releasing []string
	// Purged paths are scratch, whatever else is said of them.
	Purged []wire.Path
	// First is set for a workspace's first checkpoint, where whatever git tracks
	// is taken to be meant for others to see.
	First bool
	// Detached goes by the files of rules in the directory alone, and by nothing else on this machine.
	Detached bool
	// Tracked paths count as if the index had them. They need Detached.
	Tracked []string
	// Warn hears of rule files that cannot be used. It may be called concurrently.
	Warn func(message string)
	Memo *Memo
}

// Scope holds the rules in force in one directory. It does not change once
// made, so subdirectories can be classified concurrently.
type Scope struct {
	root    string
	options *Options

	path    string // in the workspace
	name    string
	inherit Verdict
	repos   []repo // outermost first; none where no path can be source
	scratch *gitrules.Ignore

	inSecretDir bool // whatever else is said of that directory
	rulesUnread bool
}

// Root returns the scope of a workspace's top directory, which holds the given names.
func Root(root string, options Options, has func(name string) bool) *Scope {
	s := &Scope{root: root, options: &options}
	if options.Detached {
		s.repos = []repo{{}}
		if own := s.findRepo(root); own != nil {
			s.repos[0] = s.openRepo(own, root)
		}
		s.repos[0].index = s.repos[0].index.With(options.Tracked)
		s.readOwnRules(has)
		return s
	}
	own := gitrepo.Open(root)
	if own == nil {
		if outer, found := s.enclosingRepo(); found {
			s.repos = []repo{outer}
		}
	}
	if s.repos == nil {
		s.repos = []repo{s.openRepo(own, root)}
	}
	s.readOwnRules(has)
	for _, path := range options.Released {
		s.note(path)
	}
	return s
}

// Enter returns the scope of a subdirectory that holds the given names, and its
// verdict, which those names can change.
func (s *Scope) Enter(name string, verdict Verdict, old *listing.Node, has func(name string) bool) (*Scope, Verdict) {
	sub := *s
	sub.path, sub.name, sub.repos = listing.Join(s.path, name), name, nil
	sub.inSecretDir = s.inSecretDir || isSecretDir(name)
	if sub.inherit = verdict; verdict.Class == pack.Source {
		// What is not tracked in it has the class that the directory would have had.
		sub.inherit = s.untracked(name, true, old, s.lookUp(name, true, old, false))
	}
	if class := sub.inherit.Class; (class == pack.Source || class == pack.State || sub.inherit.Reason == WasPrivate) && sub.inherit.Reason != GitDir &&
		slices.ContainsFunc(environmentMarks[:], has) {
		sub.inherit = Verdict{Class: pack.Deps, Reason: Dependency}
		if verdict.Reason != Tracked && verdict.Reason != Released {
			verdict = sub.inherit
		}
	}
	if verdict.Class != pack.Source {
		return &sub, verdict
	}
	for _, r := range s.repos {
		r = r.enter(name, s.isSubmodule(&r, name))
		if sub.repos = append(sub.repos, r); r.ignored != nil {
			break // an outer rule beats what an inner repository tracks
		}
	}
	if sub.inherit.Class == pack.Source && has(".git") {
		dir := filepath.Join(s.root, sub.path)
		if nested := s.findRepo(dir); nested != nil {
			sub.follow(".git", nested.IndexFile(), nested.InfoExclude, nested.InfoAttributes,
				filepath.Join(nested.InfoExclude, "../../config"), nested.Config.ExcludesFile, nested.Config.AttributesFile)
			sub.repos = append(sub.repos, sub.openRepo(nested, dir))
		}
	}
	sub.readOwnRules(has)
	return &sub, verdict
}

func (s *Scope) readOwnRules(has func(name string) bool) {
	if !has(".gitignore") && !has(".gitattributes") && !has(".cairnignore") {
		return
	}
	dir := filepath.Join(s.root, s.path)
	s.readRules(&s.repos[len(s.repos)-1], dir, has)
	if has(".cairnignore") {
		file := filepath.Join(dir, ".cairnignore")
		if _, err := os.Readlink(file); err == nil {
			s.follow(".cairnignore", file)
		}
		read := s.read
		if s.options.Detached {
			read = s.readInTree
		}
		s.scratch = s.scratch.Push(s.label(file), s.path, read(file))
	}
}

// isSubmodule reports whether a repository tracks a directory as one of its own.
// The index also has the name of a file that a directory has since replaced.
func (s *Scope) isSubmodule(r *repo, name string) bool {
	return r.index.Has(name) && holdsGitDir(filepath.Join(s.root, s.path, name))
}

// gitSays is what the repositories say of one path.
type gitSays struct {
	tracked bool
	ignored *gitrules.Rule
	filter  string
}

// lookUp asks each repository, from the outside in, until one tracks or ignores
// the path. With below, a directory counts as tracked if anything in it is.
func (s *Scope) lookUp(name string, isDir bool, old *listing.Node, below bool) (says gitSays) {
	for i := range s.repos {
		r := &s.repos[i]
		if !isDir && r.index.Has(name) || isDir && s.isSubmodule(r, name) || (below || !isDir) && r.indexLost && old != nil && old.Class == pack.Source ||
			below && isDir && !r.index.Sub(name).Empty() {
			says.tracked = true
			break
		}
		if says.ignored = r.match(name, isDir); says.ignored != nil {
			break
		}
	}
	for i := 0; i < len(s.repos) && !isDir; i++ {
		if filter, decided := s.repos[i].filter(name); decided && !encrypts(says.filter) {
			says.filter = filter
		}
	}
	return says
}

// Classify returns the verdict for a name in the directory. Old is the path's
// node in the last save, if it has one.
func (s *Scope) Classify(name string, isDir bool, old *listing.Node) Verdict {
	if purged := s.options.Purged; len(purged) > 0 && slices.Contains(purged, wire.Path(listing.Join(s.path, name))) {
		return Verdict{Class: pack.Scratch, Reason: Purged}
	}
	says := s.lookUp(name, isDir, old, true)
	verdict := Verdict{Class: pack.Source, Reason: Tracked}
	switch {
	case name == ".git" || s.inherit.Reason == GitDir:
		return s.untracked(name, isDir, old, gitSays{})
	case !says.tracked:
		if verdict = s.untracked(name, isDir, old, says); verdict.Releasable() && s.released(name, isDir, old) {
			verdict = Verdict{Class: pack.Source, Reason: Released}
		}
	case s.released(name, isDir, old):
		verdict.Reason = Released
	case isDir:
	case encrypts(says.filter) || old != nil && old.Flags&listing.Guarded != 0:
		verdict = Verdict{Class: pack.State, Reason: Encrypted}
	case isSecret(name) || s.inSecretDir:
		if verdict.Grants = s.options.First; !verdict.Grants {
			verdict = Verdict{Class: pack.State, Reason: Secret, Withheld: true}
		}
	}
	verdict.LFS = says.filter == "lfs"
	return verdict
}

// released reports whether a release covers a path. It lapses once the path is
// saved as private, as real credentials may have taken the place of harmless ones.
func (s *Scope) released(name string, isDir bool, old *listing.Node) bool {
	if s.repos == nil || len(s.options.Released) == 0 {
		return false
	}
	released, path := s.options.Released, listing.Join(s.path, name)
	if old != nil && old.Class != pack.Source {
		released = s.options.Releasing
	}
	if !isDir {
		_, found := slices.BinarySearch(released, path)
		return found
	}
	i, _ := slices.BinarySearch(released, path+"/")
	return i < len(released) && listing.Within(released[i], path)
}

// untracked decides in the order scratch, deps, state, source.
func (s *Scope) untracked(name string, isDir bool, old *listing.Node, says gitSays) Verdict {
	inherit := s.inherit
	inherit.Withheld = false // the directory that starts it is the one to list
	if strings.HasPrefix(name, StagingPrefix) {
		return Verdict{Class: pack.Scratch, Reason: Staging}
	}
	if inherit.Reason == GitDir { // no pattern reaches in: half a repository is of no use
		if !isDir && strings.HasSuffix(name, ".lock") {
			return Verdict{Class: pack.Scratch, Reason: GitLock}
		}
		return inherit
	}
	if inherit.Class == pack.Scratch {
		return inherit
	}
	var rule *gitrules.Rule
	if s.scratch != nil {
		rule = s.scratch.Match(listing.Join(s.path, name), isDir)
	}
	switch {
	case rule != nil && !rule.Negated:
		return Verdict{Class: pack.Scratch, Reason: Excluded, Rule: rule}
	case rule == nil && (IsToolCache(s.name, name) || s.path == "" && name == "lost+found"):
		return Verdict{Class: pack.Scratch, Reason: ToolCache}
	case name == ".git":
		return Verdict{Class: pack.State, Reason: GitDir}
	case inherit.Class == pack.Deps:
		return inherit
	case (isDir || name == "node_modules") && isDeps(s.name, name, says.ignored != nil || inherit.Reason == Ignored && s.name == ".yarn"):
		return Verdict{Class: pack.Deps, Reason: Dependency}
	case says.ignored != nil:
		return Verdict{Class: pack.State, Reason: Ignored, Rule: says.ignored}
	case inherit.Class == pack.State:
		return inherit
	case says.tracked: // a submodule
		return Verdict{Class: pack.Source, Reason: Tracked}
	case encrypts(says.filter) || old != nil && old.Flags&listing.Guarded != 0:
		return Verdict{Class: pack.State, Reason: Encrypted}
	case isDir && isSecretDir(name), !isDir && isSecret(name):
		return Verdict{Class: pack.State, Reason: Secret, Withheld: true}
	case old != nil && old.Flags&listing.Database != 0:
		return Verdict{Class: pack.State, Reason: Database}
	case old != nil && old.Class != pack.Source, strings.HasPrefix(name, AsidePrefix):
		return wasPrivate(old)
	case s.rulesUnread && old == nil:
		return Verdict{Class: pack.State, Reason: RulesUnread, Withheld: true}
	}
	return Verdict{Class: pack.Source}
}

// wasPrivate keeps a path in its class after the rule that put it there has gone.
func wasPrivate(old *listing.Node) Verdict {
	verdict := Verdict{Class: pack.State, Reason: WasPrivate, Withheld: true}
	if old != nil && old.Class == pack.Deps {
		verdict.Class = pack.Deps
	}
	return verdict
}
