package main

import (
	"context"
	"fmt"
	"net/http"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

const maxMeanSent byteSize = 100e3

// turnTraffic sums up some turns. Bytes include HTTP headers.
type turnTraffic struct {
	turns, requests, lonePuts int
	sent, largest             byteSize
}

func (t turnTraffic) meanSent() byteSize { return t.sent / byteSize(t.turns) }

func (t turnTraffic) String() string {
	return fmt.Sprintf("%v in %.2f requests", t.meanSent(), float64(t.requests)/float64(t.turns))
}

func measureTraffic(ctx context.Context, l *lab, out *table) error {
	contenders, err := l.contenders(turnPeers...)
	if err != nil {
		return err
	}
	ours, err := countTurns(ctx, l, cairn, l.turns)
	if err != nil {
		return err
	}
	out.add(fmt.Sprintf("Cairn, mean of %d turns", ours.turns), ours, "", ours.meanSent().under(maxMeanSent))
	out.add("Cairn, largest turn", ours.largest, "", verdict{})
	out.add("Cairn, turns of one PUT and nothing else", fmt.Sprintf("%d of %d", ours.lonePuts, ours.turns), "",
		verdict{"most", 2*ours.lonePuts > ours.turns})
	// A peer's turns are all alike, and slow, so a few tell enough.
	for _, peer := range contenders[1:] {
		theirs, err := countTurns(ctx, l, peer, l.repeats)
		if err != nil {
			return err
		}
		out.add(fmt.Sprintf("%s, mean of %d turns", peer.label, theirs.turns), theirs,
			fmt.Sprintf("%.2fx Cairn's bytes", float64(theirs.meanSent())/float64(ours.meanSent())), verdict{})
	}
	return nil
}

func countTurns(ctx context.Context, l *lab, c *contender, turns int) (turnTraffic, error) {
	total := turnTraffic{turns: turns}
	counter, err := l.server.NewProxy(s3test.Link{})
	if err != nil {
		return total, err
	}
	defer counter.Close()
	m, err := l.workingMachine(ctx, c, counter.URL())
	if err != nil {
		return total, err
	}
	for range turns {
		counter.Reset(nil)
		if err := m.takeTurns(ctx, 1); err != nil {
			return total, err
		}
		seen := counter.Traffic()
		total.requests += seen.Requests
		total.sent += byteSize(seen.BytesUp)
		total.largest = max(total.largest, byteSize(seen.BytesUp))
		if seen.Requests == 1 && seen.ByMethod[http.MethodPut] == 1 {
			total.lonePuts++
		}
	}
	return total, nil
}
