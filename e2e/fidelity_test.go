package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestEveryKindOfPathComesBack(t *testing.T) {
	t.Parallel()
	m := newUnprivilegedWorld(t).machine(`
		ln -s /usr/bin/python3 python; ln -s nowhere dangling; ln -s . loop
		mkdir -p empty/inner sealed/deeper; echo a >sealed/deeper/a; ln sealed/deeper/a linked
		echo p >private; chmod 600 private; echo r >readonly; chmod 444 readonly; echo x >run; chmod 755 run
		: >blank; touch -t 196901010000 blank; echo f >future; touch -t 209901010000 future
		chmod 555 sealed/deeper sealed; mkfifo pipe`)
	m.checkpoint()
	other := m.cold()
	m.sh("rm pipe")
	other.wantTree(m.tree())
	other.sh("test linked -ef sealed/deeper/a")

	m.sh("chmod 755 sealed/deeper; echo b >sealed/deeper/b; rm sealed/deeper/a; chmod 555 sealed/deeper; chmod 700 run")
	m.checkpoint()
	other.restore()
	other.wantTree(m.tree())
}

func TestPathsChangeTheirKind(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("mkdir ../outside a; echo keep >../outside/f; echo 1 >a/f; echo 2 >b; ln -s b c")
	other := m.wantRoundTrip()
	first := m.tree()
	m.sh("rm -r a b c; ln -s ../outside a; mkdir b; echo 3 >b/f; echo 4 >c")
	m.checkpoint()
	other.restore()
	other.wantTree(m.tree())
	m.restore("1")
	m.wantTree(first)
	m.wantOutput("cat ../outside/*", "keep")
}

func TestCatchUpMakesAndBreaksHardLinks(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo same >a; cp -p a b; cp -p a c; ln c d")
	other := m.wantRoundTrip()
	m.sh("ln -f a b; rm d; cp -p c d")
	m.checkpoint()
	other.restore()
	other.wantTree(m.tree())
	other.sh("test a -ef b; test ! c -ef d; test ! a -ef c")
}

func TestCatchUpKeepsUnsavedHardLinks(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("mkdir node_modules; echo a >a; echo x >node_modules/x")
	other := m.wantRoundTrip()
	m.sh("echo new >new")
	m.checkpoint()
	other.sh("ln a y; ln node_modules/x z")
	other.restore()
	other.wantOutput("cat new y z", "new\na\nx")
	other.wantRoundTrip()
}

func TestSparseFileKeepsItsHoles(t *testing.T) {
	t.Parallel()
	const size = 2 << 30
	marks := map[int64]string{0: "start", size / 2: "middle", size - 1<<20: "late"}
	m := newWorld(t).machine("")
	file, err := os.Create(m.path("disk.img"))
	must(t, err)
	defer file.Close()
	must(t, file.Truncate(size))
	for offset, mark := range marks {
		_, err := file.WriteAt([]byte(mark), offset)
		must(t, err)
	}
	m.checkpoint()
	wantAtMost(t, "bytes stored", m.bytesIn(m.store), 1<<20)

	back, err := os.Open(m.cold().path("disk.img"))
	must(t, err)
	defer back.Close()
	info, err := back.Stat()
	must(t, err)
	wantEqual(t, "size", info.Size(), size)
	wantAtMost(t, "bytes allocated", info.Sys().(*syscall.Stat_t).Blocks*512, 1<<20)
	for offset, mark := range marks {
		got := make([]byte, len(mark)+1)
		_, err := back.ReadAt(got, offset)
		must(t, err)
		wantEqual(t, "content", string(got), mark+"\x00")
	}
}

func TestOddNamesComeBackAndAreUnambiguousInJSON(t *testing.T) {
	t.Parallel()
	inJSON := map[string]string{
		"日本語.txt": "日本語.txt", "new\nline": "new\nline", `say "hi"`: `say "hi"`, "[id]/page.tsx": "[id]/page.tsx",
		"-rf": "-rf", `back\slash`: `back\slash`, " space ": " space ", strings.Repeat("n", 255): strings.Repeat("n", 255),
		"\xff": `"\377"`, "\xfe": `"\376"`, `"\377"`: `"\"\\377\""`,
	}
	m := newWorld(t).machine("")
	for name := range inJSON {
		m.write(name, []byte(name))
	}
	m.wantRoundTrip()
	listed := map[string]bool{}
	for _, file := range answer[[]struct{ Path string }](m.start("ls"), exitDone) {
		listed[file.Path] = true
	}
	wantEqual(t, "distinct paths", len(listed), len(inJSON))
	for name, spelling := range inJSON {
		wantEqual(t, spelling+" is listed", listed[spelling], true)
		wantEqual(t, "exit of cat", m.start("cat", "1:"+name).wait(), exitDone)
	}
}

func TestChangeThatKeepsSizeAndMtime(t *testing.T) {
	t.Parallel()
	const forge = "cp -p f ../before; echo $(($(cat f) + 1)) >../next; "
	m := newWorld(t).machine("echo 1 >f")
	m.checkpoint()
	for _, edit := range []string{"cat ../next >f", "mv ../next f", "cat ../next >f"} {
		m.sh(forge + edit + "; touch -r ../before f")
		m = m.wantRoundTrip() // from here on, the stat cache is one that a restore filled
	}
	m.wantOutput("cat f", "4")
}

func TestUnreadablePathsKeepTheirLastVersion(t *testing.T) {
	t.Parallel()
	m := newUnprivilegedWorld(t).machine("mkdir d; echo 1 | tee f d/inner g")
	m.checkpoint()
	m.sh("echo 2 | tee f d/inner g new; chmod 000 f d new")
	saved := m.checkpointExits(exitIncomplete)
	wantList(t, "skipped", saved.Skipped, "d", "f", "new")
	wantEqual(t, "durable", saved.Durable, true)
	wantList(t, "skipped in the log", m.log()[0].Skipped, "d", "f", "new")
	m.cold().wantOutput("cat f d/inner g; ls", "1\n1\n2\nd\nf\ng")

	again := m.checkpointExits(exitIncomplete)
	wantEqual(t, "created", again.Created, false)
	wantContains(t, m.sh("cairn restore"), "f was left as it is", "permission denied")
	other := m.cold()
	other.sh("echo 3 >f")
	other.checkpoint()
	wantContains(t, m.fails("CONFLICT", "restore"), "replace f", "permission denied")

	m.sh("chmod 755 f d new")
	m.cold(m.restore().SavedTo).wantOutput("cat f d/inner new", "2\n2\n2")
}

func TestDependenciesComeBackByContent(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine(`
		echo lock >pnpm-lock.yaml; mkdir -p ../pnpm-store node_modules/.bin apps/a/node_modules/left
		pad=node_modules/.pnpm/pad@1/node_modules/pad; mkdir -p $pad
		echo original >$pad/index.js; echo shared >../pnpm-store/x; ln ../pnpm-store/x $pad/shared.js
		ln -s .pnpm/pad@1/node_modules/pad node_modules/pad; ln -s ../pad/index.js node_modules/.bin/pad
		echo left >apps/a/node_modules/left/index.js; ln -s ../../../node_modules/pad apps/a/node_modules/pad`)
	m.checkpoint()
	m.sh("echo patched >node_modules/pad/index.js; echo also >>../pnpm-store/x")
	m.wantRoundTrip().wantOutput("cat apps/a/node_modules/pad/*.js", "patched\nshared\nalso")
	m.wantOutput("cairn ls", "pnpm-lock.yaml")
}

func TestEqualFilesStayApart(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo same | tee a b; touch -r a b")
	m.write("large-a", noise(1, 1<<20))
	m.sh("cp -p large-a large-b")
	other := m.wantRoundTrip()
	other.sh("echo more | tee -a a large-a")
	after, before := other.tree(), m.tree()
	wantEqual(t, "b", after["b"], before["b"])
	wantEqual(t, "large-b", after["large-b"], before["large-b"])
}

func TestNeverCapturesItself(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.machine("echo 1 >f; git init -q; ln -s app ../alias")
	w.store, m.extraEnv = m.path("backups"), []string{"CAIRN_HOME=" + m.home + "/alias/.state"}
	m.checkpoint()
	wantEqual(t, "created with no change", m.checkpoint().Created, false)
	m.sh("echo 2 >f; git add -A")
	m.checkpoint()
	m.cold().wantOutput("ls -A", ".git\nf")
	m.restore("1")
	m.wantOutput("cat f; cairn verify >/dev/null", "1")
}

func TestRefusesDirectoriesThatAreTooBroad(t *testing.T) {
	t.Parallel()
	m := newUnprivilegedWorld(t).machine("ln -s .. home")
	for _, dir := range []string{m.home, m.path("home"), "/"} {
		for _, command := range []string{"checkpoint", "restore"} {
			wantContains(t, m.fails("INVALID", "-C", dir, command), "too broad", "project")
		}
	}
}
