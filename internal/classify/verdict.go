// Package classify decides the class of each path, from the top of a workspace
// down. It reads git's files as data and never runs git.
package classify

import (
	"fmt"

	"github.com/cairn-workspaces/cairn/internal/gitrules"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Reason is the rule that gave a path its class.
type Reason uint8

// The reasons.
const (
	Unmatched Reason = iota
	Tracked
	Released
	Excluded // by .cairnignore
	ToolCache
	GitLock
	Staging
	Special
	Own
	Dependency
	GitDir
	Ignored
	Secret
	Encrypted
	Database
	DatabaseIndex
	WasPrivate
	RulesUnread
	Purged
)

// Verdict is a path's class and the reason for it. What a directory holds
// shares its verdict, unless a rule says otherwise.
type Verdict struct {
	Class  pack.Class
	Reason Reason
	Rule   *gitrules.Rule // for Excluded and Ignored
	LFS    bool           // the project's attributes put the file in LFS
	// Grants is set where a secret's name is public because it was tracked before
	// the first checkpoint. That must be recorded as a release.
	Grants bool
	// Withheld is set where git would publish the path and Cairn does not.
	Withheld bool
}

// Guarded reports whether tracking the path is not enough to make it public.
func (v Verdict) Guarded() bool { return v.Reason == Encrypted }

// Releasable reports whether it is Cairn, and no rule of git's or the user's, that
// keeps the path private.
func (v Verdict) Releasable() bool {
	return v.Reason == Secret || v.Reason == Encrypted || v.Reason == Database || v.Reason == WasPrivate || v.Reason == RulesUnread
}

// Explain gives the reason in words.
func (v Verdict) Explain() string {
	if v.Rule != nil {
		return fmt.Sprintf("matches %s at %s:%d", wire.Path(v.Rule.Pattern), wire.Path(v.Rule.File), v.Rule.Line)
	}
	return [...]string{
		Unmatched:     "no rule makes it private",
		Tracked:       "tracked by git",
		Released:      "released",
		Excluded:      "matches .cairnignore",
		ToolCache:     "a tool's cache",
		GitLock:       "a lock file of git's",
		Staging:       "left by an interrupted restore",
		Special:       "a socket, FIFO or device",
		Own:           "Cairn's own store or local state",
		Dependency:    "installed dependencies",
		GitDir:        "part of a .git",
		Ignored:       "ignored by git",
		Secret:        "named like a secret",
		Encrypted:     "encrypted by a git filter",
		Database:      "an untracked SQLite database",
		DatabaseIndex: "SQLite's shared memory",
		WasPrivate:    "was private, and has not been tracked since",
		Purged:        "purged from history, and never saved again",
		RulesUnread:   "new beside ignore rules that cannot be read",
	}[v.Reason]
}
