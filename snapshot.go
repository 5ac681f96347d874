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
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/snapshot"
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

	only string // the one directory of a pod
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
	source, _ := s.source(slug)
	if own, _ := realPath(filepath.Dir(shelf.Path(key))); listing.Within(source, own) || listing.Within(own, source) {
		return "", key, failf(ErrInvalid, "the snapshots would go in %s, which overlaps the directory to freeze; name another place for them", own)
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
	source, err := s.source(slug)
	if err != nil {
		return nil, err
	}
	// A retry finds its snapshot also after the directory has gone.
	if info, err := os.Stat(source); err != nil || !info.IsDir() {
		if _, err := shelf.Describe(key); err != nil {
			return nil, failf(ErrInvalid, "there is no directory %s to make a snapshot of; check the slug and the root", source)
		}
	}
	making.Live = func() (scan.Options, error) { return s.liveRules(ctx, source, making.Deps || making.All) }
	if options.Ref != "" {
		making.Stored = func() (snapshot.Stored, error) { return s.stored(ctx, source, slug, options) }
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
