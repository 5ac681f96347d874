package sealed

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/cairn-workspaces/cairn/internal/lru"
	"github.com/cairn-workspaces/cairn/internal/store"
)

const (
	keptWorkspaces = 20_000
	keptHeaders    = 256
	// listedAtOnce leaves room for the droppings of file managers before the newest object.
	listedAtOnce = 16
	// mostRaces bounds how often keys are read again because they changed meanwhile.
	mostRaces = 20
)

// Config says who is using a store.
type Config struct {
	// Identities is nil if there is no key. With one, new workspaces are encrypted.
	Identities *Identities
	// AllowPlain lets the holder of a key use workspaces that are not encrypted.
	AllowPlain bool
	// OnPlain, if set, is told once of each such workspace.
	OnPlain func(workspace string)
	// Server words errors for the callers of a server.
	Server bool
}

// Vault is what a process knows of the keys of one store's workspaces. It is safe for concurrent use.
type Vault struct {
	Config
	workspaces *lru.Cache[string, *workspace]
	headers    *lru.Cache[object, *header]
	// recalled are the workspaces that a directory has, which are never dropped.
	recalled sync.Map
	// resealing bounds the copies whose bytes pass through, as each holds a few parts.
	resealing *semaphore.Weighted
}

// NewVault returns a vault that knows nothing yet.
func NewVault(config Config) *Vault {
	return &Vault{
		Config: config, workspaces: lru.New[string, *workspace](keptWorkspaces), headers: lru.New[object, *header](keptHeaders), resealing: semaphore.NewWeighted(4),
	}
}

// kind says whether a workspace is encrypted.
type kind int

const (
	unknown   kind = iota
	unclaimed      // it had no key object and no entry, when last seen
	plain
	encrypted
)

// knowledge is what is known of a workspace at one moment.
type knowledge struct {
	kind kind
	// surveyed is set once the store was asked, and newest is the key object that it listed.
	surveyed bool
	newest   uint64
	// outage is why the last survey failed, if it did.
	outage error
	ring   *ring
	// copies are the rings in the fallback store, and copied is the last that was seen to be there.
	copies []*ring
	copied *ring
	memo   string
}

type workspace struct {
	name    string
	flights singleflight.Group
	warning sync.Once

	mu    sync.Mutex
	known knowledge
}

// keeper is one workspace, and the way to its key objects.
type keeper struct {
	*Vault
	*workspace
	store store.Store
}

func (v *Vault) keeper(keys store.Store, name string) keeper {
	if w, found := v.recalled.Load(name); found {
		return keeper{v, w.(*workspace), keys}
	}
	w, found := v.workspaces.Get(name)
	if !found {
		w = v.workspaces.Put(name, &workspace{name: name}, 1)
	}
	return keeper{v, w, keys}
}

func (w *workspace) dir() string { return w.name + "/" + KeysDir }

func (w *workspace) now() knowledge { return w.update(func(*knowledge) {}) }

func (w *workspace) update(change func(*knowledge)) knowledge {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.known)
	return w.known
}

// shared runs a step once for all who want it at the same time.
func (w *workspace) shared(ctx context.Context, name string, step func() error) error {
	for {
		select {
		case done := <-w.flights.DoChan(name, func() (any, error) { return ctx, step() }):
			if leader := done.Val.(context.Context); done.Err == nil || leader == ctx || leader.Err() == nil {
				return done.Err
			}
		case <-ctx.Done():
			return &store.Error{Op: "list", Name: w.dir(), Err: ctx.Err()}
		}
	}
}

// newestIn returns the newest numbered object of a directory. Its name is empty if there is none.
func (k keeper) newestIn(ctx context.Context, dir string) (store.Object, error) {
	objects, err := k.store.List(ctx, k.name+"/"+dir, "", listedAtOnce)
	if i := slices.IndexFunc(objects, func(o store.Object) bool { return numberOf(o.Name) != 0 }); i >= 0 {
		return objects[i], err
	}
	return store.Object{}, err
}

// survey asks the store whether the workspace is encrypted, and which key object is the newest.
func (k keeper) survey(ctx context.Context) error {
	return k.shared(ctx, "survey", func() error {
		before := k.now()
		found, newest, err := k.look(ctx)
		k.update(func(now *knowledge) {
			if now.outage = nil; isOutage(ctx, err) {
				now.outage = err
			}
		})
		if err != nil {
			return err
		}
		if found == plain && before.ring != nil {
			return k.errReplaced()
		}
		k.update(func(now *knowledge) {
			if now.surveyed = true; now.kind == before.kind && now.ring == before.ring {
				now.kind, now.newest = found, newest
			} else if found > unclaimed { // this process has learned something meanwhile
				now.kind, now.newest = found, max(now.newest, newest)
			}
		})
		if found == plain && k.Identities != nil {
			k.note(1, []byte(plainClaim))
		}
		return nil
	})
}

func (k keeper) look(ctx context.Context) (_ kind, newest uint64, lost error) {
	for range 2 { // a writer may be just ahead of the first look
		object, err := k.newestIn(ctx, KeysDir)
		switch newest = numberOf(object.Name); {
		case err != nil:
			return unknown, 0, err
		case newest == 1 && object.Size == int64(len(plainClaim)):
			return plain, 1, nil
		case object.Size > 0:
			return encrypted, newest, nil
		case newest == 0:
			if found, err := k.lookAtLog(ctx); found != encrypted {
				return found, 0, err
			}
		}
	}
	return unknown, 0, keyErrorf("workspace %s is encrypted, but its newest key object is missing or empty; put %s/ back from a backup", k.name, k.dir())
}

// lookAtLog judges a workspace that has no key object by its newest entry.
func (k keeper) lookAtLog(ctx context.Context) (kind, error) {
	entry, err := k.newestIn(ctx, logDir)
	if entry.Name == "" || err != nil {
		return unclaimed, err
	}
	start, err := store.Get(ctx, k.store, k.name+"/"+logDir+"/"+entry.Name, store.Range{Length: int64(len(magic))})
	if IsSealed(start) {
		return encrypted, nil
	} else if errors.Is(err, store.ErrShort) {
		err = nil // whoever reads the entry reports that
	}
	return plain, err
}

// kind returns whether the workspace is encrypted. It asks the store only if that is not settled.
func (k keeper) kind(ctx context.Context) (kind, error) {
	if found := k.now().kind; found > unclaimed {
		return found, nil
	}
	err := k.survey(ctx)
	return k.now().kind, err
}

// admitPlain fails if the holder of a key would be using plain text without having asked to.
func (k keeper) admitPlain() error {
	switch {
	case k.Identities == nil:
	case !k.AllowPlain:
		return ErrNotEncrypted(k.name)
	case k.OnPlain != nil:
		k.warning.Do(func() { k.OnPlain(k.name) })
	}
	return nil
}

// ring returns an encrypted workspace's ring, as new as the store is known to have it.
func (k keeper) ring(ctx context.Context) (*ring, error) {
	now := k.now()
	switch {
	case k.Identities == nil:
		return nil, k.errNoKey()
	case now.ring != nil && now.ring.number >= now.newest:
		return now.ring, nil
	case !now.surveyed:
		return k.refresh(ctx)
	}
	return k.load(ctx)
}

// refresh returns the ring that the store has now.
func (k keeper) refresh(ctx context.Context) (*ring, error) {
	if err := k.survey(ctx); err != nil {
		return nil, err
	}
	return k.load(ctx)
}

// load reads the newest key object that was listed, or a later one if that has been emptied since.
func (k keeper) load(ctx context.Context) (*ring, error) {
	err := k.shared(ctx, "load", func() (err error) {
		for range mostRaces {
			now := k.now()
			if now.kind != encrypted {
				return k.errReplaced()
			}
			var object []byte
			if object, err = store.ReadAll(ctx, k.store, KeyObject(k.name, now.newest), maxRing); len(object) > 0 {
				return k.learn(now.newest, object)
			} else if err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
			if err = k.survey(ctx); err != nil {
				return err
			}
		}
		return k.errRestless()
	})
	return k.now().ring, err
}

func (k keeper) errRestless() error {
	return &store.Error{Op: "read", Name: k.dir(), Err: errors.New("the keys keep changing; try again")}
}

// learn takes in a key object that the store has held.
func (k keeper) learn(number uint64, object []byte) error {
	if held := k.now().ring; held != nil && held.number == number && bytes.Equal(held.object, object) {
		return nil
	}
	r, err := k.openRing(number, object)
	if err != nil {
		return err
	}
	return k.adopt(r)
}

// adopt refuses a ring that lacks a key of the one before: anyone can encrypt to a public
// key, but only the holder of a data key can repeat that.
func (k keeper) adopt(r *ring) (err error) {
	now := k.update(func(now *knowledge) {
		switch {
		case now.ring != nil && now.ring.number > r.number && now.ring.covers(r) && now.kind == encrypted:
		case now.ring != nil && !r.covers(now.ring):
			err = k.errReplaced()
		default:
			now.kind, now.ring, now.newest = encrypted, r, max(now.newest, r.number)
		}
	})
	if err == nil {
		k.note(now.ring.number, now.ring.object)
	}
	return err
}

// toWrite returns the ring to seal with, which is nil in a plain workspace. It claims a new one.
func (k keeper) toWrite(ctx context.Context) (*ring, error) {
	if k.now().kind == unknown {
		if err := k.survey(ctx); err != nil {
			return nil, err
		}
	}
	if k.now().kind == unclaimed {
		if err := k.shared(ctx, "claim", func() error { return k.claim(ctx, k.first()) }); err != nil {
			return nil, err
		}
	}
	if k.now().kind == plain {
		return nil, k.admitPlain()
	}
	r, err := k.ring(ctx)
	if held := k.now().ring; held != nil && isOutage(ctx, err) { // an archive must not wait for the store
		return held, nil
	}
	return r, err
}

// first returns the ring that this process would start the workspace with, or nil if it has no key.
func (k keeper) first() *ring {
	if held := k.now().ring; held != nil { // the store has lost it, and archives may need it
		return &ring{keys: held.keys, recipients: held.recipients}
	}
	if k.Identities == nil {
		return nil
	}
	return new(ring).withNewKey(k.Identities.founders())
}

// claim tries to create the first key object, and in any case finds out who did.
func (k keeper) claim(ctx context.Context, first *ring) (err error) {
	if k.now().kind != unclaimed {
		return nil
	}
	if first != nil {
		err = k.create(ctx, 1, first)
	} else if err = k.store.Create(ctx, KeyObject(k.name, 1), []byte(plainClaim)); err == nil {
		k.update(func(now *knowledge) { now.kind = plain })
	}
	if !errors.Is(err, store.ErrExists) {
		return err
	}
	for range 2 { // the first may have begun before the winner's write
		found, err := k.kind(ctx)
		if found == encrypted && err == nil && k.Identities != nil {
			_, err = k.load(ctx)
		}
		if err != nil || found != unclaimed {
			return err
		}
	}
	return k.errRestless()
}

// create stores a ring as a key object, and takes it in.
func (k keeper) create(ctx context.Context, number uint64, r *ring) error {
	if err := r.encrypt(); err != nil {
		return err
	}
	name := KeyObject(k.name, number)
	err := k.store.Create(ctx, name, r.object)
	if errors.Is(err, store.ErrExists) { // perhaps by an attempt whose reply was lost
		if there, _ := store.ReadAll(ctx, k.store, name, maxRing); bytes.Equal(there, r.object) {
			err = nil
		}
	}
	if r.number = number; err != nil {
		return err
	}
	return k.adopt(r)
}
