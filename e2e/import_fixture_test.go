package e2e

import (
	"fmt"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

// imported is the documented JSON of `cairn import`.
type imported struct {
	Workspace   string
	Checkpoint  *checkpoint
	Checkpoints int    `json:"checkpoints_added"`
	Tags        int    `json:"tags_added"`
	NewIDs      string `json:"new_ids"`
	Missing     []pathNote
	Rescued     []string
	Warnings    []string
	Error       *failure
}

func (i imported) warnings() string { return strings.Join(i.Warnings, "\n") }

func (m *machine) importExits(exit int, source string, args ...string) imported {
	m.t.Helper()
	return answer[imported](m.start(append([]string{"import", source}, args...)...), exit)
}

// oldTools defines, for a script, `ci MESSAGE` and the steps that write the tarball layout to $OLD.
// Commits are dated a minute apart in 2020, so that any tarball is younger.
const oldTools = `OLD=$HOME/old; P=$OLD/shop; mkdir -p $P
	tick() { echo >>$HOME/clock; export GIT_AUTHOR_DATE="@$((1600000000 + 60 * $(wc -l <$HOME/clock))) +0200"; export GIT_COMMITTER_DATE="$GIT_AUTHOR_DATE"; }
	ci() { tick; git add -A; git commit -q --allow-empty -m "$1"; }
	repo() { tar -czf $P/repo.git.tar.gz "$@" .git; }
	live() { tar -czf $P/project-src.tar.gz "$@" .; }
	archive() { git -c filter.lfs.process= -c filter.lfs.smudge= -c filter.lfs.required=false archive -o $P/project-src.tar.gz "${1:-HEAD}"; }
	`

// origin returns a machine with git-lfs, whose directory is a new repository.
func (w *world) origin(script string) *machine {
	w.t.Helper()
	return w.machine("git lfs install --skip-repo >/dev/null; git init -qb main; " + oldTools + script)
}

func (m *machine) old() string { return m.home + "/old" }

func (m *machine) then(script string) {
	m.t.Helper()
	m.sh(oldTools + script)
}

// exported returns a clone of the workspace, by way of `cairn export --git`.
func (w *world) exported() *machine {
	w.t.Helper()
	return w.machine("git lfs install --skip-repo; cairn export --git ../shop.git; git clone -q file://$HOME/shop.git .")
}

// wantUntouched runs a step, and checks that a directory is as it was, times included.
func (m *machine) wantUntouched(dir string, step func()) {
	m.t.Helper()
	before := treetest.Snapshot(m.t, dir)
	step()
	treetest.Equal(m.t, "the source", treetest.Snapshot(m.t, dir), before)
}

// longHistory is a script that adds commits, each of which changes one of a few files.
func longHistory(commits int) string {
	return fmt.Sprintf(`for i in $(seq %d); do
			printf 'commit refs/heads/main\ncommitter Ada <ada@example.com> %%d +0000\ndata <<E\n%%d\nE\nM 644 inline d%%d/f%%d\ndata <<E\n%%d\nE\n' $((1500000000 + i)) $i $((i %% 3)) $((i %% 7)) $i
		done | git fast-import --quiet; git checkout -qf main; `, commits)
}
