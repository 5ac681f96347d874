package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

const (
	// canary is in every name, message and content that must not be readable in a store.
	canary        = "canary"
	secretProject = `mkdir -p canary.d node_modules/canary; seq 500 | sed s/^/canary/ | tee canary.d/canary.txt node_modules/canary/i.js >.env; echo canary >f; `
)

// buildAge puts the stock age command on the machines' PATH.
var buildAge = sync.OnceValue(func() error {
	if output, err := exec.Command("go", "build", "-o", filepath.Dir(binary), "filippo.io/age/cmd/age").CombinedOutput(); err != nil {
		return fmt.Errorf("build age: %w\n%s", err, output)
	}
	return nil
})

type keys struct {
	Encrypted  bool
	Recipients []string
	DataKeys   int `json:"data_keys"`
	Changed    bool
	Problem    string
}

// newKey returns the path of a new key file, and its public key.
func (w *world) newKey(name string) (path, public string) {
	w.t.Helper()
	path = filepath.Join(w.base, name)
	return path, answer[keys](w.machine("").start("key", "generate", path), exitDone).Recipients[0]
}

// encrypted gives all the world's machines a key.
func (w *world) encrypted() (path, public string) {
	w.t.Helper()
	path, public = w.newKey("key.txt")
	w.env = append(w.env, "CAIRN_KEY_FILE="+path)
	return path, public
}

// withKey has the machine use another key file, or with "" none.
func (m *machine) withKey(keyFile string) *machine {
	m.extraEnv = append(m.extraEnv, "CAIRN_KEY_FILE="+keyFile)
	return m
}

func (m *machine) keys(args ...string) keys {
	m.t.Helper()
	return answer[keys](m.start(append([]string{"key"}, args...)...), exitDone)
}

// durableTurn makes a checkpoint through a pod that may need several attempts.
func (m *machine) durableTurn() {
	m.t.Helper()
	eventually(m.t, "a durable turn", func() bool { return m.start("checkpoint").wait() == exitDone })
}

// onDisk returns the directory in which a store's objects lie.
func onDisk(store string) string {
	if rest, isBucket := strings.CutPrefix(store, "s3://"); isBucket {
		return filepath.Join(filepath.Dir(binary), "..", "buckets", rest)
	}
	return store
}

// fallbackStore returns what withFallbackBucket has set.
func (w *world) fallbackStore() (store string) {
	for _, setting := range w.env {
		if value, is := strings.CutPrefix(setting, "CAIRN_FALLBACK_STORE="); is {
			store = value
		}
	}
	return store
}

// readable returns the objects whose name or bytes, or anything compressed in those, give away
// the canary, one of some words, or a plain entry or pack.
func (w *world) readable(store string, words ...string) (names []string) {
	w.t.Helper()
	telling, objects := regexp.MustCompile(strings.Join(append(words, canary, "CAIRN[LP]"), "|")), 0
	unzstd, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	must(w.t, err)
	defer unzstd.Close()
	w.walk(onDisk(store), func(path string, info fs.FileInfo) {
		if !info.Mode().IsRegular() {
			return
		}
		data, err := os.ReadFile(path)
		must(w.t, err)
		seen := bytes.NewBuffer(append([]byte(path), data...))
		for at := range data {
			if rest := data[at:]; bytes.HasPrefix(rest, []byte("\x28\xb5\x2f\xfd")) && unzstd.Reset(bytes.NewReader(rest)) == nil {
				_, _ = io.Copy(seen, unzstd)
			} else if bytes.HasPrefix(rest, []byte("\x1f\x8b\x08")) {
				if ungzip, err := gzip.NewReader(bytes.NewReader(rest)); err == nil {
					_, _ = io.Copy(seen, ungzip)
				}
			}
		}
		if objects++; telling.Match(seen.Bytes()) {
			names = append(names, strings.TrimPrefix(path, onDisk(store)))
		}
	})
	wantEqual(w.t, store+" has objects", objects > 0, true)
	return names
}

func (w *world) wantUnreadable(stores ...string) {
	w.t.Helper()
	for _, store := range stores {
		wantList(w.t, "readable in "+store, w.readable(store))
	}
}

// documented returns the block of commands in the manual that holds some text.
func documented(t *testing.T, text string) string {
	t.Helper()
	page, err := os.ReadFile("../docs/encryption.md")
	must(t, err)
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		if bytes.Contains(block[1], []byte(text)) {
			return string(block[1])
		}
	}
	t.Fatalf("the manual has no commands with %q", text)
	return ""
}

func TestEncryptedPodInEachMode(t *testing.T) {
	t.Parallel()
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w, _ := newS3World(t)
			primary := w.withFallbackBucket()
			key, _ := w.encrypted()
			w.env = append(w.env, "CAIRN_MODE="+mode)
			m := w.machine(secretProject)
			m.write("node_modules/large", append(noise(1, 2<<20), canary...))
			line, p := m.ownLine(), m.pod("--patience", "300ms")
			m.sh("echo 1 >>f; cairn checkpoint -m canary --name canary-name || [ $? = 5 ]")
			m.durableTurn()
			w.cold().sh("cairn tag canary-tag -m canary")
			w.cold().wantTree(m.tree())

			line.Reset(failing(primary, denied))
			m.sh("echo canary | tee -a f >node_modules/canary/late")
			m.shelteredTurn()
			p.stop(exitNotDurable)
			w.wantUnreadable(w.store, w.fallbackStore())

			next := w.cold()
			next.wantTree(m.tree())
			next.sh("cairn verify; cairn doctor; cairn snapshot create app b --root .. --ref canary-name")
			next.wantOutput("cat ../.snapshots/app/b/f", "canary\n1")

			// The fallback store and stock tools are enough, also after a rotation.
			rotated, _ := w.newKey("new.txt")
			next.keys("rotate", rotated)
			must(t, buildAge())
			rescuer := w.machine("cp " + rotated + " key.txt; cp -r " + onDisk(w.fallbackStore()) + "/shop .")
			rescuer.sh(documented(t, "tar -xz"))
			rescuer.wantOutput("cd restored; cat f node_modules/canary/late", "canary\n1\ncanary\ncanary")
			rescuer.wantOutput(fmt.Sprintf("find %s %s -type f | while read f; do age -d -i %s $f 2>/dev/null || true; done", onDisk(w.store), onDisk(w.fallbackStore()), key), "")
		})
	}
}

func TestKeyThatDoesNotFitIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	key, _ := w.newKey("key.txt")
	wrong, _ := w.newKey("wrong.txt")
	owner := w.machine(secretProject)
	owner.checkpoint("--key-file", key)
	owner.turns("echo the directory remembers >f")
	wantEqual(t, "saves", len(owner.log()), 2)
	stored := w.bytesIn(w.store)

	for keyFile, cause := range map[string]string{"": "no key was given", wrong: "wrong key", key + ".gone": "does not exist"} {
		m := w.machine(secretProject).withKey(keyFile)
		for _, command := range []string{"restore", "checkpoint", "status", "log", "verify", "fork copy", "key list", "move " + w.base + "/moved", "run -- true"} {
			wantContains(t, m.fails("KEY_ERROR", strings.Fields(command)...), cause)
		}
	}
	wantContains(t, owner.fails("KEY_ERROR", "checkpoint", "--key-file", wrong), "wrong key")
	wantContains(t, owner.fails("KEY_ERROR", "doctor", "--key-file", wrong), "wrong key")
	wantContains(t, w.machine("").sh("cairn workspaces"), "no key was given")
	wantContains(t, w.machine("cp "+key+" k").fails("KEY_ERROR", "checkpoint", "--key-file", fmt.Sprint(w.base, "/machine", w.machines, "/app/k")), "keep it outside")
	wantEqual(t, "a secret is repeated", strings.Contains(owner.fails("INVALID", "log", "--key-file", "AGE-SECRET-KEY-1QQQ"), "1QQQ"), false)
	owner.fails("CONFLICT", "key", "generate", key)

	// A directory that has forgotten the key still knows that one is needed.
	owner.sh("echo canary >>f; sed -i 's/,\"key_file\":\"[^\"]*\"//' " + owner.stateDir() + "/dirs/*/binding")
	wantContains(t, owner.fails("KEY_ERROR", "checkpoint"), "no key was given")
	wantEqual(t, "bytes stored", w.bytesIn(w.store), stored)
	w.wantUnreadable(w.store)
}

func TestOutageAtFirstContactWritesNoPlainText(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	down := failing(w.withFallbackBucket(), serverError)
	key, _ := w.encrypted()
	w.machine(secretProject).checkpoint("--mode", "dual_shadow")
	proxy.Reset(func(r s3test.Request) s3test.Fault { return down(s3test.Request{Path: r.Path + "/"}) })
	keyed, keyless, unused := w.machine("echo canary >keyed"), w.machine(secretProject).withKey(""), w.machine(secretProject).withKey("")
	saves := []*process{keyed.start("checkpoint"), keyless.start("checkpoint"), unused.start("checkpoint", "--fallback-store", w.base+"/unused")}
	for i, save := range saves {
		wantEqual(t, fmt.Sprint("writer ", i, " made an archive"), answer[struct{ Archived bool }](save, exitNotDurable).Archived, i == 0)
	}
	wantEqual(t, "bytes in a fallback store that knows nothing", w.bytesIn(w.base+"/unused"), 0)
	proxy.Reset(nil)
	keyless.fails("KEY_ERROR", "checkpoint")
	keyless.checkpointExits(exitRescued, "--key-file", key)
	wantEqual(t, "rescued branches", len(w.machine("").restore().Rescued), 2)
	w.wantUnreadable(w.store, w.fallbackStore())
}

func TestKeyForAPlainWorkspace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	key, _ := w.newKey("key.txt")
	m := w.machine(secretProject)
	m.write("large", append(noise(1, 3<<20), canary...))
	m.checkpoint("--mode", "dual_shadow")
	wantContains(t, strings.Join(w.readable(w.store), " "), "/log/", "/packs/", "/archives/")
	m.sh("echo 2 >f")
	wantContains(t, m.fails("KEY_ERROR", "checkpoint", "--key-file", key), "not encrypted", "--allow-plain", "move --encrypt")
	w.machine("").withKey(key).fails("KEY_ERROR", "restore")
	p := m.pod()
	wantContains(t, m.fails("KEY_ERROR", "checkpoint", "--key-file", key), "not encrypted")
	p.stop(exitDone)
	m.turns("echo 3 >f; cairn checkpoint --allow-plain --key-file "+key, "echo 4 >f")
	wantEqual(t, "encrypted", m.keys("list").Encrypted, false)
	m.sh("cairn fork copy")
	w.wantUnreadable(w.store + "/copy")

	m.sh("cairn move --encrypt ../sealed")
	plainStore := w.store
	w.store = filepath.Join(m.home, "sealed")
	m.turns("echo canary >>f")
	w.machine("").fails("KEY_ERROR", "restore")
	w.env = append(w.env, "CAIRN_KEY_FILE="+key)
	m.wantSaved()
	w.wantUnreadable(w.store)
	m.fails("WORKSPACE_EXISTS", "move", plainStore)
}

func TestEncryptedForkAndMove(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	w.withFallbackBucket()
	w.encrypted()
	other, public := w.newKey("other.txt")
	m := w.machine(secretProject)
	m.write("node_modules/large", noise(1, 4<<20))
	m.checkpoint()
	m.keys("rotate")
	m.keys("add", public)
	proxy.Reset(nil)
	m.sh("cairn fork copy")
	wantAtMost(t, "bytes through the client", proxy.Traffic().BytesUp+proxy.Traffic().BytesDown, 300<<10)
	m.fails("WORKSPACE_EXISTS", "fork", "copy")
	wantEqual(t, "the fork's data keys", m.keys("list", "-w", "copy").DataKeys, 3)
	w.machine("").withKey(other).sh("cairn -w copy restore; cairn -w copy verify; cmp node_modules/large " + m.path("node_modules/large"))

	m.sh("echo canary >>f; cairn checkpoint --mode s3; cairn move ../moved")
	m.keys("rotate")
	m.sh("cairn move ../moved")
	w.wantUnreadable(w.store)
	w.store = filepath.Join(m.home, "moved")
	w.env = append(w.env, "CAIRN_KEY_FILE="+other)
	m.wantSaved()
	w.wantUnreadable(w.store, w.fallbackStore())
}

func TestEncryptedWorkspaceIsCollectedPurgedAndDeleted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.encrypted()
	next, _ := w.newKey("next.txt")
	m := w.machine(secretProject + "echo canary >leak")
	m.write("node_modules/large", noise(1, 2<<20))
	m.turns("", "rm leak; cairn fork copy", "echo 2 >f; cairn key rotate")
	m.sh("cairn purge --yes leak; cairn gc --grace 0s; cairn -w copy delete --yes; cairn key rotate --all " + next)
	w.machine("").fails("KEY_ERROR", "key", "list", "-w", "copy")
	w.env = append(w.env, "CAIRN_KEY_FILE="+next)
	m.fails("NOT_FOUND", "cat", "1:leak")
	m.wantSaved()
	w.machine("").fails("WORKSPACE_DELETED", "restore", "-w", "copy")
	w.wantUnreadable(w.store)
}

func TestRotationBesideLiveWriters(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	key, own := w.encrypted()
	next, public := w.newKey("next.txt")
	leaver, leaving := w.newKey("leaver.txt")
	m, admin := w.machine(secretProject), w.machine("echo 1 >f; cairn checkpoint -w second; CAIRN_KEY_FILE= cairn --home ../other checkpoint -w plain")
	m.write("large", noise(1, 3<<20))
	p := m.pod()
	dataKey := func() string { // of the newest entry
		return m.sh("head -c 16 " + w.stored("log/*")[0] + " | od -An -tx1")
	}
	first, packs := dataKey(), m.sh("cksum "+strings.Join(w.stored("packs/*"), " "))
	wantEqual(t, "data keys after adding", admin.keys("add", leaving).DataKeys, 1)
	stale := w.machine("").withKey(leaver)
	stale.restore()
	admin.fails("INVALID", "key", "remove", own)
	admin.fails("INVALID", "key", "add", leaving+"q")
	admin.fails("INVALID", "key", "rotate", public)
	wantList(t, "recipients", admin.keys("remove", leaving).Recipients, own)
	wantEqual(t, "a second removal changes", admin.keys("remove", leaving).Changed, false)
	stale.sh("echo late >f")
	wantContains(t, stale.fails("KEY_ERROR", "checkpoint"), "rotated out")
	m.turns("echo 2 >f")
	second := dataKey()
	wantEqual(t, "the pod has the new data key", second != first, true)

	// The pod reads its key file again when it no longer fits.
	all := answer[struct{ Workspaces []keys }](admin.start("key", "rotate", "--all", next), exitDone).Workspaces
	wantEqual(t, "all", fmt.Sprint(all), fmt.Sprintf("[{false [] 0 false } {true [%s] 2 true } {true [%[1]s] 3 true }]", public))
	w.machine("").fails("KEY_ERROR", "restore")
	m.sh("echo 3 >f")
	m.fails("KEY_ERROR", "checkpoint")
	m.sh("cp " + next + " " + key)
	m.durableTurn()
	wantEqual(t, "the pod has the newest data key", dataKey() != second, true)
	p.stop(exitDone)
	m.wantSaved()
	wantContains(t, m.sh("cksum "+strings.Join(w.stored("packs/*"), " ")), strings.Split(packs, "\n")...)

	// A directory follows its own rotation, also where that falls on a base.
	m.withKey("").sh("cairn key rotate " + leaver + "; for i in $(seq 33); do cairn key rotate; done; echo 4 >f; cairn checkpoint")
	w.machine("").withKey(leaver).sh("cairn restore; cairn verify; cmp f " + m.path("f"))
}

func TestKilledRotationIsFinishedByTheSameCommand(t *testing.T) {
	t.Parallel()
	// The new key object, the emptying of the old one, and the entry.
	for _, write := range []string{"/keys/999999999997", "/keys/999999999998", "/log/"} {
		w, proxy := newS3World(t)
		w.encrypted()
		next, _ := w.newKey("next.txt")
		m := w.machine(secretProject)
		m.checkpoint()
		arrived, release := holding(t, proxy, write)
		rotation := w.machine("").start("key", "rotate", next)
		<-arrived
		rotation.kill()
		release()
		w.machine("").keys("rotate", next)
		w.machine("").fails("KEY_ERROR", "restore")
		w.env = append(w.env, "CAIRN_KEY_FILE="+next)
		m.turns("echo 2 >f")
		m.wantSaved()
	}
}

func TestEncryptionAddsNoRequestToATurnAndNoRoundTripToAColdStart(t *testing.T) {
	t.Parallel()
	coldRequests := map[bool]int{}
	for _, keyed := range []bool{false, true} {
		w, proxy := newS3World(t)
		if keyed {
			w.encrypted()
		}
		m := w.machine(secretProject)
		m.write("large", noise(1, 3<<20))
		m.checkpoint()

		// Each round's requests wait for each other, so one that came only after another would hang.
		var listings, reads, ranges atomic.Int32
		meet := func(arrived *atomic.Int32, all int32) {
			if arrived.Add(1); keyed {
				eventually(t, "the other requests of a round", func() bool { return arrived.Load() >= all })
			}
		}
		proxy.Reset(func(r s3test.Request) s3test.Fault {
			switch {
			case !strings.Contains(r.Path, "/shop/"): // of the log, the markers and the keys
				meet(&listings, 3)
			case strings.Contains(r.Path, "/log/"), strings.Contains(r.Path, "/keys/"):
				meet(&reads, 2)
			case strings.Contains(r.Path, "/packs/"):
				ranges.Add(1)
			}
			return s3test.Fault{}
		})
		cold := w.cold()
		// How many ranges the content takes depends on the order in which its blocks were finished.
		coldRequests[keyed] = proxy.Traffic().Requests - int(ranges.Load())
		wantAtMost(t, "ranges of packs", int64(ranges.Load()), 5)
		wantEqual(t, "listings", listings.Load(), map[bool]int32{false: 2, true: 3}[keyed])

		cold.turns("echo 1 >>f") // it probes the store
		proxy.Reset(nil)
		cold.turns("echo 2 >>f", "")
		wantEqual(t, "requests of a turn, and of no change", fmt.Sprint(proxy.Traffic().ByMethod), "map[PUT:1]")
	}
	wantEqual(t, "further requests of a cold start", coldRequests[true]-coldRequests[false], 2)
}

func TestServerWithAKey(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	w.machine("echo 1 >f; cairn checkpoint -w plain")
	w.withFallbackBucket()
	w.encrypted()
	own, public := w.newKey("sandbox.txt")
	s := w.serve(w.sqlite())
	sandbox := func(script, keyFile string) *machine {
		m := s.sandbox(script).withKey(keyFile)
		m.extraEnv = append(m.extraEnv, "CAIRN_FALLBACK_STORE=")
		return m
	}
	wantContains(t, sandbox(secretProject, "").fails("KEY_ERROR", "checkpoint"), "every new workspace encrypted")
	wantContains(t, sandbox(secretProject, own).fails("KEY_ERROR", "checkpoint"), "the server's key")
	admin := w.machine("")
	admin.extraEnv = []string{"CAIRN_STORE=" + s.url, "CAIRN_TOKEN=" + s.admin, "CAIRN_FALLBACK_STORE="}
	admin.keys("add", "--new", public)

	var linked atomic.Int32
	proxy.Reset(func(r s3test.Request) s3test.Fault {
		if r.Presigned && strings.Contains(r.Path, "/packs/") {
			linked.Add(1)
		}
		return s3test.Fault{}
	})
	m := sandbox(secretProject+"echo '*.bin filter=lfs -text' >.gitattributes", own)
	m.write("canary.png", append(noise(1, 3<<20), canary...))
	p := m.pod("--patience", "400ms")
	s.awaitAttached()
	wantEqual(t, "packs went by links", linked.Load() > 0, true)
	admin.keys("rotate")
	m.sh("echo canary 2 >f")
	m.durableTurn()
	wantContains(t, s.api("GET "+project+"/checkpoints/2/diff", nil).body, "canary 2")
	wantContains(t, s.reader(s.admin).page(studio), "Update f")
	sandbox("", "").fails("KEY_ERROR", "restore")

	// A write token changes no key, and appends nothing that is plain or unsound.
	writer, newest := s.token("write", workspaceName), admin.sh("cairn key list --json | grep -o 'shop/keys/[0-9]*'")
	for _, route := range []string{
		"PUT upload?name=" + newest, "DELETE object?name=" + newest, "PUT object?name=shop/keys/999999999990", "PUT object?name=shop/KEYS/999999999990",
		"POST copy?name=shop/keys/999999999990&from=" + newest, "PUT upload?name=shop/keys/999999999998", "PUT object?name=shop/keys",
	} {
		wantEqual(t, route, s.apiAs(writer, strings.Replace(route, " ", " /api/store/", 1), "not encrypted\n").status, http.StatusForbidden)
	}
	wantEqual(t, "the first key again", s.apiAs(writer, "PUT /api/store/object?name=shop/keys/999999999998", "not encrypted\n").status, http.StatusConflict)
	wantEqual(t, "a plain entry", s.apiAs(writer, "PUT /api/store/object?name=shop/log/999999999900", "CAIRNL").status, http.StatusLocked)
	wantEqual(t, "a forged entry", s.apiAs(writer, "PUT /api/store/object?name=shop/log/999999999900", "CAIRNS\x01\x00"+strings.Repeat("x", 99)).status, http.StatusBadRequest)
	m.fails("STORE_ERROR", "key", "rotate")

	const pushed = "a pushed canary"
	for _, operation := range []string{"upload", "download"} {
		action := s.lfsBatch(s.admin, operation, pushed).Actions[operation]
		wantContains(t, action.Href, s.url)
		action.follow(t, map[string]string{"upload": http.MethodPut, "download": http.MethodGet}[operation], pushed)
		wantList(t, "readable", w.readable(w.store+"/shop", oidOf(pushed)))
	}
	user := s.gitUser("write", commitAll+"git clone -q $URL .; cmp canary.png "+m.path("canary.png")+"; printf '"+pushed+"' >p.bin; echo canary >q.bin; ci canary; git push -q")
	m.awaitFile("q.bin")

	// Slots hold its work while the server is down.
	s.kill()
	m.sh("echo canary 3 >f")
	m.shelteredTurn()
	p.kill()
	w.wantUnreadable(w.store+"/shop", w.fallbackStore())
	wantEqual(t, "copies of the keys beside the archives", admin.sh("find "+onDisk(w.fallbackStore())+" -name 'copy-*' -size +0 | wc -l | tr -d ' '"), "1")
	s = s.restart()
	s.ok("POST "+project+"/checkpoints", nil)
	user.wantOutput("git pull -q; cat f p.bin", "canary 3\n"+pushed)
	s.ok("GET /api/projects/plain/checkpoints", nil)
	s.awaitLog("serving a workspace that is not encrypted")

	s.shutDown()
	w.env = append(w.env, "CAIRN_KEY_FILE=")
	s = s.restart()
	locked := replied[failure](t, s.api("GET "+project+"/checkpoints", nil), http.StatusLocked)
	wantContains(t, locked.Code+locked.Message, "KEY_ERROR", "the server has no key")
	page, _ := s.reader(s.admin).want(http.StatusLocked, "GET "+studio, "")
	wantContains(t, page, "the server has no key")
	user.refusedWith("git pull -q", "the server has no key")
	wantContains(t, w.serve(catalog(w.base+"/fresh.db")).api("GET /api/projects", nil).body, `"plain"`, "the server has no key")
	m.sh("echo 4 >f")
	wantContains(t, m.fails("KEY_ERROR", "checkpoint"), "the server has no key")
}

func TestServerArbitratesKeysToo(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	w.encrypted()
	proxy.Reset(failing("/", s3test.Fault{StripHeader: "If-None-Match"}))
	s := w.serve(w.sqlite())
	machines := []*machine{s.sandbox(secretProject + "echo 1 >f"), s.sandbox(secretProject + "echo 2 >f")}
	for _, save := range []*process{machines[0].start("checkpoint"), machines[1].start("checkpoint")} {
		answer[checkpoint](save, exitDone, exitRescued)
	}
	s.sandbox("").sh("cairn restore; cairn verify")
	w.wantUnreadable(w.store)
}
