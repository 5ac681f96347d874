package e2e

import (
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

// commitAll defines `ci MESSAGE` for a script.
const commitAll = `ci() { git add -A; git commit -q --allow-empty -m "$1"; }; `

func TestAPushIsOneDurableCheckpoint(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *liveServer) {
		m := s.world.machine(`echo '*.bin filter=lfs -text' >.gitattributes; mkdir -p dir/deep media gone
			for f in old file dir/deep/a gone/a run own.bin later.dat media/a.png; do echo $f >$f; done; echo S=1 >.env`)
		m.turns("", "echo 2 >>old")
		user := s.gitUser("write", "git clone -q --depth 1 $URL .")
		treetest.Write(t, user.dir, treetest.Files{
			"noise": treetest.Noise(1, 3<<19), "new.bin": treetest.Noise(2, 400<<10), "raw.png": "not in LFS", "empty": "", "名 \"[x]\n\xff": "odd", "-r": "dash",
		})
		user.sh(commitAll + `echo brief >brief.bin; ci one; git tag brief; git checkout -qb side
			git mv old renamed; git mv media pictures; chmod +x run; ln -s /nowhere link; rm -r brief.bin gone; ci two; git checkout -q main
			rm -r file dir; mkdir file; echo in >file/in; echo was >dir; echo more >>own.bin; echo '*.dat filter=lfs' >>.gitattributes; ci three
			git merge -q side -m 'Merge side'; git push -q`)
		tip := user.sh("git rev-parse HEAD")
		s.kill()
		s.dropUploads()

		wantList(t, "log", messagesOf(m.log())[2:], "Merge side")
		wantEqual(t, "commit", m.commitOf("3"), tip)
		m.restore()
		m.wantOutput("cat .gitattributes; ls -A pictures; ls -d gone media 2>/dev/null || true; mv .env ..", "*.bin filter=lfs -text\n*.dat filter=lfs\na.png")
		user.wantCheckoutOf(m)
		m.sh("mv ../.env .; cairn verify; cairn fork copy; cairn -w copy verify; cairn move ../moved")
		wantEqual(t, "created", m.checkpoint().Created, false)

		replica := s.serve(s.db)
		clone := replica.gitClone("read")
		clone.wantCheckoutOf(user)
		brief := "git checkout -q " + user.sh("git rev-parse brief") + "; cat brief.bin; git checkout -qf main"
		clone.wantOutput(brief, "brief")
		replica.gitUser("read", "cairn --store "+m.home+"/moved export --git ../shop.git; git clone -q file://$HOME/shop.git .").wantOutput(brief, "brief")
		replica.gitUser("read", "git clone -q "+strings.Replace(replica.cloneURL(replica.admin), workspaceName, "copy", 1)+" .").wantCheckoutOf(user)

		other := replica.cold()
		other.turns("echo next >next; rm .env")
		clone = replica.gitClone("read")
		clone.wantOutput("git rev-parse HEAD~", tip)
		clone.wantCheckoutOf(other)
		clone.wantCleanClone()
	})
}

func TestAPushReachesALivePod(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *liveServer) {
		m := s.sandbox("echo 1 >f; echo 1 >a.dat; echo 1 >a.png")
		m.pod()
		s.awaitAttached()
		m.checkpoint()
		user := s.gitClone("write")
		user.sh(commitAll + "git lfs track '*.dat'; echo 2 >b.dat; echo 2 >a.png; mkdir d; echo new >d/new; ci one; git push -q")
		m.awaitFile("d/new")
		wantEqual(t, "created", m.checkpoint().Created, false)
		user.wantCheckoutOf(m)

		m.sh("echo unsaved >f")
		user.sh(commitAll + "echo more >more; ci two; git push -q")
		m.awaitFile("more")
		m.checkpoint()
		user.sh("git pull -q --ff-only")
		user.wantCheckoutOf(m)
		user.wantCleanClone()

		user.sh(commitAll + "ci empty; git push -q")
		m.turns("echo last >f")
		user.wantOutput("git pull -q --ff-only; cat f", "last")

		m.sh("echo ours >f")
		tip := user.sh(commitAll + "echo theirs >f; ci conflict; git push -q; git rev-parse HEAD")
		eventually(t, "a rescued branch", func() bool { return len(m.status().Rescued) == 1 })
		m.checkpoint()
		user.wantOutput("git fetch -q; git rev-parse origin/"+m.status().Rescued[0]+"; git reset -q --hard origin/main; cat f", tip+"\nours")
		user.wantCleanClone()
	})
}

func TestAFirstPushReleasesOnlyWhatItsTipTracks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.serve(w.sqlite())
	user := s.gitUser("write", commitAll+"git init -qb main; git remote add origin $URL; echo 1 >test.pem; ci one; echo 1 >.env; ci two; rm .env; ci three")
	user.refusedWith("git push origin main", ".env would be private")
	user.sh("git push -q origin main~2:refs/heads/main")
	m := w.cold()
	wantEqual(t, "created", m.checkpoint().Created, false)
	m.turns("echo S=1 >.env")
	m.wantOutput("cairn ls", "test.pem")
}

func TestARejectedPushLeavesNothing(t *testing.T) {
	onBothDatabases(t, func(_ *testing.T, first *liveServer) {
		s := first.serve(first.db, "--max-push", "100KB")
		m := s.world.machine("echo '*.log' >.gitignore; echo '*.bin filter=lfs' >.gitattributes; mkdir d; echo 1 | tee f d/a d/a.log")
		m.turns("", "echo 2 >f")
		user, stored := s.gitClone("write"), m.sh("cairn verify --json")
		user.write("../noise", []byte(treetest.Noise(1, 3<<20)))
		for script, words := range map[string]string{
			"git reset -q --hard HEAD~; ci other; git push -f":                               "non-fast-forward",
			"echo 1 >a.bin; ci lfs; git push --no-verify":                                    "LFS object of a.bin is missing",
			"echo 1 >b.bin; ci lfs; rm b.bin; ci gone; git push --no-verify":                 "LFS object of b.bin is missing",
			"echo 1 >.env; ci secret; rm .env; ci gone; git push":                            ".env would be private",
			"mkdir node_modules; echo 1 >node_modules/x; ci deps; git push":                  "node_modules/x would be private",
			"mkdir py; echo 1 >py/pyvenv.cfg; ci deps; git push":                             "py/pyvenv.cfg would be private",
			`printf 'SQLite format 3\0%0600d' 0 >app.db; ci db; git push`:                    "SQLite",
			"rm .gitignore; echo 2 >d/a.log; ci ignored; git push":                           "d/a.log is private",
			"rm -r d; echo 1 >d; ci file; git push":                                          "holds private files",
			"git init -q sub; git -C sub commit -q --allow-empty -m x; ci gitlink; git push": "sub is a submodule",
			"ci branch; git push origin HEAD:other":                                          "only main takes pushes",
			"git tag -f v1; git push origin v1":                                              "only main takes pushes",
			"git push origin :main":                                                          "cannot be deleted",
			"cp ../noise .; ci large; git push":                                              "over the server's limit",
			"ci read; git push " + s.cloneURL(s.token("read", workspaceName)):                "403",
		} {
			user.refusedWith(commitAll+"git reset -q --hard origin/main; git clean -qffdx; "+script, words)
		}
		m.wantOutput("cairn verify --json", stored)
		s.wantOutput("find $HOME -name 'push-*'", "")
		user.sh("git reset -q --hard origin/main; git clean -qffdx")
		tip := user.sh(commitAll + "echo 1 >.env; ci secret; git push -q 2>/dev/null || git rev-parse HEAD")
		s.gitClone("read").refusedWith("git fetch origin "+tip, tip)
	})
}

func TestAPushThatLosesARaceIsTold(t *testing.T) {
	t.Parallel()
	for name, rival := range map[string]string{
		"a turn": "cairn restore; echo rival >g; cairn checkpoint",
		"a push": commitAll + "git clone -q $URL .; echo rival >g; ci rival; git push -q",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, proxy := newS3World(t)
			db := w.postgres()
			s := w.serve(db)
			w.machine("echo 1 >f").checkpoint()
			user := s.gitUser("write", commitAll+"git clone -q $URL .; echo 2 >f; ci mine")
			w.env = append(w.env, s3Server.Env()...) // the rival goes round the proxy
			replica := w.serve(db)

			arrived, release := holding(t, proxy, "/log/")
			var output strings.Builder
			push := user.shell(t.Context(), "git push")
			push.Stderr = &output
			must(t, push.Start())
			<-arrived
			replica.gitUser("write", rival)
			release()
			wantEqual(t, "it failed", push.Wait() != nil, true)
			wantContains(t, output.String(), "fetch first")
			user.sh("git pull -q --rebase; git push -q")
			m := w.cold()
			m.wantOutput("cat f g", "2\nrival")
			wantEqual(t, "checkpoints", len(m.log()), 3)
			wantList(t, "rescued", m.status().Rescued)
		})
	}
}

func TestAPushNeverReplacesAutosavedWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s, m := w.serve(w.sqlite()), w.machine("echo 1 >f; cairn checkpoint")
	user, pod := s.gitUser("write", commitAll+"git clone -q $URL .; echo 1 >g; ci mine"), m.pod("--autosave", "50ms")
	m.sh("echo autosaved >f")
	m.awaitStored()
	pod.kill()
	user.refusedWith("git push", "fetch first")
	user.sh("git pull -q --rebase; git push -q")
	w.cold().wantOutput("cat f g", "autosaved\n1")
}
