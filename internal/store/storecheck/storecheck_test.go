package storecheck_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/dirstore"
	"github.com/cairn-workspaces/cairn/internal/store/storecheck"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
)

// everyoneWins never reports a name as taken.
type everyoneWins struct{ store.Store }

func (s everyoneWins) Create(ctx context.Context, name string, data []byte) error {
	if err := s.Store.Create(ctx, name, data); !errors.Is(err, store.ErrExists) {
		return err
	}
	return nil
}

// listsBackwards breaks the order of listings.
type listsBackwards struct{ store.Store }

func (s listsBackwards) List(ctx context.Context, dir, after string, limit int) ([]store.Object, error) {
	objects, err := s.Store.List(ctx, dir, after, limit)
	slices.Reverse(objects)
	return objects, err
}

// storesOtherBytes keeps something other than what it was given.
type storesOtherBytes struct{ store.Store }

func (s storesOtherBytes) Create(ctx context.Context, name string, _ []byte) error {
	return s.Store.Create(ctx, name, []byte("other"))
}

func TestRunFindsEachDefect(t *testing.T) {
	sound := func() store.Store { return dirstore.New(t.TempDir()) }
	denying := func(kind storetest.Kind) store.Store {
		return storetest.NewFaulty(sound(), func(op storetest.Op) storetest.Fault {
			if op.Kind == kind {
				return storetest.Fault{When: storetest.Before, Err: store.ErrDenied}
			}
			return storetest.Fault{}
		})
	}
	for name, test := range map[string]struct {
		store  store.Store
		failed []string
	}{
		"sound":           {sound(), nil},
		"no deletes":      {denying(storetest.Delete), nil},
		"missing":         {dirstore.New(t.TempDir() + "/missing"), []string{"reachable"}},
		"read-only":       {denying(storetest.Create), []string{"write and read back"}},
		"corrupting":      {storesOtherBytes{sound()}, []string{"write and read back"}},
		"unordered":       {listsBackwards{sound()}, []string{"listing"}},
		"not create-only": {everyoneWins{sound()}, []string{"create-only", "racing writers"}},
	} {
		var failed []string
		for _, check := range storecheck.Run(t.Context(), test.store) {
			if !check.OK {
				failed = append(failed, check.Name)
			}
		}
		if !slices.Equal(failed, test.failed) {
			t.Errorf("%s: %q failed, want %q", name, failed, test.failed)
		}
	}
}

func TestRaceComparesStoredBytes(t *testing.T) {
	if err := storecheck.Race(t.Context(), storesOtherBytes{dirstore.New(t.TempDir())}, "a"); !errors.Is(err, store.ErrUnsafe) {
		t.Errorf("got %v, want ErrUnsafe", err)
	}
}
