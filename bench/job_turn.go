package main

import (
	"context"
	"time"
)

var (
	turnPeers = []string{"gzip", "zstd", "bundle", "restic"}
	turnGoals = goals{{"gzip", loopback}: 4, {"restic", loopback}: 15}
)

func measureTurn(ctx context.Context, l *lab, out *table) error {
	contenders, err := l.contenders(turnPeers...)
	if err != nil {
		return err
	}
	for _, link := range l.links {
		// New machines for each link: to a contender, another endpoint is another store.
		machines := make([]*machine, len(contenders))
		for i, c := range contenders {
			if machines[i], err = l.workingMachine(ctx, c, l.endpoint(link)); err != nil {
				return err
			}
		}
		results, err := interleave(l.repeats, len(machines), func(i int) (time.Duration, error) {
			return machines[i].timedTurn(ctx)
		})
		if err != nil {
			return err
		}
		out.compare(link, contenders, results, turnGoals)
	}
	return nil
}
