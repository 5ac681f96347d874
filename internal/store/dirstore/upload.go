package dirstore

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// upload collects the parts in a temporary file.
type upload struct {
	*Store
	name string

	mu   sync.Mutex
	temp *os.File
	done bool
}

// Upload implements store.Store.
func (s *Store) Upload(name string) store.Upload { return &upload{Store: s, name: name} }

func (u *upload) Send(ctx context.Context, part store.Part) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.failCreate(u.name, u.send(ctx, part))
}

func (u *upload) send(ctx context.Context, part store.Part) (err error) {
	if err = admit(ctx, u.name); err == nil && u.temp == nil {
		u.temp, err = u.newTemp()
	}
	if err == nil {
		_, err = u.temp.WriteAt(part.Data, part.Offset)
	}
	return err
}

func (u *upload) Finish(ctx context.Context, last store.Part) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.done {
		return nil
	}
	err := u.send(ctx, last)
	if err == nil {
		err = u.commit(u.temp, u.name)
	}
	if errors.Is(err, store.ErrExists) {
		// The name is never free in between.
		if err = os.Rename(u.temp.Name(), u.path(u.name)); err == nil || isNamed(u.temp, u.path(u.name)) {
			err = u.syncParents(u.name)
		}
	}
	if u.done = err == nil; u.done {
		discard(u.temp)
	}
	return u.failCreate(u.name, err)
}

func (u *upload) Abort(context.Context) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.temp != nil && !u.done {
		discard(u.temp)
	}
}

func (s *Store) failCreate(name string, err error) error {
	if isMissing(err) {
		err = cmp.Or(s.checkRoot(), err)
	}
	return s.fail("create", name, err)
}
