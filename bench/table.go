package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// table is one job's results.
type table struct {
	title        string
	rows         []string
	met, targets int
}

// verdict is a target and whether a figure reaches it. It is zero for a figure
// that has no target.
type verdict struct {
	target string
	met    bool
}

func (t *table) add(label string, figure any, ratio string, v verdict) {
	outcome := ""
	if v.target != "" {
		t.targets++
		outcome = "MISSED"
		if v.met {
			t.met++
			outcome = "met"
		}
	}
	t.rows = append(t.rows, fmt.Sprintf("  %s\t%v\t%s\t%s\t%s", label, figure, ratio, v.target, outcome))
}

func (t *table) print(out io.Writer) {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	fmt.Fprintf(w, "  \tfigure\tratio\ttarget\t\n%s\n", strings.Join(t.rows, "\n"))
	_ = w.Flush() // a strings.Builder never fails
	fmt.Fprintf(out, "\n%s\n", t.title)
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
}

// timings are the repeats of one measurement.
type timings []time.Duration

func (t timings) median() time.Duration {
	sorted := slices.Sorted(slices.Values(t))
	return (sorted[(len(t)-1)/2] + sorted[len(t)/2]) / 2
}

// over returns how many times as long as other t takes.
func (t timings) over(other timings) float64 { return t.median().Seconds() / other.median().Seconds() }

// String gives the median and the range.
func (t timings) String() string {
	if ms := float64(time.Millisecond); t.median() < 50*time.Millisecond {
		return fmt.Sprintf("%.1f ms (%.1f to %.1f)", float64(t.median())/ms, float64(slices.Min(t))/ms, float64(slices.Max(t))/ms)
	}
	return fmt.Sprintf("%.3f s (%.3f to %.3f)", t.median().Seconds(), slices.Min(t).Seconds(), slices.Max(t).Seconds())
}

// byteSize prints in powers of ten.
type byteSize int64

func (b byteSize) String() string {
	switch {
	case b >= 1e9:
		return fmt.Sprintf("%.1f GB", float64(b)/1e9)
	case b >= 1e6:
		return fmt.Sprintf("%.1f MB", float64(b)/1e6)
	}
	return fmt.Sprintf("%.1f KB", float64(b)/1e3)
}

func (b byteSize) under(limit byteSize) verdict { return verdict{"under " + limit.String(), b < limit} }
