package storecheck

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/store"
)

const (
	sampleName = "sample"
	sampleSize = 64 << 10
)

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data) // never fails
	return data
}

// create writes a name that nobody else knows, so ErrExists is a lost reply.
func (t *trial) create(ctx context.Context, base string, data []byte) error {
	if err := t.store.Create(ctx, t.reserve(base), data); !errors.Is(err, store.ErrExists) {
		return err
	}
	return nil
}

func (t *trial) reach(ctx context.Context) (string, error) {
	_, err := t.store.List(ctx, t.dir, "", 1)
	return "the store answers", err
}

func (t *trial) roundTrip(ctx context.Context) (string, error) {
	t.sample = randomBytes(sampleSize)
	if err := t.create(ctx, sampleName, t.sample); err != nil {
		return "", err
	}
	got, err := store.ReadAll(ctx, t.store, t.dir+"/"+sampleName, sampleSize)
	if err == nil && !bytes.Equal(got, t.sample) {
		err = errors.New("an object came back with other bytes than were written")
	}
	return "a new object can be read at once, unchanged", err
}

func (t *trial) readRange(ctx context.Context) (string, error) {
	const offset, length = 1000, 5000
	got, err := store.Get(ctx, t.store, t.dir+"/"+sampleName, store.Range{Offset: offset, Length: length})
	if err == nil && !bytes.Equal(got, t.sample[offset:offset+length]) {
		err = errors.New("a range came back with the wrong bytes")
	}
	return "part of an object can be read", err
}

func (t *trial) readMissing(ctx context.Context) (string, error) {
	_, err := store.ReadAll(ctx, t.store, t.dir+"/missing", sampleSize)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return "a missing object is reported as missing", nil
	case err == nil:
		return "", errors.New("an object that was never written could be read")
	}
	return "", fmt.Errorf("no definite answer for a missing object: %w", err)
}

func (t *trial) list(ctx context.Context) (string, error) {
	// Byte order puts these neither in the order of writing, nor as a locale
	// or a numeric sort would.
	var want []store.Object
	for _, name := range []string{"b", "9", "a", "Z", "10"} {
		if err := t.create(ctx, "list/"+name, []byte(name)); err != nil {
			return "", err
		}
		want = append(want, store.Object{Name: name, Size: int64(len(name))})
	}
	slices.SortFunc(want, func(a, b store.Object) int { return strings.Compare(a.Name, b.Name) })
	if err := t.expectListing(ctx, "", 0, want); err != nil {
		return "", err
	}
	return "new objects are listed at once, in order", t.expectListing(ctx, want[0].Name, 2, want[1:3])
}

func (t *trial) expectListing(ctx context.Context, after string, limit int, want []store.Object) error {
	got, err := t.store.List(ctx, t.dir+"/list", after, limit)
	if err == nil && !slices.EqualFunc(got, want, store.Object.Alike) {
		return fmt.Errorf("the store listed %v in place of %v; listings must be current and in byte order", got, want)
	}
	return err
}

func (t *trial) overwrite(ctx context.Context) (string, error) {
	return "a second write to one name is refused", store.Probe(ctx, t.store, t.reserve("probe"))
}
