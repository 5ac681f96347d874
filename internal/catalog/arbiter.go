package catalog

import (
	"bytes"
	"context"
	"errors"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// Arbitrate gives create-only writes to a bucket that lacks them. It is safe only while
// every writer of the bucket goes through this database.
//
// Whoever inserts the name's row has won it, and the row holds the bytes until the bucket
// does. Anyone who finds a row helps it there, so a replica's death holds nothing up. A row
// is removed only once the bucket has the name, and is written only if the bucket lacks it:
// so all that is ever written under one name is the first row's bytes.
func (c *Catalog) Arbitrate(bucket store.Store) store.Store { return arbiter{bucket, c} }

type arbiter struct {
	store.Store
	catalog *Catalog
}

type winner struct {
	writer  string
	content []byte
}

func (a arbiter) Create(ctx context.Context, name string, data []byte) error {
	fail := func(err error) error { return &store.Error{Op: "create", Name: name, Err: err} }
	if err := store.CheckName(name); err != nil {
		return fail(err)
	}
	if _, err := store.Get(ctx, a.Store, name, store.Range{Length: 1}); err == nil || errors.Is(err, store.ErrShort) {
		return fail(store.ErrExists)
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	me := newID()
	rows, err := query(ctx, a.catalog, func(w *winner) []any { return []any{&w.writer, &w.content} },
		`INSERT INTO winners (name, writer, content) VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET name = $1 RETURNING writer, content`, name, me, append([]byte{0}, data...))
	if err != nil {
		return fail(err)
	}
	won := rows[0]
	won.content = won.content[1:] // a driver may take no bytes for NULL
	held, err := store.ReadAll(ctx, a.Store, name, int64(len(won.content)))
	if errors.Is(err, store.ErrNotFound) {
		held, err = won.content, store.Put(ctx, a.Store, name, won.content)
	}
	if err != nil && !errors.Is(err, store.ErrTooLarge) {
		return err
	}
	_, _ = a.catalog.exec(ctx, `DELETE FROM winners WHERE name = $1`, name) // one that stays does no harm
	if won.writer != me || err != nil || !bytes.Equal(held, data) {
		return fail(store.ErrExists)
	}
	return nil
}
