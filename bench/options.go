package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
)

type options struct {
	shapes                    []string
	only, peers, links        []string
	workspace, scratch, cairn string
	repeats, turns, history   int
	bigFileMB, scale          int
	nfsFiles                  int
	checkpoints, pods         int
	seed                      uint64
}

func parseOptions() options {
	var (
		opts                options
		jobNames, peerNames []string
	)
	for _, job := range jobs {
		jobNames = append(jobNames, job.name)
	}
	for _, peer := range peers {
		peerNames = append(peerNames, peer.name)
	}
	listFlag(&opts.only, "only", "jobs to run", jobNames)
	listFlag(&opts.peers, "peers", "peers to run beside Cairn, or none", peerNames)
	listFlag(&opts.links, "links", "ways to the store, for the jobs that compare them", []string{loopback, proxied})
	var shapeNames []string
	for _, shape := range shapes {
		shapeNames = append(shapeNames, shape.name)
	}
	listFlag(&opts.shapes, "shapes", "workspaces in the everything job", append(shapeNames, longShape))
	countFlag(&opts.repeats, "repeats", 5, "timings behind each median")
	countFlag(&opts.turns, "turns", 200, "turns in the traffic job")
	countFlag(&opts.history, "history", 1000, "turns in the history and gc jobs")
	countFlag(&opts.bigFileMB, "big-mb", 5000, "size of the file in the bigfile job, in MB")
	countFlag(&opts.scale, "scale", 10, "multiple of the files in the scale job")
	countFlag(&opts.nfsFiles, "nfs-files", 1500, "source files in the snapshot-nfs job")
	countFlag(&opts.checkpoints, "checkpoints", 10_000, "checkpoints in a long history")
	countFlag(&opts.pods, "pods", 1000, "pods in the fleet job")
	flag.Uint64Var(&opts.seed, "seed", 1, "seed of the edits")
	flag.StringVar(&opts.workspace, "workspace", "", "`directory` with a .git and a node_modules, which is only read (default: build the reference workspace)")
	flag.StringVar(&opts.scratch, "scratch", "", "work in this `directory` (default: on fresh ext4 images in $TMPDIR, which needs root)")
	flag.StringVar(&opts.cairn, "cairn", "", "the `binary` to measure (default: build ./cmd/cairn)")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q; choose jobs with -only", flag.Arg(0))
	}
	return opts
}

// listFlag defines a comma-separated choice that defaults to all of known.
func listFlag(chosen *[]string, name, usage string, known []string) {
	*chosen = known
	all := strings.Join(known, ",")
	flag.Func(name, fmt.Sprintf("%s (`list`; default %s)", usage, all), func(value string) error {
		*chosen = strings.Split(value, ",")
		for _, item := range *chosen {
			if item != "none" && !slices.Contains(known, item) {
				return fmt.Errorf("%q is not one of %s", item, all)
			}
		}
		return nil
	})
}

func countFlag(count *int, name string, initial int, usage string) {
	*count = initial
	flag.Func(name, fmt.Sprintf("%s (`number`; default %d)", usage, initial), func(value string) (err error) {
		if *count, err = strconv.Atoi(value); err != nil || *count < 1 {
			return errors.New("want a positive number")
		}
		return nil
	})
}
