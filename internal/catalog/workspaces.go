package catalog

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn"
)

// Workspace is a workspace's row.
type Workspace struct {
	Name      string            `json:"name"`
	Labels    map[string]string `json:"labels"`
	CreatedAt time.Time         `json:"created_at"`
	// FirstMode is the mode that it was created with, for its first pod.
	FirstMode cairn.Mode `json:"-"`

	Entries         uint64     `json:"-"`
	Checkpoints     uint64     `json:"checkpoints"`
	Mode            cairn.Mode `json:"mode" enum:"git_only,dual_shadow,s3"`
	ModeSince       time.Time  `json:"mode_since,omitzero" required:"false" doc:"When the server first saw this mode."`
	Commit          string     `json:"commit"`
	PublishedCommit string     `json:"published_commit"`
	PublishedTag    string     `json:"published_tag"`
	Rescued         int        `json:"rescued_branches"`
	Size            int64      `json:"size" doc:"The bytes of the last checkpoint's files."`
	SavedAt         time.Time  `json:"saved_at,omitzero" required:"false"`
	Claim           uint64     `json:"-"`

	Degraded       bool      `json:"degraded"`
	Cause          string    `json:"cause,omitempty"`
	Pending        int       `json:"pending" doc:"The captures that wait in the pod's outbox."`
	UndurableSince time.Time `json:"undurable_since,omitzero" required:"false"`
	LastContact    time.Time `json:"last_contact,omitzero" required:"false"`
	Attached       bool      `json:"attached" doc:"A pod is waiting for commands."`
}

// Filter picks workspaces. The zero Filter is all of them.
type Filter struct {
	Names    []string
	Contains string // in the name
	Labels   map[string]string
	Mode     cairn.Mode
	// Only fleet.List goes by these two, as it must ask the store first.
	Degraded, Rescued bool
	After             string
	Limit             int
}

// arguments numbers the placeholders of a statement that is put together.
type arguments []any

func (a *arguments) add(value any) string {
	*a = append(*a, value)
	return fmt.Sprint("$", len(*a))
}

func (a *arguments) list(values []string) string {
	marks := make([]string, len(values))
	for i, value := range values {
		marks[i] = a.add(text(value))
	}
	return "(" + strings.Join(marks, ", ") + ")"
}

// Workspaces returns rows by name.
func (c *Catalog) Workspaces(ctx context.Context, f Filter) ([]Workspace, error) {
	var args arguments
	where := "deleted = 0 AND name > " + args.add(text(f.After))
	if len(f.Names) > 0 {
		where += " AND name IN " + args.list(f.Names)
	}
	if f.Contains != "" {
		where += " AND name <> replace(name, " + args.add(text(f.Contains)) + ", '')"
	}
	for name, value := range f.Labels {
		where += fmt.Sprintf(" AND name IN (SELECT workspace FROM labels WHERE labels.name = %s AND value = %s)", args.add(text(name)), args.add(text(value)))
	}
	if f.Mode != "" {
		where += " AND mode = " + args.add(text(string(f.Mode)))
	}
	if where += " ORDER BY name"; f.Limit > 0 {
		where += " LIMIT " + args.add(f.Limit)
	}
	type row struct {
		Workspace
		reporter, attached uint64
		attachedUntil      time.Time
	}
	rows, err := query(ctx, c, func(w *row) []any {
		return []any{
			&w.Name, moment{&w.CreatedAt}, &w.FirstMode, &w.Entries, &w.Checkpoints, &w.Mode, moment{&w.ModeSince}, &w.Commit, &w.PublishedCommit, &w.PublishedTag, &w.Rescued,
			&w.Size, moment{&w.SavedAt}, &w.Claim, &w.reporter, &w.Degraded, &w.Cause, &w.Pending, moment{&w.UndurableSince}, moment{&w.LastContact}, &w.attached, moment{&w.attachedUntil},
		}
	}, `SELECT name, created_at, first_mode, entries, checkpoints, mode, mode_since, head_commit, published_commit, published_tag, rescued,
		size, saved_at, claim, reporter, degraded, cause, pending, undurable_since, last_contact, attached, attached_until FROM workspaces WHERE `+where, args...)
	workspaces := make([]Workspace, len(rows))
	for i, w := range rows {
		w.Attached, w.Labels = w.attached == w.Claim && time.Now().Before(w.attachedUntil), map[string]string{}
		if w.reporter != w.Claim { // a pod's word counts while its claim is the newest
			w.Degraded, w.Cause, w.Pending, w.UndurableSince = false, "", 0, time.Time{}
		}
		workspaces[i] = w.Workspace
	}
	if err != nil {
		return nil, err
	}
	return workspaces, c.addLabels(ctx, workspaces)
}

func (c *Catalog) addLabels(ctx context.Context, workspaces []Workspace) error {
	for batch := range slices.Chunk(workspaces, 500) {
		byName, names := map[string]map[string]string{}, []string{}
		for _, w := range batch {
			byName[w.Name], names = w.Labels, append(names, w.Name)
		}
		var args arguments
		statement := `SELECT workspace, name, value FROM labels WHERE workspace IN ` + args.list(names)
		labels, err := query(ctx, c, func(l *[3]string) []any { return []any{&l[0], &l[1], &l[2]} }, statement, args...)
		if err != nil {
			return err
		}
		for _, label := range labels {
			byName[label[0]][label[1]] = label[2]
		}
	}
	return nil
}

// Names returns those of some names that have rows or, given none, all that have.
func (c *Catalog) Names(ctx context.Context, among []string) ([]string, error) {
	var args arguments
	statement := `SELECT name FROM workspaces`
	if len(among) > 0 {
		statement += " WHERE name IN " + args.list(among)
	}
	return query(ctx, c, func(name *string) []any { return []any{name} }, statement, args...)
}

// SetFirstMode sets the mode of a workspace that has no history yet.
func (c *Catalog) SetFirstMode(ctx context.Context, name string, mode cairn.Mode) error {
	_, err := c.exec(ctx, `UPDATE workspaces SET first_mode = $2, mode = $2 WHERE name = $1 AND entries = 0`, name, string(mode))
	return err
}

// Add makes a row, and reports whether it is new.
func (c *Catalog) Add(ctx context.Context, name string, firstMode cairn.Mode) (bool, error) {
	return c.exec(ctx, `INSERT INTO workspaces (name, created_at, first_mode, mode) VALUES ($1, $2, $3, $3) ON CONFLICT DO NOTHING`, name, millis(time.Now()), string(firstMode))
}

// Label sets a workspace's labels, and removes those whose value is empty.
func (c *Catalog) Label(ctx context.Context, workspace string, labels map[string]string) error {
	return c.transact(ctx, func(tx *sql.Tx) (err error) {
		for name, value := range labels {
			if value == "" {
				_, err = tx.ExecContext(ctx, `DELETE FROM labels WHERE workspace = $1 AND name = $2`, workspace, name)
			} else {
				_, err = tx.ExecContext(ctx, `INSERT INTO labels (workspace, name, value) VALUES ($1, $2, $3) ON CONFLICT (workspace, name) DO UPDATE SET value = $3`, workspace, name, value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Update copies a workspace's summary, unless the row has a newer one. All of its
// checkpoints must have their rows. It plans a collection by a time, as Plan does.
func (c *Catalog) Update(ctx context.Context, s *cairn.Summary, collectBy time.Time) error {
	var published cairn.Tag
	if len(s.Published) > 0 {
		published = s.Published[0]
	}
	size := s.Head.Size
	_, err := c.exec(ctx, `INSERT INTO workspaces (name, created_at, mode_since, entries, checkpoints, mode, head_commit, published_commit, published_tag, rescued, size, saved_at, claim, collect_at)
		VALUES ($1, $2, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
		ON CONFLICT (name) DO UPDATE SET mode_since = CASE WHEN workspaces.mode = $5 AND workspaces.entries > 0 THEN workspaces.mode_since ELSE $2 END,
			entries = $3, checkpoints = $4, mode = $5, head_commit = $6, published_commit = $7, published_tag = $8, rescued = $9, size = $10, saved_at = $11, claim = $12,
			collect_at = CASE WHEN workspaces.collect_at BETWEEN 1 AND $13 THEN workspaces.collect_at ELSE $13 END
		WHERE workspaces.entries < $3 AND workspaces.deleted = 0`,
		s.Workspace, millis(time.Now()), int64(s.Entries), int64(s.Checkpoints), string(s.Mode), s.Head.Commit, published.Commit, text(published.Name), len(s.Rescued),
		size.Source+size.Deps+size.State, millis(s.SavedAt), int64(s.Claim), millis(collectBy))
	return err
}

// Report records what a pod says of itself, if its claim is the newest.
func (c *Catalog) Report(ctx context.Context, workspace string, h cairn.Health) error {
	_, err := c.exec(ctx, `UPDATE workspaces SET reporter = $2, degraded = $3, cause = $4, pending = $5, undurable_since = $6, last_contact = $7 WHERE name = $1 AND claim IN ($2, 0)`,
		workspace, int64(min(h.Claim, math.MaxInt64)), number(h.Degraded), text(h.Cause), h.Pending, millis(h.UndurableSince), millis(time.Now()))
	return err
}

// Attach records until when a pod is taken to be waiting for commands, and reports whether its claim is the newest.
func (c *Catalog) Attach(ctx context.Context, workspace string, claim uint64, until time.Time) (bool, error) {
	return c.exec(ctx, `UPDATE workspaces SET attached = $2, attached_until = $3, last_contact = $4 WHERE name = $1 AND claim = $2`, workspace, int64(claim), millis(until), millis(time.Now()))
}

// Counts are of the rows as they stand.
type Counts struct{ All, Degraded, Rescued int }

// Count counts the workspaces.
func (c *Catalog) Count(ctx context.Context) (Counts, error) {
	rows, err := query(ctx, c, func(n *Counts) []any { return []any{&n.All, &n.Degraded, &n.Rescued} },
		`SELECT COUNT(*), COUNT(CASE WHEN degraded = 1 AND reporter = claim THEN 1 END), COUNT(CASE WHEN rescued > 0 THEN 1 END) FROM workspaces WHERE deleted = 0`)
	if err != nil {
		return Counts{}, err
	}
	return rows[0], nil
}
