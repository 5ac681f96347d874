package cairn

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/archive"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// DefaultParityWindow is how far back Parity counts checkpoints.
const DefaultParityWindow = 24 * time.Hour

// Parity is how a workspace's newest archive stands against its log.
type Parity struct {
	Workspace string `json:"workspace"`
	Mode      Mode   `json:"mode"`
	Equal     bool   `json:"equal"`
	// Archive is nil if the workspace has none.
	Archive *Archive `json:"archive"`
	// Problem is why the archive could not be compared, or is not the one there should be.
	Problem string `json:"problem,omitempty"`
	// Differences is the source that differs. Private paths are only counted.
	Differences        []Note `json:"differences"`
	PrivateDifferences int    `json:"private_differences"`

	// Checkpoints counts those in the window, and Turns the different turns that they name.
	Checkpoints int `json:"checkpoints"`
	Turns       int `json:"turns"`
	// Repeated is the turns that have more than one checkpoint on a branch.
	Repeated []RepeatedTurn `json:"repeated"`
}

// Archive is a save as two tarballs in the fallback store, which plain tar opens.
type Archive struct {
	// Checkpoint is the save's, or the last one before it. Current is set if it is the head of main.
	Checkpoint uint64 `json:"checkpoint"`
	Current    bool   `json:"current"`
	// Tarballs are their full addresses. There is one fewer without deps.
	Tarballs []string `json:"tarballs"`
	Bytes    int64    `json:"bytes"`
	Files    int      `json:"files"`
}

// RepeatedTurn is a turn, and its checkpoints.
type RepeatedTurn struct {
	Turn        string   `json:"turn"`
	Checkpoints []uint64 `json:"checkpoints"`
}

// Parity reads the newest archive as tar would, compares it by content with the log's
// listing of the same save, and counts the checkpoints of each turn within a window.
// With [ErrMismatch] it returns the result too.
func (w *Workspace) Parity(ctx context.Context, window time.Duration) (result *Parity, err error) {
	defer explain(&err)
	if window < 0 {
		return nil, failf(ErrInvalid, "the window must not be negative")
	}
	err = w.readRows(ctx, func(dir *workdir.Dir) error {
		state, err := dir.Latest(ctx)
		if err == nil && state.Last == 0 {
			err = w.errNoSuchWorkspace()
		}
		if err != nil {
			return err
		}
		result = &Parity{Workspace: dir.Workspace, Mode: w.modeResult(state.Settings.Mode).Effective, Differences: []Note{}, Repeated: []RepeatedTurn{}}
		if err := result.countTurns(ctx, dir.Log, state, time.Now().Add(-cmp.Or(window, DefaultParityWindow))); err != nil {
			return err
		}
		return result.compare(ctx, dir.Log, state, cmp.Or(w.fallback, w.store))
	})
	if err != nil {
		return nil, err
	}
	differing := len(result.Differences) + result.PrivateDifferences
	switch result.Equal = result.Problem == "" && differing+len(result.Repeated) == 0; {
	case result.Problem != "":
		err = failf(ErrMismatch, "%s", result.Problem)
	case differing > 0:
		err = failf(ErrMismatch, "the archive and the log differ at %d of their paths; `cairn verify` checks the log", differing)
	case !result.Equal:
		err = failf(ErrMismatch, "turn %q has more than one checkpoint", result.Repeated[0].Turn)
	}
	return result, err
}

func (p *Parity) countTurns(ctx context.Context, log *wslog.Log, state wslog.State, since time.Time) error {
	const window = 512
	type line struct{ branch, turn string }
	numbers, turns := map[line][]uint64{}, map[string]bool{}
	for last, more := state.Checkpoints, true; last > 0 && more; last -= min(last, window) {
		rows, err := log.History(ctx, state, last-min(last, window)+1, last)
		if err != nil {
			return err
		}
		for _, row := range rows {
			if row.Time.Before(since) {
				more = false
			} else if p.Checkpoints++; row.Turn != "" {
				numbers[line{row.Branch, row.Turn}], turns[row.Turn] = append(numbers[line{row.Branch, row.Turn}], row.Number), true
			}
		}
	}
	for line, checkpoints := range numbers {
		if slices.Sort(checkpoints); len(checkpoints) > 1 {
			p.Repeated = append(p.Repeated, RepeatedTurn{Turn: line.turn, Checkpoints: checkpoints})
		}
	}
	slices.SortFunc(p.Repeated, func(a, b RepeatedTurn) int { return cmp.Compare(a.Checkpoints[0], b.Checkpoints[0]) })
	p.Turns = len(turns)
	return nil
}

func (p *Parity) compare(ctx context.Context, log *wslog.Log, state wslog.State, fallback string) error {
	head, err := log.Row(ctx, state.Branches[wslog.Main])
	if err != nil {
		return err
	}
	named := state.Archive
	if p.Mode != GitOnly && (named == nil || named.Of < head.Entry) {
		p.Problem = "the last checkpoint has no archive; check that its writer runs in " + string(p.Mode) + " and reaches the fallback store"
	}
	if named == nil {
		return nil
	}
	version, tree, err := log.Tree(ctx, named.Of, wslog.Held{})
	p.Archive = &Archive{Checkpoint: version.Checkpoint.Number, Current: named.Of == state.Branches[wslog.Main]}
	for _, tarball := range named.Tarballs() {
		p.Archive.Tarballs, p.Archive.Bytes = append(p.Archive.Tarballs, fallback+"/"+tarball.Object.Name(log.Workspace)), p.Archive.Bytes+tarball.Size
	}
	var differences []archive.Difference
	if err == nil {
		differences, p.Archive.Files, err = archive.Compare(ctx, log.Reader, named, tree)
	}
	if errors.Is(err, wire.ErrCorrupt) {
		p.Problem, err = err.Error(), nil
	}
	for _, difference := range differences {
		if difference.Class == pack.Source {
			p.Differences = append(p.Differences, Note{Path: Path(difference.Path), Reason: difference.Reason})
		} else {
			p.PrivateDifferences++
		}
	}
	return err
}
