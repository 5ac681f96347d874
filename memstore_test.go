package cairn

import (
	"bytes"
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// memStore is a bucket in memory. Tests may change objects while nothing runs.
type memStore struct {
	mu      sync.Mutex
	objects map[string][]byte
	written sync.Map // of names, to times
}

func newMemStore() *memStore { return &memStore{objects: map[string][]byte{}} }

func (m *memStore) clone() *memStore { return &memStore{objects: maps.Clone(m.objects)} }

// names returns the objects' names that start with prefix, in order.
func (m *memStore) names(prefix string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.objects)), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

func (m *memStore) Create(_ context.Context, name string, data []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, taken := m.objects[name]; taken {
		return &store.Error{Op: "create", Name: name, Err: store.ErrExists}
	}
	m.objects[name] = bytes.Clone(data)
	m.written.Store(name, time.Now())
	return nil
}

func (m *memStore) Open(_ context.Context, name string, part store.Range) (io.ReadCloser, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	data, found := m.objects[name]
	length, err := part.Within(int64(len(data)))
	if !found {
		err = store.ErrNotFound
	}
	if err != nil {
		return nil, &store.Error{Op: "read", Name: name, Err: err}
	}
	return io.NopCloser(bytes.NewReader(data[part.Offset:][:length])), nil
}

func (m *memStore) List(_ context.Context, dir, after string, limit int) (objects []store.Object, _ error) {
	names := m.names(dir + "/")
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range names {
		if base := name[len(dir)+1:]; base > after && !strings.Contains(base, "/") && (limit == 0 || len(objects) < limit) {
			written, _ := m.written.LoadOrStore(name, time.Now())
			objects = append(objects, store.Object{Name: base, Size: int64(len(m.objects[name])), Modified: written.(time.Time)})
		}
	}
	return objects, nil
}

func (m *memStore) Roots(context.Context) (roots []string, _ error) {
	for _, name := range m.names("") {
		if root, _, nested := strings.Cut(name, "/"); nested {
			roots = append(roots, root)
		}
	}
	slices.Sort(roots)
	return slices.Compact(roots), nil
}

func (m *memStore) Delete(_ context.Context, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.objects, name)
	return nil
}

func (m *memStore) Copy(_ context.Context, from, to string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	data, found := m.objects[from]
	if !found {
		return &store.Error{Op: "copy", Name: from, Err: store.ErrNotFound}
	}
	m.objects[to] = data
	return nil
}

func (m *memStore) Upload(name string) store.Upload { return &memUpload{bucket: m, name: name} }

type memUpload struct {
	bucket *memStore
	name   string
	data   []byte
}

func (u *memUpload) Send(_ context.Context, part store.Part) error {
	u.bucket.mu.Lock()
	defer u.bucket.mu.Unlock()
	u.data = append(u.data, make([]byte, max(int(part.Offset)+len(part.Data)-len(u.data), 0))...)
	copy(u.data[part.Offset:], part.Data)
	return nil
}

func (u *memUpload) Finish(ctx context.Context, last store.Part) error {
	_ = u.Send(ctx, last)
	u.bucket.mu.Lock()
	defer u.bucket.mu.Unlock()
	u.bucket.objects[u.name] = u.data
	u.bucket.written.Store(u.name, time.Now())
	return nil
}

func (u *memUpload) Abort(context.Context) {}
