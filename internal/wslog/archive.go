package wslog

import (
	"context"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Mode says where a workspace's saves go.
type Mode string

// The modes.
const (
	GitOnly    Mode = "git_only"    // to the log
	DualShadow Mode = "dual_shadow" // to the log and, for a checkpoint, to an archive
	S3         Mode = "s3"          // to an archive, which an entry names
)

// Valid reports whether m is a mode, or empty.
func (m Mode) Valid() bool { return m == "" || m == GitOnly || m == DualShadow || m == S3 }

// Archive is a listing as two tarballs.
type Archive struct {
	Rest Tarball `json:"rest"`
	// Deps is zero if there are none or, with Partial, if they are yet to be written.
	Deps    Tarball `json:"deps,omitzero"`
	Partial bool    `json:"partial,omitempty"`
	// Of is the entry of the save that it holds. It is zero until an entry names it.
	Of uint64 `json:"of,omitempty"`
	// Collected is the newest collection that its writer knew of. A later one may have
	// retired its tarballs, unless an entry named them first.
	Collected uint64 `json:"collected,omitempty"`
}

// Tarball is one layer of an archive.
type Tarball struct {
	Object pack.Object `json:"object"`
	Size   int64       `json:"size"`
	Hash   wire.Hash   `json:"hash"` // of the whole object
	// Digest is the same for the same paths, metadata and content.
	Digest wire.Hash `json:"digest"`
	// Index is its listing: shards, each after its length. They follow the tar's end.
	Index []pack.Piece `json:"index"`
}

// Tarballs returns those that the archive has. A nil archive has none.
func (a *Archive) Tarballs() []Tarball {
	if a == nil {
		return nil
	}
	return slices.DeleteFunc([]Tarball{a.Rest, a.Deps}, func(t Tarball) bool { return t.Object.Layer == 0 })
}

// Valid checks an archive that was read from a store.
func (a *Archive) Valid() bool {
	deps := a.Deps.Object.Layer
	return a.Rest.Object.Layer == pack.RestLayer && (deps == 0 || deps == pack.DepsLayer) &&
		!slices.ContainsFunc(a.Tarballs(), func(t Tarball) bool { return !validPieces(t.Index) || repeats(t.Index) })
}

// ArchiveTree returns the listing of some tarballs, whose pieces lie in them.
func (l *Log) ArchiveTree(ctx context.Context, tarballs ...Tarball) (*listing.Node, error) {
	var pieces []pack.Piece
	for _, tarball := range tarballs {
		pieces = append(pieces, tarball.Index...)
	}
	decoded := make([][]listing.Change, len(pieces))
	budget := l.Trees.budget()
	err := l.Each(ctx, pieces, func(i int, content []byte) error {
		d := wire.NewDecoder(content)
		for d.Left() > 0 && d.Err() == nil {
			changes, err := listing.Records(nil, d.Bytes(len(content)), listing.Stored, budget)
			if err != nil {
				return err
			}
			decoded[i] = append(decoded[i], changes...)
		}
		return d.Err()
	})
	if err != nil {
		return nil, err
	}
	tree := listing.Empty()
	for _, tarball := range tarballs {
		layer, err := listing.Assemble(decoded[:len(tarball.Index)])
		if err != nil {
			return nil, l.Damaged(tarball.Object, err)
		}
		tree, decoded = listing.Overlay(tree, layer), decoded[len(tarball.Index):]
	}
	return tree, nil
}

// InArchive reports whether any of a file's content lies in an archive.
func InArchive(file *listing.Node) bool {
	return slices.ContainsFunc(file.Pieces, func(p pack.Piece) bool { return !p.IsHole() && p.Block.Layer != 0 })
}
