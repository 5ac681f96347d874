package cairn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn/internal/archive"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/snapshot"
	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// The defaults of snapshots.
const (
	DefaultSnapshotTimeout = 5 * time.Minute
	DefaultSnapshotAge     = 24 * time.Hour
)

// Snapshots freezes the directories under Root for builds, while agents go on
// writing them. It is safe for concurrent use, also by several machines that share
// the volume. Every error has the code [ErrSnapshot]; for bad input, errors.Is also
// finds [ErrInvalid] or [ErrNotFound].
type Snapshots struct {
	// Root holds a directory for each slug.
	Root string
	// Dir holds the snapshots, and may be on another volume. The default is Root/.snapshots.
	Dir string
	// Options find a directory's workspace. Only a snapshot of a Ref needs the store.
	Options Options
}

// SnapshotOptions say what a snapshot holds. By default that is source, less what
// .dockerignore excludes.
type SnapshotOptions struct {
	// Ref is a checkpoint to build from, instead of the directory. The workspace is
	// the directory's, or else the one that is called like the slug.
	Ref string
	// With adds private classes.
	With []Class
	// All is the whole tree as cp -a would copy it, whatever any rule says.
	All bool
	// Dockerfile is kept whatever the rules say, and its own .dockerignore is used if
	// it has one. The default is "Dockerfile".
	Dockerfile string
	// Timeout is how long source has to come to rest.
	Timeout time.Duration
}

// Snapshot is a frozen copy of a directory.
type Snapshot struct {
	Slug    string `json:"slug"`
	BuildID string `json:"build_id"`
	Path    Path   `json:"path"` // absolute
	// Digest is the same for the same names, modes and content.
	Digest string `json:"digest"`
	// Created is false if it was there already.
	Created   bool      `json:"created"`
	CreatedAt time.Time `json:"created_at"`
	Files     int       `json:"files"`
	Bytes     int64     `json:"bytes"`
	// Checkpoint and Commit are set for a snapshot of a Ref.
	Checkpoint uint64 `json:"checkpoint,omitempty"`
	Commit     string `json:"commit,omitempty"`
	// LeftOut is the topmost paths that it lacks: the first 200 of LeftOutCount.
	LeftOut      []Note `json:"left_out"`
	LeftOutCount int    `json:"left_out_count"`
	// Busy paths are not source, and were being written while they were copied.
	Busy     []Path   `json:"busy"`
	Warnings []string `json:"warnings"`
}

func snapshotOf(shelf snapshot.Shelf, key snapshot.Key, d snapshot.Description) Snapshot {
	s := Snapshot{
		Slug: key.Slug, BuildID: key.ID, Path: Path(shelf.Path(key)), Digest: d.Digest, CreatedAt: d.Time, Files: d.Files, Bytes: d.Bytes,
		Checkpoint: d.Checkpoint, Commit: d.Commit, LeftOut: []Note{}, LeftOutCount: d.LeftOutCount,
		Busy: append([]Path{}, d.Busy...), Warnings: append([]string{}, d.Warnings...),
	}
	for _, note := range d.LeftOut {
		s.LeftOut = append(s.LeftOut, Note(note))
	}
	return s
}

// explainSnapshot is explain for the methods of Snapshots.
func explainSnapshot(err *error) {
	if explain(err); *err != nil && !errors.Is(*err, ErrSnapshot) {
		*err = &Error{Code: ErrSnapshot, Message: (*err).Error(), cause: *err}
	}
}

func isBuildID(id string) bool {
	const longest = 64
	return id != "" && len(id) <= longest && !strings.ContainsFunc(id, func(r rune) bool { return !isLabelRune(r) && r != '-' && (r < 'A' || r > 'Z') })
}

// shelf returns where the snapshots are, by the path that the caller knows: it may
// hand that to a builder, which sees the same mounts but not the same symlinks.
func (s Snapshots) shelf() (snapshot.Shelf, error) {
	if s.Root == "" {
		return "", failf(ErrInvalid, "the root is not set; name the directory that holds the workspaces with --root")
	}
	if info, err := os.Stat(s.Root); err != nil || !info.IsDir() {
		return "", failf(ErrNotFound, "the root %s is not a directory; check the path, and that its volume is mounted", s.Root)
	}
	dir, err := filepath.Abs(cmp.Or(s.Dir, filepath.Join(s.Root, ".snapshots")))
	return snapshot.Shelf(dir), err
}

func (s Snapshots) locate(slug, buildID string) (snapshot.Shelf, snapshot.Key, error) {
	key := snapshot.Key{Slug: slug, ID: buildID}
	switch {
	case !isLabel(slug):
		return "", key, errNotLabel("slug", slug)
	case !isBuildID(buildID):
		return "", key, failf(ErrInvalid, "build id %q must be 1 to 64 letters, digits and hyphens", buildID)
	}
	shelf, err := s.shelf()
	if err != nil {
		return "", key, err
	}
	source, _ := realPath(filepath.Join(s.Root, slug))
	if own, _ := realPath(filepath.Dir(shelf.Path(key))); listing.Within(source, own) {
		return "", key, failf(ErrInvalid, "the snapshots would go in %s, which is the directory to freeze; name another place for them", own)
	}
	return shelf, key, nil
}

// Create freezes Root/slug as Dir/slug/buildID. That directory is either absent or
// whole, and its source is what the disk held at one moment. No inode is shared with
// the workspace or another snapshot. An id that exists is returned as it is.
func (s Snapshots) Create(ctx context.Context, slug, buildID string, options SnapshotOptions) (_ *Snapshot, err error) {
	defer explainSnapshot(&err)
	shelf, key, err := s.locate(slug, buildID)
	if err = errors.Join(err, checkClasses(options.With)); err != nil {
		return nil, err
	}
	if options.Timeout < 0 {
		return nil, failf(ErrInvalid, "the timeout must not be negative")
	}
	making := snapshot.Options{Timeout: cmp.Or(options.Timeout, DefaultSnapshotTimeout), Selection: snapshot.Selection{
		Deps: slices.Contains(options.With, Deps), State: slices.Contains(options.With, State), All: options.All,
	}}
	if making.Dockerfile, err = cleanPath(options.Dockerfile); err != nil {
		return nil, err
	}
	source, err := realPath(filepath.Join(s.Root, slug))
	if err != nil {
		return nil, err
	}
	// A retry finds its snapshot also after the directory has gone.
	if info, err := os.Stat(source); err != nil || !info.IsDir() {
		if _, err := shelf.Describe(key); err != nil {
			return nil, failf(ErrNotFound, "there is no directory %s to make a snapshot of; check the slug and the root", source)
		}
	}
	making.Live = func() (scan.Options, error) { return s.liveRules(ctx, source) }
	if options.Ref != "" {
		making.Stored = func() (snapshot.Stored, error) { return s.stored(ctx, source, slug, options.Ref) }
	}
	making.Progress = s.Options.meter()
	defer making.Progress.Stop()
	_, _ = shelf.Sweep(ctx, slug, time.Time{}, isBuildID) // an orphan that will not go is no reason to fail a build
	description, created, err := shelf.Create(ctx, key, making)
	if err != nil {
		return nil, fmt.Errorf("snapshot %s: %w", shelf.Path(key), err)
	}
	result := snapshotOf(shelf, key, description)
	result.Created = created
	return &result, nil
}

// liveRules returns what a directory's workspace knows of it, if this machine has
// saved or restored it: the hashes of its files, and which are private or released.
func (s Snapshots) liveRules(ctx context.Context, source string) (scan.Options, error) {
	rules := scan.Options{Root: source, Known: listing.Empty(), Threshold: gitview.DefaultThreshold}
	w := &Workspace{options: Options{Home: s.Options.Home}, root: source}
	if w.options.completeHome() != nil { // there can be no local state
		return rules, nil
	}
	rules.Own = []string{w.options.Home}
	binding, known, err := w.home().Binding(source)
	if !known || err != nil {
		return rules, err
	}
	if w.name, w.store = binding.Workspace, string(binding.Store); !strings.HasPrefix(w.store, s3Scheme) {
		w.remote.Path = w.store
	}
	moving := false
	err = w.run(w.name, false, func(dir *workdir.Dir) error {
		if rules, moving = dir.ScanOptions(), dir.State.Moving; dir.State.Restoring != nil {
			return workdir.ErrRestoring
		}
		return nil
	})
	if !moving || err != nil {
		return rules, err
	}
	// Half of a rollback is no tree to build.
	if w.remote, err = openStore(ctx, w.store); err != nil {
		return rules, err
	}
	err = w.write(ctx, false, func(dir *workdir.Dir) error {
		err := dir.Finish(ctx)
		rules = dir.ScanOptions()
		return err
	})
	return rules, err
}

func (s Snapshots) stored(ctx context.Context, source, slug, ref string) (stored snapshot.Stored, err error) {
	options := s.Options
	options.Progress = nil
	w, err := Open(ctx, source, options)
	if err != nil {
		return stored, err
	}
	if w.root != source { // it is the workspace of a directory further up
		w.root, w.name = source, w.options.Workspace
	}
	w.name = cmp.Or(w.name, slug)
	err = w.read(ctx, func(dir *workdir.Dir) error {
		version, tree, err := loadHistory(ctx, dir).version(ctx, ref)
		reader := dir.Log.Reader
		reader.Cache = reader.Cache.ReadOnly()
		stored = snapshot.Stored{Tree: tree, Reader: reader, Checkpoint: version.Checkpoint.Number, Commit: version.Checkpoint.Commit.String()}
		return err
	})
	return stored, err
}

// Use creates a snapshot, calls build with it, and releases it however that ends.
// No sweep removes it meanwhile. An error of build's own is returned as it is.
func (s Snapshots) Use(ctx context.Context, slug, buildID string, options SnapshotOptions, build func(*Snapshot) error) (err error) {
	shelf, key, err := s.locate(slug, buildID)
	var unlock func()
	if err == nil {
		unlock, err = shelf.Use(ctx, key)
	}
	if explainSnapshot(&err); err != nil {
		return err
	}
	defer unlock()
	made, err := s.Create(ctx, slug, buildID, options)
	if err != nil {
		return err
	}
	defer func() {
		_, failure := s.Release(context.WithoutCancel(ctx), slug, buildID, ReleaseOptions{})
		err = cmp.Or(err, failure)
	}()
	return build(made)
}

// WriteTar writes a snapshot that exists as a gzipped tar, which docker build and
// Kaniko take as a context.
func (s Snapshots) WriteTar(ctx context.Context, out io.Writer, slug, buildID string) (err error) {
	defer explainSnapshot(&err)
	shelf, key, err := s.locate(slug, buildID)
	if err != nil {
		return err
	}
	return shelf.Archive(ctx, key, out, archive.TarGz)
}

// ReleaseOptions say how to release a snapshot.
type ReleaseOptions struct {
	// Purge deletes it at once. By default one large tree is kept for each slug and
	// choice of classes, out of sight and until it is swept, so that the next
	// snapshot only has to apply the difference.
	Purge bool
}

// Release removes a snapshot, and reports whether there was one.
func (s Snapshots) Release(ctx context.Context, slug, buildID string, options ReleaseOptions) (existed bool, err error) {
	defer explainSnapshot(&err)
	shelf, key, err := s.locate(slug, buildID)
	if err != nil {
		return false, err
	}
	if existed, err = shelf.Release(ctx, key, !options.Purge); err != nil {
		return existed, fmt.Errorf("release %s: %w", shelf.Path(key), err)
	}
	return existed, nil
}

// slugs returns the given slug, or all that have snapshots.
func (s Snapshots) slugs(slug string) (snapshot.Shelf, []string, error) {
	shelf, err := s.shelf()
	switch {
	case err != nil:
		return "", nil, err
	case slug != "" && !isLabel(slug):
		return "", nil, errNotLabel("slug", slug)
	case slug != "":
		_, _, err := s.locate(slug, "0")
		return shelf, []string{slug}, err
	}
	slugs, err := shelf.Slugs()
	return shelf, slices.DeleteFunc(slugs, func(slug string) bool { _, _, err := s.locate(slug, "0"); return err != nil }), err
}

// List returns the snapshots of a slug, or of all if it is empty, oldest first.
func (s Snapshots) List(_ context.Context, slug string) (snapshots []Snapshot, err error) {
	defer explainSnapshot(&err)
	shelf, slugs, err := s.slugs(slug)
	snapshots = []Snapshot{}
	for _, slug := range slugs {
		ids, failure := shelf.Names(slug)
		for _, id := range ids {
			key := snapshot.Key{Slug: slug, ID: id}
			if description, err := shelf.Describe(key); err == nil && isBuildID(id) {
				snapshots = append(snapshots, snapshotOf(shelf, key, description))
			}
		}
		err = errors.Join(err, failure)
	}
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(snapshots, func(a, b Snapshot) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return snapshots, nil
}

// Sweep removes orphaned .tmp directories, and snapshots and spares that are older
// than the given age, of a slug or of all. It never removes one that is being made,
// or that [Snapshots.Use] holds. It returns what it removed, also with an error.
func (s Snapshots) Sweep(ctx context.Context, slug string, olderThan time.Duration) (removed []Path, err error) {
	defer explainSnapshot(&err)
	if olderThan < 0 {
		return nil, failf(ErrInvalid, "the age must not be negative")
	}
	shelf, slugs, err := s.slugs(slug)
	if err != nil {
		return nil, err
	}
	removed = []Path{}
	for _, slug := range slugs {
		paths, failure := shelf.Sweep(ctx, slug, time.Now().Add(-olderThan), isBuildID)
		for _, path := range paths {
			removed = append(removed, Path(path))
		}
		err = errors.Join(err, failure)
	}
	return removed, err
}
