package store

import (
	"context"
	"time"
)

// Sweeper is a store that keeps the parts of an upload that was never finished or aborted.
type Sweeper interface {
	// DropUploads frees those of the uploads below a directory that began before a time.
	DropUploads(ctx context.Context, dir string, before time.Time) error
}
