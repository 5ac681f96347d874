package server

import (
	"cmp"
	"context"
	"time"

	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/catalog"
	"github.com/cairn-workspaces/cairn/internal/fleet"
)

// NewToken says what a token is to allow.
type NewToken struct {
	Scope     access.Scope `json:"scope" enum:"read,write,admin"`
	Workspace string       `json:"workspace,omitempty" minLength:"1" doc:"The default is all of them."`
	Name      string       `json:"name,omitempty" doc:"For the audit log, and the author of what it does."`
	Seconds   int          `json:"expires_in,omitempty" minimum:"1" maximum:"31622400" doc:"In seconds. The default is 30 days."`
}

// TokenPage is a page of the tokens that this server has minted, renewed or revoked.
type TokenPage struct {
	Tokens []catalog.Token `json:"tokens"`
	Next
}

// Revoked is a token that has ended.
type Revoked struct {
	ID string `json:"id"`
}

func (s *Server) routeTokens() {
	route(s, operation("createToken", "POST /api/tokens", "Mint a token"), func(ctx context.Context, in *struct{ Body NewToken }) (fleet.Minted, error) {
		return s.fleet.Mint(ctx, caller(ctx), in.Body.Name, in.Body.Scope, in.Body.Workspace, cmp.Or(time.Duration(in.Body.Seconds)*time.Second, access.DefaultLife))
	})
	route(s, operation("listTokens", "GET /api/tokens", "List tokens"), func(ctx context.Context, in *adminPage) (page TokenPage, err error) {
		if err = caller(ctx).Need(access.Admin, in.Workspace); err == nil {
			page.Tokens, err = s.fleet.Catalog.Tokens(ctx, in.Workspace, in.Cursor, in.Limit+1)
		}
		page.Tokens, page.Next = cut(page.Tokens, in.Limit, func(t catalog.Token) string { return t.ID })
		return page, err
	})
	route(s, operation("getOwnToken", "GET /api/tokens/self", "Get what the caller's token allows"), func(ctx context.Context, _ *struct{}) (access.Grant, error) {
		return caller(ctx), nil
	})
	route(s, operation("renewToken", "POST /api/tokens/renew", "Renew the caller's token, if it is a write token for one workspace"), func(ctx context.Context, _ *struct{}) (fleet.Minted, error) {
		return s.fleet.Renew(ctx, caller(ctx))
	})
	route(s, operation("revokeToken", "DELETE /api/tokens/{id}", "Revoke a token and its renewals"), func(ctx context.Context, in *struct {
		ID string `path:"id"`
	},
	) (Revoked, error) {
		return Revoked{in.ID}, s.fleet.Revoke(ctx, caller(ctx), in.ID)
	})
}
