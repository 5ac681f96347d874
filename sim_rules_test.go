package cairn

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var breakRules = flag.Bool("break-rules", false, "run the simulation once without each rule of the design, which takes minutes")

// rules are those of the design, each with the code that keeps it and code that does not.
var rules = []struct{ name, file, kept, broken string }{
	{"a save goes only on the head that it was made from", "wslog/decide.go", "state.Branches[parent.Branch] != parent.Entry", "false"},
	{"a stranger never becomes the head", "wslog/decide.go", "case state.Last == 0:", `case state.Last == 0, parent.Branch == "":`},
	{"a claim fences earlier writers", "wslog/decide.go", "return s.Claim.Entry > v.Claim", "return false"},
	{"a take-in goes only on the head that it took in", "wslog/decide.go", "state.Branches[Main] == over.Entry", "true"},
	{"the other side of a conflict gets a branch", "wslog/decide.go", "over.Displace {", "false {"},
	{"a merge ends only a branch that has not moved", "wslog/decide.go", "state.Branches[drop.Branch] == drop.Entry", "true"},
	{"a taken entry may be one's own", "wslog/append.go", "if found.ID != entry.ID {", "if true {"},
	{"a taken entry may be another's", "wslog/append.go", "if found.ID != entry.ID {", "if false {"},
	{"an error is not a new workspace", "wslog/log.go", "len(listed) == 0 {\n\t\treturn State{}, err", "len(listed) == 0 {\n\t\treturn State{}, nil"},
	{"an outage is not acknowledged", "workdir/save.go", "saved.Outage = d.down()", "saved.Outage = nil"},
	{"packs go before their entry", "workdir/deliver.go", "true, d.unspool(ctx)", "true, nil"},
	{"a pod catches up to its claim", "workdir/owner.go", "!keep && d.behind()", "false"},
	{"a cold start lists pending archives", "workdir/recover.go", "pending, err = d.Log.Pending(ctx)", "pending, err = nil, nil"},
	{"an error is not an empty fallback store", "workdir/recover.go", "err == nil && unknown != nil", "false && unknown != nil"},
	{"a claim fences a pending archive", "workdir/recover.go", "Claim = marker.Claim;", "Claim = latest.Claim.Entry;"},
	{"an archive that the log accounts for is left", "workdir/recover.go", "latest, marker.Last, marker.Captures", "latest, latest.Last, marker.Captures"},
	{"a writer goes on from its recovered archive", "workdir/adopt.go", "slices.Contains(state.Log.Recovered, p.ID)", "false"},
	{"a writer follows a collection", "workdir/placer.go", "(p.survives == nil || !p.survives(piece.Block.Object))", "false"},
	{"a retired pack is sent again", "wslog/collection.go", "object.Entry == 0 && !retired[object.Below()]", "object.Entry == 0 && len(retired) >= 0"},
	{"a collection keeps what came while it ran", "collect/survey.go", "s.live[pieces[i].Block.Object] = true", "if s.last <= s.retention.last { s.live[pieces[i].Block.Object] = true }"},
	{"a head is never thinned", "collect/retention.go", "r.pinned[head], r.pinned[row.Entry], r.pinned[ancestor] = true, true, true", "r.pinned[ancestor] = true"},
	{"a purged path stays out", "workdir/placer.go", "case p.State.Log.Settings.Bars(at):", "case false:"},
	{"an unfinished restore is not saved", "workdir/save.go", "if err := d.CheckRestored(); err != nil {", "if err := error(nil); err != nil {"},
}

// TestSimulationNeedsEachRule checks that each rule is where the table says. With
// -break-rules it also builds the simulation without that rule, and wants it to fail.
func TestSimulationNeedsEachRule(t *testing.T) {
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) {
			file, err := filepath.Abs(filepath.Join("internal", rule.file))
			must(t, err)
			source, err := os.ReadFile(file)
			if must(t, err); strings.Count(string(source), rule.kept) != 1 {
				t.Fatalf("%s does not have %q just once; bring the table of rules up to date", rule.file, rule.kept)
			}
			if *breakRules {
				wantSimulationToFail(t, file, strings.Replace(string(source), rule.kept, rule.broken, 1))
			}
		})
	}
}

func wantSimulationToFail(t *testing.T, file, source string) {
	dir := t.TempDir()
	patched, overlay := filepath.Join(dir, "patched.go"), filepath.Join(dir, "overlay.json")
	description, err := json.Marshal(map[string]any{"Replace": map[string]string{file: patched}})
	must(t, errors.Join(err, os.WriteFile(patched, []byte(source), 0o644), os.WriteFile(overlay, description, 0o644)))
	output, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-failfast", "-run", "^TestSimulation$", ".", "-seeds", "200").CombinedOutput()
	failure := regexp.MustCompile(`FAIL: TestSimulation/(\d+) .*\n\s*(.{1,160})`).FindSubmatch(output)
	if failure == nil {
		t.Fatalf("the simulation did not fail:\n%.2000s", output)
	}
	t.Logf("seed %s: %s", failure[1], failure[2])
}
