package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"
)

// mostOverhead is how many times as long a key may make a turn or a cold start.
const mostOverhead = 1.1

// withKey returns Cairn with a new key.
func withKey(ctx context.Context, l *lab) (*contender, error) {
	dir, err := l.newDir()
	if err != nil {
		return nil, err
	}
	key, keyed := filepath.Join(dir, "key.txt"), *cairn
	keyed.name, keyed.label = "cairn-keyed", "Cairn with a key"
	keyed.firstSave, keyed.turn = cairnCommand("checkpoint", "--key-file", key), cairnCommand("checkpoint", "--key-file", key)
	keyed.restore = cairnCommand("restore", "--key-file", key)
	_, err = execute(ctx, dir, l.env, l.cairn, "key", "generate", key)
	return &keyed, err
}

func measureEncryption(ctx context.Context, l *lab, out *table) error {
	keyed, err := withKey(ctx, l)
	if err != nil {
		return err
	}
	contenders := []*contender{cairn, keyed}
	backups, err := inParallel(contenders, func(c *contender) (*backup, error) { return newBackup(ctx, l, c, 0) })
	if err != nil {
		return err
	}
	for _, link := range l.links {
		machines, err := inParallel(contenders, func(c *contender) (*machine, error) { return l.workingMachine(ctx, c, l.endpoint(link)) })
		if err != nil {
			return err
		}
		turns, err := interleave(l.repeats, len(machines), func(i int) (time.Duration, error) { return machines[i].timedTurn(ctx) })
		if err != nil {
			return err
		}
		out.compareKeyed(link+": a turn", turns)
		starts, err := coldStarts(ctx, l, link, backups)
		if err != nil {
			return err
		}
		out.compareKeyed(link+": a cold start", starts)
	}
	return nil
}

func (t *table) compareKeyed(label string, results []timings) {
	overhead := results[1].over(results[0])
	t.add(label, results[0], "", verdict{})
	t.add(label+", with a key", results[1], fmt.Sprintf("%.2fx as long", overhead), verdict{fmt.Sprintf("under %gx", mostOverhead), overhead < mostOverhead})
}
