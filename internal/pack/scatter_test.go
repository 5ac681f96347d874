package pack

import "testing"

func TestScattered(t *testing.T) {
	for name, c := range map[string]struct {
		sizes  []int64 // in rising order
		picked int
	}{
		"one object":             {[]int64{10}, 0},
		"crumbs":                 {[]int64{10, 20, gatherFloor}, 3},
		"doubling already":       {[]int64{100 << 10, 300 << 10, 900 << 10}, 0},
		"a pair outweighs one":   {[]int64{100 << 10, 150 << 10, 200 << 10, 1 << 20}, 3},
		"large ones always stay": {[]int64{3 << 20, 3 << 20, gatherBelow, gatherBelow}, 2},
	} {
		spread := Spread{}
		for i, size := range c.sizes {
			spread[Object{Entry: uint64(i + 1)}] = size
		}
		picked := spread.Scattered()
		for object := range spread {
			if picked[object] != (int(object.Entry) <= c.picked) {
				t.Errorf("%s: picked %v, want the first %d", name, picked, c.picked)
			}
		}
	}
}

func TestRegroupingKeepsObjectsFewAndResendsLittle(t *testing.T) {
	const turns, perTurn = 3000, 5 << 10
	spread, resent, most := Spread{}, int64(0), 0
	for turn := uint64(1); turn <= turns; turn++ {
		if turn%32 == 0 {
			for object := range spread.Scattered() {
				spread[Object{Entry: turn}] += spread[object]
				resent += spread[object]
				delete(spread, object)
			}
			most = max(most, len(spread))
		}
		spread[Object{Entry: turn}] += perTurn
	}
	if most > 10 || resent > 8*turns*perTurn {
		t.Errorf("up to %d objects stayed, and each byte was sent again %d times", most, resent/(turns*perTurn))
	}
}
