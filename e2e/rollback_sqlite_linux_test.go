package e2e

import (
	"fmt"
	"testing"
)

func TestRollbackReplacesADatabaseWithItsLog(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	// A copy that is taken while the database is open has the log that a crash leaves.
	const crash = `sqlite3 ../live.db 'pragma journal_mode=wal' '%s' '.system cp ../live.db app.db; cp ../live.db-wal app.db-wal; cp ../live.db-shm app.db-shm'`
	m.turns("touch f; sqlite3 ../live.db 'pragma journal_mode=wal' 'create table t(n); insert into t values(1)'; cp ../live.db app.db")
	m.sh(fmt.Sprintf(crash, "insert into t values(2)") + "; test -s app.db-wal")
	const rows = "sqlite3 app.db 'pragma integrity_check; select sum(n) from t'"
	m.change("rollback", "1", "--with", "state")
	m.wantOutput("ls; "+rows, "app.db\nf\nok\n1")
	m.change("rollback", "2", "app.db", "--with", "state")
	m.wantOutput(rows, "ok\n3")
}
