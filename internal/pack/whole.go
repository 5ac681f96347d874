package pack

import (
	"context"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Packs returns the size of each of the workspace's packs.
func (r *Reader) Packs(ctx context.Context) (map[wire.ID]int64, error) {
	objects, err := r.Store.List(ctx, r.Workspace+"/packs", "", 0)
	sizes := make(map[wire.ID]int64, len(objects))
	for _, object := range objects {
		if id := (wire.ID{}); id.UnmarshalText([]byte(object.Name)) == nil {
			sizes[id] = object.Size
		}
	}
	return sizes, err
}

// Pack returns a whole pack, of the size that Packs gave, once it has passed Check.
func (r *Reader) Pack(ctx context.Context, id wire.ID, size int64) ([]byte, error) {
	object := Object{Pack: id}
	data, err := store.Get(ctx, r.Store, object.Name(r.Workspace), store.Range{Length: min(size, MaxObject)})
	if err == nil {
		err = Check(data, id)
	}
	return data, r.Damaged(object, err)
}
