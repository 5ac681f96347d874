// Bench measures Cairn beside its peers in one run, and compares the ratios
// with the project's targets.
//
//	go run ./bench                                      # everything
//	go run ./bench -workspace DIR -only cold -peers floor -links proxy
//
// Every contender talks to the same S3 server, directly and through a proxy
// that imitates a bucket in the same region. Contenders take turns within each
// repeat, so that a noisy minute hurts them all, and figures are medians.
//
// To add a measurement, write a function like those in the job_*.go files and
// list it in jobs. To add a peer, list its commands in peers.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

// job is one table of the report.
type job struct {
	name, title string
	run         func(context.Context, *lab, *table) error
}

var jobs = []job{
	{"turn", "A turn, with 3 files edited", measureTurn},
	{"pod", "A turn through `cairn run`, from the command's start to its exit", measurePodTurn},
	{"flush", "A flush call, and an idle pod, on loopback", measureFlush},
	{"modes", "The modes under `cairn run`, through the proxy", measureModes},
	{"traffic", "Sent per turn", measureTraffic},
	{"cold", "Cold start", measureColdStart},
	{"ready", "From an empty machine until a pod starts its command, through the proxy", measureReadySource},
	{"lazy", "From an empty machine until node has loaded react-dom/server, through the proxy", measureLazy},
	{"lazy-builds", "From an empty machine until a build has ended, through the proxy", measureLazyBuilds},
	{"history", "Cold start after many turns, through the proxy", measureLongHistory},
	{"first", "First checkpoint", measureFirstSave},
	{"resume", "The turn after a cold start", measureResume},
	{"rollback", "Rollback of a turn with 3 files edited", measureRollback},
	{"snapshot", "Build snapshots", measureSnapshot},
	{"snapshot-nfs", "First snapshot, where each file operation takes 1 ms", measureSlowSnapshot},
	{"fork", "Fork, through the proxy", measureFork},
	{"read", "The graph and a diff from the server, just after a turn", measureFreshRead},
	{"long-reads", "Reads of a long history, on loopback", measureLongReads},
	{"studio", "Studio in Chromium, from the request until the page is loaded and painted", measureStudio},
	{"clone", "A bare clone, on loopback", measureClone},
	{"fleet", "Simulated pods that save through two replicas on PostgreSQL", measureFleet},
	{"gc", "Collection after many turns, on loopback", measureCollection},
	{"encryption", "A turn and a cold start, with and without a key", measureEncryption},
	{"everything", "Each command and route, on workspaces that nothing was tuned to, on loopback", measureEverything},
	{"poor-link", "A link with 100 ms a request and 10 MB/s a connection", measurePoorLink},
	{"memory", "Peak memory", measureMemory},
	{"bigfile", "Peak memory with one large file, through the proxy", measureBigFile},
	{"scale", "Many times the files, on loopback", measureScale},
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	opts := parseOptions()
	// Scratch disks must be unmounted, so no signal may end the process at once.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, opts)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, opts options) error {
	base, err := newVolume(opts.scratch)
	if err != nil {
		return err
	}
	defer base.release()
	common, err := prepare(ctx, opts, base.dir)
	if err != nil {
		return err
	}
	var met, targets int
	for _, job := range jobs {
		if !slices.Contains(opts.only, job.name) {
			continue
		}
		results, err := runJob(ctx, common, job)
		if err != nil {
			return fmt.Errorf("%s: %w", job.name, err)
		}
		results.print(os.Stdout)
		met, targets = met+results.met, targets+results.targets
	}
	fmt.Printf("\n%d of %d targets met\n", met, targets)
	return nil
}

func runJob(ctx context.Context, common *setup, job job) (*table, error) {
	l, err := newLab(common)
	if err != nil {
		return nil, err
	}
	defer l.close()
	results := &table{title: fmt.Sprintf("%s (-only %s)", job.title, job.name)}
	return results, job.run(ctx, l, results)
}
