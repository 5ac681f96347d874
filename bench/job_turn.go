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
	return compareOnWorkingMachines(ctx, l, out, turnPeers, turnGoals, (*machine).timedTurn)
}

func compareOnWorkingMachines(ctx context.Context, l *lab, out *table, peers []string, targets goals, measure func(*machine, context.Context) (time.Duration, error)) error {
	contenders, err := l.contenders(peers...)
	if err != nil {
		return err
	}
	for _, link := range l.links {
		// New machines for each link: to a contender, another endpoint is another store.
		machines, err := inParallel(contenders, func(c *contender) (*machine, error) { return l.workingMachine(ctx, c, l.endpoint(link)) })
		if err != nil {
			return err
		}
		results, err := interleave(l.repeats, len(machines), func(i int) (time.Duration, error) { return measure(machines[i], ctx) })
		if err != nil {
			return err
		}
		out.compare(link, contenders, results, targets)
	}
	return nil
}
