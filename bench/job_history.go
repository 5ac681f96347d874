package main

import (
	"context"
	"fmt"
)

const (
	maxHistorySlowdown = 1.15
	maxColdRequests    = 100
)

func measureLongHistory(ctx context.Context, l *lab, out *table) error {
	young, err := newBackup(ctx, l, cairn, 1)
	if err != nil {
		return err
	}
	old, err := newBackup(ctx, l, cairn, l.history)
	if err != nil {
		return err
	}
	results, err := coldStarts(ctx, l, proxied, []*backup{young, old})
	if err != nil {
		return err
	}
	after := fmt.Sprintf("after %d turns", l.history)
	slowdown := results[1].over(results[0])
	out.add("after 1 turn", results[0], "", verdict{})
	out.add(after, results[1], fmt.Sprintf("%.2fx as long", slowdown),
		verdict{fmt.Sprintf("at most %gx", maxHistorySlowdown), slowdown <= maxHistorySlowdown})
	out.add("fetched after 1 turn", young.fetched(), "", verdict{})
	out.add("fetched "+after, old.fetched(), "",
		verdict{fmt.Sprintf("at most %d requests", maxColdRequests), old.traffic.Requests <= maxColdRequests})
	return nil
}
