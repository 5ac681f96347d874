package snapshot

import (
	"os"
	"sync"
	"time"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/local"
)

// load reads a listing that save wrote. Without one, files are only read again.
func load(path string) *listing.Node {
	tree, err := local.ReadTree(path)
	if err != nil {
		return listing.Empty()
	}
	return tree
}

func loadLater(path string) func() *listing.Node {
	loaded := sync.OnceValue(func() *listing.Node { return load(path) })
	go loaded()
	return loaded
}

// save writes a listing, unless it is the one that was read from there.
func save(path string, tree, loaded *listing.Node) {
	if tree == loaded {
		_ = os.Chtimes(path, time.Time{}, time.Now()) // so that it is not swept
	} else {
		_ = local.WriteTree(path, tree)
	}
}
