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

// Pack returns a whole pack that has passed Check.
func (r *Reader) Pack(ctx context.Context, id wire.ID) ([]byte, error) {
	object := Object{Pack: id}
	data, err := store.ReadAll(ctx, r.Store, object.Name(r.Workspace), MaxObject)
	if err == nil {
		err = Check(data, id)
	}
	return data, r.Damaged(object, err)
}
