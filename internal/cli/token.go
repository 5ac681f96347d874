package cli

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/fleet"
	"github.com/cairn-workspaces/cairn/internal/server"
	"github.com/cairn-workspaces/cairn/internal/store/httpstore"
)

func (a *app) token() *cobra.Command {
	command := &cobra.Command{
		Use: "token", Short: "Make and revoke a server's tokens", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.createToken(), a.revokeToken())
	return command
}

func (a *app) createToken() *cobra.Command {
	var scope, name string
	life := access.DefaultLife
	command := &cobra.Command{
		Use:   "create --scope read|write|admin",
		Short: "Make a token, with the server's secret",
		Long: `Make a token for one workspace, named by --workspace or CAIRN_WORKSPACE, or else for all.
It is signed with CAIRN_SECRET, or with the secret that ` + "`cairn serve`" + ` made here, and needs
no running server.

  read   source and its history, and git clone
  write  private content too, saving, rolling back and git push
  admin  also modes, policies, keys, dropping branches, gc, purge, delete and,
         for all workspaces, tokens`,
		Example: "  cairn token create --scope write --workspace shop --name shop-pod",
		Args:    arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			grant, err := access.NewGrant(name, access.Scope(scope), cmp.Or(a.options.Workspace, os.Getenv("CAIRN_WORKSPACE")), life)
			if err = cmp.Or(checkGlobals(command), err); err != nil {
				return err
			}
			authority, _, err := authorityOf(false)
			if err != nil {
				return failure(err)
			}
			minted := fleet.Minted{Token: authority.Sign(grant), Grant: grant}
			return a.present(minted, nil, func() {
				if a.printf("%s\n", minted.Token); a.paint.terminal {
					a.say("It has %s scope for %s until %s. Its id is %s", grant.Scope, cmp.Or(grant.Workspace, "all workspaces"), grant.ExpiresAt.Format(time.RFC3339), grant.ID)
				}
			})
		},
	}
	command.Flags().StringVar(&scope, "scope", "", "read, write or admin")
	command.Flags().StringVar(&name, "name", "", "who holds it, for the audit log")
	command.Flags().Var((*positiveSpan)(&life), "expires-in", "how long it lasts, up to 366d")
	_ = command.MarkFlagRequired("scope")
	_ = command.RegisterFlagCompletionFunc("scope", cobra.FixedCompletions([]string{"read", "write", "admin"}, cobra.ShellCompDirectiveNoFileComp))
	return command
}

func (a *app) revokeToken() *cobra.Command {
	command := &cobra.Command{
		Use:   "revoke ID|TOKEN",
		Short: "End a token and its renewals, on every replica",
		Args:  arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			var revoked server.Revoked
			err := a.callServer(command.Context(), http.MethodDelete, "/api/tokens/"+url.PathEscape(access.IDOf(args[0])), nil, &revoked)
			if err != nil {
				return err
			}
			return a.present(revoked, nil, func() { a.printf("Revoked token %s\n", printable(revoked.ID)) })
		},
	}
	a.addServerFlags(command)
	return command
}

func (a *app) addServerFlags(command *cobra.Command) {
	command.Flags().StringVar(&a.options.Server, "server", "", "the server's `URL` (CAIRN_SERVER)")
	command.Flags().StringVar(&a.options.Token, "token", "", "an admin's `TOKEN` for it (CAIRN_TOKEN)")
}

// callServer calls the API of the server that the settings name.
func (a *app) callServer(ctx context.Context, method, path string, in, out any) error {
	address := cmp.Or(a.options.Server, os.Getenv("CAIRN_SERVER"), a.options.Store, os.Getenv("CAIRN_STORE"))
	if !strings.HasPrefix(address, "http://") && !strings.HasPrefix(address, "https://") {
		return usagef("this is done by a server; name it with --server or CAIRN_SERVER, and give an admin's token in CAIRN_TOKEN")
	}
	token := strings.TrimSpace(cmp.Or(a.options.Token, os.Getenv("CAIRN_TOKEN")))
	err := httpstore.NewClient(strings.TrimRight(address, "/"), token).Call(ctx, method, path, nil, in, out)
	if refusal, refused := errors.AsType[*httpstore.Refusal](err); refused && refusal.Code != "" {
		return &cairn.Error{Code: cairn.Code(refusal.Code), Message: refusal.Message}
	}
	return failure(err)
}
