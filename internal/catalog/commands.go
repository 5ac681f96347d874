package catalog

import (
	"context"
	"time"
)

// A command waits here for the pod that made a claim. It is sent once, and the pod must then
// take it: a connection can stay open to a pod that is paused or dead. Exactly one of Take and
// Withdraw gets it, so it is carried out by the pod or by the server, and never by both.
//
// The column `taken` is 0 while it waits, 1 once it is sent, and 2 once it is taken.

// staleAfter is when a command that nobody took is no longer carried out: its sender has died.
const staleAfter = 30 * time.Second

// Offer leaves a command for a pod, and returns its id.
func (c *Catalog) Offer(ctx context.Context, workspace string, claim uint64, command []byte) (id string, err error) {
	id = newID()
	if _, err = c.exec(ctx, `DELETE FROM commands WHERE workspace = $1 AND created_at < $2`, workspace, millis(time.Now().Add(-time.Hour))); err == nil {
		_, err = c.exec(ctx, `INSERT INTO commands (id, workspace, claim, created_at, command) VALUES ($1, $2, $3, $4, $5)`, id, workspace, int64(claim), millis(time.Now()), string(command))
	}
	return id, err
}

// Send returns the oldest command that waits for a pod. The id is empty if there is none.
func (c *Catalog) Send(ctx context.Context, workspace string, claim uint64) (id string, command []byte, err error) {
	taken, err := query(ctx, c, func(row *[2]string) []any { return []any{&row[0], &row[1]} },
		`UPDATE commands SET taken = 1 WHERE taken = 0 AND id = (SELECT MIN(id) FROM commands WHERE workspace = $1 AND claim = $2 AND taken = 0 AND created_at > $3) RETURNING id, command`,
		workspace, int64(claim), millis(time.Now().Add(-staleAfter)))
	if len(taken) == 0 {
		return "", nil, err
	}
	return taken[0][0], []byte(taken[0][1]), err
}

// Take reports whether the pod may carry out a command that it was sent. It is safe to repeat.
func (c *Catalog) Take(ctx context.Context, workspace, id string) (bool, error) {
	return c.exec(ctx, `UPDATE commands SET taken = 2 WHERE workspace = $1 AND id = $2 AND taken > 0 AND created_at > $3`, workspace, text(id), millis(time.Now().Add(-staleAfter)))
}

// Withdraw takes a command back, unless a pod has taken it.
func (c *Catalog) Withdraw(ctx context.Context, id string) (bool, error) {
	return c.exec(ctx, `DELETE FROM commands WHERE id = $1 AND taken < 2`, id)
}

// Answer records what came of a command.
func (c *Catalog) Answer(ctx context.Context, workspace, id string, outcome []byte) error {
	_, err := c.exec(ctx, `UPDATE commands SET outcome = $3 WHERE workspace = $1 AND id = $2 AND taken = 2`, workspace, text(id), string(outcome))
	return err
}

// Collect returns a command's outcome and forgets the command, if there is one yet.
func (c *Catalog) Collect(ctx context.Context, id string) ([]byte, error) {
	outcome, err := value[string](ctx, c, `DELETE FROM commands WHERE id = $1 AND outcome <> '' RETURNING outcome`, id)
	return []byte(outcome), err
}
