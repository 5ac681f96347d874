// Package catalog is the server's database: SQLite for one replica, and PostgreSQL for
// several, through one set of queries.
//
// What it says of a workspace's history is a copy, which is filled in again from the
// store. Labels, revocations, the audit log and the fleet's settings are only here.
package catalog

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

//go:embed migrations/*.sql
var migrations embed.FS

// connections is what one replica takes of PostgreSQL's, beside the one that listens.
const connections = 16

// patience bounds a statement, so that a database that has gone silent is one that has failed.
const patience = 10 * time.Second

// Catalog is safe for concurrent use.
type Catalog struct {
	db *sql.DB
	bus
}

// IsShared reports whether an address is that of a database which several replicas can use.
func IsShared(address string) bool {
	return strings.HasPrefix(address, "postgres://") || strings.HasPrefix(address, "postgresql://")
}

// Open opens the database at a postgres:// address or in a file, and migrates it.
func Open(ctx context.Context, address string) (_ *Catalog, err error) {
	c := new(Catalog)
	dialect, options := goose.DialectSQLite3, []goose.ProviderOption(nil)
	if IsShared(address) {
		locker, _ := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 300)) // these are valid
		dialect, options = goose.DialectPostgres, append(options, goose.WithSessionLocker(locker))
		if c.db, err = sql.Open("pgx", address); err == nil {
			c.db.SetMaxOpenConns(connections)
			c.db.SetMaxIdleConns(connections)
		}
	} else if c.db, err = openFile(address); err == nil {
		c.db.SetMaxOpenConns(1) // it has one writer anyway, and waiting here is fair
	}
	if err != nil {
		return nil, fmt.Errorf("open the database: %w", err)
	}
	scripts, _ := fs.Sub(migrations, "migrations")
	provider, err := goose.NewProvider(dialect, c.db, scripts, options...)
	if err == nil {
		err = migrate(ctx, provider)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the database: %w", err), c.db.Close())
	}
	if IsShared(address) {
		c.share(address, c.db)
	}
	return c, nil
}

func openFile(path string) (*sql.DB, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	_ = file.Close()
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path}).String()+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate")
}

func migrate(ctx context.Context, provider *goose.Provider) (err error) {
	// Replicas that start together race to make the table of versions, before any lock.
	for range 3 {
		if _, err = provider.Up(ctx); err == nil {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	if err != nil {
		return err
	}
	has, knows, err := provider.GetVersions(ctx)
	if err == nil && has > knows {
		err = fmt.Errorf("%w: its schema is version %d, and this Cairn knows %d", wire.ErrNewer, has, knows)
	}
	return err
}

// Close closes the database.
func (c *Catalog) Close() error {
	c.stopSharing()
	return c.db.Close()
}

// Ping reports whether the database answers.
func (c *Catalog) Ping(ctx context.Context) error { return c.db.PingContext(ctx) }

// ErrUnavailable wraps every failure of the database.
var ErrUnavailable = errors.New("the database failed")

func failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// exec runs a statement, and reports whether it changed a row.
func (c *Catalog) exec(ctx context.Context, statement string, args ...any) (changed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	result, err := c.db.ExecContext(ctx, statement, args...)
	if err != nil {
		return false, failed(err)
	}
	rows, err := result.RowsAffected()
	return rows > 0, failed(err)
}

// query returns the rows of a query, each read into the fields that scan names.
func query[T any](ctx context.Context, c *Catalog, fields func(*T) []any, statement string, args ...any) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	rows, err := c.db.QueryContext(ctx, statement, args...)
	if err != nil {
		return nil, failed(err)
	}
	defer rows.Close()
	all := []T{}
	for rows.Next() {
		var row T
		if err := rows.Scan(fields(&row)...); err != nil {
			return nil, failed(err)
		}
		all = append(all, row)
	}
	return all, failed(rows.Err())
}

// value returns the one column of a query's first row, or else the zero value.
func value[T any](ctx context.Context, c *Catalog, statement string, args ...any) (first T, err error) {
	all, err := query(ctx, c, func(v *T) []any { return []any{v} }, statement, args...)
	if len(all) > 0 {
		first = all[0]
	}
	return first, err
}

func (c *Catalog) transact(ctx context.Context, do func(*sql.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return failed(err)
	}
	if err := do(tx); err != nil {
		_ = tx.Rollback()
		return failed(err)
	}
	return failed(tx.Commit())
}

// millis keeps to the times that JSON can hold, as a sandbox may give any. The zero time is 0.
func millis(t time.Time) int64 {
	const endOf9999 = 253_402_300_799_999
	return min(max(t.UnixMilli(), 0), endOf9999)
}

// moment reads a column of milliseconds into a time.
type moment struct{ *time.Time }

func (m moment) Scan(column any) error {
	if ms, _ := column.(int64); ms != 0 {
		*m.Time = time.UnixMilli(ms).UTC()
	}
	return nil
}

func number(set bool) int {
	if set {
		return 1
	}
	return 0
}

// text makes any string one that both databases take.
func text(s string) string {
	const longest = 2000
	return strings.ReplaceAll(strings.ToValidUTF8(s[:min(len(s), longest)], "\uFFFD"), "\x00", "\uFFFD")
}

// newID returns an id that sorts by time.
func newID() string { return fmt.Sprintf("%016x%.16s", time.Now().UnixNano(), wire.NewID()) }

// Setting returns one of the fleet's settings, or "".
func (c *Catalog) Setting(ctx context.Context, name string) (string, error) {
	return value[string](ctx, c, `SELECT value FROM settings WHERE name = $1`, name)
}

// SetSetting sets it.
func (c *Catalog) SetSetting(ctx context.Context, name, value string) error {
	_, err := c.exec(ctx, `INSERT INTO settings (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2`, name, value)
	return err
}
