package catalog

import (
	"context"
	"time"
)

// Event is one row of the audit log.
type Event struct {
	ID        string    `json:"id"`
	At        time.Time `json:"at"`
	Token     string    `json:"token" doc:"The id of the token that was used."`
	Actor     string    `json:"actor" doc:"Its name."`
	Action    string    `json:"action"`
	Workspace string    `json:"workspace"`
	Detail    string    `json:"detail"`
	Outcome   string    `json:"outcome" doc:"ok, or the code of the error."`
}

// Record adds an event, with an id and a time of its own.
func (c *Catalog) Record(ctx context.Context, e Event) error {
	_, err := c.exec(ctx, `INSERT INTO audit (id, at, token, actor, action, workspace, detail, outcome) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		newID(), millis(time.Now()), text(e.Token), text(e.Actor), text(e.Action), text(e.Workspace), text(e.Detail), text(e.Outcome))
	return err
}

// Events returns those of a workspace, or all, newest first, from a given id on.
func (c *Catalog) Events(ctx context.Context, workspace, from string, limit int) ([]Event, error) {
	var args arguments
	where := "1 = 1"
	if workspace != "" {
		where += " AND workspace = " + args.add(text(workspace))
	}
	if from != "" {
		where += " AND id <= " + args.add(text(from))
	}
	where += " ORDER BY id DESC LIMIT " + args.add(limit)
	return query(ctx, c, func(e *Event) []any {
		return []any{&e.ID, moment{&e.At}, &e.Token, &e.Actor, &e.Action, &e.Workspace, &e.Detail, &e.Outcome}
	}, `SELECT id, at, token, actor, action, workspace, detail, outcome FROM audit WHERE `+where, args...)
}
