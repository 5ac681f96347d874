package main

import (
	"context"
	"time"
)

var firstGoals = goals{
	{"zstd", loopback}: 1, {"restic", loopback}: 1,
	{"zstd", proxied}: 1, {"restic", proxied}: 1,
}

func measureFirstSave(ctx context.Context, l *lab, out *table) error {
	contenders, err := l.contenders("zstd", "restic", "squashfs")
	if err != nil {
		return err
	}
	// One copy serves all, as a first save adds at most an empty commit to it.
	dir, err := l.copyWorkspace(ctx)
	if err != nil {
		return err
	}
	for _, link := range l.links {
		results, err := interleave(l.repeats, len(contenders), func(i int) (time.Duration, error) {
			m, err := l.newMachine(ctx, contenders[i], dir, l.endpoint(link))
			if err != nil {
				return 0, err
			}
			return m.timed(ctx, m.contender.firstSave)
		})
		if err != nil {
			return err
		}
		out.compare(link, contenders, results, firstGoals)
	}
	return nil
}
