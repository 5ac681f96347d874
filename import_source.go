package cairn

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/importer"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/store"
)

// importSource is a repository, or a bucket in the tarball layout.
type importSource struct {
	address string // with no password
	repo    importer.Source
	bucket  importer.Bucket
	project string // if the address or the options name one
}

// isGitURL reports whether an address is one for git, in the form of a URL or of scp.
func isGitURL(address string) bool {
	before, _, hasColon := strings.Cut(address, ":")
	if _, err := os.Stat(address); err == nil || !hasColon || strings.Contains(before, "/") {
		return false
	}
	scheme := strings.ToLower(before)
	return clouds[scheme] == nil && scheme != "file"
}

func (w *Workspace) findSource(ctx context.Context, options ImportOptions) (from importSource, err error) {
	from.address = importer.Redacted(options.From)
	switch {
	case options.From == "":
		return from, failf(ErrInvalid, "the source is empty; name a git repository, or a bucket or directory in the tarball layout")
	case options.Project != "" && (store.CheckName(options.Project) != nil || strings.Contains(options.Project, "/")):
		return from, failf(ErrInvalid, "the project %q is not one plain name; put any prefix in the source's address", options.Project)
	case isGitURL(options.From):
		from.repo = &importer.Remote{URL: options.From, Branch: options.Branch}
	default:
		if from.address, err = canonicalStore(options.From); err != nil {
			return from, failf(ErrInvalid, "the source %q is not a git repository, a directory or a bucket such as s3://bucket/prefix", importer.Redacted(options.From))
		}
		if isBucket(from.address) {
			break
		}
		if _, err := os.Stat(from.address); err != nil {
			return from, failf(ErrNotFound, "the source cannot be read: %w; check the path, and that its volume is mounted", err)
		}
		if dir, found := importer.FindDirectory(from.address, options.Branch); found {
			from.repo = dir
		}
	}
	if from.repo == nil {
		return from, w.findLayout(ctx, &from, options.Project)
	}
	if options.Project != "" {
		return from, failf(ErrInvalid, "%s is a git repository, which has no projects; name the workspace with --workspace", from.address)
	}
	return from, nil
}

// findLayout opens a bucket, one level up if the address is a project's own prefix.
func (w *Workspace) findLayout(ctx context.Context, from *importSource, project string) error {
	top := from.address
	from.project, from.bucket = project, func(prefix string) (store.Store, error) {
		remote, err := w.openStore(ctx, strings.TrimSuffix(top+"/"+prefix, "/"))
		return remote.Store, err
	}
	if above, name := listing.Split(top); project == "" && !strings.HasSuffix(above, ":/") && above != "" {
		if own, err := from.bucket.IsProject(ctx); err != nil {
			return err
		} else if own {
			top, from.project = above, name
		}
	}
	if top == w.store {
		return failf(ErrInvalid, "the source %s is the store itself, and an import never writes to its source; give the store a prefix of its own", top)
	}
	return nil
}

func (s importSource) open(branch string) importer.Source {
	return cmp.Or[importer.Source](s.repo, &importer.Layout{Bucket: s.bucket, Project: s.project, Branch: branch})
}

// label makes a workspace's name from a repository's.
func (s importSource) label() string {
	name := path.Base(strings.TrimSuffix(strings.TrimRight(strings.ReplaceAll(s.address, ":", "/"), "/"), ".git"))
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !isLabelRune(r) }), "-")
}

// checkMounted fails for an empty directory, which is no answer that a project is not there.
func (s importSource) checkMounted() error {
	if s.bucket == nil || !filepath.IsAbs(s.address) {
		return nil
	}
	dir, err := os.Open(s.address)
	if err != nil {
		return err
	}
	defer dir.Close()
	if _, err = dir.Readdirnames(1); errors.Is(err, io.EOF) {
		return failf(ErrStore, "the source %s is empty, so it may be a volume that is not mounted; mount it, or leave --import-from out", s.address)
	}
	return err
}
