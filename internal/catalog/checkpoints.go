package catalog

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn"
)

// LastCheckpoint returns the number up to which a workspace's checkpoints have rows.
func (c *Catalog) LastCheckpoint(ctx context.Context, workspace string) (uint64, error) {
	return value[uint64](ctx, c, `SELECT COALESCE(MAX(number), 0) FROM checkpoints WHERE workspace = $1`, workspace)
}

// AddCheckpoints gives checkpoints, oldest first, the rows that they lack. The key makes it
// one row each, however often and on however many replicas this is called.
func (c *Catalog) AddCheckpoints(ctx context.Context, workspace string, checkpoints []cairn.Checkpoint) error {
	for batch := range slices.Chunk(checkpoints, 50) {
		var args arguments
		rows := make([]string, len(batch))
		for i, k := range batch {
			var marks []string
			for _, column := range []any{
				workspace, int64(k.Number), k.Commit, text(k.Branch), millis(k.CreatedAt), number(k.Automatic), k.FilesChanged, k.Additions, k.Deletions, k.Size.Source, k.Size.Deps, k.Size.State,
			} {
				marks = append(marks, args.add(column))
			}
			rows[i] = "(" + strings.Join(marks, ", ") + ")"
		}
		_, err := c.exec(ctx, `INSERT INTO checkpoints (workspace, number, commit_id, branch, created_at, automatic, files_changed, additions, deletions, source_bytes, deps_bytes, state_bytes)
			VALUES `+strings.Join(rows, ", ")+` ON CONFLICT DO NOTHING`, args...)
		if err != nil {
			return err
		}
	}
	return nil
}

// ByCommit returns the first checkpoint of each of up to two commits whose id starts with some hex digits.
func (c *Catalog) ByCommit(ctx context.Context, workspace, prefix string) ([]uint64, error) {
	return query(ctx, c, func(n *uint64) []any { return []any{n} },
		`SELECT MIN(number) FROM checkpoints WHERE workspace = $1 AND commit_id >= $2 AND commit_id < $3 GROUP BY commit_id LIMIT 2`, workspace, prefix, prefix+"g")
}

// Period is what happened in a workspace during some time.
type Period struct {
	Start       time.Time  `json:"start"`
	Checkpoints int        `json:"checkpoints"`
	Additions   int        `json:"additions"`
	Deletions   int        `json:"deletions"`
	Size        cairn.Size `json:"size" doc:"The largest of each class."`
}

// Activity sums up the checkpoints since a time, in periods of one length. Those with none are left out.
func (c *Catalog) Activity(ctx context.Context, workspace string, since time.Time, length time.Duration) ([]Period, error) {
	return query(ctx, c, func(p *Period) []any {
		return []any{moment{&p.Start}, &p.Checkpoints, &p.Additions, &p.Deletions, &p.Size.Source, &p.Size.Deps, &p.Size.State}
	}, `SELECT created_at / $3 * $3 AS start, COUNT(*), CAST(SUM(additions) AS BIGINT), CAST(SUM(deletions) AS BIGINT), MAX(source_bytes), MAX(deps_bytes), MAX(state_bytes)
		FROM checkpoints WHERE workspace = $1 AND created_at >= $2 GROUP BY 1 ORDER BY 1`, workspace, millis(since), max(length.Milliseconds(), 1))
}
