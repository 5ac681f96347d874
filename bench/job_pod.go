package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	// podTurns makes a run long enough to pass a base, and podPause is the agent's thinking.
	podTurns = 40
	podPause = 200 * time.Millisecond

	maxOverPut          = 10 * time.Millisecond
	maxIdle    byteSize = 80e6
	idleTime            = 20 * time.Second
)

var podGoals = goals{{"gzip", loopback}: 20, {"bundle", loopback}: 3}

func measurePodTurn(ctx context.Context, l *lab, out *table) error {
	var pods []*pod
	defer func() {
		for _, p := range pods {
			p.kill()
		}
	}()
	return compareOnWorkingMachines(ctx, l, out, []string{"gzip", "zstd", "bundle"}, podGoals, func(m *machine, ctx context.Context) (time.Duration, error) {
		if m.contender == cairn && !slices.ContainsFunc(pods, func(p *pod) bool { return p.machine == m }) {
			p, err := m.startPod(ctx)
			if err != nil {
				return 0, err
			}
			pods = append(pods, p)
			if err := m.takeTurns(ctx, 1); err != nil {
				return 0, err
			}
		}
		return m.timedTurn(ctx)
	})
}

func measureFlush(ctx context.Context, l *lab, out *table) error {
	shapes := []struct {
		label   string
		prepare func(dir string) error
	}{
		{"as it is", func(string) error { return nil }},
		{"deps linked to a store outside, as by pnpm", func(dir string) error {
			_, err := execute(ctx, dir, l.env, "cp", "-al", "node_modules", dir+".store")
			return err
		}},
		{fmt.Sprintf("%dx the files", l.scale), func(dir string) error { return l.addVariants(ctx, dir) }},
	}
	for i, shape := range shapes {
		m, err := l.copiedMachine(ctx, cairn, l.endpoint(loopback))
		if err == nil {
			err = shape.prepare(m.dir)
		}
		if err != nil {
			return err
		}
		p, err := m.startPod(ctx)
		if err != nil {
			return err
		}
		if err = p.timeFlushes(ctx, out, shape.label, i != 1); err == nil {
			err = p.watchIdle(ctx, out, shape.label, i == 0)
		}
		if p.kill(); err != nil {
			return err
		}
	}
	return nil
}

func (p *pod) timeFlushes(ctx context.Context, out *table, label string, hasTarget bool) error {
	var whole, overPut timings
	for range podTurns {
		time.Sleep(podPause)
		before, err := p.metrics(ctx)
		if err == nil {
			_, err = p.editor.edit(p.dir)
		}
		if err != nil {
			return err
		}
		start := time.Now()
		if _, err := p.flush(ctx); err != nil {
			return err
		}
		took := time.Since(start)
		after, err := p.metrics(ctx)
		if err != nil {
			return err
		}
		const waited = "cairn_store_write_seconds_total"
		whole, overPut = append(whole, took), append(overPut, took-time.Duration((after[waited]-before[waited])*float64(time.Second)))
	}
	var v verdict
	if hasTarget {
		v = verdict{"under " + maxOverPut.String(), overPut.median() < maxOverPut}
	}
	out.add(label+": a flush", whole, "", verdict{})
	out.add(label+": less its PUT", overPut, "", v)
	return nil
}

func (p *pod) watchIdle(ctx context.Context, out *table, label string, hasTarget bool) error {
	time.Sleep(idleTime / 2)
	before, err := p.metrics(ctx)
	if err != nil {
		return err
	}
	time.Sleep(idleTime)
	after, err := p.metrics(ctx)
	grew := func(name string) float64 { return after[name] - before[name] }
	resident, v := byteSize(after["process_resident_memory_bytes"]), verdict{}
	if hasTarget {
		v = resident.under(maxIdle)
	}
	out.add(label+": idle, resident", resident, "", v)
	requests := grew("cairn_store_requests_total")
	out.add(fmt.Sprintf("%s: idle, for %v", label, idleTime), fmt.Sprintf("%.0f requests, %.2f s of CPU", requests, grew("process_cpu_seconds_total")), "", verdict{"no request", requests == 0})
	return err
}

func measureModes(ctx context.Context, l *lab, out *table) error {
	for _, mode := range []string{"git_only", "dual_shadow", "s3"} {
		m, err := l.copiedMachine(ctx, cairn, l.endpoint(proxied))
		if err != nil {
			return err
		}
		m.mode = mode
		p, err := m.startPod(ctx)
		if err != nil {
			return err
		}
		turns, err := interleave(l.repeats, 1, func(int) (time.Duration, error) { return m.timedTurn(ctx) })
		if err != nil {
			p.kill()
			return err
		}
		stopped, err := p.stop()
		if err != nil {
			return err
		}
		want, err := readManifest(ctx, m.dir)
		if err != nil {
			return err
		}
		starts, err := interleave(l.repeats, 1, func(int) (time.Duration, error) { return m.coldStart(ctx, m.endpoint, want) })
		if err != nil {
			return err
		}
		out.add(mode+": a turn", turns[0], "", verdict{})
		out.add(mode+": a first shutdown", fmt.Sprintf("%.3f s", stopped.Seconds()), "", verdict{})
		out.add(mode+": a cold start", starts[0], "", verdict{})
	}
	return nil
}
