// Package storecheck tries out on a real store everything that Cairn relies
// on, above all that of many racing writers exactly one wins.
package storecheck

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// Dir is where the checks write. No workspace can have this name.
const Dir = ".doctor"

// cleanupTimeout bounds the cleanup, which runs even if the checks were cancelled.
const cleanupTimeout = 30 * time.Second

// Check is the outcome of one test of the store.
type Check struct {
	Name    string
	OK      bool
	Detail  string // what was seen, or what went wrong
	Elapsed time.Duration
}

// trial is one run's corner of the store.
type trial struct {
	store   store.Store
	dir     string
	sample  []byte
	written []string // every name that may exist
}

// Run checks s under a random name below Dir, and deletes what it wrote. It
// stops early if s can't be reached or written to.
//
// Pass a store made by store.WithRetry: S3 tells some losers of a race to try again.
func Run(ctx context.Context, s store.Store) []Check {
	t := &trial{store: s, dir: Dir + "/" + rand.Text()}
	steps := []struct {
		name      string
		run       func(context.Context) (string, error)
		essential bool
	}{
		{"reachable", t.reach, true},
		{"write and read back", t.roundTrip, true},
		{"range read", t.readRange, false},
		{"missing object", t.readMissing, false},
		{"listing", t.list, false},
		{"create-only", t.overwrite, false},
		{"racing writers", t.race, false},
	}
	var checks []Check
	for _, step := range steps {
		check := measure(ctx, step.name, step.run)
		checks = append(checks, check)
		if !check.OK && step.essential || ctx.Err() != nil {
			break
		}
	}
	if len(t.written) == 0 {
		return checks
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	return append(checks, measure(ctx, "clean up", t.cleanUp))
}

func measure(ctx context.Context, name string, run func(context.Context) (string, error)) Check {
	start := time.Now()
	detail, err := run(ctx)
	if err != nil {
		detail = err.Error()
	}
	return Check{Name: name, OK: err == nil, Detail: detail, Elapsed: time.Since(start)}
}

// reserve returns the full name for base, and notes it for the cleanup.
func (t *trial) reserve(base string) string {
	name := t.dir + "/" + base
	t.written = append(t.written, name)
	return name
}

func (t *trial) cleanUp(ctx context.Context) (string, error) {
	for _, name := range t.written {
		err := t.store.Delete(ctx, name)
		if errors.Is(err, store.ErrDenied) {
			// Saving and restoring never delete, so such credentials are fine.
			return fmt.Sprintf("these credentials may not delete, so a few small objects may stay in %s/", t.dir), nil
		}
		if err != nil {
			return "", err
		}
	}
	return "the test objects are deleted", nil
}
