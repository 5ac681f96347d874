package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

// machine is one contender's pod: a workspace, local state, and a way to a bucket.
type machine struct {
	setup            *setup
	contender        *contender
	dir, state       string
	endpoint, bucket string
	mode             string // Cairn's, if not its default
	editor           *editor
	origin           *machine   // the machine that filled the bucket
	loaded           *memoryDir // the floor's bucket
	forks            int        // made so far
	launcher         []string   // goes before Cairn's command line
}

// run runs a command in the workspace.
func (m *machine) run(ctx context.Context, argv ...string) ([]byte, error) {
	output, err := execute(ctx, m.dir, m.env(), argv...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", m.contender.name, err)
	}
	return output, nil
}

func (m *machine) env() []string {
	url := m.endpoint + "/" + m.bucket
	return slices.Concat(m.setup.env, s3test.Env(m.endpoint), []string{
		"STATE=" + m.state,
		"ORIGIN_STATE=" + m.origin.state,
		"BUCKET_URL=" + url,
		"CAIRN_STORE=s3://" + m.bucket + "/cairn",
		"CAIRN_WORKSPACE=bench",
		"CAIRN_HOME=" + m.state,
		"CAIRN_MODE=" + m.mode,
		"RESTIC_REPOSITORY=s3:" + url,
		"RESTIC_PASSWORD=bench",
		"RESTIC_CACHE_DIR=" + m.state,
		"AWS_DEFAULT_REGION=" + s3test.Region, // or restic asks the server
	})
}

// timed runs one step, with nobody else's dirty pages left to write.
func (m *machine) timed(ctx context.Context, do step) (time.Duration, error) {
	// Twice, as syncing a disk image dirties the filesystem that holds it.
	syscall.Sync()
	syscall.Sync()
	start := time.Now()
	_, err := do(ctx, m)
	return time.Since(start), err
}

func (m *machine) timedTurn(ctx context.Context) (time.Duration, error) {
	if _, err := m.editor.edit(m.dir); err != nil {
		return 0, err
	}
	return m.timed(ctx, m.contender.turn)
}

func (m *machine) takeTurns(ctx context.Context, n int) error {
	for range n {
		if _, err := m.editor.edit(m.dir); err != nil {
			return err
		}
		if _, err := m.contender.turn(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

// onNewMachine calls use with a machine that has nothing but m's bucket.
func (m *machine) onNewMachine(endpoint string, use func(*machine) error) error {
	v, err := newVolume(m.setup.scratch)
	if err != nil {
		return err
	}
	defer v.release()
	fresh := *m
	fresh.dir, fresh.state, fresh.endpoint = filepath.Join(v.dir, "workspace"), filepath.Join(v.dir, "state"), endpoint
	if err := errors.Join(os.Mkdir(fresh.dir, 0o755), os.Mkdir(fresh.state, 0o700)); err != nil {
		return err
	}
	return use(&fresh)
}

// coldStart times a restore on a new machine. Afterwards it checks the result
// against want, unless that is nil.
func (m *machine) coldStart(ctx context.Context, endpoint string, want manifest) (took time.Duration, err error) {
	err = m.onNewMachine(endpoint, func(fresh *machine) error {
		if took, err = fresh.timed(ctx, m.contender.restore); err != nil || want == nil {
			return err
		}
		if err := want.check(ctx, fresh.dir); err != nil {
			return fmt.Errorf("%s: %w", m.contender.name, err)
		}
		return nil
	})
	return took, err
}
