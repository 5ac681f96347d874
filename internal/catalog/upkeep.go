package catalog

import (
	"context"
	"database/sql"
	"time"
)

// Plan has a workspace collected by a time, unless that is planned for earlier.
func (c *Catalog) Plan(ctx context.Context, workspace string, by time.Time) error {
	_, err := c.exec(ctx, `UPDATE workspaces SET collect_at = $2 WHERE name = $1 AND (collect_at = 0 OR collect_at > $2)`, workspace, millis(by))
	return err
}

// TakeDue returns a workspace whose collection is due, if any is, and puts that off until a
// later time. So one replica collects it, and another does if that one dies.
func (c *Catalog) TakeDue(ctx context.Context, until time.Time) (string, error) {
	names, err := query(ctx, c, func(name *string) []any { return []any{name} }, `UPDATE workspaces SET collect_at = $2 WHERE collect_at BETWEEN 1 AND $1 AND name =
		(SELECT name FROM workspaces WHERE collect_at BETWEEN 1 AND $1 ORDER BY collect_at LIMIT 1) RETURNING name`, millis(time.Now()), millis(until))
	if len(names) == 0 {
		return "", err
	}
	return names[0], err
}

// Replan replaces the time that TakeDue set. Zero is never.
func (c *Catalog) Replan(ctx context.Context, workspace string, taken, at time.Time) error {
	_, err := c.exec(ctx, `UPDATE workspaces SET collect_at = $3 WHERE name = $1 AND collect_at = $2`, workspace, millis(taken), millis(at))
	return err
}

// NotePurge drops a workspace's checkpoints if they are from before a purge, which changed their commits.
func (c *Catalog) NotePurge(ctx context.Context, workspace string, purge uint64) error {
	return c.transact(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM checkpoints WHERE workspace = $1 AND NOT EXISTS (SELECT 1 FROM workspaces WHERE name = $1 AND purge >= $2)`, workspace, int64(purge))
		if err == nil {
			_, err = tx.ExecContext(ctx, `UPDATE workspaces SET purge = $2 WHERE name = $1 AND purge < $2`, workspace, int64(purge))
		}
		return err
	})
}

// Erase drops all that is known of a workspace but its name, which stays taken, and the audit log.
func (c *Catalog) Erase(ctx context.Context, workspace string) error {
	return c.transact(ctx, func(tx *sql.Tx) error {
		for _, rows := range []string{"checkpoints WHERE workspace", "labels WHERE workspace", "commands WHERE workspace", "workspaces WHERE name"} {
			if _, err := tx.ExecContext(ctx, `DELETE FROM `+rows+` = $1`, workspace); err != nil {
				return err
			}
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO workspaces (name, created_at, deleted) VALUES ($1, $2, 1) ON CONFLICT (name) DO UPDATE SET deleted = 1`, workspace, millis(time.Now()))
		return err
	})
}
