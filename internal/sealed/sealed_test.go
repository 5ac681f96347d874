package sealed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/dirstore"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

const (
	entry   = "ws/log/999999999998"
	tarball = "ws/archives/a.tar.gz"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKey(t testing.TB) *Identities {
	t.Helper()
	text, _ := Generate(false)
	path := filepath.Join(t.TempDir(), "key")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	ids, err := ReadIdentities(path)
	check(t, err)
	return ids
}

// with returns a store as a new process with a key, or with none, sees it.
func with(ids *Identities, raw store.Store) store.Store {
	return NewVault(Config{Identities: ids}).Wrap(raw)
}

func get(t *testing.T, s store.Store, name string) []byte {
	t.Helper()
	data, err := store.Get(t.Context(), s, name, store.Range{})
	check(t, err)
	return data
}

func wantKeyError(t *testing.T, err error, words string) {
	t.Helper()
	if _, ofStore := errors.AsType[*store.Error](err); ofStore || !errors.Is(err, store.ErrKey) || store.Transient(err) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want a key error with %q", err, words)
	}
}

// The suite expects to find nothing that it has not written, so the key objects lie in another store.
func TestConformance(t *testing.T) {
	t.Parallel()
	wrap := func(t *testing.T, dir string) store.Store {
		return NewVault(Config{Identities: newKey(t)}).WrapFallback(dirstore.New(dir), dirstore.New(t.TempDir()))
	}
	storetest.Suite{
		New: func(t *testing.T) store.Store { return wrap(t, t.TempDir()) },
		Missing: func(t *testing.T) store.Store {
			return with(newKey(t), dirstore.New(filepath.Join(t.TempDir(), "unmounted")))
		},
	}.Run(t)
}

func TestRangesAtTheEdgesOfChunks(t *testing.T) {
	t.Parallel()
	ids, raw := newKey(t), dirstore.New(t.TempDir())
	s, edges := with(ids, raw), []int64{0, 1, chunkSize - 1, chunkSize, chunkSize + 1, 2 * chunkSize, 2*chunkSize + 1, 4 * chunkSize}
	for _, name := range []string{entry, tarball} {
		for _, size := range edges[:len(edges)-1] {
			data := storetest.Bytes(int(size))
			check(t, store.Put(t.Context(), s, name, data))
			listed, err := s.List(t.Context(), filepath.Dir(name), "", 0)
			if check(t, err); listed[0].Size != size || len(get(t, raw, name))%2 != len(data)%2 {
				t.Fatalf("%s of %d bytes is listed as %v", name, size, listed)
			}
			for _, offset := range edges {
				for i := range 2 * len(edges) {
					part := store.Range{Offset: offset, Length: edges[i/2], AtMost: i%2 == 1}
					got, err := store.Get(t.Context(), s, name, part)
					if length, short := part.Within(size); short != nil && !errors.Is(err, store.ErrShort) || short == nil && (err != nil || !bytes.Equal(got, data[offset:][:length])) {
						t.Fatalf("%+v of %s with %d bytes: got %d bytes and %v", part, name, size, len(got), err)
					}
				}
			}
		}
	}
}

func TestTamperingIsDamage(t *testing.T) {
	t.Parallel()
	ids, raw := newKey(t), dirstore.New(t.TempDir())
	for name, l := range map[string]layout{entry: objectLayout, tarball: archiveLayout} {
		s, data := with(ids, raw), storetest.Bytes(3*chunkSize)
		write := func(name string) []byte {
			check(t, store.Put(t.Context(), s, name, data))
			return get(t, raw, name)
		}
		earlier, sound := write(name), write(name)
		head, chunks := sound[:l.header], slices.Collect(slices.Chunk(sound[l.header:], int(l.sealedChunk())))
		forgeries := map[string][]byte{
			"plain text":                  data,
			"nothing":                     nil,
			"no last chunk":               slices.Concat(head, chunks[0], chunks[1]),
			"a byte less":                 sound[:len(sound)-1],
			"a byte more":                 append(bytes.Clone(sound), 0),
			"chunks in another order":     slices.Concat(head, chunks[1], chunks[0], chunks[2]),
			"a chunk of an earlier write": slices.Concat(head, chunks[0], earlier[l.header+l.sealedChunk():][:l.sealedChunk()], chunks[2]),
		}
		if name == entry {
			forgeries["another object"] = write("ws/log/999999999997")
		}
		for _, at := range []int{0, 7, 8, 16, 31, 32, 100, 170, int(l.sealedChunk()) + 9, len(sound) - 1} {
			flipped := bytes.Clone(sound)
			flipped[at] ^= 1
			forgeries[fmt.Sprint("a flip at ", at)] = flipped
		}
		for what, forgery := range forgeries {
			check(t, store.Put(t.Context(), raw, name, forgery))
			got, err := store.Get(t.Context(), with(ids, raw), name, store.Range{})
			if !errors.Is(err, wire.ErrCorrupt) && !errors.Is(err, store.ErrShort) || store.Transient(err) || !bytes.HasPrefix(data, got) {
				t.Errorf("%s with %s gave %d bytes and %v", name, what, len(got), err)
			}
		}
	}
}

func TestNoKeyStreamIsUsedTwice(t *testing.T) {
	t.Parallel()
	ids, raw, seen := newKey(t), dirstore.New(t.TempDir()), map[string]bool{}
	for _, s := range []store.Store{with(ids, raw), with(ids, raw)} {
		for _, name := range []string{entry, entry, tarball, tarball} {
			check(t, store.Put(t.Context(), s, name, make([]byte, 2*chunkSize)))
			o, _ := objectOf(name)
			for chunk := range slices.Chunk(get(t, raw, name)[o.layout().header:], int(o.layout().sealedChunk())) {
				if stream := string(chunk[o.layout().prefix:][:16]); seen[stream] {
					t.Fatalf("%s repeats a key stream", name)
				} else {
					seen[stream] = true
				}
			}
		}
	}
}

// evenParts holds an upload to what R2 demands.
type evenParts struct {
	store.Store
	sizes map[int]int
}

type evenUpload struct {
	store.Upload
	sizes map[int]int
}

func (e evenParts) Upload(name string) store.Upload { return evenUpload{e.Store.Upload(name), e.sizes} }

func (e evenUpload) Send(ctx context.Context, part store.Part) error {
	e.sizes[part.Number] = len(part.Data)
	return e.Upload.Send(ctx, part)
}

func TestLargeArchiveIsAnAgeFileInEvenParts(t *testing.T) {
	t.Parallel()
	const partSize = store.MinPart + 1000 // as for a huge object
	ids, raw, sizes := newKey(t), dirstore.New(t.TempDir()), map[int]int{}
	line := storetest.NewFaulty(evenParts{raw, sizes}, nil)
	s, data := with(ids, line), storetest.Bytes(3*partSize)
	check(t, s.Create(t.Context(), entry, nil))
	upload := s.Upload(tarball)
	part := func(n int) store.Part {
		return store.Part{Number: n, Offset: int64((n - 1) * partSize), Data: data[(n-1)*partSize:][:partSize]}
	}
	line.Reset(storetest.FailNth(1, storetest.Fault{When: storetest.Before}))
	check(t, upload.Send(t.Context(), part(2)))
	if upload.Send(t.Context(), part(1)) == nil {
		t.Fatal("a part that failed was reported as sent")
	}
	check(t, errors.Join(upload.Send(t.Context(), part(1)), upload.Finish(t.Context(), part(3))))
	if fmt.Sprint(sizes) != fmt.Sprintf("map[1:%d 2:%[1]d 3:%[1]d]", partSize) {
		t.Fatalf("the parts had the sizes %v", sizes)
	}
	text, err := ids.decrypt(get(t, raw, KeyObject("ws", 1)))
	check(t, err)
	dataKeys, err := age.ParseIdentities(bytes.NewReader(text))
	check(t, err)
	plain, err := age.Decrypt(bytes.NewReader(get(t, raw, tarball)), dataKeys...)
	check(t, err)
	if got, err := io.ReadAll(plain); err != nil || !bytes.Equal(got, data) {
		t.Fatalf("age gave %d bytes and %v", len(got), err)
	}
}

func TestLargeObjectsHideTheirIDs(t *testing.T) {
	t.Parallel()
	raw := dirstore.New(t.TempDir())
	s, ids := with(newKey(t), raw), []string{}
	for i := range 5 {
		ids = append(ids, fmt.Sprintf("%x", append([]byte{byte(i)}, storetest.Bytes(31)...)))
		check(t, store.Put(t.Context(), s, "ws/lfs/"+ids[i], []byte(ids[i])))
	}
	check(t, s.Delete(t.Context(), "ws/lfs/"+ids[2]))
	listed, err := s.List(t.Context(), "ws/lfs", ids[0], 2)
	if check(t, err); len(listed) != 2 || listed[0].Name != ids[1] || listed[1].Name != ids[3] || listed[0].Size != 64 || string(get(t, s, "ws/lfs/"+ids[3])) != ids[3] {
		t.Fatalf("the listing is %v", listed)
	}
	stored, err := raw.List(t.Context(), "ws/lfs", "", 0)
	if check(t, err); len(stored) != 4 || slices.ContainsFunc(stored, func(o store.Object) bool { return slices.Contains(ids, o.Name) }) {
		t.Fatalf("the store has %v", stored)
	}
}

func TestChunksCostNoAllocation(t *testing.T) {
	s := with(newKey(t), dirstore.New(t.TempDir()))
	allocations := func(chunks int) float64 {
		data := storetest.Bytes(chunks * chunkSize)
		return testing.AllocsPerRun(3, func() {
			w, err := s.(*sealing).prepare(t.Context(), entry)
			check(t, errors.Join(err, store.Put(t.Context(), s.(*sealing).Store, entry, w.stream.sealAll(data))))
			_, err = store.Get(t.Context(), s, entry, store.Range{Length: int64(len(data))})
			check(t, err)
		})
	}
	if few, many := allocations(2), allocations(100); many > few+20 {
		t.Fatalf("2 chunks take %v allocations, and 100 take %v", few, many)
	}
}
