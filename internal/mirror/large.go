package mirror

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// ErrNoObject means that a workspace has no large file with an id.
var ErrNoObject = errors.New("there is no such LFS object")

// Large is the content of an LFS object: one that some commit names, or an upload that waits for its push.
type Large struct {
	ID   wire.Hash
	Size int64
	// Upload is the name of the object that holds just these bytes, if there is one.
	Upload string
	file   *listing.Node
}

// UploadDir is where LFS objects wait for their push. Collection empties it, so no commit relies on it.
func UploadDir(workspace string) string { return workspace + "/lfs" }

// UploadName is where an LFS object lies once it has been uploaded and checked.
func UploadName(workspace string, id wire.Hash) string {
	return UploadDir(workspace) + "/" + id.String()
}

// noteLarge records where a pointer's content lies, as a listing of that one file.
func (r Repo) noteLarge(file *listing.Node) error {
	return r.write("cairn/lfs/"+file.Hash.String(), listing.Encode(nil, &listing.Node{Kind: listing.Dir, Children: []*listing.Node{file}}, listing.Stored))
}

// noteKept is noteLarge for an object that no view has.
func (r Repo) noteKept(large wslog.Large) error {
	return r.noteLarge(&listing.Node{Name: "object", Kind: listing.File, Size: sizeOf(large.Pieces), Hash: large.Hash, Pieces: large.Pieces})
}

// Names reports whether any commit points to an LFS object. An upload that none does may be
// of a push that was rejected as private.
func (r Repo) Names(id wire.Hash) bool {
	_, err := os.Stat(r.path("cairn", "lfs", id.String()))
	return err == nil
}

// FindLarge looks for an LFS object of a size, or of any if that is negative. It knows only
// those of commits and uploads, so no private file can be had by its hash.
func (r Repo) FindLarge(ctx context.Context, log *wslog.Log, id wire.Hash, size int64) (Large, error) {
	records, err := os.ReadFile(r.path("cairn", "lfs", id.String()))
	if errors.Is(err, fs.ErrNotExist) {
		return findUpload(ctx, log, id, size)
	}
	if err != nil {
		return Large{}, err
	}
	tree, err := listing.Decode(listing.Empty(), records, listing.Stored)
	if err != nil || len(tree.Children) != 1 || size >= 0 && tree.Children[0].Size != size {
		return Large{}, fmt.Errorf("%w: %s", ErrNoObject, id)
	}
	return Large{ID: id, Size: tree.Children[0].Size, file: tree.Children[0]}, nil
}

func findUpload(ctx context.Context, log *wslog.Log, id wire.Hash, size int64) (Large, error) {
	after := id.String()[:len(id.String())-1]
	uploads, err := log.Store.List(ctx, UploadDir(log.Workspace), after, 16)
	for _, upload := range uploads {
		if upload.Name == id.String() && (size < 0 || upload.Size == size) {
			return Large{ID: id, Size: upload.Size, Upload: UploadName(log.Workspace, id)}, nil
		}
	}
	return Large{}, cmp.Or(err, fmt.Errorf("%w: %s", ErrNoObject, id))
}

// mostKeptPieces bounds what one entry lists beside its listing, at some 250 bytes of JSON
// each. It leaves a base room for its state.
const mostKeptPieces = 40_000

// errTooMuchKept is what a push past mostKeptPieces is told.
const errTooMuchKept Rejection = "the commits name more LFS content than one checkpoint can list beside its own files " +
	"(40,000 objects, or about 5 GB); push fewer commits at a time"

// keepLarge stores the LFS objects of commits that the view lacks, by their ids. A listing went from old to now with them.
func keepLarge(objects map[wire.Hash]content, old, now *listing.Node, lane *pack.Lane) (kept []wslog.Large, _ error) {
	for change := range listing.Diff(old, now) {
		if gitview.Shows(change.New) && change.New.Flags&listing.Pointer != 0 {
			delete(objects, change.New.Hash)
		}
	}
	if len(objects) > mostKeptPieces {
		return nil, errTooMuchKept
	}
	pieces := 0
	for _, id := range slices.SortedFunc(maps.Keys(objects), func(a, b wire.Hash) int { return bytes.Compare(a[:], b[:]) }) {
		file := &listing.Node{Name: "object", Kind: listing.File, Size: objects[id].size}
		if file.Size > listing.MaxFileSize {
			return nil, errTooMuchKept
		}
		if err := objects[id].ingest(file, func(_ int64, content io.Reader) error { return scan.Ingest(file, content, lane) }); err != nil {
			return nil, err
		}
		if pieces += max(len(file.Pieces), 1); pieces > mostKeptPieces {
			return nil, errTooMuchKept
		}
		kept = append(kept, wslog.Large{Hash: id, Pieces: file.Pieces})
	}
	return kept, nil
}

// content is an LFS object that can be read.
type content struct {
	id   wire.Hash
	size int64
	open func() (io.ReadCloser, error)
}

// ingest hands the content to store, which fills in the file.
func (c content) ingest(file *listing.Node, store func(size int64, content io.Reader) error) error {
	stream, err := c.open()
	if err != nil {
		return err
	}
	defer stream.Close()
	if err = store(c.size, stream); err == nil && file.Hash != c.id {
		err = wire.Corruptf("LFS object %s does not match its id", c.id)
	}
	return err
}

func (l Large) content(ctx context.Context, log *wslog.Log) content {
	return content{l.ID, l.Size, func() (io.ReadCloser, error) {
		return piped(func(w io.Writer) error { return l.Copy(ctx, log, w) }), nil
	}}
}

// Copy writes the content, and fails at its end if that does not have its id.
func (l Large) Copy(ctx context.Context, log *wslog.Log, out io.Writer) (err error) {
	sum := sha256.New()
	if out = io.MultiWriter(out, sum); l.file != nil {
		err = log.Copy(ctx, out, l.file.Pieces)
	} else {
		var body io.ReadCloser
		if body, err = log.Store.Open(ctx, l.Upload, store.Range{}); err == nil {
			defer body.Close()
			_, err = io.Copy(out, body)
		}
	}
	if err == nil && wire.Hash(sum.Sum(nil)) != l.ID {
		err = wire.Corruptf("LFS object %s does not match its id", l.ID)
	}
	return err
}

// Detach makes the repository stand alone: it gets every LFS object, where git-lfs looks for
// it, and loses what only a cache needs.
func (r Repo) Detach(ctx context.Context, log *wslog.Log) (objects int, err error) {
	noted, err := os.ReadDir(r.path("cairn", "lfs"))
	if err != nil {
		return 0, err
	}
	for _, file := range noted {
		var id wire.Hash
		if err := id.UnmarshalText([]byte(file.Name())); err != nil {
			return 0, err
		}
		if err := r.writeLarge(ctx, log, id); err != nil {
			return 0, err
		}
	}
	return len(noted), errors.Join(r.Pack(ctx), os.RemoveAll(r.path("cairn")), r.write("config", []byte("[core]\n\trepositoryformatversion = 0\n\tbare = true\n")))
}

func (r Repo) writeLarge(ctx context.Context, log *wslog.Log, id wire.Hash) error {
	large, err := r.FindLarge(ctx, log, id, -1)
	if err != nil {
		return err
	}
	path := r.path(gitview.LFSPath(id))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(large.Copy(ctx, log, file), file.Close())
}
