package local

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// State is what one directory knows of one workspace.
type State struct {
	// Log is the workspace as this directory last saw it.
	Log wslog.State `json:"log"`
	// Lineage is the save that the disk was last made equal to, and Saved is its
	// listing. Marked is the listing of Lineage.Checkpoint.
	Lineage       wslog.Version `json:"lineage"`
	Saved, Marked *listing.Node `json:"-"`
	// Outbox is the captures after Saved, each made from the one before. Their
	// listings expect them to be the next entries of Log.
	Outbox []*wslog.Proposal `json:"outbox,omitempty"`

	// Root is the directory that all this is true of. Without it there is no lineage.
	Root Identity `json:"root,omitzero"`
	// DepsLeftOut is set while the disk lacks the listing's deps on purpose.
	DepsLeftOut bool `json:"deps_left_out,omitempty"`
	// Awaited is the directories of deps that the listing has, and that have yet to arrive.
	Awaited []wire.Path `json:"awaited,omitempty"`
	// Restoring is set while the disk is part way to another listing.
	Restoring *Restoring `json:"restoring,omitempty"`
	// Moving is set while the disk is part way to the last listing of the outbox,
	// from the one before it.
	Moving bool `json:"moving,omitempty"`
	// Private paths stay so, though the listing lacks them and no rule may cover them.
	Private []wire.Path `json:"private,omitempty"`
	// Rescan is set while the listing lacks files that no watcher has seen change.
	Rescan bool `json:"rescan,omitempty"`
	// Unsynced is set after a restore, whose files a crash could still lose.
	Unsynced *Unsynced `json:"unsynced,omitempty"`
	// Contact is the last time that the store was seen to hold Log.
	Contact Contact `json:"contact,omitzero"`

	// Holds is the entry of the last claim that this directory made.
	Holds uint64 `json:"holds,omitempty"`
	// Claiming is the id of a claim that was sent, and may be in the log.
	Claiming wire.ID `json:"claiming,omitzero"`
	// Archive is the last one that it wrote, whose tarballs may serve again.
	Archive *wslog.Archive `json:"archive,omitempty"`
	// Sheltered is its last captures that were put in pending archives. Marking is set
	// while their markers may be in the fallback store.
	Sheltered []wire.ID `json:"sheltered,omitempty"`
	Marking   bool      `json:"marking,omitempty"`
}

// Identity tells a directory from another at the same path.
type Identity struct {
	Inode uint64 `json:"inode"`
	Born  int64  `json:"born"`
	CTime int64  `json:"ctime"`
}

// Restoring describes an unfinished restore.
type Restoring struct {
	// Earlier is the entries that attempts before this one were restoring.
	Earlier []uint64 `json:"earlier,omitempty"`
	Ref     string   `json:"ref,omitempty"`
	Entry   uint64   `json:"entry"`
	InPlace bool     `json:"in_place,omitempty"`
	// Merging is set if it was keeping the disk's unsaved changes. Those can be told
	// from its own only in the same Boot, as a crash may cut any file short.
	Merging bool   `json:"merging,omitempty"`
	Boot    string `json:"boot,omitempty"`
}

// Unsynced says in which boot, and until when, a restore wrote.
type Unsynced struct {
	Boot  string `json:"boot"`
	Until int64  `json:"until"`
}

// Contact says when a store answered, and at which endpoint.
type Contact struct {
	Endpoint string    `json:"endpoint,omitempty"`
	Time     time.Time `json:"time"`
}

// Empty returns the state of a directory that knows nothing.
func Empty() *State {
	empty := listing.Empty()
	return &State{Saved: empty, Marked: empty}
}

// HasLineage reports whether the directory was ever saved or restored.
func (s *State) HasLineage() bool { return s.Root != Identity{} }

// trees returns the places of all listings, oldest first.
func (s *State) trees() []**listing.Node {
	trees := []**listing.Node{&s.Marked, &s.Saved}
	for _, proposal := range s.Outbox {
		trees = append(trees, &proposal.Tree)
	}
	return trees
}

// Newest returns the last listing that was captured. It carries the stat cache.
func (s *State) Newest() *listing.Node {
	trees := s.trees()
	return *trees[len(trees)-1]
}

// Previous returns the listing that the newest was made from.
func (s *State) Previous() *listing.Node {
	trees := s.trees()
	return *trees[len(trees)-2]
}

// Restamp replaces the newest listing by one that differs only in its stamps.
func (s *State) Restamp(tree *listing.Node) {
	newest := s.Newest()
	for _, place := range s.trees() {
		if *place == newest {
			*place = tree
		}
	}
}

// LastCheckpoint returns the newest checkpoint, stored or not, and its listing.
func (s *State) LastCheckpoint() (wslog.Checkpoint, *listing.Node) {
	row, tree := s.Lineage.Checkpoint, s.Marked
	for _, proposal := range s.Outbox {
		if proposal.Intent == wslog.AsCheckpoint || proposal.Intent == wslog.AsRescue {
			row, tree = proposal.Checkpoint, proposal.Tree
		}
	}
	return row, tree
}

// Settings returns the workspace's settings, with what the outbox will change.
func (s *State) Settings() wslog.Settings {
	settings := s.Log.Settings
	for _, proposal := range s.Outbox {
		settings = settings.With(proposal.Settings)
	}
	return settings
}

// Folder holds one directory's files for one workspace. Only the holder of the
// directory's lock may write to it; anyone may read.
type Folder struct {
	dir     string
	journal journal
	cache   pack.Cache
	// holdsSynced is set while captures wait that were reported as kept.
	holdsSynced bool
	// left is the state file as Leave found it. From then on the folder is a pod's,
	// which has time to Compact.
	left     fs.FileInfo
	resident bool
}

// Folder returns the folder for a binding, which need not exist.
func (h Home) Folder(b Binding) *Folder {
	f := &Folder{dir: filepath.Join(h.dir(string(b.Root)), key(string(b.Store), b.Workspace))}
	f.cache.Dir = f.path("cache")
	return f
}

func (f *Folder) path(parts ...string) string {
	return filepath.Join(append([]string{f.dir}, parts...)...)
}

// Prepare makes the folder ready for writing.
func (f *Folder) Prepare() error {
	for _, name := range []string{"outbox", "spare", "cache"} {
		if err := os.MkdirAll(f.path(name), 0o700); err != nil {
			return err
		}
	}
	return nil
}

// Erase forgets all that the directory knew of the workspace.
func (f *Folder) Erase() error {
	f.journal = journal{}
	return os.RemoveAll(f.dir)
}

// Cache returns the cache of source text.
func (f *Folder) Cache() *pack.Cache { return &f.cache }

// TrimCache drops the blocks that no listing of the state needs.
func (f *Folder) TrimCache(s *State) {
	blocks := map[*pack.Block]bool{}
	var previous *listing.Node
	for _, tree := range s.trees() {
		for change := range listing.Diff(previous, *tree) {
			if change.New != nil && change.New.IsText() {
				for _, piece := range change.New.Pieces {
					blocks[piece.Block] = true
				}
			}
		}
		previous = *tree
	}
	delete(blocks, nil)
	f.Cache().Keep(blocks)
}

// KnownArchives returns those whose tarballs a new archive may use again.
func (s *State) KnownArchives() []*wslog.Archive {
	if s.Archive == nil || s.Archive.Collected < s.Log.Collection.Entry {
		return []*wslog.Archive{s.Log.Archive}
	}
	return []*wslog.Archive{s.Archive, s.Log.Archive}
}

// Targets returns every entry of which the disk may hold a part.
func (r *Restoring) Targets() []uint64 {
	if r == nil {
		return nil
	}
	return slices.Compact(append(slices.Clone(r.Earlier), r.Entry))
}
