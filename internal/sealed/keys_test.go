package sealed

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"filippo.io/age"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/dirstore"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
)

func keysWith(ids *Identities, raw store.Store) Keys {
	return NewVault(Config{Identities: ids}).Keys(raw, "ws")
}

func replacing(old, next *Identities) Change {
	return Change{Add: next.Recipients(), Remove: old.Recipients(), Rotate: true}
}

// opened returns the files below a directory that a key opens.
func opened(t *testing.T, ids *Identities, dir string) (names []string) {
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if data, unread := os.ReadFile(filepath.Join(dir, name)); unread == nil {
			if _, closed := ids.decrypt(data); closed == nil {
				names = append(names, name)
			}
		}
		return err
	}))
	return names
}

// before runs a rival just before the nth operation.
func before(n int, rival func()) storetest.Hook {
	return func(op storetest.Op) storetest.Fault {
		if op.Ordinal == n {
			rival()
		}
		return storetest.Fault{}
	}
}

func TestRotationThatDiesLosesNoKey(t *testing.T) {
	t.Parallel()
	for _, when := range []storetest.When{storetest.Before, storetest.After} {
		for n, died := 1, true; died; n++ {
			dir := t.TempDir()
			old, next, raw := newKey(t), newKey(t), dirstore.New(dir)
			check(t, with(old, raw).Create(t.Context(), entry, []byte("first")))
			line := storetest.NewFaulty(raw, func(op storetest.Op) storetest.Fault {
				if op.Ordinal == n {
					return storetest.Fault{When: when}
				} else if op.Ordinal > n {
					return storetest.Fault{When: storetest.Before}
				}
				return storetest.Fault{}
			})
			_, _, _ = keysWith(old, line).Change(t.Context(), replacing(old, next))
			died = line.Fired()

			both, err := ReadIdentities(old.path)
			check(t, err)
			both.Join(next)
			check(t, with(both, raw).Create(t.Context(), "ws/packs/between", []byte("second")))
			_, _, err = keysWith(both, raw).Change(t.Context(), replacing(old, next))
			check(t, err)
			s := with(next, raw)
			if got := string(get(t, s, entry)) + string(get(t, s, "ws/packs/between")); got != "firstsecond" || len(opened(t, old, dir)) > 0 {
				t.Fatalf("after a death at %d the objects hold %q, and the old key opens %q", n, got, opened(t, old, dir))
			}
		}
	}
}

func TestRacingChangesAllTakeEffect(t *testing.T) {
	t.Parallel()
	for n, raced := 1, true; raced; n++ {
		dir := t.TempDir()
		owner, leaver, first, second, raw := newKey(t), newKey(t), newKey(t), newKey(t), dirstore.New(dir)
		check(t, with(owner, raw).Create(t.Context(), entry, nil))
		change := func(s store.Store, change Change, name string) {
			_, _, err := keysWith(owner, s).Change(t.Context(), change)
			check(t, errors.Join(err, with(owner, raw).Create(t.Context(), "ws/packs/"+name, []byte(name))))
		}
		change(raw, Change{Add: leaver.Recipients()}, "a")
		raced = false
		change(storetest.NewFaulty(raw, before(n, func() {
			change(raw, Change{Add: first.Recipients(), Rotate: true}, "b")
			change(raw, Change{Remove: leaver.Recipients()}, "c")
			raced = true
		})), Change{Add: second.Recipients(), Rotate: true}, "d")
		for _, ids := range []*Identities{owner, first, second} {
			for _, name := range []string{"a", "b", "c", "d"} {
				if raced && string(get(t, with(ids, raw), "ws/packs/"+name)) != name {
					t.Fatalf("after a race at %d, %s is lost", n, name)
				}
			}
		}
		if raced && (len(opened(t, leaver, dir)) > 0 || len(opened(t, owner, dir)) != 1) {
			t.Fatalf("after a race at %d, the key objects %q are left", n, opened(t, owner, dir))
		}
	}
}

func TestOneFirstWriterDecides(t *testing.T) {
	t.Parallel()
	secret := []byte("a secret")
	start := func(ids *Identities, raw store.Store, name string) error {
		s := with(ids, raw)
		if _, err := s.List(t.Context(), "ws/log", "", 0); err != nil {
			return err
		}
		return s.Create(t.Context(), "ws/packs/"+name, secret)
	}
	for _, pair := range [][2]*Identities{{newKey(t), nil}, {nil, newKey(t)}, {newKey(t), newKey(t)}} {
		for n := 1; ; n++ {
			raw, raced := dirstore.New(t.TempDir()), false
			var errs [2]error
			errs[0] = start(pair[0], storetest.NewFaulty(raw, before(n, func() { errs[1], raced = start(pair[1], raw, "1"), true })), "0")
			if !raced {
				break
			}
			winner := slices.Index(errs[:], nil)
			wantKeyError(t, errs[1-winner], "workspace ws")
			packs, err := raw.List(t.Context(), "ws/packs", "", 0)
			if check(t, err); len(packs) != 1 || bytes.Contains(get(t, raw, fmt.Sprint("ws/packs/", winner)), secret) != (pair[winner] == nil) {
				t.Fatalf("after a race at %d that writer %d won, the packs are %v", n, winner, packs)
			}
		}
	}
}

func TestFirstWritersWithOneKeyAgree(t *testing.T) {
	t.Parallel()
	ids, raw := newKey(t), dirstore.New(t.TempDir())
	stores, errs := []store.Store{with(ids, raw), with(ids, raw), with(ids, raw)}, make([]error, 12)
	var writers sync.WaitGroup
	for i := range errs {
		writers.Go(func() { errs[i] = stores[i%len(stores)].Create(t.Context(), fmt.Sprint("ws/packs/", i), []byte{1}) })
	}
	writers.Wait()
	check(t, errors.Join(errs...))
	for i := range errs {
		get(t, with(ids, raw), fmt.Sprint("ws/packs/", i))
	}
}

func TestKeysThatDoNotFit(t *testing.T) {
	t.Parallel()
	ids, raw := newKey(t), dirstore.New(t.TempDir())
	live := with(ids, raw)
	check(t, live.Create(t.Context(), entry, []byte("x")))
	wantRefused := func(ids *Identities, words string) {
		t.Helper()
		_, err := store.Get(t.Context(), with(ids, raw), entry, store.Range{})
		wantKeyError(t, err, words)
		wantKeyError(t, with(ids, raw).Create(t.Context(), "ws/packs/a", nil), "workspace ws")
		wantKeyError(t, store.Put(t.Context(), with(ids, raw), tarball, nil), "workspace ws")
	}
	wantRefused(nil, "no key was given")
	wantRefused(newKey(t), "wrong key")

	// Anyone who may write to the bucket can encrypt a ring of their own to the public key.
	forged := new(ring).withNewKey(ids.Recipients())
	check(t, errors.Join(forged.encrypt(), raw.Create(t.Context(), KeyObject("ws", 2), forged.object)))
	check(t, with(ids, raw).Create(t.Context(), "ws/packs/forged", nil))
	_, err := store.Get(t.Context(), live, "ws/packs/forged", store.Range{})
	wantKeyError(t, err, "not those that it had")

	check(t, errors.Join(raw.Delete(t.Context(), KeyObject("ws", 2)), raw.Delete(t.Context(), KeyObject("ws", 1))))
	wantRefused(ids, "from a backup")
	wantRefused(nil, "no key was given")

	check(t, store.Put(t.Context(), raw, entry, []byte("CAIRNL, from before there were key objects")))
	wantRefused(ids, "is not encrypted")
}

func TestFallbackStoreKeepsOnlyTheNewestKeys(t *testing.T) {
	t.Parallel()
	for n, raced := 1, true; raced; n++ {
		dir := t.TempDir()
		old, next, raw, fallback := newKey(t), newKey(t), dirstore.New(t.TempDir()), dirstore.New(dir)
		check(t, with(old, raw).Create(t.Context(), entry, nil))
		rotate := sync.OnceFunc(func() {
			keys := keysWith(old, raw)
			_, _, err := keys.Change(t.Context(), replacing(old, next))
			check(t, errors.Join(err, keys.CopyTo(t.Context(), fallback, true)))
		})
		line := storetest.NewFaulty(fallback, before(n, rotate))
		check(t, store.Put(t.Context(), NewVault(Config{Identities: old}).WrapFallback(line, raw), tarball, []byte("work")))
		raced = line.Counts().Ops >= n
		rotate()

		dead := dirstore.New(filepath.Join(dir, "gone"))
		if got := get(t, NewVault(Config{Identities: next}).WrapFallback(fallback, dead), tarball); string(got) != "work" || len(opened(t, old, dir)) > 0 {
			t.Fatalf("after a race at %d the archive holds %q, and the old key opens %q", n, got, opened(t, old, dir))
		}
	}
}

func TestKeyObjectMustNameWhoOpensIt(t *testing.T) {
	t.Parallel()
	server, sandbox := newKey(t), newKey(t)
	for named, sound := range map[string]bool{server.Recipients()[0]: true, sandbox.Recipients()[0]: false, "junk": false} {
		var object bytes.Buffer
		out := must(age.Encrypt(&object, must(parseRecipient(server.Recipients()[0]))))
		_, err := fmt.Fprintf(out, "%s%s\n%s%s\n%s\n", ringTitle, ringVersion, recipientLine, named, newClassic())
		check(t, errors.Join(err, out.Close()))
		if _, err := keysWith(server, nil).Vet(object.Bytes()); (err == nil) != sound {
			t.Errorf("a key object that names %s: %v", named, err)
		}
	}
}
