package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Note is something of the source that the workspace lacks, and why.
type Note struct {
	Path, Reason string
}

// Result is how an import ended.
type Result struct {
	State wslog.State
	// Head is the import's last checkpoint. It is zero if the workspace was left alone.
	Head wslog.Checkpoint
	// Checkpoints and Tags count what this run added.
	Checkpoints, Tags int
	// NewIDs says which commits did not keep their ids, and why.
	NewIDs   string
	Missing  []Note
	Warnings []string
}

func (r *run) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(r.result.Warnings, warning) {
		r.result.Warnings = append(r.result.Warnings, warning)
	}
}

// warnOf warns of some paths, if there are any.
func (r *run) warnOf(warning string, paths []string) {
	const most = 10
	var names []string
	for _, path := range slices.Sorted(slices.Values(paths))[:min(len(paths), most)] {
		names = append(names, wire.Path(path).String())
	}
	if len(paths) > most {
		names = append(names, fmt.Sprintf("and %d more", len(paths)-most))
	}
	if len(paths) > 0 {
		r.warnf("%s: %s", warning, strings.Join(names, ", "))
	}
}

// lack notes that the workspace lacks something of the source.
func (r *run) lack(path, reason string) {
	const most = 10_000
	if len(r.missing) < most {
		r.missing[path] = reason
	}
}

// reportHistory tells what the commits hold that a user must know of. What is missing
// or secret is read from the rows, so it covers the runs that were interrupted too.
func (r *run) reportHistory() {
	found, secrets := &r.findings, map[string]bool{}
	for _, row := range r.rows[r.mark.Since:] {
		source := mirror.SourceOf(row)
		if source == (wire.GitID{}) {
			continue
		}
		for _, path := range row.Skipped {
			r.lack(string(path), cmp.Or(found.Skipped[string(path)], fmt.Sprintf("commit %.10s has it, and its checkpoint lacks its content", source)))
		}
		for path := range strings.Lines(row.Meta[mirror.SecretsKey]) {
			secrets[strings.TrimSuffix(path, "\n")] = true
		}
		if source != row.Commit && found.NewIDs == "" {
			found.NewIDs = fmt.Sprintf("from %.10s on", source)
		}
	}
	r.warnOf("commits hold files that are named like secrets, so every clone has them until `cairn purge` removes them", slices.Collect(maps.Keys(secrets)))
	r.warnOf("commits keep their links to submodules, whose own histories are not imported", slices.Collect(maps.Keys(found.Submodules)))
	if found.Malformed != (wire.GitID{}) {
		r.warnf("commit %.10s is malformed; it keeps its id, so `git fsck` objects to it in a clone as it does in the source", found.Malformed)
	}
}

func (r *run) report(err error) (*Result, error) {
	if err != nil {
		return nil, err
	}
	result := &r.result
	if result.State, result.NewIDs = r.dir.State.Log, r.findings.NewIDs; r.mark.Head != 0 {
		result.Head, err = r.dir.Log.RowIn(r.ctx, result.State, r.mark.Head)
	}
	for _, path := range slices.Sorted(maps.Keys(r.missing)) {
		result.Missing = append(result.Missing, Note{path, r.missing[path]})
	}
	return result, err
}
