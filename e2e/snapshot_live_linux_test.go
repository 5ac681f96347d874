package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

// pause rests for 10 to 50 ms.
func pause(n int) { time.Sleep(time.Duration(n%5+1) * 10 * time.Millisecond) }

// keepAppending holds a file open, and adds a line each millisecond until stop is called.
func (m *machine) keepAppending(name string) (stop func()) {
	m.t.Helper()
	file := m.openForWriting(name, os.O_APPEND)
	stopWriting := keepDoing(m.t, func(n int) error {
		time.Sleep(time.Millisecond)
		_, err := fmt.Fprintln(file, n)
		return err
	})
	return func() {
		stopWriting()
		must(m.t, file.Close())
	}
}

func TestSnapshotOfARewriterIsNeverAMix(t *testing.T) {
	t.Parallel()
	const size = 8 << 20
	for _, reopens := range []bool{true, false} {
		t.Run(fmt.Sprint("reopens=", reopens), func(t *testing.T) {
			m := newWorld(t).machine("")
			file := m.openForWriting("data", 0)
			keepDoing(t, func(n int) (err error) {
				content := bytes.Repeat([]byte{byte(n)}, size)
				pause(n)
				if !reopens {
					return writeTo(file)(content, 0)
				}
				_ = file.Close() // only the first is still open
				if file, err = os.OpenFile(m.path("data"), os.O_WRONLY, 0); err != nil {
					return err
				}
				err = writeTo(file)(content[:size/2], 0)
				time.Sleep(5 * time.Millisecond)
				return errors.Join(err, writeTo(file)(content[size/2:], size/2), file.Close())
			})
			for i := range 3 {
				got := m.in(m.snapshot(fmt.Sprint(i), "--timeout", "1m").Path).read("data")
				wantEqual(t, "bytes of one version", bytes.Count(got, got[:1]), size)
			}
		})
	}
}

func TestSnapshotKeepsFilesInStep(t *testing.T) {
	t.Parallel()
	for name, pair := range map[string][2]string{"one directory": {"m/a", "m/z"}, "two": {"a/f", "z/f"}, "the root": {"z/f", "f"}} {
		t.Run(name, func(t *testing.T) {
			m := newWorld(t).machine("mkdir a m z; cd m; seq -f n%g 100 | xargs touch")
			// Bursts outlast a scan, so that scans begin and end inside them.
			keepDoing(t, func(n int) (err error) {
				if n%20 == 0 {
					pause(n / 20)
				}
				for _, path := range pair {
					err = errors.Join(err, os.WriteFile(m.home+"/next", fmt.Append(nil, n), 0o644), os.Rename(m.home+"/next", m.path(path)))
				}
				return err
			})
			for i := range 6 {
				made := m.in(m.snapshot(fmt.Sprint(i), "--timeout", "1m").Path)
				var first, second int
				_, err := fmt.Sscan(string(made.read(pair[0]))+" "+string(made.read(pair[1])), &first, &second)
				if must(t, err); first != second && first != second+1 {
					t.Fatalf("the disk never held %d beside %d", first, second)
				}
			}
		})
	}
}

func TestSnapshotHoldsAMovingPathOnce(t *testing.T) {
	t.Parallel()
	for name, places := range map[string][3]string{ // from, to, and the file to look for
		"file": {"a/d/it", "z/it", "a/d/it"}, "through the root": {"it", "z/it", "it"}, "directory": {"a/d", "z/d", "a/d/it"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newWorld(t).machine("mkdir -p a/d m z; (cd m; seq 100 | xargs touch); touch " + places[2])
			keepDoing(t, func(n int) error {
				if time.Sleep(50 * time.Microsecond); n%31 == 0 {
					pause(n / 31)
				}
				return os.Rename(m.path(places[(n+1)%2]), m.path(places[n%2]))
			})
			for i := range 8 {
				m.in(m.snapshot(fmt.Sprint(i), "--timeout", "1m").Path).wantOutput("find . -name it | wc -l", "1")
			}
		})
	}
}

func TestSnapshotOfRestlessSourceFails(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("mkdir src; touch quiet")
	m.keepAppending("src/restless")
	message := m.snapshotFails(exitFailed, "create", slug, "1", "--timeout", "100ms")
	wantContains(t, message, "src/restless")
	wantEqual(t, "it names a quiet file", strings.Contains(message, "quiet"), false)
	m.wantNoSnapshots()
	m.sh("echo src/restless >.dockerignore")
	m.in(m.snapshot("1", "--timeout", "100ms").Path).wantOutput(allNames, ".dockerignore quiet")
}

func TestSnapshotDoesNotWaitForALog(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo '*.log' >.gitignore")
	m.keepAppending("server.log")
	time.Sleep(100 * time.Millisecond) // a directory that changed within a clock tick is rightly read again
	for _, id := range []string{"1", "2"} {
		before := m.read("server.log")
		made := m.snapshot(id, "--all", "--timeout", "1ns") // any second round would be too late
		wantList(t, "busy", made.Busy, "server.log")
		copied := m.in(made.Path).read("server.log")
		wantEqual(t, "it is the log so far", bytes.HasPrefix(copied, before) && bytes.HasPrefix(m.read("server.log"), copied), true)
	}
}

func TestSnapshotSucceedsWhileIgnoredNamesComeAndGo(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo '*.tmp' >.gitignore; mkdir src; touch src/a")
	keepDoing(t, func(int) error {
		time.Sleep(100 * time.Microsecond)
		return errors.Join(os.WriteFile(m.path("x.tmp"), nil, 0o644), os.Rename(m.path("x.tmp"), m.path("src/x.tmp")), os.Remove(m.path("src/x.tmp")))
	})
	m.in(m.snapshot("1", "--timeout", "1m").Path).wantOutput(allNames, ".gitignore src/a")
	m.in(m.snapshot("2", "--timeout", "1m", "--all").Path).wantOutput("rm -f x.tmp src/x.tmp; "+allNames, ".gitignore src/a")
}

func TestSnapshotGoesByTheRulesThatItHolds(t *testing.T) {
	t.Parallel()
	for change, want := range map[string]string{
		"echo b >.dockerignore":           ".dockerignore a busy",
		"rm .dockerignore":                "a b busy",
		"echo b >Dockerfile.dockerignore": ".dockerignore Dockerfile.dockerignore a busy",
	} {
		m := newWorld(t).machine("touch a b; echo a >.dockerignore")
		p, _ := m.stuckSnapshot("1")
		m.sh(change)
		must(t, p.cmd.Process.Signal(syscall.SIGCONT))
		m.in(answer[snapshot](p, exitDone).Path).wantOutput(allNames, want)
	}
}

func TestSnapshotOfALiveDatabase(t *testing.T) {
	t.Parallel()
	for _, journalMode := range []string{"wal", "delete"} {
		t.Run(journalMode, func(t *testing.T) {
			m := newWorld(t).machine("touch f")
			run := m.openDatabase(journalMode)
			keepDoing(t, func(int) error {
				_, err := run("INSERT INTO t VALUES (randomblob(500)); SELECT 'done';")
				return err
			})
			for _, id := range []string{"1", "2"} {
				m.in(m.snapshot(id, "--with", "state").Path).wantOutput("sqlite3 app.db 'PRAGMA integrity_check; SELECT count(*) > 0 FROM t'", "ok\n1")
			}
			m.in(m.snapshot("source").Path).wantOutput(allNames, "f")
		})
	}
}

func TestSnapshotOfATrackedDatabaseHasItsOwnLog(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("git init -q")
	run := m.openDatabase("wal")
	m.sh("git add app.db")
	keepDoing(t, func(n int) error {
		pause(n)
		_, err := run("PRAGMA wal_checkpoint(TRUNCATE); INSERT INTO t SELECT randomblob(500) FROM generate_series(1, 20);")
		return err
	})
	for i := range 3 {
		m.in(m.snapshot(fmt.Sprint(i), "--timeout", "1m").Path).wantOutput("sqlite3 app.db 'PRAGMA integrity_check'", "ok")
	}
}

func TestSnapshotFindsTheLogOfADatabaseThatWasClosedLastTime(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 'app.db*' >.gitignore; sqlite3 app.db 'PRAGMA journal_mode=wal; CREATE TABLE old(body)'; sleep 0.05")
	m.snapshot("1", "--all")
	_, err := m.openDatabase("wal")("INSERT INTO t VALUES ('new'); SELECT 'done';")
	must(t, err)
	m.in(m.snapshot("2", "--all").Path).wantOutput("sqlite3 app.db 'SELECT body FROM t'", "new")
}

type published struct {
	Tag    string `json:"tag"`
	Commit string `json:"commit"`
}

func TestSnapshotOfATagIsWhatWasPublished(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 0 >f; echo 1 >.env")
	keepDoing(t, func(n int) error {
		pause(n)
		return errors.Join(os.WriteFile(m.home+"/next", fmt.Append(nil, n), 0o644), os.Rename(m.home+"/next", m.path("f")))
	})
	for _, builder := range []*machine{m, m.machine("")} {
		tag := answer[published](m.start("publish", "shop"), exitDone)
		made := builder.snapshot("1", "--ref", tag.Tag)
		wantEqual(t, "commit", made.Commit, tag.Commit)
		m.in(made.Path).wantOutput("ls -A; cat f", "f\n"+m.sh("cairn cat "+tag.Tag+":f"))
	}
	m.releaseSnapshot("1")
	m.snapshotFails(exitFailed, "create", slug, "2", "--ref", "no-such-tag")
	m.wantNoSnapshots()
}

func TestNothingIsPublishedWithoutItsLargeFile(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	m := w.machine("echo 1 >f")
	m.checkpoint()
	m.write("video.mp4", noise(1, 6<<20))
	proxy.Reset(failing("/packs/", s3test.Fault{Status: 403, Code: "AccessDenied"}))
	answer[failure](m.start("publish", "shop"), exitFailed, exitNotDurable)
	proxy.Reset(nil)
	other := w.cold()
	other.wantOutput("ls; cairn --json tag | tr -d ' '", "f\n[]")
	wantEqual(t, "checkpoints", len(other.log()), 1)
	tag := answer[published](m.start("publish", "shop"), exitDone)
	other.in(other.snapshot("1", "--ref", tag.Tag).Path).wantTree(m.tree())
}
