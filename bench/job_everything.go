package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

const longShape = "long-history"

// use is something that a user does, and what they would do without Cairn. Both are scripts.
type use struct {
	label, ours      string
	peer, theirs     string
	once, afterEdits bool
}

// For its peers, git keeps source alone, outside the directory and with no upload.
const (
	usePrelude = `
		cairn() { "$CAIRN" "$@"; }
		restic() { command restic --quiet --option s3.connections=8 "$@"; }
		git() { command git --git-dir "$STATE/git" --work-tree . -c gc.auto=0 "$@"; }
		fresh() { mktemp -d "$STATE-XXXXXX"; }
	`
	statWalk = `find . -size -0`
	gitFirst = `git init -q; printf '%s\n' node_modules .venv '*.bin' '*.db*' >"$STATE/git/info/exclude"; git add -A; git commit -qm first`
	gitTurn  = `git add -A; git commit -qm turn --allow-empty`
)

var uses = []use{
	{label: "first checkpoint", ours: "cairn checkpoint", peer: "restic", theirs: "restic backup --no-scan .", once: true},
	{label: "checkpoint, with no change", ours: "cairn checkpoint", peer: "a stat walk", theirs: statWalk},
	{label: "checkpoint", ours: "cairn checkpoint", peer: "restic", theirs: "restic backup --no-scan .", afterEdits: true},
	{label: "status", ours: "cairn status", peer: "a stat walk", theirs: statWalk},
	{label: "diff", ours: "cairn diff", peer: "a stat walk", theirs: statWalk, afterEdits: true},
	{label: "checkpoint, beside git", ours: "cairn checkpoint", peer: "git commit", theirs: gitTurn, afterEdits: true},
	{label: "log", ours: "cairn log -n 50", peer: "git log", theirs: "git log -n 50 --shortstat HEAD ^HEAD~"},
	{label: "show", ours: "cairn show", peer: "git show", theirs: "git show"},
	{label: "ls", ours: "cairn ls", peer: "git ls-tree", theirs: "git ls-tree -r HEAD"},
	{label: "cat", ours: "cairn cat main~1:src/main.txt", peer: "restic dump", theirs: "restic dump latest src/main.txt"},
	{label: "undo", ours: "cairn undo", peer: "a stat walk", theirs: statWalk},
	{label: "tag", ours: "cairn tag v$RANDOM$RANDOM"},
	{label: "snapshot", ours: `cairn snapshot create app first --all --root "$STATE-root"`, peer: "cp -a", theirs: `cp -a . "$(fresh)"`, once: true},
	{label: "export", ours: "cairn export >/dev/null", peer: "git archive", theirs: "git archive HEAD >/dev/null", once: true},
	{label: "fork", ours: "cairn fork copy-$RANDOM$RANDOM", once: true},
	{label: "restore", ours: `cairn -C "$(fresh)" restore`, peer: "restic", theirs: `restic restore --no-lock latest --target "$(fresh)"`, once: true},
	{label: "du", ours: "cairn du", once: true},
	{label: "verify", ours: "cairn verify", peer: "restic", theirs: "restic check --read-data", once: true},
	{label: "gc", ours: "cairn gc --grace 0", once: true},
}

var routes = []string{
	project + "/git/status", project + "/git/graph", project + "/checkpoints/main/diff", project + "/checkpoints/main/tree?path=src",
	project + "/checkpoints/main/file?path=src/main.txt", studioPath, studioPath + "/checkpoints/main", studioPath + "/checkpoints/1",
	studioPath + "/files/main/src",
}

func measureEverything(ctx context.Context, l *lab, out *table) error {
	for _, s := range append(slices.Clip(shapes), shape{name: longShape}) {
		if !slices.Contains(l.shapes, s.name) {
			continue
		}
		own, err := newLab(l.setup) // its disk goes with it
		if err != nil {
			return err
		}
		err = own.everything(ctx, s, out)
		if own.close(); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

func (l *lab) everything(ctx context.Context, s shape, out *table) (err error) {
	var m *machine
	if s.name == longShape {
		m, err = l.longHistory(ctx)
	} else {
		m, err = l.shaped(ctx, s)
	}
	if err != nil {
		return err
	}
	do := func(text string) step { return script(fmt.Sprintf("CAIRN=%q\n%s%s", l.cairn, usePrelude, text)) }
	edit := do("echo $RANDOM >>src/main.txt\n" + s.edit)
	if _, err := do(`mkdir -p src "$STATE-root"; ln -s "$PWD" "$STATE-root/app"; echo 1 >src/main.txt; restic init; `+gitFirst)(ctx, m); err != nil {
		return err
	}
	for _, u := range uses {
		repeats := min(l.repeats, 3)
		if u.once {
			repeats = 1
		}
		var ours, theirs timings
		for range repeats {
			if u.afterEdits {
				_, err = edit(ctx, m)
			}
			err = cmp.Or(err, ours.add(m.timed(ctx, do(u.ours))))
			if u.peer != "" {
				err = cmp.Or(err, theirs.add(m.timed(ctx, do(u.theirs))))
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", u.label, err)
		}
		ratio := ""
		if u.peer != "" {
			ratio = fmt.Sprintf("%.2fx as fast as %s", theirs.over(ours), u.peer)
		}
		out.add(s.name+": "+u.label, ours, ratio, verdict{})
	}
	if err := timePod(ctx, m, edit, s.name, out); err != nil {
		return err
	}
	return timeRoutes(ctx, m, do, s.name, out)
}

func (t *timings) add(took time.Duration, err error) error {
	*t = append(*t, took)
	return err
}

func timePod(ctx context.Context, m *machine, edit step, label string, out *table) error {
	start := time.Now()
	p, err := m.startPod(ctx)
	if err != nil {
		return err
	}
	defer p.kill()
	out.add(label+": run, again, and a flush", timings{time.Since(start)}, "", verdict{})
	var flushes, statuses timings
	for range 3 {
		_, err = edit(ctx, m)
		err = cmp.Or(err, flushes.add(m.timed(ctx, func(ctx context.Context, _ *machine) ([]byte, error) { return p.flush(ctx) })))
		if err = cmp.Or(err, statuses.add(p.timeGets(ctx, "/agent/status"))); err != nil {
			return err
		}
	}
	out.add(label+": POST /agent/git-flush", flushes, "", verdict{})
	out.add(label+": GET /agent/status", statuses, "", verdict{})
	return nil
}

func timeRoutes(ctx context.Context, m *machine, do func(string) step, label string, out *table) error {
	s, err := m.startServer(ctx, "")
	if err != nil {
		return err
	}
	defer s.kill()
	if err := s.signIn(); err != nil {
		return err
	}
	for _, route := range routes {
		var first, again timings
		if err := cmp.Or(first.add(s.timeGets(ctx, route)), again.add(s.timeGets(ctx, route))); err != nil {
			return err
		}
		out.add(label+": GET "+strings.TrimPrefix(route, project), again, fmt.Sprintf("%.3f s the first time", first[0].Seconds()), verdict{})
	}
	clone := do(fmt.Sprintf(`command git clone -q --bare %s%s/git "$(fresh)"`, strings.Replace(s.url, "://", "://x:"+s.token+"@", 1), project))
	var first, again timings
	if err := cmp.Or(first.add(m.timed(ctx, clone)), again.add(m.timed(ctx, clone))); err != nil {
		return err
	}
	out.add(label+": git clone", again, fmt.Sprintf("%.3f s the first time", first[0].Seconds()), verdict{})
	return nil
}
