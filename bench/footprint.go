package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// phases are the commands whose footprint is measured, in order.
var phases = [...]string{"first checkpoint", "turn", "cold start"}

// footprint is what Cairn takes in each phase, on one tree.
type footprint [len(phases)]struct {
	times timings
	peak  byteSize // the most resident memory in any repeat
}

// sample takes the tree in dir through every phase once, with a new bucket.
func (f *footprint) sample(ctx context.Context, l *lab, dir, link string) error {
	m, err := l.newMachine(ctx, cairn, dir, l.endpoint(link))
	if err != nil {
		return err
	}
	report, err := l.watchMemory(m)
	if err != nil {
		return err
	}
	for i, phase := range [len(phases)]func() (time.Duration, error){
		func() (time.Duration, error) { return m.timed(ctx, cairn.firstSave) },
		func() (time.Duration, error) { return m.timedTurn(ctx) },
		func() (time.Duration, error) {
			want, err := readManifest(ctx, dir)
			if err != nil {
				return 0, err
			}
			return m.coldStart(ctx, m.endpoint, want)
		},
	} {
		took, err := phase()
		if err != nil {
			return err
		}
		peak, err := readPeak(report)
		if err != nil {
			return err
		}
		f[i].times, f[i].peak = append(f[i].times, took), max(f[i].peak, peak)
	}
	return nil
}

// watchMemory has each of a machine's commands write its peak to a file.
func (l *lab) watchMemory(m *machine) (report string, _ error) {
	// A child of this process would inherit its peak, so GNU time goes between.
	if _, err := exec.LookPath("time"); err != nil {
		return "", errors.New("measuring memory needs GNU time on PATH; on Debian, install the package time")
	}
	report = filepath.Join(l.volume.dir, "peak")
	m.launcher = []string{"time", "--format", "%M", "--output", report}
	return report, nil
}

func readPeak(report string) (byteSize, error) {
	text, err := os.ReadFile(report)
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return byteSize(kibibytes) << 10, err
}

func (f *footprint) reportPeaks(out *table, label string, limit byteSize) {
	for i, phase := range phases {
		out.add(fmt.Sprintf("%s: %s", label, phase), fmt.Sprintf("%v, in %.2f s", f[i].peak, f[i].times.median().Seconds()), "", f[i].peak.under(limit))
	}
}
