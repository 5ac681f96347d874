package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// twoCommits is a project whose last commit has f at 2, and a file in LFS.
const twoCommits = `printf 'node_modules\n*.log\n' >.gitignore; echo '*.bin filter=lfs -text' >.gitattributes
	echo 1 >f; echo old >a.bin; ci one; echo 2 >f; echo new >a.bin; ci two
	deps() { mkdir -p ../deps/node_modules/pad $OLD/_deps-cache; echo $1 >../deps/node_modules/pad/i.js; echo theirs >../deps/f; tar -czf $2 -C ../deps .; echo abc >$P/deps-hash.txt; }
	asset() { mkdir -p "$(dirname "$P/assets/$1")"; echo $2 >"$P/assets/$1"; }
	`

func TestImportOfEachPartOfTheLayout(t *testing.T) {
	t.Parallel()
	const (
		private = "echo S=1 >.env; echo log >a.log; mkdir node_modules; echo own >node_modules/x; "
		noLFS   = "repo --exclude .git/lfs; "
		tracked = ".gitattributes .gitignore a.bin f"
	)
	for name, c := range map[string]struct {
		script          string
		log             string // the messages of main
		source          string // the head's, if it is not tracked
		check, want     string
		warning, absent string
		rescued         int
	}{
		"a repository alone": {script: "git stash list; git branch keep HEAD~; repo", log: "one two *", check: "cat f a.bin; git status -s; git branch --list keep", want: "2\nnew\n  keep"},
		"an archive of the tip": {
			script: "echo 'f export-ignore' >>.gitattributes; ci three; repo; archive", log: "one two three *", check: "cat f a.bin", want: "2\nnew",
		},
		"a stale archive": {script: "repo; archive HEAD~", log: "one two *", check: "cat f", want: "2"},
		"a newer archive": {
			script: "echo 'f export-ignore' >>.gitattributes; echo 1 >gone; ci three; repo; rm gone; echo newer >a.bin; echo 1 >b.log; git add -f b.log; ci four; archive; mkdir $P/lfs; cp -r .git/lfs/objects $P/lfs",
			log:    "one two three *", source: ".gitattributes .gitignore a.bin b.log f", check: "git add -f b.log; cat f a.bin", want: "2\nnewer",
		},
		"an archive alone":  {script: "archive; mkdir -p $P/lfs/objects; cp .git/lfs/objects/*/*/* $P/lfs/objects", log: "*", check: "cat f a.bin", want: "2\nnew"},
		"a live disk alone": {script: private + "live --exclude .git", log: "*", check: "cat .env a.log node_modules/x", want: "S=1\nlog\nown"},
		"a live disk that is newer": {
			script: "repo; " + private + "echo 3 >f; echo 1 >g; deps cached $OLD/_deps-cache/abc.tar.gz; live --exclude .git",
			log:    "one two *", source: tracked + " g", check: "cat f .env; ls node_modules; git status -s f", want: "3\nS=1\nx\n M f", warning: "reach no clone: .env",
		},
		"a live disk with newer commits": {
			script: "git tag v1; repo; git tag -d v1; echo 3 >f; ci three; " + private + "git add -A; echo mine >.git/info/exclude; echo 1 >mine; live",
			log:    "one two three *", check: "cat f mine; cairn cat v1:f", want: "3\n1\n2",
		},
		"a live disk with the only repository": {script: "live", log: "one two *", check: "cairn cat 1:a.bin", want: "old"},
		"a live disk with a broken .git":       {script: "repo; echo junk >.git/refs/heads/main; live", log: "one two *", check: "cat f", want: "2", warning: "cannot be read"},
		"a live disk of an earlier commit": {
			script: private + "live --exclude .git; rm .env; echo 3 >f; rm a.bin; ci three; repo",
			log:    "one two three *", source: ".gitattributes .gitignore f", check: "cat f .env a.log", want: "3\nS=1\nlog", warning: "only its private files",
		},
		"a stale live disk with work of its own": {
			script: private + "echo work >g; live; rm g .env; echo 3 >f; echo >.gitignore; rm -r a.log node_modules; ci three; repo",
			log:    "one two three *", rescued: 1, check: "cat f .env a.log; git log -1 --format=%s; cairn cat 4:g", want: "3\nS=1\nlog\nthree\nwork", warning: "its source is on rescued/",
		},
		"a committed .env with real values on the disk": {
			script: "echo S= >.env; echo 1 >a.pem; ci three; repo; echo S=1 >.env; live", log: "one two three *", source: ".gitattributes .gitignore a.bin a.pem f", check: "cat .env", want: "S=1",
		},
		"deps in the cache":   {script: "repo; deps cached $OLD/_deps-cache/abc.tar.gz; deps older $P/deps-abc.tar.gz", log: "one two *", check: "cat f node_modules/pad/i.js", want: "2\ncached"},
		"deps in zstd":        {script: "repo; deps zstd $OLD/_deps-cache/abc.tar.zst", log: "one two *", check: "cat node_modules/pad/i.js", want: "zstd"},
		"deps in the project": {script: "repo; deps older $P/deps-abc.tar.gz", log: "one two *", check: "cat node_modules/pad/i.js; cairn ls --all --json | grep -c deps", want: "older\n1"},
		"deps that are gone":  {script: "repo; echo abc >$P/deps-hash.txt", log: "one two *", warning: "abc, which has no tarball"},
		"a hash that is none": {script: "repo; echo ../shop/x >$P/deps-hash.txt", log: "one two *", warning: "holds no hash"},
		"damaged deps": {
			script: "repo; deps cut $P/deps-abc.tar.gz; truncate -s -4 $P/deps-abc.tar.gz", log: "one two *", check: "ls", want: "a.bin\nf", warning: "is damaged",
		},
		"assets": {
			script: "echo /media/v.mp4 >.git/info/exclude; repo; asset media/v.mp4 video; asset 'a b/c/d' deep; asset big.log log; asset f stale; asset .git/config x",
			log:    "one two *", source: ".gitattributes .gitignore a b/c/d a.bin f media/v.mp4", absent: "shop/assets/.git/config",
			check: "cat media/v.mp4 a*/c/d big.log f", want: "video\ndeep\nlog\n2", warning: "assets private, so they are saved with each checkpoint and reach no clone: big.log",
		},
		"assets alone": {script: "asset v.mp4 video", log: "*", source: "v.mp4", check: "cat v.mp4", want: "video"},
		"LFS in the bucket": {
			script: noLFS + "mkdir $P/lfs; cp -r .git/lfs/objects $P/lfs; cd $P/lfs/objects; for o in $(grep -rl old .); do cp $o .; echo bad >$o; done",
			log:    "one two *", check: "cat a.bin; cairn cat 1:a.bin", want: "new\nold",
		},
		"LFS that is nowhere": {script: noLFS, log: "one two *", absent: "a.bin", check: "head -c 7 a.bin", want: "version"},
		"hooks and config": {
			script: `printf '#!/bin/sh\ntouch $HOME/ran\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit; echo f >$HOME/excludes
				git config core.fsmonitor 'touch $HOME/ran'; git config core.excludesFile $HOME/excludes; git config remote.origin.url https://example.com/x
				mkdir sub; echo "gitdir: $PWD/.git" >sub/.git; echo 1 >sub/f; ln -s $HOME/excludes .cairnignore; repo; live`,
			log: "one two *", source: ".cairnignore " + tracked + " sub/f", want: "https://example.com/x\nf\npre-commit",
			check: "git commit -q --allow-empty -m x; git status >/dev/null; git remote get-url origin; ls -A sub; ls .git/hooks.imported | grep -v 'sample\\|post\\|push'; test ! -e ../ran",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			origin, m := w.origin(twoCommits+c.script), w.machine("git lfs install --skip-repo")
			recompress(t, origin.old()+"/_deps-cache/abc.tar.zst")
			exit := exitDone
			if c.absent != "" {
				exit = exitIncomplete
			}
			var done imported
			origin.wantUntouched(origin.old(), func() { done = m.importExits(exit, origin.old()) })
			wantContains(t, done.warnings(), c.warning)
			wantList(t, "missing", pathsOf(done.Missing), strings.Fields(c.absent)...)
			wantEqual(t, "rescued branches", len(done.Rescued), c.rescued)
			wantEqual(t, "log", strings.Replace(strings.Join(messagesOf(slices.DeleteFunc(m.log(), func(row checkpoint) bool { return row.Branch != "main" })), " "), "Import the working directory", "*", 1), c.log)
			if c.source == "" {
				c.source = tracked
			}
			m.wantOutput("cairn ls | sort | tr '\n' ' '", c.source+" ")
			m.restore()
			m.wantOutput(c.check, c.want)
			m.wantOutput("cairn verify >/dev/null; cairn export --git ../out >/dev/null; cd ../out; git fsck --strict --no-dangling; "+
				"git cat-file --batch-all-objects --batch | grep -ac 'S=1\\|^log$\\|^own$' || true; ls -A "+m.stateDir()+"/imports", "0")

			// A source that was only written again adds nothing.
			origin.sh("find ../old -type f -exec touch {} +")
			wantEqual(t, "checkpoints", answer[imported](m.start("import", origin.old()), exitDone, exit).Checkpoints, 0)
		})
	}
}

// recompress turns a file from gzip into zstd, if it is there.
func recompress(t *testing.T, path string) {
	t.Helper()
	if data, err := os.ReadFile(path); err == nil {
		plain, err := gzip.NewReader(bytes.NewReader(data))
		must(t, err)
		data, err = io.ReadAll(plain)
		must(t, err)
		encoder, err := zstd.NewWriter(nil)
		must(t, err)
		must(t, os.WriteFile(path, encoder.EncodeAll(data, nil), 0o644))
	}
}

func TestImportOfALayoutAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	origin, m := w.origin(twoCommits+"repo --exclude .git/lfs"), w.machine("")
	for range 2 {
		wantList(t, "missing", pathsOf(m.importExits(exitIncomplete, origin.old()).Missing), "a.bin")
	}
	origin.then("mkdir $P/lfs; cp -r .git/lfs/objects $P/lfs")
	wantEqual(t, "checkpoints", m.importExits(exitDone, origin.old()+"/shop").Checkpoints, 1)
	w.cold().wantOutput("cat a.bin", "new")

	origin.then("echo 3 >f; ci three; repo; echo 4 >f; echo S=1 >.env; live; mkdir $P/assets; echo 1 >$P/assets/v.mp4")
	wantEqual(t, "checkpoints", m.importExits(exitDone, origin.old()).Checkpoints, 2)
	origin.then("rm $P/project-src.tar.gz; echo 22 >$P/assets/v.mp4")
	wantEqual(t, "checkpoints", m.importExits(exitDone, origin.old()).Checkpoints, 1)
	w.cold().wantOutput("cat f .env v.mp4; cairn cat main~:v.mp4", "4\nS=1\n22\n1")
	origin.then("rm $P/repo.git.tar.gz")
	wantEqual(t, "checkpoints", m.importExits(exitDone, origin.old()).Checkpoints, 0)
	w.exported().wantOutput("git fsck --strict --no-dangling; cat f a.bin v.mp4", "4\nnew\n22")
}

func writeTarball(t *testing.T, path string, headers ...tar.Header) {
	t.Helper()
	var data bytes.Buffer
	compressed := gzip.NewWriter(&data)
	entries := tar.NewWriter(compressed)
	for _, header := range headers {
		header.Mode = 0o644
		must(t, entries.WriteHeader(&header))
		_, err := entries.Write(bytes.Repeat([]byte("x"), int(header.Size)))
		must(t, err)
	}
	must(t, entries.Close())
	must(t, compressed.Close())
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, data.Bytes(), 0o644))
}

func TestTarEntriesCannotEscape(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m, outside := w.machine(""), w.machine("echo SECRET >f")
	file := func(name string) tar.Header { return tar.Header{Name: name, Size: 1} }
	link := func(kind byte, name, target string) tar.Header {
		return tar.Header{Typeflag: kind, Name: name, Linkname: target}
	}
	up := strings.Repeat("../", 12) + outside.path("up")
	writeTarball(t, m.old()+"/shop/project-src.tar.gz",
		file("good"), link(tar.TypeLink, "twin", "./good"), file(up), file(outside.path("absolute")),
		link(tar.TypeSymlink, "out", outside.dir), file("out/through"), link(tar.TypeLink, "stolen", "out/f"), link(tar.TypeLink, "taken", outside.path("f")),
		link(tar.TypeSymlink, "over", outside.path("f")), file("over"), link(tar.TypeSymlink, "in", "."), file("in/inside"),
		link(tar.TypeSymlink, ".git", outside.dir), file("dir/f"), link(tar.TypeSymlink, "dir", outside.dir), file("dir/g"),
		tar.Header{Typeflag: tar.TypeChar, Name: "null", Devmajor: 1, Devminor: 3}, tar.Header{Typeflag: tar.TypeFifo, Name: ".gitignore"})
	outside.wantUntouched(outside.dir, func() {
		done := m.importExits(exitIncomplete, m.old())
		wantList(t, "missing", pathsOf(done.Missing), up, outside.path("absolute"), "dir", "in/inside", "out/through", "stolen", "taken")
		m.restore()
	})
	m.wantOutput("ls -A . dir | xargs; cat over; test good -ef twin", ".: dir good in out over twin dir: f g\nx")

	writeTarball(t, m.old()+"/bomb/project-src.tar.gz", tar.Header{Name: "zeros", Size: 2 << 20})
	wantContains(t, m.fails("LIMIT_EXCEEDED", "import", m.old(), "-w", "bomb", "--max-unpacked", "1MB"), "--max-unpacked")
	m.sh("mkdir ../old/holes ../holes; cd ../holes; truncate -s 5G f; tar -Sczf ../old/holes/project-src.tar.gz f")
	m.fails("LIMIT_EXCEEDED", "import", m.old(), "-w", "holes")
}

// upload copies a directory to a new bucket, and returns its address.
func (m *machine) upload(dir string) string {
	m.t.Helper()
	bucket, err := s3Server.NewBucket()
	must(m.t, err)
	m.sh("cp -r " + dir + " " + onDisk("s3://"+bucket) + "/old")
	return "s3://" + bucket + "/old"
}

func TestImportOfAllGoesOnAfterAFailure(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	origin := w.origin(twoCommits + `repo; live --exclude .git; deps cached $OLD/_deps-cache/abc.tar.gz; asset media/deep/v.mp4 video; cd $OLD
		for p in Upper broken lacking; do cp -r shop $p; done; truncate -s -9 broken/repo.git.tar.gz; mkdir notes; echo 1 >notes/readme
		rm lacking/repo*; cd ../app; P=$OLD/lacking; archive`)
	old, m := origin.upload(origin.old()), w.machine("")
	outcomes := func(exit int) (lines []string) {
		for _, p := range answer[struct{ Projects []imported }](m.start("import", old, "--all"), exit).Projects {
			if lines = append(lines, p.Workspace); p.Error != nil {
				lines[len(lines)-1] += " " + p.Error.Code
			}
		}
		return lines
	}
	wantList(t, "outcomes", outcomes(exitFailed), "Upper INVALID", "broken FAILED", "lacking INCOMPLETE", "shop")
	w.cold().wantOutput("cat f a.bin media/deep/v.mp4 node_modules/pad/i.js", "2\nnew\nvideo\ncached")
	m.importExits(exitDone, old, "--project", "Upper", "-w", "upper")
	m.sh("cd " + onDisk(old) + "; rm -r Upper broken")
	wantList(t, "outcomes", outcomes(exitIncomplete), "lacking INCOMPLETE", "shop")

	proxy.Reset(nil)
	m.importExits(exitDone, old)
	wantEqual(t, "writes", proxy.Traffic().ByMethod["PUT"], 0)
	wantAtMost(t, "requests", int64(proxy.Traffic().Requests), 20)
	wantContains(t, m.fails("NOT_FOUND", "import", old, "-w", "absent"), "nothing to import")
}
