package catalog

import (
	"context"
	"time"

	"github.com/cairn-workspaces/cairn/internal/access"
)

// Token is a token that the server minted, renewed or revoked. Its text is never stored.
type Token struct {
	ID string `json:"id"`
	// Of one that was made without the server and then revoked, only the id is known.
	Name      string       `json:"name"`
	Scope     access.Scope `json:"scope,omitempty" enum:"read,write,admin"`
	Workspace string       `json:"workspace"`
	IssuedAt  time.Time    `json:"issued_at,omitzero" required:"false"`
	ExpiresAt time.Time    `json:"expires_at,omitzero" required:"false"`
	RevokedAt time.Time    `json:"revoked_at,omitzero" required:"false"`
}

// AddToken records a grant, or its renewal.
func (c *Catalog) AddToken(ctx context.Context, g access.Grant) error {
	_, err := c.exec(ctx, `INSERT INTO tokens (id, name, scope, workspace, issued_at, expires_at) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) DO UPDATE SET expires_at = $6`,
		g.ID, text(g.Name), string(g.Scope), g.Workspace, millis(g.IssuedAt), millis(g.ExpiresAt))
	return err
}

// Revoke ends the token with an id, which may have been made without the server.
func (c *Catalog) Revoke(ctx context.Context, id string) error {
	_, err := c.exec(ctx, `INSERT INTO tokens (id, revoked_at) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET revoked_at = $2 WHERE tokens.revoked_at = 0`, id, millis(time.Now()))
	return err
}

// Revoked reports whether it has been.
func (c *Catalog) Revoked(ctx context.Context, id string) (bool, error) {
	at, err := value[int64](ctx, c, `SELECT revoked_at FROM tokens WHERE id = $1`, text(id))
	return at != 0, err
}

// Tokens returns those of a workspace, or all, by id from a given one on.
func (c *Catalog) Tokens(ctx context.Context, workspace, from string, limit int) ([]Token, error) {
	return query(ctx, c, func(t *Token) []any {
		return []any{&t.ID, &t.Name, &t.Scope, &t.Workspace, moment{&t.IssuedAt}, moment{&t.ExpiresAt}, moment{&t.RevokedAt}}
	}, `SELECT id, name, scope, workspace, issued_at, expires_at, revoked_at FROM tokens WHERE id >= $1 AND ($2 = '' OR workspace = $2) ORDER BY id LIMIT $3`, text(from), text(workspace), limit)
}
