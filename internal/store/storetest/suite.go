// Package storetest holds the conformance suite that every store must pass,
// and Faulty, a wrapper that fails operations on cue.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/storecheck"
)

// Suite tests one implementation against the contract of store.Store.
type Suite struct {
	// New returns an empty store.
	New func(*testing.T) store.Store
	// Missing returns a store whose bucket or directory does not exist.
	Missing func(*testing.T) store.Store
	// AddOnly is for a user who may only read and add to what lies under "ws".
	AddOnly bool
}

// Run runs every test of the suite as a subtest of t.
func (suite Suite) Run(t *testing.T) {
	run := func(tests map[string]func(*testing.T, store.Store)) {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) { test(t, suite.New(t)) })
		}
	}
	run(map[string]func(*testing.T, store.Store){
		"round trip":   testRoundTrip,
		"create-only":  testCreateOnly,
		"race":         testRace,
		"upload":       testUpload,
		"ranges":       testRanges,
		"not found":    testNotFound,
		"list":         testList,
		"paging":       testPaging,
		"odd names":    testOddNames,
		"bad requests": testBadRequests,
	})
	if suite.AddOnly {
		return
	}
	run(map[string]func(*testing.T, store.Store){
		"roots":     testRoots,
		"replace":   testReplace,
		"delete":    testDelete,
		"copy":      testCopy,
		"cancelled": testCancelled,
		"doctor":    testDoctor,
	})
	t.Run("missing store", func(t *testing.T) {
		for op, err := range everyOp(t.Context(), suite.Missing(t), "ws/dir/1") {
			if !errors.Is(err, store.ErrNoStore) || errors.Is(err, store.ErrNotFound) {
				t.Errorf("%s: got %v, want only ErrNoStore", op, err)
			}
		}
	})
}

// Bytes returns n incompressible bytes, the same for the same n.
func Bytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data) // never fails
	return data
}

func everyOp(ctx context.Context, s store.Store, name string) map[Kind]error {
	errs := map[Kind]error{Create: s.Create(ctx, name, []byte("x"))}
	_, errs[Read] = store.Get(ctx, s, name, store.Range{})
	_, errs[List] = s.List(ctx, name, "", 0)
	_, errs[Roots] = s.Roots(ctx)
	errs[Delete] = s.Delete(ctx, name)
	return errs
}

func put(t *testing.T, s store.Store, name string, data []byte) {
	t.Helper()
	if err := s.Create(t.Context(), name, data); err != nil {
		t.Fatal(err)
	}
}

func wantObject(t *testing.T, s store.Store, name string, part store.Range, want []byte) {
	t.Helper()
	if got, err := store.Get(t.Context(), s, name, part); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s %+v: got %d bytes and %v, want %d particular bytes", name, part, len(got), err, len(want))
	}
}

func wantError(t *testing.T, err, want error, name string) {
	t.Helper()
	if failed, ok := errors.AsType[*store.Error](err); !ok || !errors.Is(err, want) || !strings.HasSuffix(failed.Name, name) {
		t.Errorf("got %v, want a store.Error about %s that is %q", err, name, want)
	}
}

func wantList(t *testing.T, s store.Store, dir, after string, limit int, want ...string) {
	t.Helper()
	objects, err := s.List(t.Context(), dir, after, limit)
	var got []string
	for _, object := range objects {
		got = append(got, object.Name)
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("List(%q, %q, %d) = %q, %v; want %q", dir, after, limit, got, err, want)
	}
}

func wantRoots(t *testing.T, s store.Store, want ...string) {
	t.Helper()
	if got, err := s.Roots(t.Context()); err != nil || !slices.Equal(got, want) {
		t.Errorf("Roots = %q, %v; want %q", got, err, want)
	}
}

func testRoundTrip(t *testing.T, s store.Store) {
	for _, size := range []int{0, 1, 70_000, 5 << 20} {
		dir := fmt.Sprint("ws/", size)
		put(t, s, dir+"/object", Bytes(size))
		wantObject(t, s, dir+"/object", store.Range{}, Bytes(size))
		if got, err := s.List(t.Context(), dir, "", 0); err != nil || len(got) != 1 || !got[0].Alike(store.Object{Name: "object", Size: int64(size)}) ||
			time.Since(got[0].Modified).Abs() > time.Hour {
			t.Errorf("List(%q) = %v, %v", dir, got, err)
		}
	}
}

func testCreateOnly(t *testing.T, s store.Store) {
	first := []byte("first")
	put(t, s, "ws/a", first)
	// A server may refuse a large body before it has read it.
	for _, again := range [][]byte{first, nil, Bytes(100_000), Bytes(16 << 20)} {
		wantError(t, s.Create(t.Context(), "ws/a", again), store.ErrExists, "ws/a")
		wantObject(t, s, "ws/a", store.Range{}, first)
	}
}

func testRace(t *testing.T, s store.Store) {
	for round := range 20 {
		if err := storecheck.Race(t.Context(), s, fmt.Sprintf("ws/%d/log/1", round)); err != nil {
			t.Fatal(err)
		}
	}
}

// testUpload makes each call twice, as a caller does whose reply was lost.
func testUpload(t *testing.T, s store.Store) {
	for _, size := range []int{0, 1000, 2*store.MinPart + 1} {
		name, data := fmt.Sprint("ws/archives/", size), Bytes(size)
		upload, parts := s.Upload(name), max((size+store.MinPart-1)/store.MinPart, 1)
		part := func(number int) store.Part {
			offset := (number - 1) * store.MinPart
			return store.Part{Number: number, Offset: int64(offset), Data: data[offset:min(offset+store.MinPart, size)]}
		}
		for number := parts - 1; number > 0; number-- { // their order is free
			if err := errors.Join(upload.Send(t.Context(), part(number)), upload.Send(t.Context(), part(number))); err != nil {
				t.Fatal(err)
			}
		}
		_, err := s.Open(t.Context(), name, store.Range{})
		wantError(t, err, store.ErrNotFound, name)
		if err := errors.Join(upload.Finish(t.Context(), part(parts)), upload.Finish(t.Context(), part(parts))); err != nil {
			t.Fatal(err)
		}
		wantObject(t, s, name, store.Range{}, data)
	}
	abandoned := s.Upload("ws/packs/abandoned")
	if err := abandoned.Send(t.Context(), store.Part{Number: 1, Data: Bytes(store.MinPart)}); err != nil {
		t.Fatal(err)
	}
	abandoned.Abort(t.Context())
	wantList(t, s, "ws/packs", "", 0)
}

func testReplace(t *testing.T, s store.Store) {
	put(t, s, "ws/a", Bytes(1000))
	if err := store.Put(t.Context(), s, "ws/a", []byte("stub")); err != nil {
		t.Fatal(err)
	}
	wantObject(t, s, "ws/a", store.Range{}, []byte("stub"))
	wantError(t, s.Create(t.Context(), "ws/a", nil), store.ErrExists, "ws/a")
}

func testRanges(t *testing.T, s store.Store) {
	const size = 1000
	data := Bytes(size)
	put(t, s, "ws/a", data)
	put(t, s, "ws/empty", nil)
	for _, r := range [][2]int64{{0, 1}, {0, size}, {1, 1}, {400, 200}, {size - 1, 1}} {
		wantObject(t, s, "ws/a", store.Range{Offset: r[0], Length: r[1]}, data[r[0]:r[0]+r[1]])
	}
	for _, offset := range []int64{1, 400, size - 1, size} {
		wantObject(t, s, "ws/a", store.Range{Offset: offset}, data[offset:])
	}
	wantObject(t, s, "ws/a", store.Range{Offset: 400, Length: 200, AtMost: true}, data[400:600])
	wantObject(t, s, "ws/a", store.Range{Offset: 400, Length: size, AtMost: true}, data[400:])
	for _, r := range [][2]int64{{0, size + 1}, {size - 1, 2}, {size, 1}, {size + 1, 0}, {2 * size, 5}} {
		_, err := store.Get(t.Context(), s, "ws/a", store.Range{Offset: r[0], Length: r[1]})
		wantError(t, err, store.ErrShort, "ws/a")
	}
	_, err := store.Get(t.Context(), s, "ws/empty", store.Range{Length: 1})
	wantError(t, err, store.ErrShort, "ws/empty")
}

func testNotFound(t *testing.T, s store.Store) {
	_, err := s.Open(t.Context(), "ws/dir/1", store.Range{})
	wantError(t, err, store.ErrNotFound, "ws/dir/1")
	put(t, s, "ws/dir/1", []byte("x"))
	for _, name := range []string{"ws/dir/2", "ws/dir", "ws/dir/1/below"} {
		_, err := s.Open(t.Context(), name, store.Range{Length: 1})
		wantError(t, err, store.ErrNotFound, name)
	}
}

func testList(t *testing.T, s store.Store) {
	wantList(t, s, "ws/dir", "", 0)
	for _, name := range []string{
		"ws/dir/b", "ws/dir/B", "ws/dir/a-1", "ws/dir/a", "ws/dir/é", "ws/dir/10", "ws/dir/9",
		"ws/dir/0/nested", "ws/dir/1/nested", "ws/dir2/other", "ws/dir-sibling",
	} {
		put(t, s, name, nil)
	}
	wantList(t, s, "ws/dir", "", 0, "10", "9", "B", "a", "a-1", "b", "é")
	wantList(t, s, "ws/dir", "", 2, "10", "9")
	wantList(t, s, "ws/dir", "a", 0, "a-1", "b", "é")
	wantList(t, s, "ws/dir", "C", 1, "a")
	wantList(t, s, "ws/dir", "é", 0)
	wantList(t, s, "ws/di", "", 0)
	wantList(t, s, "ws/dir/a", "", 0)
}

func testPaging(t *testing.T, s store.Store) {
	names := make([]string, 1100)
	var uploads errgroup.Group
	uploads.SetLimit(16)
	for i := range names {
		names[i] = fmt.Sprintf("%04d", i)
		uploads.Go(func() error { return s.Create(t.Context(), "ws/dir/"+names[i], nil) })
	}
	if err := uploads.Wait(); err != nil {
		t.Fatal(err)
	}
	wantList(t, s, "ws/dir", "", 0, names...)
	wantList(t, s, "ws/dir", "", 1000, names[:1000]...)
	wantList(t, s, "ws/dir", names[9], 1050, names[10:1060]...)
	wantList(t, s, "ws/dir", names[1089], 100, names[1090:]...)
}

func testRoots(t *testing.T, s store.Store) {
	wantRoots(t, s)
	for _, name := range []string{"top", "b/log/1", "b/log/2", "a-b/x", "a/deep/er/x"} {
		put(t, s, name, nil)
	}
	wantRoots(t, s, "a", "a-b", "b")
	wantList(t, s, "", "", 0, "top")
}

func testDelete(t *testing.T, s store.Store) {
	put(t, s, "gone/log/1", []byte("old"))
	put(t, s, "kept/log/1", nil)
	put(t, s, "kept/log/2", nil)
	for _, name := range []string{"gone/log/1", "gone/log/1", "kept/log/1", "never/there"} {
		if err := s.Delete(t.Context(), name); err != nil {
			t.Error(err)
		}
	}
	_, err := s.Open(t.Context(), "gone/log/1", store.Range{})
	wantError(t, err, store.ErrNotFound, "gone/log/1")
	wantList(t, s, "kept/log", "", 0, "2")
	wantRoots(t, s, "kept")
	put(t, s, "gone/log/1", []byte("new"))
	wantObject(t, s, "gone/log/1", store.Range{}, []byte("new"))
}

func testCopy(t *testing.T, s store.Store) {
	const original, copied = "a/packs/b c+%2F?名", "b/packs/1"
	put(t, s, original, Bytes(5000))
	for range 2 {
		if err := s.Copy(t.Context(), original, copied); err != nil {
			t.Fatal(err)
		}
	}
	if err := s.Delete(t.Context(), original); err != nil {
		t.Fatal(err)
	}
	wantObject(t, s, copied, store.Range{}, Bytes(5000))
	wantError(t, s.Copy(t.Context(), "a/packs/gone", "b/packs/2"), store.ErrNotFound, "a/packs/gone")
	wantList(t, s, "b/packs", "", 0, "1")
}

func testOddNames(t *testing.T, s store.Store) {
	names := []string{"%2F", "-x", ".hidden", "a b+c", "q?a=1&b#c", "~<'>", "名前"}
	for _, name := range names {
		put(t, s, "ws/"+name, []byte(name))
		wantObject(t, s, "ws/"+name, store.Range{}, []byte(name))
	}
	wantList(t, s, "ws", "", 0, names...)
}

func testBadRequests(t *testing.T, s store.Store) {
	for _, name := range []string{"", ".", "..", "../x", "a/../b", "/abs", "a//b", "a/", "a\x00b", "a\nb", "\xff"} {
		for op, err := range everyOp(t.Context(), s, name) {
			if takesName := op != Roots && (op != List || name != ""); takesName && !errors.Is(err, store.ErrInvalid) {
				t.Errorf("%s %q: got %v, want ErrInvalid", op, name, err)
			}
		}
	}
	for _, part := range []store.Range{{Offset: -1}, {Length: -1}, {Offset: 1 << 62, Length: 1 << 62}} {
		_, err := s.Open(t.Context(), "a", part)
		wantError(t, err, store.ErrInvalid, "a")
	}
}

func testCancelled(t *testing.T, s store.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for op, err := range everyOp(ctx, s, "ws/a") {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v, want context.Canceled", op, err)
		}
	}
	wantRoots(t, s)
}

func testDoctor(t *testing.T, s store.Store) {
	for _, check := range storecheck.Run(t.Context(), s) {
		if !check.OK {
			t.Errorf("%s: %s", check.Name, check.Detail)
		}
	}
	wantRoots(t, s)
}
