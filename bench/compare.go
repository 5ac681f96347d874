package main

import (
	"fmt"
	"time"
)

// interleave takes each of n measurements once per repeat. The order rotates,
// so that none of them always follows the same other one.
func interleave(repeats, n int, measure func(i int) (time.Duration, error)) ([]timings, error) {
	all := make([]timings, n)
	for repeat := range repeats {
		for position := range n {
			i := (position + repeat) % n
			took, err := measure(i)
			if err != nil {
				return nil, err
			}
			all[i] = append(all[i], took)
		}
	}
	return all, nil
}

// rival names a peer on a link.
type rival struct{ peer, link string }

// goals holds, for each rival, how many times as fast Cairn must be. For the
// floor it holds how many times as long Cairn may take.
type goals map[rival]float64

// compare adds a row for each contender, of which Cairn is the first.
func (t *table) compare(link string, contenders []*contender, results []timings, targets goals) {
	for i, c := range contenders {
		var (
			goal, hasGoal = targets[rival{c.name, link}]
			ratio         string
			v             verdict
		)
		switch c {
		case cairn:
		case floor:
			slowdown := results[0].over(results[i])
			ratio = fmt.Sprintf("Cairn takes %.2fx as long", slowdown)
			v = verdict{fmt.Sprintf("at most %gx", goal), slowdown <= goal}
		default:
			speedup := results[i].over(results[0])
			ratio = fmt.Sprintf("Cairn is %.2fx as fast", speedup)
			v = verdict{fmt.Sprintf("over %gx", goal), speedup > goal}
		}
		if !hasGoal {
			v = verdict{}
		}
		t.add(link+": "+c.label, results[i], ratio, v)
	}
}
