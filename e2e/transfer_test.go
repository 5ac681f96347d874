package e2e

import (
	"bytes"
	"io/fs"
	"os"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

// coldFork returns a new machine that has restored another workspace.
func (w *world) coldFork(name string) *machine {
	w.t.Helper()
	m := w.machine("")
	m.extraEnv = []string{"CAIRN_WORKSPACE=" + name}
	m.restore()
	return m
}

// stores reports whether any object of a workspace holds a text, compressed or not.
func (w *world) stores(workspace, text string) (found bool) {
	decoder, err := zstd.NewReader(nil)
	must(w.t, err)
	defer decoder.Close()
	w.walk(w.store+"/"+workspace, func(path string, info fs.FileInfo) {
		if info.IsDir() {
			return
		}
		data, err := os.ReadFile(path)
		must(w.t, err)
		found = found || bytes.Contains(data, []byte(text))
		for i := range data {
			if bytes.HasPrefix(data[i:], []byte("\x28\xb5\x2f\xfd")) {
				plain, _ := decoder.DecodeAll(data[i:], nil) // it fails on what follows the frame
				found = found || bytes.Contains(plain, []byte(text))
			}
		}
	})
	return found
}

func TestForkHoldsNothingPrivate(t *testing.T) {
	t.Parallel()
	const secret = "hunter2-hunter2-hunter2"
	for name, turns := range map[string][]string{
		"state":                       {"echo $S >.env"},
		"source that became private":  {"echo $S >notes", "echo notes >.gitignore"},
		"a directory that became so":  {"mkdir d; echo $S >d/notes", "echo d >.gitignore"},
		"source moved into a secret":  {"echo $S >notes", "mv notes .env"},
		"source that became scratch":  {"echo $S >notes", "echo notes >.cairnignore"},
		"beside a released secret":    {"echo $S >.env; echo public >id_rsa; head -c 2000000 /dev/urandom >x.pem", "cairn release id_rsa x.pem"},
		"a private name in a message": {"echo $S >.env; cairn checkpoint -m $S"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newWorld(t).machine("mkdir node_modules")
			m.extraEnv = []string{"S=" + secret}
			m.write("large.bin", noise(1, 2<<20))
			m.write("node_modules/x", noise(2, 2<<20))
			m.turns(turns...)
			m.sh("cairn fork child")
			wantEqual(t, "the origin has the secret", m.stores("shop", secret), true)
			wantEqual(t, "the fork has the secret", m.stores("child", secret), false)
			source := m.sh(`cairn ls; rm -r "$CAIRN_STORE/shop"`)
			m.coldFork("child").wantOutput("cairn verify >/dev/null; test -s node_modules/x; cairn ls", source)
		})
	}
}

func TestForkIsCopiedInsideTheBucket(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	m := w.machine("")
	m.writeGeneration(1)
	m.write("node_modules/large", noise(7, 4<<20))
	m.turns("true", "echo turn >src/0/0.txt")
	proxy.Reset(nil)
	w.machine("").sh("cairn fork child --with state")
	wantAtMost(t, "bytes through the client", proxy.Traffic().BytesUp+proxy.Traffic().BytesDown, 1<<20)

	racers := []*process{m.start("fork", "raced"), w.machine("").start("fork", "raced", "1")}
	wantEqual(t, "the sum of the exit codes", racers[0].wait()+racers[1].wait(), exitFailed)
	m.fails("WORKSPACE_EXISTS", "fork", "child")
	proxy.Reset(failing("/shop/", denied))
	w.coldFork("raced").sh("cairn verify")
	child := w.coldFork("child")
	child.wantTree(m.tree())
	child.sh("echo own >f")
	wantEqual(t, "number", child.checkpoint().Number, 2)
}

func TestMoveToABucketAndBack(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	bucket, laptop := w.store, w.base+"/laptop"
	w.store = laptop
	m := w.machine("")
	m.writeGeneration(1)
	m.turns("true", "cairn tag v1; echo 2 >f")
	w.store = "" // from here on the directory remembers it
	var moving *process
	holdAt(proxy, "/packs/", s3test.Fault{Stall: true}, func() { moving = m.start("move", bucket) })
	moving.kill()
	command := answer[struct {
		Restore string `json:"restore_command"`
	}](m.start("move", bucket), exitDone).Restore
	m.turns("echo 3 >f")
	other := w.machine(command)
	other.dir = other.path(workspaceName)
	other.wantTree(m.tree())
	other.sh("cairn verify; cairn show v1")

	m.sh("cairn move " + laptop)
	m.turns("echo 4 >f")
	other.turns("echo elsewhere >f")
	other.fails("WORKSPACE_EXISTS", "move", laptop)
	w.store = laptop
	wantEqual(t, "checkpoints", len(m.log()), 4)
	m.wantSaved()

	unrelated := newWorld(t).machine("echo 1 >f")
	unrelated.checkpoint()
	unrelated.fails("WORKSPACE_EXISTS", "move", laptop)
}

func TestExportOpensWithOrdinaryTools(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine(`mkdir -p d/empty node_modules; echo 1 | tee d/f .env node_modules/x ./-x "$(printf %0150d 0)"
		ln -s d/f link; ln d/f twin; chmod 755 d/f; touch blank`)
	m.write("large.bin", noise(1, 2<<20))
	m.checkpoint()
	for _, script := range []string{
		"cairn export 1 --with deps,state | tar x",
		"cairn export -o ../a.tgz --with deps,state; tar xzf ../a.tgz",
		"cairn export -o ../a.zip --with deps,state; unzip -q ../a.zip",
		"cairn export --format zip --with deps,state >../a; unzip -q ../a",
		"touch ../real; ln -s real ../link; cairn export -o ../link --with deps,state; tar xf ../real",
	} {
		m.machine(script).wantContents(m.tree())
	}
	m.machine("").wantOutput("cairn export | tar t | grep -c -e env -e node_modules || true", "0")
	m.machine("").wantOutput("cairn export 9 -o a.tar 2>/dev/null || ls -A", "")
}
