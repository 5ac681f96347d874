package workdir

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// ErrQuota means that a save would take the workspace past its quota.
var ErrQuota = errors.New("the save was refused, as it would take the workspace past its quota")

// CheckQuota fails if there is no room for that many more bytes.
func (d *Dir) CheckQuota(more int64) error {
	quota, stored := d.State.Settings().Keeps().Quota, d.State.Log.Stored
	for _, p := range d.State.Outbox {
		stored += p.Added
	}
	if quota == 0 || more == 0 || stored+more <= quota {
		return nil
	}
	return fmt.Errorf("%w: it holds %s of %s, and the save adds at least %s", ErrQuota,
		humanize.Bytes(uint64(stored)), humanize.Bytes(uint64(quota)), humanize.Bytes(uint64(more)))
}

// add counts bytes that the capture stores. What a restore is about to overwrite is never refused.
func (c *capture) add(bytes int) error {
	if added := c.added.Add(int64(bytes)); c.intent != wslog.AsRescue {
		return c.CheckQuota(added)
	}
	return nil
}

func (c *capture) upload(ctx context.Context, p pack.Pack) error {
	if err := c.add(len(p.Data)); err != nil {
		return err
	}
	return c.Dir.upload(ctx, p)
}
