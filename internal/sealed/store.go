package sealed

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// sealing is a store whose workspaces are encrypted if their key objects say so.
type sealing struct {
	store.Store
	vault *Vault
	keys  store.Store
	// fallback is set if the key objects lie in another store.
	fallback bool
}

// Wrap returns the vault's store as its users see it. Retries belong below it.
func (v *Vault) Wrap(s store.Store) store.Store { return &sealing{Store: s, vault: v, keys: s} }

// WrapFallback is Wrap for the store of archives, given the one that holds the keys.
func (v *Vault) WrapFallback(s, keys store.Store) store.Store {
	return &sealing{Store: s, vault: v, keys: keys, fallback: true}
}

func (s *sealing) keeper(o object) keeper { return s.vault.keeper(s.keys, o.workspace) }

// write is how an object is to be stored.
type write struct {
	name   string
	stream *stream // nil to store it as it is
	// beside is to run beside the request that makes the object appear.
	beside func(context.Context)
}

func (s *sealing) prepare(ctx context.Context, name string) (w write, err error) {
	w = write{name: name, beside: func(context.Context) {}}
	o, covered := objectOf(name)
	if !covered {
		return w, nil
	}
	k := s.keeper(o)
	var r *ring
	if now := k.now(); s.fallback && now.kind == unknown && now.outage != nil { // the store has had its chance
		err = now.outage
	} else {
		r, err = k.toWrite(ctx)
	}
	if s.fallback && isOutage(ctx, err) {
		r, err = k.judgeBy(ctx, s.Store, err)
	}
	if r == nil || err != nil {
		return w, err
	}
	if s.fallback && o.isArchive() {
		// An archive is worth more than the copy, which the next one tries again.
		w.beside = func(ctx context.Context) { _ = k.copyTo(ctx, s.Store, false) }
	}
	w.name = r.storedName(o)
	w.stream, err = r.newStream(o)
	return w, err
}

func (s *sealing) Create(ctx context.Context, name string, data []byte) error {
	w, err := s.prepare(ctx, name)
	if err != nil {
		return err
	}
	if w.stream != nil {
		data = w.stream.sealAll(data)
	}
	return s.Store.Create(ctx, w.name, data)
}

func (s *sealing) Upload(name string) store.Upload { return &upload{store: s, name: name} }

// Copy leaves it to the store if the copy will open, as in a fork. Otherwise the bytes pass through.
func (s *sealing) Copy(ctx context.Context, from, to string) error {
	source, covered := objectOf(from)
	target, alsoCovered := objectOf(to)
	if !covered || !alsoCovered {
		return s.Store.Copy(ctx, from, to)
	}
	theirs, err := s.keeper(source).toRead(ctx)
	if err != nil {
		return err
	}
	ours, err := s.keeper(target).toWrite(ctx)
	switch {
	case err != nil:
		return err
	case theirs == nil && ours == nil:
		return s.Store.Copy(ctx, from, to)
	case ours == nil:
		return keyErrorf("workspace %s is encrypted, and %s is not, so nothing is copied there", source.workspace, target.workspace)
	case theirs != nil && ours.covers(theirs) && source.rest == target.rest:
		return s.Store.Copy(ctx, theirs.storedName(source), ours.storedName(target))
	}
	if err := s.vault.resealing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.vault.resealing.Release(1)
	body, err := s.Open(ctx, from, store.Range{})
	if err != nil {
		return err
	}
	defer body.Close()
	copied := store.NewWriter(ctx, s, to, 0)
	defer copied.Abort()
	if _, err := io.Copy(copied, body); err != nil {
		return err
	}
	return copied.Close()
}

// toRead returns the ring of a workspace, or nil if it is not encrypted.
func (k keeper) toRead(ctx context.Context) (*ring, error) {
	if found, err := k.kind(ctx); err != nil || found != encrypted {
		return nil, err
	}
	return k.ring(ctx)
}

// nameOf returns the name that an object has in the store.
func (s *sealing) nameOf(ctx context.Context, name string) (string, error) {
	if o, covered := objectOf(name); covered && o.dir() == largeDir && s.vault.Identities != nil {
		if r, err := s.keeper(o).toRead(ctx); r != nil && err == nil {
			return r.storedName(o), nil
		} else if err != nil {
			return "", err
		}
	}
	return name, nil
}

func (s *sealing) Delete(ctx context.Context, name string) error {
	name, err := s.nameOf(ctx, name)
	if err != nil {
		return err
	}
	return s.Store.Delete(ctx, name)
}

func (s *sealing) List(ctx context.Context, dir, after string, limit int) ([]store.Object, error) {
	o, covered := objectOf(dir + "/name")
	if !covered {
		return s.Store.List(ctx, dir, after, limit)
	}
	k, isLog := s.keeper(o), o.dir() == logDir
	if s.vault.Identities == nil {
		objects, err := s.Store.List(ctx, dir, after, limit)
		if isLog && after == "" && len(objects) == 0 && err == nil { // whatever it was, the next write must claim it
			k.update(func(now *knowledge) { now.kind = unclaimed })
		}
		return objects, err
	}
	if o.dir() == largeDir {
		return s.listLarge(ctx, k, dir, after, limit)
	}

	// The keys are listed beside the first listing of the log, and read beside its entries.
	var beside sync.WaitGroup
	var unsurveyed error
	before := k.now()
	fresh := !s.fallback && (before.kind <= unclaimed || isLog && !before.surveyed)
	if fresh {
		beside.Go(func() { unsurveyed = k.survey(ctx) })
	}
	objects, err := s.Store.List(ctx, dir, after, limit)
	beside.Wait()
	switch err = cmp.Or(err, unsurveyed); {
	case err != nil:
		return nil, err
	case len(objects) == 0 && isLog && after == "":
		return nil, k.admitEmpty(ctx, fresh)
	case len(objects) == 0:
		return nil, nil
	}
	if isSealed, err := s.isSealed(ctx, k); err != nil {
		return nil, err
	} else if !isSealed {
		return objects, k.admitPlain()
	}
	if fresh {
		go func() { _, _ = k.ring(ctx) }() // whoever needs it hears of a failure
	}
	return plainSizes(o.layout(), objects), nil
}

// admitEmpty makes sure that a workspace with no entry is new, or else that the key fits it.
func (k keeper) admitEmpty(ctx context.Context, surveyed bool) error {
	if !surveyed {
		if err := k.survey(ctx); err != nil {
			return err
		}
	}
	switch k.now().kind {
	case plain:
		return k.admitPlain()
	case encrypted:
		_, err := k.load(ctx)
		return err
	default:
		return nil
	}
}

// isSealed reports whether the objects of a workspace are sealed, for the holder of a key.
func (s *sealing) isSealed(ctx context.Context, k keeper) (bool, error) {
	found, err := k.kind(ctx)
	if found <= unclaimed && s.fallback && len(k.now().copies) == 0 && (err == nil || isOutage(ctx, err)) {
		_, uncopied := k.copiesIn(ctx, s.Store)
		err = cmp.Or(uncopied, err)
	}
	if found <= unclaimed && s.fallback && len(k.now().copies) > 0 {
		return true, nil
	}
	return found == encrypted, err
}

func plainSizes(l layout, objects []store.Object) []store.Object {
	for i := range objects {
		objects[i].Size = l.plainSize(objects[i].Size)
	}
	return objects
}

// listLarge lists all LFS objects of an encrypted workspace, since hidden names are in another order.
func (s *sealing) listLarge(ctx context.Context, k keeper, dir, after string, limit int) ([]store.Object, error) {
	r, err := k.toRead(ctx)
	if err != nil {
		return nil, err
	} else if r == nil {
		return s.Store.List(ctx, dir, after, limit)
	}
	objects, err := s.Store.List(ctx, dir, "", 0)
	for i := range objects {
		objects[i].Name = r.mapID(objects[i].Name, false)
	}
	objects = slices.DeleteFunc(objects, func(o store.Object) bool { return o.Name <= after })
	slices.SortFunc(objects, func(a, b store.Object) int { return strings.Compare(a.Name, b.Name) })
	return plainSizes(objectLayout, objects[:min(len(objects), cmp.Or(limit, len(objects)))]), err
}
