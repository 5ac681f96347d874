package cairn

import (
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Path is a slash-separated path from the workspace's root. It is bytes, and need
// not be UTF-8; string(p) gives them.
//
// Its String method quotes it if it is unsafe to print. In JSON it is the path
// itself, unless that is not UTF-8 or starts with a double quote: then it is quoted
// as git quotes names, with octal escapes.
type Path = wire.Path

// Class decides what happens to a path.
type Class string

// The classes. All but Source are private: they appear in no diff and no commit.
const (
	Source  Class = "source"  // what git would track
	Deps    Class = "deps"    // installed dependencies
	State   Class = "state"   // ignored files, secrets, databases and every .git
	Scratch Class = "scratch" // not saved at all
)

// Checkpoint is one saved state of a workspace.
type Checkpoint struct {
	// Number counts the workspace's checkpoints from 1, and never changes. It is
	// zero, and Branch is empty, until the checkpoint is durable.
	Number uint64 `json:"number"`
	// Commit is the git commit of its source. It is new only when source changed.
	Commit    string    `json:"commit"`
	Branch    string    `json:"branch"`
	Name      string    `json:"name"`
	Message   string    `json:"message"`
	Author    string    `json:"author"`
	Automatic bool      `json:"automatic"` // Cairn made it unasked
	CreatedAt time.Time `json:"created_at"`
	// FilesChanged, Additions and Deletions count source, since Parent.
	FilesChanged int  `json:"files_changed"`
	Additions    int  `json:"additions"`
	Deletions    int  `json:"deletions"`
	Durable      bool `json:"durable"`
	// Skipped paths could not be read, and Unsettled ones never came to rest. Both
	// are kept at their last saved version.
	Skipped   []Path `json:"skipped"`
	Unsettled []Path `json:"unsettled"`

	// Size is the bytes of its files, by class.
	Size Size `json:"size"`
	// Thinned is set once retention has taken its deps and state. Its source is kept for good.
	Thinned bool `json:"thinned,omitempty"`

	Parent uint64   `json:"parent"`           // zero if it has none
	Merged uint64   `json:"merged,omitempty"` // the second parent of a merge
	Tags   []string `json:"tags"`
	// Published is the subdomains whose newest published tag is on it.
	Published []string          `json:"published"`
	Turn      string            `json:"turn,omitempty"`
	Meta      map[string]string `json:"meta,omitempty"`
}

// Size is a number of bytes for each class that is saved.
type Size struct {
	Source int64 `json:"source"`
	Deps   int64 `json:"deps"`
	State  int64 `json:"state"`
}

// Note is a path, and the reason that it is listed.
type Note struct {
	Path   Path   `json:"path"`
	Reason string `json:"reason"`
}

// labels are the names and tags of a workspace, by checkpoint.
type labels struct {
	names, tags, published map[uint64][]string
}

func labelsOf(state wslog.State) labels {
	l := labels{map[uint64][]string{}, map[uint64][]string{}, map[uint64][]string{}}
	for name, number := range state.Names {
		l.names[number] = append(l.names[number], name)
	}
	for name, tag := range state.Tags {
		l.tags[tag.Checkpoint] = append(l.tags[tag.Checkpoint], name)
	}
	for subdomain, name := range state.Published() {
		number := state.Tags[name].Checkpoint
		l.published[number] = append(l.published[number], subdomain)
	}
	return l
}

// checkpoint presents a row of history.
func (l labels) checkpoint(row wslog.Checkpoint) Checkpoint {
	sorted := func(list []string) []string { return append([]string{}, slices.Sorted(slices.Values(list))...) }
	name := row.Name
	if later := l.names[row.Number]; name == "" && len(later) > 0 {
		name = slices.Min(later)
	}
	return Checkpoint{
		Number: row.Number, Commit: row.Commit.String(), Branch: row.Branch, Name: name, Message: row.Message,
		Author: row.Author, Automatic: row.Automatic, CreatedAt: row.Time,
		FilesChanged: row.FilesChanged, Additions: row.Additions, Deletions: row.Deletions, Durable: row.Number != 0,
		Skipped: append([]Path{}, row.Skipped...), Unsettled: append([]Path{}, row.Unsettled...),
		Parent: row.Parent, Merged: row.Merged, Tags: sorted(l.tags[row.Number]), Published: sorted(l.published[row.Number]),
		Thinned: row.Thinned, Turn: row.Turn, Meta: row.Meta, Size: Size{Source: row.Size[pack.Source], Deps: row.Size[pack.Deps], State: row.Size[pack.State]},
	}
}

func notesOf(lists ...[]scan.Note) []Note {
	notes := []Note{}
	for _, list := range lists {
		for _, note := range list {
			notes = append(notes, Note{Path: Path(note.Path), Reason: note.Reason})
		}
	}
	return notes
}

func pathsOf(notes []scan.Note) []Path {
	paths := []Path{}
	for _, note := range notes {
		paths = append(paths, Path(note.Path))
	}
	return paths
}
