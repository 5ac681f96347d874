package e2e

import "testing"

func TestDeletingTheOldCopyAsMoveSaysSparesTheArchives(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.machine("mkdir $HOME/fallback; echo 1 >f")
	m.wantOutput(`export CAIRN_FALLBACK_STORE=$HOME/fallback
		{ cairn checkpoint; cairn mode s3; echo 2 >f; cairn checkpoint; cairn move $HOME/new 2>$HOME/said; } >/dev/null
		eval "$(grep -o 'cairn delete[^'$(printf '\140')']*' $HOME/said) --yes" >/dev/null
		cairn --store $HOME/new -C $HOME/copy restore >/dev/null; cat $HOME/copy/f`, "2")
	m.fails("WORKSPACE_DELETED", "log")
}
