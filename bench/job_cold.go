package main

import (
	"context"
	"fmt"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

var coldGoals = goals{
	{"gzip", proxied}:     2.5,
	{"zstd", proxied}:     1.5,
	{"squashfs", proxied}: 1,
	{"floor", proxied}:    1.25,
}

// backup is a filled bucket, and the tree that must come back from it.
type backup struct {
	*machine
	want    manifest       // nil for a contender that is not exact
	traffic s3test.Traffic // of the last cold start through the proxy
}

// newBackup saves the workspace, or a copy if it will change, and then takes some turns.
func newBackup(ctx context.Context, l *lab, c *contender, turns int) (_ *backup, err error) {
	var m *machine
	if turns > 0 || !c.onlyReads {
		m, err = l.copiedMachine(ctx, c, l.endpoint(loopback))
	} else {
		m, err = l.newMachine(ctx, c, l.workspace, l.endpoint(loopback))
	}
	if err == nil {
		_, err = c.firstSave(ctx, m)
	}
	if err == nil {
		err = m.takeTurns(ctx, turns)
	}
	b := &backup{machine: m}
	if err == nil && c.exact {
		b.want, err = readManifest(ctx, m.dir)
	}
	return b, err
}

func coldStarts(ctx context.Context, l *lab, link string, backups []*backup) ([]timings, error) {
	return interleave(l.repeats, len(backups), func(i int) (time.Duration, error) {
		l.proxy.Reset(nil)
		took, err := backups[i].coldStart(ctx, l.endpoint(link), backups[i].want)
		backups[i].traffic = l.proxy.Traffic()
		return took, err
	})
}

func (b *backup) fetched() string {
	return fmt.Sprintf("%v in %d requests", byteSize(b.traffic.BytesDown), b.traffic.Requests)
}

func measureColdStart(ctx context.Context, l *lab, out *table) error {
	contenders, err := l.contenders("gzip", "zstd", "bundle", "restic", "squashfs", "floor")
	if err != nil {
		return err
	}
	backups, err := inParallel(contenders, func(c *contender) (*backup, error) { return newBackup(ctx, l, c, 0) })
	if err != nil {
		return err
	}
	for _, link := range l.links {
		results, err := coldStarts(ctx, l, link, backups)
		if err != nil {
			return err
		}
		out.compare(link, contenders, results, coldGoals)
		if link == proxied {
			out.add("proxy: fetched by Cairn", backups[0].fetched(), "", verdict{})
		}
	}
	return nil
}
