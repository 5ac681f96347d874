package main

import (
	"context"
	"slices"
)

// step is one thing that a contender does on a machine. It returns what it printed.
type step func(context.Context, *machine) ([]byte, error)

// contender is Cairn or a peer. Jobs name the peers that have the steps they need.
type contender struct {
	name, label string
	programs    []string // that must be on PATH

	initStore step // never timed; may be nil
	firstSave step
	turn      step
	restore   step
	rollback  step // to where a working machine began
	fork      step
	read      step // the graph, and the last turn's diff

	turnsStandAlone bool // a turn needs no first save
	onlyReads       bool // a first save leaves the workspace as it is
	exact           bool // a restore must equal the original, mtimes included
}

var cairn = &contender{
	name:      "cairn",
	label:     "Cairn",
	firstSave: cairnCommand("checkpoint"),
	turn:      cairnCommand("checkpoint"),
	restore:   cairnCommand("restore"),
	rollback:  cairnCommand("rollback", "2"),
	fork: func(ctx context.Context, m *machine) ([]byte, error) {
		return cairnCommand("fork", m.lastFork())(ctx, m)
	},
	onlyReads: true,
	exact:     true,
}

func cairnCommand(args ...string) step {
	return func(ctx context.Context, m *machine) ([]byte, error) {
		return m.run(ctx, slices.Concat(m.launcher, []string{m.setup.cairn, "-C", m.dir}, args, []string{"--json"})...)
	}
}
