package e2e

import "testing"

func TestNestedRepositoriesHideNothing(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("git init -q; echo 1 >f")
	m.checkpoint()
	m.sh(`git init -q sub; echo 2 >f; echo a >sub/a
		git init -q done; echo b >done/b; git -C done add b; git -C done commit -qm b; git add done
		mkdir broken; echo 'gitdir: gone' >broken/.git; echo c >broken/c`)
	m.wantRoundTrip().wantOutput("cat f; cairn ls", "2\nbroken/c\ndone/b\nf\nsub/a")
}

func TestNeedsNoGitAndNoHome(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("git init -q; echo 1 >f; git add f")
	m.extraEnv = []string{"PATH=/nonexistent", "HOME=", "CAIRN_HOME=" + m.stateDir()}
	m.wantRoundTrip()
}

func TestCaptureRunsNothingAndTouchesNoRepository(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	bystander := w.machine("git init -q; echo f >.git/info/exclude")
	m := w.machine(`git init -q; echo 1 >f; git add f; echo '* filter=spy' >.gitattributes
		printf '#!/bin/sh\ntouch "$HOME/ran"; exit 1\n' >../spy; chmod +x ../spy
		mkdir -p .git/hooks; for hook in pre-commit post-commit post-index-change; do cp ../spy .git/hooks/$hook; done
		git config commit.gpgsign true
		for key in gpg.program filter.spy.clean core.fsmonitor; do git config $key "$HOME/spy"; done`)
	m.extraEnv = []string{"GIT_DIR=" + bystander.path(".git"), "GIT_INDEX_FILE=" + bystander.path(".git/index")}
	own, others := m.tree(), bystander.tree()
	m.wantRoundTrip()
	m.wantOutput("cairn status >/dev/null; cairn ls; test ! -e ../ran", ".gitattributes\nf")
	m.wantTree(own)
	bystander.wantTree(others)
}

func TestGitSettingsChangeNoBytes(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine(`git init -q; git config core.autocrlf true
		printf '* text=auto\nhidden export-ignore\nid ident export-subst\n' >.gitattributes
		printf 'a\r\nb\r\n' >crlf; echo h >hidden; echo '$Id$ $Format:%H$' >id; echo 1 | tee assumed skipped
		git add -A; git commit -qm one; git update-index --assume-unchanged assumed; git update-index --skip-worktree skipped`)
	m.checkpoint()
	m.sh("echo 2 | tee assumed skipped")
	m.wantRoundTrip().wantOutput("cairn cat 2:crlf; cairn cat 2:assumed", "a\r\nb\r\n2")
}

func TestIgnoreFilesAreReadAsGitReadsThem(t *testing.T) {
	t.Parallel()
	for name, rules := range map[string]string{
		"CRLF":            "*.log\r\nout/\r\n!keep.log\r\n",
		"BOM":             "\uFEFF*.log\nout/\n!keep.log",
		"trailing spaces": "*.log  \nout/ \n!keep.log \nspace\\ \n",
		"all at once":     "\uFEFF*.log \r\n\r\n# note\r\nout/  \r\n!keep.log",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const files = "git init -q; mkdir out; touch a.log keep.log out/x space 'space ' main.c"
			m := newWorld(t).machine(files)
			m.write(".gitignore", []byte(rules))
			m.wantRoundTrip()
			unignored := m.sh("git ls-files --others --exclude-standard | grep -v ignore")
			m.wantOutput("cairn ls | grep -v ignore", unignored)

			m = newWorld(t).machine(files)
			m.write(".cairnignore", []byte(rules))
			m.checkpoint()
			m.cold().wantOutput("ls | sort", m.sh("git ls-files --others --exclude-from=.cairnignore | grep -v ignore | sort"))
		})
	}
}

func TestUnpushedWorkComesBackWithoutLocks(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine(`git init -qb main; echo 1 >f; git add f; git commit -qm unpushed
		echo stashed >f; git stash -q; echo staged >g; git add g; echo later >g
		touch .git/index.lock .git/refs/heads/main.lock`)
	m.checkpoint()
	m.sh("test -e .git/index.lock")
	m.cold().wantOutput(`find .git -name '*.lock'; git fsck --no-dangling
		git log --format=%s; git show stash:f :g; cat g; git commit -qam more`, "unpushed\nstashed\nstaged\nlater")
}

func TestCorruptIndexStopsNoSave(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("git init -q; echo 1 >f; git add f")
	m.checkpoint()
	m.sh("echo garbage >.git/index; echo 2 >f")
	m.wantRoundTrip().wantOutput("cairn ls", "f")
}
