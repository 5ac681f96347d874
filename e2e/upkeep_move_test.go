package e2e

import "testing"

func TestArchivesInAFallbackStoreGoWithAMove(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.machine("mkdir $HOME/fallback; echo 1 >f")
	m.extraEnv = []string{"CAIRN_FALLBACK_STORE=" + m.home + "/fallback"}
	const there, archives = "cairn --store $HOME/new ", "find $HOME/fallback -name '*.tar.gz' | wc -l"
	m.sh("cairn checkpoint; cairn mode s3; echo 2 >f; cairn checkpoint; cairn move $HOME/new")
	m.sh("echo 3 >f; " + there + "checkpoint")
	before := m.sh(archives)
	m.sh("cairn gc --grace 0 --now 2100-01-01 || true; cairn delete --yes; cairn gc --workspace " + workspaceName)
	m.wantOutput(archives, before)
	m.wantOutput(there+"-C $HOME/copy restore >/dev/null; cat $HOME/copy/f", "3")
	m.sh(there + "delete --yes")
	m.wantOutput(archives, "0")
}
