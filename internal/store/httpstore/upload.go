package httpstore

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// upload collects its parts in a file, since a link is good for one request of a known length.
type upload struct {
	*Store
	name string

	mu   sync.Mutex
	file *os.File
	done bool
}

// Upload implements store.Store.
func (s *Store) Upload(name string) store.Upload { return &upload{Store: s, name: name} }

func (u *upload) Send(_ context.Context, part store.Part) (err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.file == nil {
		_ = os.MkdirAll(u.Spool, 0o700) // the next call says what is wrong
		if u.file, err = os.CreateTemp(u.Spool, "upload-"); err != nil {
			return err
		}
		_ = os.Remove(u.file.Name())
	}
	_, err = u.file.WriteAt(part.Data, part.Offset)
	return err
}

func (u *upload) Finish(ctx context.Context, last store.Part) (err error) {
	if u.done {
		return nil
	}
	var source io.ReaderAt = bytes.NewReader(last.Data)
	if last.Number > 1 {
		if err := u.Send(ctx, last); err != nil {
			return err
		}
		source = u.file
	}
	content := io.NewSectionReader(source, 0, last.Offset+int64(len(last.Data)))
	if link, reserved := u.slots.Load(u.name); reserved {
		err = u.putByLink(ctx, link.(store.Link), content)
	} else {
		err = ignoreExists(u.put(ctx, "upload", u.name, content))
	}
	if u.done = err == nil; u.done {
		u.Abort(ctx)
	}
	return u.fail("create", u.name, err)
}

func (u *upload) Abort(context.Context) {
	if u.file != nil {
		_ = u.file.Close()
	}
}

// Reserve asks for links to a ticket's slots, which can then be uploaded again and again
// while the server is down. It returns when they end, which is zero if the server has none to give.
func (s *Store) Reserve(ctx context.Context, workspace, ticket string) (until time.Time, err error) {
	var links map[string]store.Link
	err = s.Call(ctx, http.MethodPost, Prefix+"slots", url.Values{"name": {workspace}, "ticket": {ticket}}, nil, &links)
	for name, link := range links {
		s.slots.Store(name, link)
		until = link.Expires
	}
	return until, s.fail("link", workspace, err)
}
