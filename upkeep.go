package cairn

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	defaultCacheSize = 512_000_000
	upkeepEvery      = 24 * time.Hour
)

// completeUpkeep fills in the settings that keep a machine's disk from filling.
func (o *Options) completeUpkeep() error {
	if text := os.Getenv("CAIRN_CACHE_SIZE"); text != "" && o.CacheSize == 0 {
		size, err := humanize.ParseBytes(text)
		if o.CacheSize = int64(size); err != nil || o.CacheSize <= 0 {
			return failf(ErrInvalid, "CAIRN_CACHE_SIZE is %q, which is not a size such as 200MB", text)
		}
	}
	if o.CacheSize < 0 {
		return failf(ErrInvalid, "the size of the cache must not be negative")
	} else if o.CacheSize == 0 {
		o.CacheSize = defaultCacheSize
	}
	switch text := os.Getenv("CAIRN_AUTO_GC"); text {
	case "", "on":
	case "off":
		o.NoAutoGC = true
	default:
		return failf(ErrInvalid, "CAIRN_AUTO_GC is %q; it must be on or off", text)
	}
	return nil
}

// UpkeepDue reports whether it is time for [Workspace.Upkeep]: the store is a directory, and
// this machine has not been told so for a day. It makes no request.
func (w *Workspace) UpkeepDue() bool {
	return w.remote.Path != "" && !w.options.NoAutoGC && w.home().Due(w.store, upkeepEvery)
}

// Upkeep collects every workspace of the store, and drops the local state of directories that
// are long gone. A workspace that fails does not hold up the others.
func (w *Workspace) Upkeep(ctx context.Context) (err error) {
	defer explain(&err)
	w.home().Tidy(ctx)
	all, err := w.Neighbours(ctx)
	for _, each := range all {
		_, failure := each.GC(ctx, GCOptions{})
		err = errors.Join(err, failure)
	}
	return err
}
