package collect

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

const (
	// markerMargin is how long a tarball may be ahead of its marker. A degraded pod cannot read
	// the log, so it cannot learn of a retirement as other writers do.
	markerMargin = time.Hour
	// stagingMargin is how long an LFS upload waits for its push, and a slot for its next use.
	stagingMargin = 7 * wslog.Day
)

// stagingDirs hold objects that no entry ever names, and hintsDir those that only save time.
var stagingDirs = []string{"lfs", "lfs/incoming"}

const hintsDir = "hints"

// shelves is what the stores hold of a workspace beside its log, by name below it.
// Names that are not Cairn's are left out.
type shelves struct {
	objects map[string]store.Object // packs and tarballs
	staged  map[string]store.Object // uploads and slots
	markers []*wslog.Pending
	pending map[string]bool // the tarballs of those
}

func list(ctx context.Context, log *wslog.Log) (shelves, error) {
	s := shelves{objects: map[string]store.Object{}, staged: map[string]store.Object{}, pending: map[string]bool{}}
	var group errgroup.Group
	group.Go(func() (err error) {
		s.markers, err = log.Pending(ctx)
		return err
	})
	all, err := listDirs(ctx, log, append([]string{"packs", "archives"}, stagingDirs...))
	if err := group.Wait(); err != nil {
		return s, err
	}
	for name, object := range all {
		switch dir, _, _ := strings.Cut(name, "/"); {
		case dir == "lfs", pack.IsSlot(name):
			s.staged[name] = object
		case pack.IsTarball(name), dir == "packs" && new(wire.ID).UnmarshalText([]byte(object.Name)) == nil:
			s.objects[name] = object
		}
	}
	for _, marker := range s.markers {
		for ; marker != nil; marker = marker.Whole {
			for _, tarball := range marker.Archive.Tarballs() {
				s.pending[tarball.Object.Below()] = true
			}
		}
	}
	return s, err
}

func listDirs(ctx context.Context, log *wslog.Log, dirs []string) (map[string]store.Object, error) {
	all := map[string]store.Object{}
	var mu sync.Mutex
	var group errgroup.Group
	for _, dir := range dirs {
		group.Go(func() error {
			objects, err := storeOf(log, dir).List(ctx, log.Workspace+"/"+dir, "", 0)
			mu.Lock()
			defer mu.Unlock()
			for _, object := range objects {
				all[dir+"/"+object.Name] = object
			}
			return err
		})
	}
	return all, group.Wait()
}

func storeOf(log *wslog.Log, name string) store.Store {
	if strings.HasPrefix(name, "archives") {
		return log.StoreOf(pack.Object{Layer: pack.RestLayer})
	}
	return log.Store
}

// patience returns the least age of an orphan, whatever the grace period.
func patience(name string) time.Duration {
	if pack.IsTarball(name) {
		return markerMargin
	}
	return 0
}

// remove deletes objects, by their names below the workspace.
func remove(ctx context.Context, log *wslog.Log, objects map[string]store.Object) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for name := range maps.Keys(objects) {
		group.Go(func() error { return storeOf(log, name).Delete(ctx, log.Workspace+"/"+name) })
	}
	return group.Wait()
}
