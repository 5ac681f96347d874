package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	slug = "app" // a machine's directory, with its home as the root
	// allNames lists a tree's files and links on one line.
	allNames = `find . ! -type d | cut -c3- | LC_ALL=C sort | xargs`
	// everyClass is a project with paths of all four classes.
	everyClass = `git init -q; echo dist/ >.gitignore; mkdir -p src dist node_modules/pad __pycache__
		echo 1 | tee src/a dist/out node_modules/pad/i.js __pycache__/c.pyc .env id_rsa >/dev/null; git add .gitignore src id_rsa`
)

type snapshot struct {
	BuildID string `json:"build_id"`
	Path    string `json:"path"`
	Digest  string `json:"digest"`
	Created bool   `json:"created"`
	Files   int    `json:"files"`
	Bytes   int64  `json:"bytes"`
	Commit  string `json:"commit"`
	LeftOut []struct {
		Path string `json:"path"`
	} `json:"left_out"`
	Busy     []string `json:"busy"`
	Warnings []string `json:"warnings"`
}

func (s snapshot) leftOut() (paths []string) {
	for _, note := range s.LeftOut {
		paths = append(paths, note.Path)
	}
	return paths
}

func (m *machine) startSnapshot(args ...string) *process {
	m.t.Helper()
	return m.start(append([]string{"snapshot", "--root", m.home}, args...)...)
}

func (m *machine) snapshot(id string, args ...string) snapshot {
	m.t.Helper()
	return answer[snapshot](m.startSnapshot(append([]string{"create", slug, id}, args...)...), exitDone)
}

func (m *machine) releaseSnapshot(id string) (existed bool) {
	m.t.Helper()
	return answer[struct{ Released bool }](m.startSnapshot("release", slug, id), exitDone).Released
}

// snapshotFails runs a snapshot command that must fail, and returns its message.
func (m *machine) snapshotFails(exit int, args ...string) string {
	m.t.Helper()
	got := answer[failure](m.startSnapshot(args...), exit)
	wantEqual(m.t, "the code of "+got.Message, got.Code, "SNAPSHOT_ERROR")
	return got.Message
}

// in returns the machine with another directory as its own.
func (m *machine) in(dir string) *machine {
	other := *m
	other.dir = dir
	return &other
}

// wantNoSnapshots checks that nothing is on the shelf, whole, half-made or half-deleted.
func (m *machine) wantNoSnapshots() {
	m.t.Helper()
	m.wantOutput(`find ../.snapshots -mindepth 2 ! -path '*/.cairn/app' ! -name '_seen-*'`, "")
}

func TestSnapshotHoldsTheChosenClasses(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine(everyClass)
	for _, saved := range []bool{false, true} {
		source := ".gitignore src/a"
		if saved { // a secret that is tracked at the first checkpoint would be released
			m.sh("git rm -q --cached id_rsa; cairn checkpoint; git add id_rsa")
		}
		made := m.snapshot(fmt.Sprint("source-", saved))
		wantEqual(t, "path", made.Path, filepath.Join(m.home, ".snapshots", slug, made.BuildID))
		m.in(made.Path).wantOutput(allNames, source)
		wantList(t, "left out", made.leftOut(), ".env", ".git", "__pycache__", "dist", "id_rsa", "node_modules")
		m.in(m.snapshot(fmt.Sprint("deps-", saved), "--with", "deps").Path).wantOutput(allNames, ".gitignore node_modules/pad/i.js src/a")
		m.in(m.snapshot(fmt.Sprint("state-", saved), "--with", "state").Path).wantOutput("git fsck 2>/dev/null; LC_ALL=C ls -A | xargs", ".env .git .gitignore dist id_rsa src")
	}
}

func TestSnapshotLacksWhatTheWorkspaceKeepsPrivate(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine(`printf 'data/\n*.txt\n' >.gitignore; mkdir data src; echo 1 | tee data/a src/keys.txt src/a`)
	m.checkpoint()
	m.sh("rm .gitignore")
	for _, args := range [][]string{{"first"}, {"second"}, {"deps", "--with", "deps"}} {
		m.in(m.snapshot(args[0], args[1:]...).Path).wantOutput(allNames, "src/a")
	}
}

func TestSnapshotIsAFaithfulCopy(t *testing.T) {
	t.Parallel()
	m := newUnprivilegedWorld(t).machine(`mkdir empty locked; echo 1 >locked/f; echo 2 >a; ln a b; echo 3 >tool; chmod 755 tool; chmod 600 a
		ln -s nowhere dangling; ln -s /usr outside; echo 4 >"$(printf 'odd\n\377')"; echo 5 >../far; ln ../far near
		truncate -s 20M sparse; echo end >>sparse; touch -d 2001-02-03 tool locked; chmod 555 locked`)
	first, second := m.in(m.snapshot("1").Path), m.in(m.snapshot("2").Path)
	for _, made := range []*machine{first, second} {
		made.wantTree(m.tree())
		made.wantOutput(`test a -ef b; test $(du -k sparse | cut -f1) -lt 1000; date -r locked +%F`, "2001-02-03")
	}
	m.wantOutput(`for d in . ../.snapshots/app/*; do find $d -printf '%i\n' | sort -u; done | sort | uniq -d`, "")

	before := m.tree()
	first.sh("echo builder | tee -a a near locked/f; rm tool")
	m.wantTree(before)
	second.wantTree(before)
	wantEqual(t, "released", m.releaseSnapshot("1") && m.releaseSnapshot("2"), true)
	m.wantNoSnapshots()
	m.in(m.snapshot("3").Path).wantTree(before)
}

func TestSnapshotOfAllEqualsCp(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine(everyClass + `; echo '*' >.dockerignore; echo src >.cairnignore; touch .git/index.lock; mkfifo src/pipe; cp -a . ../copy`)
	for _, id := range []string{"1", "2"} {
		made := m.snapshot(id, "--all")
		m.in(made.Path).wantTree(m.in(filepath.Join(m.home, "copy")).tree())
		wantList(t, "left out", made.leftOut())
	}
}

func TestSnapshotShowsOtherBytesByTheMtime(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo same >quiet")
	var looks []string
	for i, content := range []string{"aa", "bb", "cc"} {
		m.sh("echo " + content + " >f; touch -d 2020-01-01 f")
		made := m.in(m.snapshot(fmt.Sprint(i)).Path)
		made.wantOutput("cat f", content)
		wantEqual(t, "an unchanged file", made.tree()["quiet"], m.tree()["quiet"])
		look := made.sh("stat -c '%s %y' f")
		wantEqual(t, look+" was seen before", slices.Contains(looks, look), false)
		looks = append(looks, look)
		// The build of that snapshot may have failed before it sent anything.
		m.in(m.snapshot(fmt.Sprint(i, "-again")).Path).wantOutput("stat -c '%s %y' f", look)
	}
}

func TestSnapshotShowsOtherBytesWhateverItsClasses(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("git init -q; touch f; git add f")
	var looks []string
	shapes := []string{"--with=deps", "--all", "--with=state"}
	for i := range 4 {
		m.sh(fmt.Sprint("echo ", i, " >f; touch -d 2020-01-01 f; sleep 0.03"))
		look := m.in(m.snapshot(fmt.Sprint(i), shapes[i%3]).Path).sh("stat -c %y f")
		wantEqual(t, look+" was seen before", slices.Contains(looks, look), false)
		looks = append(looks, look)
	}
	m.in(m.snapshot("source").Path).wantOutput("stat -c %y f", looks[3])
}

func TestSnapshotWarnsOfRulesOnOneLine(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine(`touch a b; printf 'a\rb\r' >.dockerignore`)
	m.checkpoint()
	for _, args := range [][]string{{"live"}, {"stored", "--ref", "1"}} {
		wantContains(t, fmt.Sprint(m.snapshot(args[0], args[1:]...).Warnings), ".dockerignore ends its lines with CR alone")
	}
}

func TestSnapshotFollowsDockersRules(t *testing.T) {
	t.Parallel()
	for rules, want := range map[string]string{
		`*\n!t/app.jar\n`:                    ".dockerignore Dockerfile t/app.jar",
		`\357\273\277# a\r\n/t \r\n*.md\r\n`: ".dockerignore Dockerfile docs/b.md",
		`**/*.md\nt\n!**/other\n`:            ".dockerignore Dockerfile t/other",
		`*\n!*/b.md\n!t\nt/app.*\n`:          ".dockerignore Dockerfile docs/b.md t/other",
	} {
		m := newWorld(t).machine(`mkdir t docs; touch Dockerfile a.md docs/b.md t/app.jar t/other; printf '` + rules + `' >.dockerignore`)
		m.checkpoint()
		m.in(m.snapshot("live").Path).wantOutput(allNames, want)
		m.in(m.snapshot("stored", "--ref", "1").Path).wantOutput(allNames, want)
	}
	m := newWorld(t).machine("mkdir ci; touch ci/Build ci/x a b; echo a >.dockerignore; printf 'b\nci' >ci/Build.dockerignore")
	m.in(m.snapshot("1", "-f", "ci/Build").Path).wantOutput(allNames, ".dockerignore a ci/Build ci/Build.dockerignore")
	m.sh("echo '[' >.dockerignore")
	wantContains(t, m.snapshotFails(exitFailed, "create", slug, "2"), ".dockerignore")
}

func TestSnapshotOfUnreadablePaths(t *testing.T) {
	t.Parallel()
	m := newUnprivilegedWorld(t).machine(`mkdir pgdata; touch a key.log; echo '*.log' >.gitignore; printf 'pgdata\n!a\n' >.dockerignore; chmod 0 pgdata key.log; sleep 0.05`)
	wantList(t, "left out", m.snapshot("1", "--with", "state").leftOut(), "key.log", "pgdata")
	m.releaseSnapshot("1")
	m.sh("chmod 0 a")
	wantContains(t, m.snapshotFails(exitFailed, "create", slug, "2"), m.path("a"), "permission denied")
	m.wantNoSnapshots()
}

func TestSnapshotDigestFollowsContent(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine(everyClass + "; git rm -q --cached id_rsa; ln -s src/a link; seq 300000 >large")
	digest := m.snapshot("unsaved").Digest
	m.checkpoint()
	m.sh("touch src/a; echo 2 >.env")
	wantEqual(t, "after a touch", m.snapshot("touched").Digest, digest)
	wantEqual(t, "of the checkpoint", m.snapshot("stored", "--ref", "1").Digest, digest)
	wantEqual(t, "on another machine", m.cold().snapshot("cold").Digest, digest)
	seen := []string{digest}
	for i, change := range []string{"echo 2 >src/a", "chmod +x src/a", "mv src/a src/b", "ln -sf src/b link", "mv src/b b"} {
		m.sh(change)
		digest = m.snapshot(fmt.Sprint(i)).Digest
		wantEqual(t, "the digest is an old one after "+change, slices.Contains(seen, digest), false)
		seen = append(seen, digest)
	}
}

func TestSnapshotAsATar(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine(everyClass + "; ln -s src/a link")
	m.write("large", noise(1, 1<<20))
	m.wantOutput(`mkdir ../out; cairn snapshot create app 1 --root .. --tar 2>/dev/null | tar -xzC ../out; cmp large ../out/large; cd ../out; `+allNames, ".gitignore large link src/a")
	m.wantNoSnapshots()
	m.sh("cairn snapshot create app 2 --root .. --tar | head -c 1")
	m.wantNoSnapshots()
	kept := m.snapshot("3")
	m.sh("rm large; cairn snapshot create app 3 --root .. --tar=../3.tgz; tar -tzf ../3.tgz large; test -d " + kept.Path)
}

func TestSnapshotOfOneIDIsMadeOnce(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("seq 200 | xargs touch")
	before := m.tree()
	var racers []*process
	for range 6 {
		racers = append(racers, m.startSnapshot("create", slug, "1"))
	}
	created := 0
	for _, p := range racers {
		made := answer[snapshot](p, exitDone)
		if m.in(made.Path).wantTree(before); made.Created {
			created++
		}
	}
	wantEqual(t, "created", created, 1)
	for _, change := range []string{"echo 2 >1", "rm -r ../app"} {
		m.sh(change)
		retry := m.snapshot("1")
		wantEqual(t, "created", retry.Created, false)
		m.in(retry.Path).wantTree(before)
	}
}

func TestSnapshotRefusesBadInput(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("touch f")
	for _, bad := range [][2]string{
		{"", "1"}, {"App", "1"}, {"../app", "1"}, {"app-", "1"}, {".snapshots", "1"}, {strings.Repeat("a", 64), "1"},
		{slug, ""}, {slug, ".."}, {slug, "a/b"}, {slug, "1.tmp"}, {slug, "é"}, {slug, strings.Repeat("a", 65)},
	} {
		m.snapshotFails(exitUsage, "create", "--", bad[0], bad[1])
		m.snapshotFails(exitUsage, "release", "--", bad[0], bad[1])
	}
	wantContains(t, m.snapshotFails(exitUsage, "create", "missing", "1"), "missing")
	m.snapshotFails(exitUsage, "create", slug, "1", "--snapshots-dir", m.path("inside"))
	m.wantOutput("ls -A . ..", ".:\nf\n\n..:\napp")
	m.snapshot(strings.Repeat("Z", 64))
}

func TestSnapshotNeedsNoHomeAndNoStore(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1 >f")
	m.wantOutput(`cat "$(env -i "$(command -v cairn)" snapshot create app 1 --root ..)/f"; LC_ALL=C ls -A ..`, "1\n.snapshots\napp")
	_, err := os.Stat(m.store)
	wantEqual(t, "the store is absent", os.IsNotExist(err), true)
}
