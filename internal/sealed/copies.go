package sealed

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// A fallback store gets a copy of the newest key object, so that its archives open when the
// store itself is gone. A copy is named by its ring's first key and by how many it has. So
// it needs no create-only write, and a workspace that was started anew replaces no older keys.
const copyPrefix = "copy-"

// copyTo gives a fallback store a copy of the ring, and empties those with fewer keys. With
// force it replaces one with as many, whose recipients may differ.
func (k keeper) copyTo(ctx context.Context, fallback store.Store, force bool) error {
	held := k.now().ring
	if held == nil || held == k.now().copied && !force {
		return nil
	}
	family := fmt.Sprintf("%s%x-", copyPrefix, held.keys[0].id)
	own := fmt.Sprintf("%s%06d", family, len(held.keys))
	// It looks again after its write, since a rotation may have overtaken that.
	for wrote := false; ; wrote = true {
		copies, err := fallback.List(ctx, k.dir(), family, 0)
		if err != nil {
			return err
		}
		copies = slices.DeleteFunc(copies, func(o store.Object) bool { return !strings.HasPrefix(o.Name, family) || o.Size == 0 })
		if last := len(copies) - 1; !wrote && (last < 0 || copies[last].Name < own || copies[last].Name == own && force) {
			if err := store.Put(ctx, fallback, k.dir()+"/"+own, held.object); err != nil {
				return err
			}
			continue
		}
		for _, older := range copies[:max(len(copies)-1, 0)] {
			if err := store.Put(ctx, fallback, k.dir()+"/"+older.Name, nil); err != nil {
				return err
			}
		}
		k.update(func(now *knowledge) { now.copied = held })
		return nil
	}
}

// copiesIn returns the rings in a fallback store that the key opens. It fails if there are only others.
func (k keeper) copiesIn(ctx context.Context, fallback store.Store) (rings []*ring, err error) {
	objects, err := fallback.List(ctx, k.dir(), "", 0)
	for _, listed := range objects {
		if !strings.HasPrefix(listed.Name, copyPrefix) || listed.Size == 0 {
			continue
		}
		var object []byte
		var r *ring
		if object, err = store.ReadAll(ctx, fallback, k.dir()+"/"+listed.Name, maxRing); err == nil {
			if r, err = k.openRing(0, object); err == nil {
				rings = append(rings, r)
			}
		}
	}
	if len(rings) == 0 {
		return nil, err
	}
	k.update(func(now *knowledge) { now.copies = rings })
	return rings, nil
}

// judgeBy goes by a fallback store alone, for a writer that has never reached the store. It returns
// the ring to seal with, or nil if the archives there are plain. With neither, nothing may be written.
func (k keeper) judgeBy(ctx context.Context, fallback store.Store, outage error) (*ring, error) {
	rings, err := k.copiesIn(ctx, fallback)
	if len(rings) > 0 {
		return rings[len(rings)-1], nil
	} else if err != nil {
		return nil, err
	}
	archives, err := fallback.List(ctx, k.name+"/"+archivesDir, "", listedAtOnce)
	if i := slices.IndexFunc(archives, func(o store.Object) bool { return strings.HasSuffix(o.Name, ".tar.gz") }); i >= 0 {
		const gzipMagic = "\x1f\x8b"
		var start []byte
		if start, err = store.Get(ctx, fallback, k.name+"/"+archivesDir+"/"+archives[i].Name, store.Range{Length: int64(len(gzipMagic))}); string(start) == gzipMagic {
			return nil, k.admitPlain()
		}
	}
	if err != nil {
		return nil, err
	}
	return nil, undecided{outage}
}

type undecided struct{ error }

func (u undecided) Error() string {
	return "only the store can say whether the workspace is encrypted: " + u.error.Error()
}

func (u undecided) Unwrap() error { return u.error }
