package mirror

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/gitodb"
	"github.com/cairn-workspaces/cairn/internal/gitrules"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// ImportedKey is the key in an imported row's metadata for the id that its commit has in the source.
const ImportedKey = "imported"

// SecretsKey is the key there for some of the files that are named like secrets and that the commit brings, one to a line.
const SecretsKey = "imported_secrets"

// NoContent is why a pointer is listed as skipped.
const NoContent = "it is an LFS pointer whose content the source lacks"

// MostSkipped is how many paths without content a checkpoint names.
const MostSkipped = 1000

// FindLFS returns the means to open an LFS object that has its id, or fails with ErrNoObject.
type FindLFS func(id wire.Hash, size int64) (open func() (*os.File, error), err error)

// Findings are what an import must tell of a history.
type Findings struct {
	// Submodules are paths. Skipped has those whose content a checkpoint lacks, and why.
	Submodules map[string]bool
	Skipped    map[string]string
	// Malformed is the first commit that keeps one of git's old faults.
	Malformed wire.GitID
	// NewIDs is why the first commit that could not keep its id could not.
	NewIDs string
}

// Converter turns the commits of a repository into checkpoints. It runs no git.
//
// A commit keeps its id if git would take it and all that it descends from. Otherwise its
// checkpoint gets a commit of the view, with the same author, time and message.
type Converter struct {
	*Findings
	stored   storedContent
	repo     *gitodb.Repo
	findLFS  FindLFS
	settings wslog.Settings
	work     string
	names    *rules // with no files of rules

	kept, lost map[wire.GitID]bool // the commits that clones have, and those that they cannot
	unwalked   []wire.GitID        // kept commits whose ancestors are yet to be added
	attributes map[wire.Hash][]byte
}

// NewConverter returns a converter for a workspace that has these rows from earlier imports. Work is a directory for its files.
func NewConverter(ctx context.Context, log *wslog.Log, settings wslog.Settings, imported []wslog.Checkpoint, repo *gitodb.Repo, findLFS FindLFS, work string, findings *Findings) (*Converter, error) {
	c := &Converter{
		Findings: findings, stored: storedContent{ctx, log}, repo: repo, findLFS: findLFS, settings: settings, work: work,
		kept: map[wire.GitID]bool{}, lost: map[wire.GitID]bool{}, attributes: map[wire.Hash][]byte{},
	}
	for _, row := range imported {
		if source := SourceOf(row); source == row.Commit {
			c.unwalked = append(c.unwalked, source)
		} else {
			c.lost[source] = true
		}
	}
	var err error
	c.names, err = newRules(work, nil, nil, wslog.Settings{})
	return c, err
}

// SourceOf returns the source's id for the commit of a row, or zero if it was not imported.
func SourceOf(row wslog.Checkpoint) (id wire.GitID) {
	if id.UnmarshalText([]byte(row.Meta[ImportedKey])) != nil {
		return wire.GitID{}
	}
	return id
}

// Point is a commit that has been converted.
type Point struct {
	// Tree is the commit's in the source, and Listing what that became.
	Tree    wire.GitID
	Listing *listing.Node
	// Commit is its id in the workspace.
	Commit wire.GitID
}

// Step is the way from a point to a commit.
type Step struct {
	*Converter
	*checkout
	from   Point
	commit *gitodb.Commit
	net    []change

	levels  map[string]*gitrules.Attributes
	missing map[wire.Path]bool
	secrets []string
}

// Plan compares a commit with a point, which is its first parent if it has one.
func (c *Converter) Plan(from Point, id wire.GitID) (*Step, error) {
	commit, err := c.repo.Commit(id)
	if err != nil {
		return nil, err
	}
	s := &Step{Converter: c, from: from, commit: commit, levels: map[string]*gitrules.Attributes{}, missing: map[wire.Path]bool{}}
	s.checkout = &checkout{
		policy: s, blobs: repoBlobs{c.repo}, stored: c.stored, head: from.Listing, threshold: c.settings.LFSThreshold, now: commit.Committer.Time.UnixNano(),
	}
	budget := listing.MaxPaths
	return s, s.compare("", from.Tree, commit.Tree, &budget)
}

// ReadsStored reports whether the step may read the content of its point, which must then be in the store.
func (s *Step) ReadsStored() bool {
	return slices.ContainsFunc(s.net, func(c change) bool { return path.Base(c.path) == attributesFile })
}

// Listing stores the files that the step changes, and returns the listing after it.
func (s *Step) Listing(lane *pack.Lane) (*listing.Node, error) {
	s.lane = lane
	if err := s.loadAttributes(); err != nil {
		return nil, err
	}
	return s.apply(s.net)
}

// Propose returns the step's checkpoint, less its counts, and the point after it.
func (s *Step) Propose(lane *pack.Lane) (*wslog.Proposal, Point, error) {
	tree, err := s.Listing(lane)
	if err != nil {
		return nil, Point{}, err
	}
	commit := s.commit
	p := &wslog.Proposal{Intent: wslog.AsCheckpoint, Tree: tree, Checkpoint: wslog.Checkpoint{
		Commit: commit.ID, View: gitview.Version, Message: commit.Message, Author: commit.Author.String(), Time: commit.Author.Time,
		Meta: map[string]string{ImportedKey: commit.ID.String()},
	}}
	// A pack of source holds a secret that has been removed, which a fork must not get.
	p.Settings.Withdrawn = slices.ContainsFunc(s.net, func(c change) bool { return c.mode == 0 && s.isSecret(c.path) })
	row := &p.Checkpoint
	if row.Tree, err = gitview.Hash(s.head, tree, s.Load); err != nil {
		return nil, Point{}, err
	}
	err = s.keep(p)
	if why, is := errors.AsType[unsound](err); is {
		text := gitview.Commit(row.Tree, []wire.GitID{s.from.Commit}, commit.Author.Author, row.Time, row.Message)
		row.Commit, p.Commit, err = gitview.ObjectID("commit", text), string(text), nil
		s.lost[commit.ID], s.NewIDs = true, cmp.Or(s.NewIDs, fmt.Sprintf("from %.10s on, as %s", commit.ID, why))
	}
	if len(s.secrets) > 0 {
		row.Meta[SecretsKey] = strings.Join(s.secrets, "\n")
	}
	row.Skipped = slices.Sorted(maps.Keys(s.missing))[:min(len(s.missing), MostSkipped)]
	return p, Point{commit.Tree, tree, row.Commit}, err
}

// Load returns the content of a file that was converted. It asks the store only for what the repository lacks.
func (c *Converter) Load(file *listing.Node) ([]byte, error) {
	if content, known := c.attributes[file.Hash]; known {
		return content, nil
	}
	if _, blob, _, err := c.repo.Load(file.GitID, file.Size); err == nil && sha256.Sum256(blob) == file.Hash {
		return blob, nil
	}
	content, err := c.stored.load(file)
	if err == nil && file.Name == attributesFile {
		c.attributes[file.Hash] = content
	}
	return content, err
}

// loadAttributes reads the attributes that bear on the step.
func (s *Step) loadAttributes() error {
	texts := map[string][]byte{}
	for _, c := range s.net {
		if dir, name := listing.Split(c.path); name == attributesFile {
			own, _, _, err := s.ownAttributes(c)
			if err != nil {
				return err
			}
			texts[dir], s.attributes[sha256.Sum256(own)] = own, own
		}
	}
	var level func(dir string) error
	level = func(dir string) (err error) {
		if _, known := s.levels[dir]; known {
			return nil
		}
		var above *gitrules.Attributes
		if parent, _ := listing.Split(dir); dir != "" {
			err, above = level(parent), s.levels[parent]
		}
		text, changed := texts[dir]
		if file := s.head.Find(listing.Join(dir, attributesFile)); err == nil && !changed && file.IsFile() && file.Size <= maxRules {
			text, err = s.Load(file)
		}
		if s.levels[dir] = above; len(text) > 0 {
			s.levels[dir] = above.Push(dir, text)
		}
		return err
	}
	var paths []string
	for _, c := range s.net {
		paths = append(paths, c.path)
	}
	if len(texts) > 0 { // any file may move into LFS, or out
		paths = slices.AppendSeq(paths, maps.Keys(maps.Collect(files(s.head))))
	}
	for _, path := range paths {
		dir, _ := listing.Split(path)
		if err := level(dir); err != nil {
			return err
		}
	}
	return nil
}

func (s *Step) inLFS(path string) bool {
	dir, _ := listing.Split(path)
	filter, _ := s.levels[dir].Filter(path)
	return filter == "lfs"
}

func (c *Converter) isSecret(path string) bool {
	return c.names.classify(path, nil).Reason == classify.Secret
}

// admit takes all, since what git tracks is source.
func (s *Step) admit(path string, _ bool) error {
	const most = 10
	if name := wire.Path(path).String(); len(s.secrets) < most && s.isSecret(path) && s.head.Find(path) == nil && !slices.Contains(s.secrets, name) {
		s.secrets = append(s.secrets, name)
	}
	return nil
}

func (s *Step) resolve(c change) (*content, error) {
	id, size, isPointer, err := s.pointer(c)
	if err != nil || !isPointer {
		return nil, err
	}
	open, err := s.findLFS(id, size)
	if errors.Is(err, ErrNoObject) {
		s.skip(c.path, NoContent)
		return nil, nil
	}
	return &content{id, size, func() (io.ReadCloser, error) { return open() }}, err
}

func (s *Step) unfit(path string, why Rejection) error {
	s.skip(path, string(why))
	return nil
}

func (s *Step) skip(path, why string) {
	s.missing[wire.Path(path)], s.Skipped[path] = true, fmt.Sprintf("in commit %.10s, %s", s.commit.ID, why)
}

type repoBlobs struct{ *gitodb.Repo }

func (r repoBlobs) read(id wire.GitID, use func(int64, io.Reader) error) error {
	return r.Read(id, func(kind string, size int64, content io.Reader) error {
		if kind != "blob" {
			return errNoBlob(id)
		}
		return use(size, content)
	})
}

func (r repoBlobs) small(id wire.GitID, limit int64) ([]byte, bool, error) {
	kind, content, fits, err := r.Load(id, limit)
	if err == nil && kind != "blob" {
		err = errNoBlob(id)
	}
	return content, fits, err
}

func errNoBlob(id wire.GitID) error {
	return fmt.Errorf("git object %s: %w than a file", id, gitodb.ErrKind)
}
