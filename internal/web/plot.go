package web

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/catalog"
	"github.com/cairn-workspaces/cairn/internal/fleet"
)

// A plot's size, in the units of its view box.
const (
	plotPeriods = 30
	periodWidth = 10
	plotHeight  = 60
)

// span is a length of time that a plot can cover.
type span struct {
	Name, Words string
	length      time.Duration
}

var spans = []span{{"1h", "hour", time.Hour}, {"1d", "day", 24 * time.Hour}, {"7d", "week", 7 * 24 * time.Hour}, {"30d", "30 days", 30 * 24 * time.Hour}, {"1y", "year", 365 * 24 * time.Hour}}

// plot is a workspace's activity, and its storage by class, up to now.
type plot struct {
	Span  span
	Spans []span
	Bars  []bar
	// The totals are of the span.
	Checkpoints, Additions, Deletions int
	// Areas are the paths of the classes, each drawn over the sum of itself and those that follow.
	Areas []area
	Peak  int64
}

type bar struct {
	catalog.Period
	X, Y, Height int
}

type area struct {
	Class cairn.Class
	Path  string
}

func (v *visit) plotOf(p *fleet.Project) (plot, error) {
	chosen := slices.IndexFunc(spans, func(s span) bool { return s.Name == v.param("span") })
	if chosen < 0 { // the shortest that holds the whole history
		first, _, err := p.Checkpoints(v.ctx, 1, 1)
		if err != nil {
			return plot{}, err
		}
		for chosen = 0; chosen < len(spans)-1 && time.Since(first[0].CreatedAt) > spans[chosen].length; {
			chosen++
		}
	}
	period := spans[chosen].length / plotPeriods
	start := time.UnixMilli(time.Now().UnixMilli() / period.Milliseconds() * period.Milliseconds()).Add(-period * (plotPeriods - 1))
	found, err := p.Activity(v.ctx, start, period)
	if err != nil {
		return plot{}, err
	}
	periods, earlier := make([]catalog.Period, plotPeriods), int64(p.Summary.Checkpoints)
	for _, one := range found {
		periods[min(int(one.Start.Sub(start)/period), plotPeriods-1)] = one // a writer's clock may be ahead
		earlier -= int64(one.Checkpoints)
	}
	var before cairn.Size
	if earlier > 0 {
		last, _, err := p.Checkpoints(v.ctx, uint64(earlier), 1)
		if err != nil {
			return plot{}, err
		}
		before = last[0].Size
	}
	return drawPlot(spans[chosen], periods, before), nil
}

// drawPlot has a period with no checkpoint keep the size of the one before.
func drawPlot(s span, periods []catalog.Period, size cairn.Size) plot {
	p, busiest := plot{Span: s, Spans: spans}, 1
	stacks := make([][3]int64, len(periods))
	for i, period := range periods {
		if period.Checkpoints > 0 {
			size = period.Size
		}
		stacks[i] = [...]int64{size.Source + size.State + size.Deps, size.Source + size.State, size.Source}
		p.Peak, busiest = max(p.Peak, stacks[i][0]), max(busiest, period.Checkpoints)
		p.Checkpoints, p.Additions, p.Deletions = p.Checkpoints+period.Checkpoints, p.Additions+period.Additions, p.Deletions+period.Deletions
	}
	for i, period := range periods {
		height := 2 + period.Checkpoints*(plotHeight-2)/busiest
		p.Bars = append(p.Bars, bar{period, i*periodWidth + 1, plotHeight - height, height})
	}
	for layer, class := range []cairn.Class{cairn.Deps, cairn.State, cairn.Source} {
		var path strings.Builder
		for _, stack := range stacks {
			fmt.Fprintf(&path, "V%.1f h%d", plotHeight-plotHeight*float64(stack[layer])/float64(max(p.Peak, 1)), periodWidth)
		}
		p.Areas = append(p.Areas, area{class, fmt.Sprintf("M0 %[1]d%sV%[1]dZ", plotHeight, path.String())})
	}
	return p
}
