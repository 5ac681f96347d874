package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	maxForkTime           = time.Second
	maxForkBytes byteSize = 5e6
)

func measureFork(ctx context.Context, l *lab, out *table) error {
	contenders, err := l.contenders("zstd")
	if err != nil {
		return err
	}
	backups, err := inParallel(contenders, func(c *contender) (*backup, error) { return newBackup(ctx, l, c, 0) })
	if err != nil {
		return err
	}
	moved := make([]byteSize, len(backups))
	results, err := interleave(l.repeats, len(backups), func(i int) (time.Duration, error) {
		m := backups[i].machine
		m.endpoint, m.forks = l.endpoint(proxied), m.forks+1
		l.proxy.Reset(nil)
		took, err := m.timed(ctx, m.contender.fork)
		traffic := l.proxy.Traffic()
		moved[i] = max(moved[i], byteSize(traffic.BytesUp+traffic.BytesDown))
		return took, err
	})
	if err != nil {
		return err
	}
	out.add("Cairn", results[0], "", verdict{"under " + maxForkTime.String(), results[0].median() < maxForkTime})
	out.add("Cairn, through the client", moved[0], "", moved[0].under(maxForkBytes))
	for i := 1; i < len(contenders); i++ {
		out.add(contenders[i].label+", down and up again", results[i], fmt.Sprintf("Cairn is %.2fx as fast", results[i].over(results[0])), verdict{})
		out.add(contenders[i].label+", through the client", moved[i], "", verdict{})
	}
	return backups[0].checkLastFork(ctx, l.endpoint(loopback))
}

func (m *machine) lastFork() string { return fmt.Sprint("fork-", m.forks) }

// checkLastFork restores a fork, which must have the source and the dependencies.
func (b *backup) checkLastFork(ctx context.Context, endpoint string) error {
	required := slices.Clone(b.setup.sources)
	for path := range b.want {
		if strings.HasPrefix(path, "node_modules/") {
			required = append(required, path)
		}
	}
	return b.onNewMachine(endpoint, func(fresh *machine) error {
		if _, err := cairnCommand("restore", "--workspace", b.lastFork())(ctx, fresh); err != nil {
			return err
		}
		return b.want.checkPart(ctx, fresh.dir, required)
	})
}
