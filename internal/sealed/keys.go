package sealed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// Keys manages one workspace's key objects.
type Keys struct{ k keeper }

// Keys returns those of a workspace, given the store as it is below Wrap.
func (v *Vault) Keys(raw store.Store, workspace string) Keys { return Keys{v.keeper(raw, workspace)} }

// Info describes a workspace's keys.
type Info struct {
	// Exists is unset if the workspace has neither keys nor history.
	Exists, Encrypted bool
	Recipients        []string
	DataKeys          int
	// Object is the name of the newest key object.
	Object string
}

func (k keeper) infoOf(r *ring) Info {
	return Info{Exists: true, Encrypted: true, Recipients: r.recipients, DataKeys: len(r.keys), Object: KeyObject(k.name, r.number)}
}

// Info asks the store. If the key does not fit, it says what it can beside the error.
func (keys Keys) Info(ctx context.Context) (Info, error) {
	k := keys.k
	if err := k.survey(ctx); err != nil {
		return Info{}, err
	}
	if found := k.now().kind; found != encrypted {
		return Info{Exists: found == plain}, nil
	}
	r, err := k.load(ctx)
	if err != nil {
		return Info{Exists: true, Encrypted: true}, err
	}
	return k.infoOf(r), nil
}

// Plain reports whether the workspace is known not to be encrypted. It asks the store only if that is not settled.
func (keys Keys) Plain(ctx context.Context) (bool, error) {
	found, err := keys.k.kind(ctx)
	return found == plain, err
}

// Claim settles whether the workspace is encrypted, as its first write would, and reports whether it is.
func (keys Keys) Claim(ctx context.Context) (isEncrypted bool, _ error) {
	r, err := keys.k.toWrite(ctx)
	return r != nil, err
}

// Change is a change to a workspace's keys.
type Change struct {
	Add, Remove []string
	// Rotate makes a new data key. Removing a recipient does so anyway.
	Rotate bool
}

// Change makes the next key object, unless there is nothing to change, and empties those before
// it. Repeated, it finishes a call that was interrupted.
func (keys Keys) Change(ctx context.Context, change Change) (info Info, changed bool, _ error) {
	k := keys.k
	for range mostRaces {
		if err := k.survey(ctx); err != nil {
			return info, false, err
		} else if k.now().kind != encrypted {
			return info, false, keyErrorf("workspace %s is not encrypted, so it has no keys; encrypt a copy with `cairn move --encrypt STORE`", k.name)
		}
		held, err := k.load(ctx)
		if err != nil {
			return info, false, err
		}
		next := change.after(held)
		if changed = next != held; len(next.recipients) == 0 {
			return info, false, keyErrorf("that would leave workspace %s with no key that opens it; add another first", k.name)
		} else if changed {
			err = k.create(ctx, held.number+1, next)
		}
		if err == nil {
			return k.infoOf(next), changed, k.retire(ctx, next.number)
		} else if !errors.Is(err, store.ErrExists) {
			return info, false, err
		}
	}
	return info, false, k.errRestless()
}

// after returns the ring that follows one, or that very ring.
func (c Change) after(r *ring) *ring {
	recipients := slices.DeleteFunc(slices.Clone(r.recipients), func(recipient string) bool {
		return slices.Contains(c.Remove, recipient) && !slices.Contains(c.Add, recipient)
	})
	rotate := c.Rotate || len(recipients) < len(r.recipients)
	for _, recipient := range c.Add {
		if !slices.Contains(recipients, recipient) {
			recipients = append(recipients, recipient)
		}
	}
	switch {
	case rotate:
		return r.withNewKey(recipients)
	case len(recipients) > len(r.recipients):
		return &ring{keys: r.keys, recipients: recipients}
	}
	return r
}

// retire empties the key objects before one. Their names stay taken, or a paused
// writer could create one anew and believe its change made.
func (k keeper) retire(ctx context.Context, newest uint64) error {
	objects, err := k.store.List(ctx, k.dir(), numberedName(newest), 0)
	for _, object := range objects {
		if err == nil && numberOf(object.Name) != 0 && object.Size > 0 {
			err = store.Put(ctx, k.store, k.dir()+"/"+object.Name, nil)
		}
	}
	return err
}

// CopyTo gives a fallback store a copy of the keys, if the workspace is encrypted and that has
// none as new. After a change, it writes one in any case.
func (keys Keys) CopyTo(ctx context.Context, fallback store.Store, afterChange bool) error {
	if r, err := keys.k.toRead(ctx); r == nil || err != nil {
		return err
	}
	return keys.k.copyTo(ctx, fallback, afterChange)
}

// Inherit gives the workspace the data keys and recipients of another, if that is encrypted, so
// that copies of its objects open. A fork gets a data key of its own too.
func (keys Keys) Inherit(ctx context.Context, from Keys, fork bool) error {
	k := keys.k
	if found, err := from.k.kind(ctx); err != nil || found != encrypted {
		return err
	}
	theirs, err := from.k.refresh(ctx)
	if err != nil {
		return err
	}
	taken := fmt.Errorf("workspace %s: %w", k.name, ErrTaken)
	for range mostRaces {
		found, err := k.kind(ctx)
		if found == plain {
			return taken
		}
		ours, next := new(ring), &ring{keys: theirs.keys, recipients: theirs.recipients}
		if found == encrypted { // by an earlier call, if it starts with the same key
			if ours, err = k.refresh(ctx); errors.Is(err, store.ErrKey) || err == nil && ours.keys[0] != theirs.keys[0] {
				return taken
			}
		}
		if err != nil || found == encrypted && ours.covers(theirs) {
			return err
		}
		next.keys = slices.Concat(ours.keys, slices.DeleteFunc(slices.Clone(theirs.keys), func(key dataKey) bool { return slices.Contains(ours.keys, key) }))
		if fork {
			next = next.withNewKey(next.recipients)
		}
		if err = k.create(ctx, ours.number+1, next); err == nil && ours.number > 0 {
			return k.retire(ctx, next.number)
		} else if !errors.Is(err, store.ErrExists) {
			return err
		}
	}
	return k.errRestless()
}

// Unseal returns the content of an object that a writer elsewhere has sent, if it is sealed just as the workspace needs.
func (keys Keys) Unseal(ctx context.Context, name string, data []byte) ([]byte, error) {
	k := keys.k
	r, err := k.toRead(ctx)
	switch isNew := k.now().kind == unclaimed; {
	case err != nil:
		return nil, err
	case r == nil && IsSealed(data):
		return nil, keyErrorf("workspace %s is not encrypted, and takes nothing that is", k.name)
	case r == nil && (!isNew || k.Identities == nil):
		return data, nil
	case !IsSealed(data):
		return nil, keyErrorf("workspace %s is encrypted, and takes no plain text; name its key file with --key-file or CAIRN_KEY_FILE", k.name)
	}
	o, _ := objectOf(name)
	body := (&sealing{}).objectReader(ctx, k, o, io.NopCloser(bytes.NewReader(data)), store.Range{})
	defer body.Close()
	content := bytes.NewBuffer(make([]byte, 0, len(data)+bytes.MinRead))
	_, err = content.ReadFrom(body)
	return content.Bytes(), err
}

// Vet says whether a key object from a writer elsewhere encrypts the workspace. It fails if
// the key at hand would not open it then.
func (keys Keys) Vet(object []byte) (encrypts bool, err error) {
	if string(object) == plainClaim {
		return false, nil
	}
	r, err := keys.k.openRing(0, object)
	if err != nil {
		return true, err
	}
	// A later change encrypts to the recipients that it names, whoever it was encrypted to.
	own := keys.k.Identities.Recipients()
	if len(object) > maxRing || slices.ContainsFunc(r.recipients, func(recipient string) bool { return CheckRecipient(recipient) != nil }) ||
		!slices.ContainsFunc(r.recipients, func(recipient string) bool { return slices.Contains(own, recipient) }) {
		return true, corruptf("it is too large, or does not name its recipients rightly")
	}
	return true, nil
}
