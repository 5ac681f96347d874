package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

// The ways to the store.
const (
	loopback = "loopback"
	proxied  = "proxy"
)

// bucketLink is about what a pod gets from S3 in its own region.
var bucketLink = s3test.Link{Delay: 30 * time.Millisecond, BytesPerSecond: 80e6}

// lab is one job's own volume and S3 server.
type lab struct {
	*setup
	volume  *volume
	buckets string // the server's directory
	server  *s3test.Server
	proxy   *s3test.Proxy
}

func newLab(common *setup) (*lab, error) {
	v, err := newVolume(common.scratch)
	if err != nil {
		return nil, err
	}
	l := &lab{setup: common, volume: v}
	if l.buckets, err = l.newDir(); err == nil {
		l.server, err = s3test.Start(l.buckets)
	}
	if err == nil {
		l.proxy, err = l.server.NewProxy(bucketLink)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *lab) close() {
	if l.proxy != nil {
		l.proxy.Close()
	}
	if l.server != nil {
		l.server.Close()
	}
	l.volume.release()
}

func (l *lab) newDir() (string, error) { return os.MkdirTemp(l.volume.dir, "") }

func (l *lab) endpoint(link string) string {
	if link == proxied {
		return l.proxy.URL()
	}
	return l.server.URL()
}

// contenders returns Cairn, and the chosen peers among those named.
func (l *lab) contenders(names ...string) ([]*contender, error) {
	chosen := []*contender{cairn}
	for _, peer := range peers {
		if !slices.Contains(names, peer.name) || !slices.Contains(l.peers, peer.name) {
			continue
		}
		for _, program := range peer.programs {
			if _, err := exec.LookPath(program); err != nil {
				return nil, fmt.Errorf("the peer %s needs %s on PATH; install it, or choose other -peers", peer.name, program)
			}
		}
		chosen = append(chosen, peer)
	}
	return chosen, nil
}

// copyWorkspace returns a copy that may be changed. Its git index is refreshed,
// or a peer's first commit would read every file again.
func (l *lab) copyWorkspace(ctx context.Context) (string, error) {
	dir, err := l.newDir()
	if err == nil {
		_, err = execute(ctx, dir, l.env, "cp", "-a", l.workspace+"/.", ".")
	}
	if err == nil {
		_, err = execute(ctx, dir, l.env, "git", "update-index", "-q", "--refresh")
	}
	return dir, err
}

// newMachine returns a machine with the tree in dir, no local state, and an
// empty bucket.
func (l *lab) newMachine(ctx context.Context, c *contender, dir, endpoint string) (*machine, error) {
	bucket, err := l.server.NewBucket()
	if err != nil {
		return nil, err
	}
	state, err := l.newDir()
	if err != nil {
		return nil, err
	}
	m := &machine{setup: l.setup, contender: c, dir: dir, state: state, endpoint: endpoint, bucket: bucket}
	m.origin, m.editor = m, newEditor(l.sources, l.seed)
	if c.initStore != nil {
		_, err = c.initStore(ctx, m)
	}
	return m, err
}

// savedMachine returns a machine that has saved its own copy of the workspace.
func (l *lab) savedMachine(ctx context.Context, c *contender, endpoint string) (*machine, error) {
	m, err := l.copiedMachine(ctx, c, endpoint)
	if err == nil {
		_, err = c.firstSave(ctx, m)
	}
	return m, err
}

// workingMachine returns a machine in the middle of a session: whatever its
// turns rest on is saved, and one turn has warmed its caches.
func (l *lab) workingMachine(ctx context.Context, c *contender, endpoint string) (*machine, error) {
	start := l.savedMachine
	if c.turnsStandAlone {
		start = l.copiedMachine
	}
	m, err := start(ctx, c, endpoint)
	if err == nil {
		err = m.takeTurns(ctx, 1)
	}
	return m, err
}

func (l *lab) copiedMachine(ctx context.Context, c *contender, endpoint string) (*machine, error) {
	dir, err := l.copyWorkspace(ctx)
	if err != nil {
		return nil, err
	}
	return l.newMachine(ctx, c, dir, endpoint)
}
