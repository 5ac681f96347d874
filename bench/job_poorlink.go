package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

// poorLink is what fleets have seen on a bad day. One request in stallEvery goes silent, and stays so.
var poorLink = s3test.Link{Delay: 100 * time.Millisecond, BytesPerSecond: 10e6}

const stallEvery = 20

// measurePoorLink gives the peers no stalls, as their commands would wait for ever.
func measurePoorLink(ctx context.Context, l *lab, out *table) error {
	contenders, err := l.contenders("zstd", "restic")
	if err != nil {
		return err
	}
	stalling := *cairn
	stalling.label = fmt.Sprintf("Cairn, where 1 request in %d stalls", stallEvery)
	results := map[string][]timings{}
	contenders = append(contenders, &stalling)
	for _, c := range contenders {
		link, err := l.server.NewProxy(poorLink)
		if err != nil {
			return err
		}
		defer link.Close()
		link.Reset(func(r s3test.Request) s3test.Fault {
			if c != &stalling || r.Ordinal%stallEvery != 0 {
				return s3test.Fault{}
			} else if r.Method == http.MethodGet && r.Range != "" {
				return s3test.Fault{Stall: true, CutAfter: 100_000}
			}
			return s3test.Fault{Stall: true}
		})
		m, err := l.copiedMachine(ctx, c, link.URL())
		var first, turns, cold timings
		if err == nil {
			err = first.add(m.timed(ctx, c.firstSave))
		}
		for i := 0; i < l.repeats && err == nil; i++ {
			err = cmp.Or(turns.add(m.timedTurn(ctx)), cold.add(m.coldStart(ctx, link.URL(), nil)))
		}
		if err != nil {
			return err
		}
		for label, times := range map[string]timings{"first checkpoint": first, "turn": turns, "cold start": cold} {
			results[label] = append(results[label], times)
		}
	}
	for _, label := range phases {
		out.compare(label, contenders, results[label], nil)
	}
	return nil
}
