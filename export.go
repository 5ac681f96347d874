package cairn

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/archive"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/snapshot"
	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// Format is a kind of archive.
type Format string

// The formats.
const (
	Tar   Format = "tar"
	TarGz Format = "tar.gz"
	Zip   Format = "zip"
)

// ExportOptions say what to export. All may be left empty.
type ExportOptions struct {
	Ref    string // the default is HEAD
	Format Format // the default is Tar
	// With adds private classes to source.
	With []Class
	// Dockerfile, if set, makes it a build context for that file, as a snapshot is:
	// what .dockerignore excludes is left out.
	Dockerfile string
}

// ExportResult says what an archive holds.
type ExportResult struct {
	Checkpoint Checkpoint `json:"checkpoint"`
	Format     Format     `json:"format"`
	Files      int        `json:"files"`
	Bytes      int64      `json:"bytes"` // of the files, before compression
}

// Export writes a checkpoint as an archive that ordinary tools open. It needs only
// the store. After an error, what was written is not a whole archive.
func (w *Workspace) Export(ctx context.Context, out io.Writer, options ExportOptions) (result *ExportResult, err error) {
	defer explain(&err)
	format := cmp.Or(options.Format, Tar)
	if format != Tar && format != TarGz && format != Zip {
		return nil, failf(ErrInvalid, "%q is not a format to export in; use tar, tar.gz or zip", string(format))
	}
	if err := checkClasses(options.With); err != nil {
		return nil, err
	}
	err = w.read(ctx, func(dir *workdir.Dir) error {
		h := loadHistory(ctx, dir)
		version, tree, err := h.versionWith(ctx, options.Ref, len(options.With) > 0)
		if err != nil {
			return err
		}
		if options.Dockerfile != "" {
			selection := snapshot.Selection{Deps: slices.Contains(options.With, Deps), State: slices.Contains(options.With, State)}
			if selection.Dockerfile, err = cleanPath(options.Dockerfile); err == nil {
				tree, err = snapshot.Select(ctx, snapshot.Stored{Tree: tree, Reader: dir.Log.Reader}, selection)
			}
			if err != nil {
				return err
			}
		}
		result = &ExportResult{Checkpoint: labelsOf(h.state).checkpoint(version.Checkpoint), Format: format}
		tree = listing.Rewrite(tree, func(node *listing.Node) *listing.Node {
			if class := Class(node.Class.String()); class != Source && !slices.Contains(options.With, class) {
				return nil
			}
			if !node.IsDir() {
				result.Files, result.Bytes = result.Files+1, result.Bytes+node.Size
			}
			return node
		})
		content, stop := archive.Stored(ctx, dir.Log.Reader, tree)
		defer stop()
		return archive.Write(ctx, out, archive.Format(format), tree, content, dir.Progress)
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}
