package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

var (
	serverError = s3test.Fault{Status: http.StatusInternalServerError, Code: "InternalError"}
	denied      = s3test.Fault{Status: http.StatusForbidden, Code: "AccessDenied"}
)

func TestTurnIsOnePutAndIdleIsNoRequest(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	m := w.machine("git init -q; mkdir node_modules; seq 1000 | tee a b c node_modules/d >/dev/null; git add a")
	m.write("large.bin", noise(1, 3<<20))
	m.checkpoint()
	wantTurns := func(m *machine) {
		for range 3 {
			m.sh("echo more | tee -a a b c")
			proxy.Reset(nil)
			m.checkpoint()
			wantEqual(t, "requests", fmt.Sprint(proxy.Traffic().ByMethod), "map[PUT:1]")
			wantAtMost(t, "bytes sent", proxy.Traffic().BytesUp, 20<<10)
			proxy.Reset(nil)
			wantEqual(t, "created", m.checkpoint().Created, false)
			wantEqual(t, "requests with no change", proxy.Traffic().Requests, 0)
		}
	}
	wantTurns(m)

	m = w.cold()
	proxy.Reset(nil)
	wantEqual(t, "files read after a cold start", m.checkpoint().FilesRead, 0)
	wantEqual(t, "requests after a cold start", proxy.Traffic().Requests, 0)
	m.sh("echo more >>a")
	wantEqual(t, "files read for one edit", m.checkpoint().FilesRead, 1)
	wantTurns(m)
}

func TestFailedColdStartLeavesTheHead(t *testing.T) {
	t.Parallel()
	for name, hook := range map[string]s3test.Hook{
		"500 at once":      failing("/", serverError),
		"403 at once":      failing("/", denied),
		"403 for entries":  failing("/log/", denied),
		"403 for packs":    failing("/packs/", denied),
		"404 of no bucket": failing("/", s3test.Fault{Status: http.StatusNotFound, Code: "NoSuchBucket"}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, proxy := newS3World(t)
			owner := w.machine("echo 1 >f")
			owner.write("large.bin", noise(1, 3<<20))
			owner.checkpoint()
			m := w.machine("")
			proxy.Reset(hook)
			wantContains(t, m.fails("STORE_ERROR", "restore"), w.store)
			proxy.Reset(nil)
			answer[failure](m.start("checkpoint"), exitFailed)
			wantEqual(t, "checkpoints", len(m.log()), 1)
			wantList(t, "rescued", m.restore().Rescued)
			m.wantTree(owner.tree())
		})
	}
}

func TestOutboxDrainsInOrder(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	m := w.machine("echo 0 >f")
	m.checkpoint()
	var trees []tree
	for turn, fault := range []s3test.Fault{serverError, denied, denied} {
		proxy.Reset(failing("/", fault))
		m.sh(fmt.Sprint("echo turn ", turn, " >f"))
		if turn == 1 {
			m.write("large.bin", noise(1, 3<<20))
		}
		wantEqual(t, "durable", m.checkpointExits(exitNotDurable, "-m", fmt.Sprint(turn)).Durable, false)
		trees = append(trees, m.tree())
	}
	m.checkpointExits(exitNotDurable) // no change, and still not durable
	during := m.status()
	wantEqual(t, "degraded", during.Degraded, true)
	wantEqual(t, "pending", len(during.Pending), 3)

	proxy.Reset(nil)
	wantEqual(t, "number", m.checkpoint().Number, 4)
	wantEqual(t, "degraded", m.status().Degraded, false)
	log := m.log()
	for turn, want := range trees {
		wantEqual(t, "message", log[2-turn].Message, fmt.Sprint(turn))
		w.cold(fmt.Sprint(turn + 2)).wantTree(want)
	}
}

func TestOutboxBehindAnotherWriterIsRescued(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	m := w.machine("echo 0 >f")
	other := m.wantRoundTrip()
	proxy.Reset(failing("/", denied))
	for _, script := range []string{"echo 1 >f", "echo 2 >g"} {
		m.sh(script)
		m.checkpointExits(exitNotDurable)
	}
	proxy.Reset(nil)
	other.sh("echo other >f")
	other.checkpoint()
	w.cold(m.checkpointExits(exitRescued).Branch).wantTree(m.tree())
	w.cold().wantTree(other.tree())
}

func TestFailedPackUploadCommitsNothingAndIsSentLater(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	m := w.machine("echo 1 >f")
	m.checkpoint()
	m.write("large.bin", noise(1, 3<<20))
	proxy.Reset(failing("/packs/", denied))
	m.checkpointExits(exitNotDurable)
	wantEqual(t, "checkpoints", len(m.log()), 1)
	proxy.Reset(nil)
	m.wantRoundTrip()
}

func TestLostReplyMakesOneCheckpoint(t *testing.T) {
	t.Parallel()
	for name, then := range map[string]struct {
		fault s3test.Fault
		exit  int
	}{"the retry gets through": {exit: exitDone}, "the store then goes away": {denied, exitNotDurable}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, proxy := newS3World(t)
			m := w.machine("echo 1 >f")
			m.checkpoint()
			m.sh("echo 2 >f")
			proxy.Reset(func(r s3test.Request) s3test.Fault {
				if r.Ordinal == 1 {
					return s3test.Fault{DropReply: true}
				}
				return then.fault
			})
			m.checkpointExits(then.exit)
			wantEqual(t, "a fault fired", proxy.Traffic().Faults > 0, true)
			proxy.Reset(nil)
			m.wantRoundTrip()
			wantEqual(t, "checkpoints", len(m.log()), 2)
		})
	}
}

func TestStoreThatIgnoresCreateOnlyIsRefused(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	careless := failing("/", s3test.Fault{StripHeader: "If-None-Match"})
	m := w.machine("echo 1 >f")
	proxy.Reset(careless)
	wantContains(t, m.fails("UNSAFE_STORE", "checkpoint"), "If-None-Match")
	wantContains(t, m.fails("STORE_ERROR", "doctor"), w.store)
	m.fails("NOT_FOUND", "log")

	proxy.Reset(nil)
	other := m.wantRoundTrip()
	other.sh("cairn doctor; echo 2 >f")
	proxy.Reset(careless)
	other.fails("UNSAFE_STORE", "checkpoint")
	wantEqual(t, "checkpoints", len(m.log()), 1)
}

func TestMissingBucketIsNoNewWorkspace(t *testing.T) {
	t.Parallel()
	w, _ := newS3World(t)
	w.store = "s3://no-such-bucket/agents"
	m := w.machine("echo 1 >f")
	for _, command := range []string{"restore", "checkpoint", "log", "workspaces"} {
		wantContains(t, m.fails("STORE_ERROR", command), "no-such-bucket")
	}
}
