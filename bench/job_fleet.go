package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/pgtest"
)

const (
	saveEvery            = 10 * time.Second
	fleetTime            = 90 * time.Second
	maxReplica  byteSize = 500e6
	replicasRun          = 2
)

// measureFleet runs many pods through two replicas, and kills one half way.
func measureFleet(ctx context.Context, l *lab, out *table) error {
	postgres, err := pgtest.Start()
	if err != nil {
		return err
	}
	defer postgres.Close()
	db, err := postgres.NewDatabase()
	if err != nil {
		return err
	}
	m, err := l.newMachine(ctx, cairn, l.volume.dir, l.endpoint(loopback))
	if err != nil {
		return err
	}
	var replicas [replicasRun]*service
	for i := range replicas {
		if replicas[i], err = m.startServer(ctx, db); err != nil {
			return err
		}
		defer replicas[i].kill()
	}
	balancer, err := balance(replicas[:])
	if err != nil {
		return err
	}
	defer balancer.Close()

	pods, end := make([]*simulatedPod, l.pods), time.Now().Add(fleetTime)
	var running sync.WaitGroup
	for i := range pods {
		pods[i] = newSimulatedPod("http://"+balancer.Addr().String(), fmt.Sprint("pod-", i), l.seed+uint64(i))
		running.Go(func() { pods[i].run(ctx, saveEvery*time.Duration(i)/time.Duration(len(pods)), end) })
	}
	time.Sleep(fleetTime / 2)
	killedPeak, err := replicas[0].peak()
	replicas[0].kill()
	running.Wait()
	peak, failure := replicas[1].peak()
	if err = errors.Join(err, failure, ctx.Err()); err != nil {
		return err
	}

	var saves timings
	failed := 0
	for _, p := range pods {
		saves, failed = append(saves, p.saves...), failed+p.failed
	}
	lost, stored, err := countLost(ctx, m, pods)
	if err != nil {
		return err
	}
	rows, distinct, err := countRows(ctx, db)
	if err != nil {
		return err
	}
	out.add(fmt.Sprintf("%d acknowledged saves", len(saves)), saves, fmt.Sprintf("p99 %v", saves.percentile(99).Round(time.Millisecond)), verdict{})
	out.add("saves that failed", failed, "", verdict{})
	out.add("acknowledged saves that were lost", lost, "", verdict{"none", lost == 0})
	out.add("rows", fmt.Sprintf("%d, for %d checkpoints", rows, stored), "", verdict{"one each", rows == stored && distinct == stored})
	out.add("peak memory of the replica that was killed", killedPeak, "", killedPeak.under(maxReplica))
	out.add("and of the one that took over", peak, "", peak.under(maxReplica))
	return nil
}

// countLost reads each pod's history straight from the bucket.
func countLost(ctx context.Context, m *machine, pods []*simulatedPod) (lost, stored int, _ error) {
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(4)
	for _, p := range pods {
		group.Go(func() error {
			history, err := m.run(ctx, m.setup.cairn, "--workspace", p.name, "log", "--json")
			mu.Lock()
			defer mu.Unlock()
			stored += strings.Count(string(history), `"commit":`)
			for _, commit := range p.commits {
				if strings.Count(string(history), commit) != 1 {
					lost++
				}
			}
			return err
		})
	}
	err := group.Wait()
	return lost, stored, err
}

func countRows(ctx context.Context, db string) (rows, distinct int, err error) {
	conn, err := pgx.Connect(ctx, db)
	if err != nil {
		return 0, 0, err
	}
	err = conn.QueryRow(ctx, `SELECT COUNT(*), COUNT(DISTINCT (workspace, commit_id)) FROM checkpoints`).Scan(&rows, &distinct)
	return rows, distinct, errors.Join(err, conn.Close(ctx))
}

// balance hands connections to the replicas in turn, and passes over one that refuses.
func balance(replicas []*service) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	var turn atomic.Int64
	relay := func(client net.Conn) {
		defer client.Close()
		first := int(turn.Add(1))
		for i := range replicas {
			if replica, err := net.Dial("tcp", strings.TrimPrefix(replicas[(first+i)%len(replicas)].url, "http://")); err == nil {
				go func() {
					defer replica.Close()
					_, _ = io.Copy(replica, client)
				}()
				_, _ = io.Copy(client, replica)
				return
			}
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return listener, nil
}
