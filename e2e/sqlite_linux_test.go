package e2e

import (
	"bufio"
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
)

// session is a sqlite3 process that keeps a database open.
type session func(statements string) (lastLine string, err error)

func (m *machine) openDatabase(journalMode string) session {
	m.t.Helper()
	cmd := m.command(context.Background(), "sqlite3", "-bail", "-cmd", ".timeout 60000", m.path("app.db"))
	input, err := cmd.StdinPipe()
	must(m.t, err)
	output, err := cmd.StdoutPipe()
	must(m.t, err)
	cmd.Stderr = cmd.Stdout
	must(m.t, cmd.Start())
	m.t.Cleanup(func() {
		_ = input.Close()
		must(m.t, cmd.Wait())
	})
	lines := bufio.NewReader(output)
	run := func(statements string) (string, error) {
		fmt.Fprintln(input, statements)
		return lines.ReadString('\n')
	}
	mode, err := run("PRAGMA synchronous=OFF; PRAGMA journal_mode=" + journalMode + "; CREATE TABLE t(body); CREATE INDEX i ON t(body);")
	must(m.t, err)
	wantEqual(m.t, "journal mode", mode, journalMode+"\n")
	return run
}

func TestDatabaseUnderAnInsertLoop(t *testing.T) {
	t.Parallel()
	for _, journalMode := range []string{"wal", "delete", "truncate"} {
		t.Run(journalMode, func(t *testing.T) {
			t.Parallel()
			m := newWorld(t).machine("")
			run := m.openDatabase(journalMode)
			var committed atomic.Int64
			keepDoing(t, func(n int) error {
				reply, err := run("INSERT INTO t VALUES (randomblob(50)); SELECT 'done';")
				if reply != "done\n" {
					return fmt.Errorf("the writer was disturbed: %q, %w", reply, err)
				}
				committed.Store(int64(n))
				return nil
			})
			for range 3 {
				before := committed.Load()
				m.checkpoint()
				other := m.cold()
				other.wantOutput("sqlite3 app.db 'PRAGMA integrity_check'", "ok")
				rows, err := strconv.ParseInt(other.sh("sqlite3 app.db 'SELECT count(*) FROM t'"), 10, 64)
				must(t, err)
				wantAtMost(t, "rows committed before the checkpoint", before, rows)
			}
			m.wantOutput("cairn ls", "")
		})
	}
}

func TestOpenTransactionIsLeftOut(t *testing.T) {
	t.Parallel()
	for _, journalMode := range []string{"wal", "delete"} {
		t.Run(journalMode, func(t *testing.T) {
			t.Parallel()
			m := newWorld(t).machine("")
			// The small cache makes SQLite write pages out before the commit.
			_, err := m.openDatabase(journalMode)(`INSERT INTO t VALUES ('kept'); PRAGMA cache_size=5; BEGIN; DELETE FROM t;` +
				`INSERT INTO t SELECT randomblob(500) FROM generate_series(1, 2000); SELECT 'open';`)
			must(t, err)
			m.checkpoint()
			m.cold().wantOutput("sqlite3 app.db 'PRAGMA integrity_check; SELECT body FROM t'", "ok\nkept")
		})
	}
}
