// Package access is who may do what: tokens, signed with the server's secret.
package access

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Scope is how much a token allows. Each includes those before it.
type Scope string

// The scopes.
const (
	Read  Scope = "read"  // source and its history
	Write Scope = "write" // private content too, and adding to history
	Admin Scope = "admin" // taking away, settings and tokens
)

var scopes = []Scope{Read, Write, Admin}

// DefaultLife and MaxLife are how long a token lasts.
const (
	DefaultLife = 30 * 24 * time.Hour
	MaxLife     = 366 * 24 * time.Hour
)

// All stands for every workspace.
const All = ""

// Grant is what a token says.
type Grant struct {
	// ID stays the same through renewals, so that revoking it ends them all.
	ID    string `json:"id"`
	Name  string `json:"name"`
	Scope Scope  `json:"scope" enum:"read,write,admin"`
	// Workspace is empty for all.
	Workspace string    `json:"workspace"`
	IssuedAt  time.Time `json:"issued_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

// NewGrant checks what a token is to allow.
func NewGrant(name string, scope Scope, workspace string, life time.Duration) (Grant, error) {
	invalid := func(format string, args ...any) (Grant, error) {
		return Grant{}, &cairn.Error{Code: cairn.ErrInvalid, Message: fmt.Sprintf(format, args...)}
	}
	const longestName = 100
	switch {
	case !slices.Contains(scopes, scope):
		return invalid("the scope %q is not read, write or admin", string(scope))
	case life < time.Second || life > MaxLife:
		return invalid("a token's life of %v is not between a second and %d days", life, MaxLife/(24*time.Hour))
	case len(name) > longestName || !wire.IsPlain(name):
		return invalid("a token's name must be at most %d bytes of printable text", longestName)
	case workspace != All:
		if err := cairn.CheckName(workspace); err != nil {
			return Grant{}, err
		}
	}
	now := time.Now().UTC().Truncate(time.Second)
	return Grant{ID: wire.NewID().String(), Name: name, Scope: scope, Workspace: workspace, IssuedAt: now, ExpiresAt: now.Add(life).Truncate(time.Second)}, nil
}

// Has reports whether the grant has a scope in a workspace or, with All, in every one.
func (g Grant) Has(scope Scope, workspace string) bool {
	return slices.Index(scopes, g.Scope) >= slices.Index(scopes, scope) && (g.Workspace == All || g.Workspace == workspace)
}

// Need is Has with an error, which is the same whether or not the workspace exists.
func (g Grant) Need(scope Scope, workspace string) error {
	if g.Has(scope, workspace) {
		return nil
	}
	where := "all workspaces"
	if workspace != All {
		where = "the workspace that it concerns"
	}
	return &cairn.Error{Code: httpapi.ErrForbidden, Message: fmt.Sprintf(
		"this takes a token with %s scope for %s, and this one has %s scope for %s", scope, where, g.Scope, cmp.Or(g.Workspace, "all"))}
}

// Renewed returns the grant with a fresh life. Only a sandbox's can be renewed: any other
// that leaked would never end.
func (g Grant) Renewed() (Grant, error) {
	if g.Scope != Write || g.Workspace == All {
		return g, &cairn.Error{Code: httpapi.ErrForbidden, Message: "only a write token for one workspace can be renewed; mint another"}
	}
	now := time.Now().UTC().Truncate(time.Second)
	g.IssuedAt, g.ExpiresAt = now, now.Add(g.ExpiresAt.Sub(g.IssuedAt))
	return g, nil
}

// Authority signs tokens with one secret, and also accepts those of the secret before.
type Authority struct {
	keys jwt.VerificationKeySet
	key  []byte
}

// shortestSecret keeps the secret from being guessed from any token.
const shortestSecret = 16

// NewAuthority returns the authority of a secret. Previous may be empty.
func NewAuthority(secret, previous string) (*Authority, error) {
	a := new(Authority)
	for _, text := range []string{previous, secret} {
		if len(text) < shortestSecret && (text != "" || secret == "") {
			return nil, &cairn.Error{Code: cairn.ErrInvalid, Message: fmt.Sprintf("a secret must have at least %d characters; make one with `openssl rand -hex 32`", shortestSecret)}
		}
		if key := sha256.Sum256([]byte("cairn token " + text)); text != "" {
			a.key, a.keys.Keys = key[:], append(a.keys.Keys, key[:])
		}
	}
	return a, nil
}

type claims struct {
	jwt.RegisteredClaims
	Scope     Scope  `json:"scope"`
	Workspace string `json:"workspace,omitempty"`
}

// Sign returns a grant's token.
func (a *Authority) Sign(g Grant) string {
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims{ // it fails only for a key of another type
		RegisteredClaims: jwt.RegisteredClaims{ID: g.ID, Subject: g.Name, IssuedAt: jwt.NewNumericDate(g.IssuedAt), ExpiresAt: jwt.NewNumericDate(g.ExpiresAt)},
		Scope:            g.Scope, Workspace: g.Workspace,
	}).SignedString(a.key)
	return token
}

// Verify returns what a token says, if it is sound and has not ended. It may yet have been revoked.
func (a *Authority) Verify(token string) (Grant, error) {
	var c claims
	_, err := jwt.ParseWithClaims(token, &c, func(*jwt.Token) (any, error) { return a.keys, nil }, jwt.WithValidMethods([]string{"HS256"}), jwt.WithExpirationRequired())
	switch {
	case token == "":
		return Grant{}, Unauthorized("send a token as Bearer, or as the Basic password")
	case errors.Is(err, jwt.ErrTokenExpired):
		return Grant{}, Unauthorized("the token has expired; get a new one")
	case err != nil || c.IssuedAt == nil || !slices.Contains(scopes, c.Scope):
		return Grant{}, Unauthorized("the token is not one of this server's; check that it is whole, and was made with the server's secret")
	}
	return Grant{ID: c.ID, Name: c.Subject, Scope: c.Scope, Workspace: c.Workspace, IssuedAt: c.IssuedAt.UTC(), ExpiresAt: c.ExpiresAt.UTC()}, nil
}

// Unauthorized refuses a request for its token.
func Unauthorized(message string) error {
	return &cairn.Error{Code: httpapi.ErrUnauthorized, Message: message}
}

var anyToken = regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.[\w-]+`)

// Redact takes tokens out of what is to be logged, in case a caller put one in the wrong place.
func Redact(text string) string { return anyToken.ReplaceAllLiteralString(text, "(token)") }

// IDOf returns the id in a token, or the text itself if that is no token.
func IDOf(text string) string {
	var c claims
	if _, _, err := jwt.NewParser().ParseUnverified(text, &c); err == nil {
		return c.ID
	}
	return text
}
