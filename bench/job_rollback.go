package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"
)

var rollbackGoals = goals{{"gzip", loopback}: 3, {"gzip", proxied}: 3}

func measureRollback(ctx context.Context, l *lab, out *table) error {
	return compareOnWorkingMachines(ctx, l, out, []string{"gzip", "zstd"}, rollbackGoals, (*machine).timedRollback)
}

// timedRollback takes a turn, and times going back to before it.
func (m *machine) timedRollback(ctx context.Context) (time.Duration, error) {
	before, err := m.sourceHashes()
	if err == nil {
		err = m.takeTurns(ctx, 1)
	}
	if err != nil {
		return 0, err
	}
	took, err := m.timed(ctx, m.contender.rollback)
	if err != nil {
		return 0, err
	}
	after, err := m.sourceHashes()
	if err == nil && !slices.Equal(before, after) {
		err = fmt.Errorf("%s: the rollback did not bring the source back", m.contender.name)
	}
	return took, err
}

func (m *machine) sourceHashes() ([]string, error) {
	return inParallel(m.setup.sources, func(path string) (string, error) { return hashFile(filepath.Join(m.dir, path)) })
}
