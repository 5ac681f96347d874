package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Minted is a token, which is shown only once.
type Minted struct {
	Token string `json:"token"`
	access.Grant
}

// Mint makes a token. Only an admin of all workspaces may, or one that leaked could outlive its revocation unseen.
func (f *Fleet) Mint(ctx context.Context, who access.Grant, name string, scope access.Scope, workspace string, life time.Duration) (_ Minted, err error) {
	var grant access.Grant
	defer func() {
		f.Audit(ctx, who, "mint", workspace, fmt.Sprintf("%s token %s for %q", scope, grant.ID, name), err)
	}()
	if err := who.Need(access.Admin, access.All); err != nil {
		return Minted{}, err
	}
	if grant, err = access.NewGrant(name, scope, workspace, life); err != nil {
		return Minted{}, err
	}
	return f.issue(ctx, grant)
}

func (f *Fleet) issue(ctx context.Context, grant access.Grant) (Minted, error) {
	if err := f.Catalog.AddToken(ctx, grant); err != nil {
		return Minted{}, err
	}
	return Minted{Token: f.Authority.Sign(grant), Grant: grant}, nil
}

// Renew gives a sandbox's token a fresh life, under the present secret.
func (f *Fleet) Renew(ctx context.Context, who access.Grant) (Minted, error) {
	grant, err := who.Renewed()
	if err != nil {
		return Minted{}, err
	}
	return f.issue(ctx, grant)
}

// Revoke ends a token and its renewals, on every replica at once. Any token may end itself.
func (f *Fleet) Revoke(ctx context.Context, who access.Grant, id string) (err error) {
	defer func() { f.Audit(ctx, who, "revoke", "", "token "+access.Redact(id), err) }()
	if err := who.Need(access.Admin, access.All); err != nil && id != who.ID {
		return err
	}
	var parsed wire.ID
	if parsed.UnmarshalText([]byte(id)) != nil {
		return httpapi.Failf(cairn.ErrInvalid, "a token's id is 32 hex digits; it was printed with the token")
	}
	return f.Catalog.Revoke(ctx, parsed.String())
}
