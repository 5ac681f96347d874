package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/catalog"
	"github.com/cairn-workspaces/cairn/internal/fleet"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
	"github.com/cairn-workspaces/cairn/internal/server"
	"github.com/cairn-workspaces/cairn/internal/web"
)

// serving is the settings of `cairn serve`.
type serving struct {
	*app
	server.Config
	logging
	listen, db   string
	collectEvery span
}

func (a *app) serve() *cobra.Command {
	s := &serving{app: a, Config: server.Defaults(), collectEvery: span(day)}
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve the history API, git and the web pages",
		Long: `Serve a store's workspaces: the history API, git clone and push with LFS, the web
pages, and the store itself for sandboxes that hold only a token.

With no settings it listens on loopback, keeps its catalog in SQLite, makes its own
secret, and prints how to sign in. Replicas share --db postgres://… and CAIRN_SECRET.
With --key-file it serves encrypted workspaces, and has every new one encrypted.
Each of its own flags can be set by a variable too: --db by CAIRN_DB, and so on.`,
		Example: `  cairn serve
  CAIRN_SECRET=… cairn serve --listen 0.0.0.0:7373 --store s3://my-bucket/agents --db postgres://cairn@db/cairn`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := cmp.Or(checkGlobals(command), completeFlags(command.LocalNonPersistentFlags()), s.check()); err != nil {
				return err
			}
			return failure(s.run(command.Context()))
		},
	}
	flags := command.Flags()
	flags.StringVar(&s.listen, "listen", "7373", "listen at `[HOST:]PORT`; the host defaults to loopback")
	flags.StringVar(&s.db, "db", "", "the catalog: a postgres:// `URL`, or a SQLite file (default: one under the XDG data home)")
	flags.StringVar(&s.PublicURL, "public-url", "", "the `URL` that clients use, if a proxy hides it")
	flags.StringVar(&s.TLSCert, "tls-cert", "", "serve TLS with the certificates in `FILE`")
	flags.StringVar(&s.TLSKey, "tls-key", "", "the `FILE` with the key for --tls-cert")
	flags.BoolVar(&s.NoLinks, "no-links", false, "pass all bytes through the server, for clients that cannot reach the bucket")
	flags.StringVar(&s.CacheDir, "cache-dir", "", "the `DIR` for the git cache (default: in CAIRN_HOME)")
	flags.Var((*bytesFlag)(&s.CacheBytes), "cache-size", "the bound on the git cache")
	flags.Var((*bytesFlag)(&s.MaxPush), "max-push", "the largest pack that a push may send")
	flags.Var((*bytesFlag)(&s.MaxUpload), "max-upload", "the largest LFS object or archive")
	flags.IntVar(&s.GitProcesses, "git-processes", s.GitProcesses, "serve `N` clones, fetches and pushes at once")
	flags.IntVar(&s.Rate, "rate", s.Rate, "let each token make `N` requests a second")
	flags.Var((*positiveSpan)(&s.StopTimeout), "stop-timeout", "how long requests in flight get after SIGTERM")
	flags.Var(&s.collectEvery, "gc-every", "collect a workspace this long after it has changed; 0 is never")
	s.addLogFlags(flags, "info")
	return command
}

// failure gives any error a code, so that it is not taken for wrong usage.
func failure(err error) error {
	if err == nil {
		return nil
	}
	return cairn.AsError(err)
}

func (s *serving) check() error {
	s.PublicURL = strings.TrimRight(s.PublicURL, "/")
	switch scheme, _, isURL := strings.Cut(s.db, "://"); {
	case isURL && !catalog.IsShared(s.db):
		return usagef("--db starts with %q, and must be a postgres:// URL or the path of a SQLite file", scheme)
	case catalog.IsShared(s.db) && os.Getenv("CAIRN_SECRET") == "":
		return usagef("replicas must share a secret; set CAIRN_SECRET, such as to the output of `openssl rand -hex 32`")
	case s.PublicURL != "" && !strings.HasPrefix(s.PublicURL, "http://") && !strings.HasPrefix(s.PublicURL, "https://"):
		return usagef("--public-url must be of the form https://host")
	case s.TLSCert != "" || s.TLSKey != "":
		if _, err := tls.LoadX509KeyPair(s.TLSCert, s.TLSKey); err != nil {
			return usagef("--tls-cert and --tls-key must name a certificate and its key: %v", err)
		}
	}
	return nil
}

func (s *serving) run(ctx context.Context) error {
	loosenCollector()
	log, err := s.logger(s.errPaint.terminal, "info")
	if err != nil {
		return err
	}
	authority, own, err := authorityOf(true)
	if err != nil {
		return err
	}
	f, err := s.openFleet(ctx, s.db, authority, log, nil)
	if err != nil {
		return err
	}
	defer f.Catalog.Close()
	f.CollectEvery = time.Duration(s.collectEvery)
	s.CacheDir = cmp.Or(s.CacheDir, filepath.Join(f.Store.Home(), "server"))
	studio := web.New(f)
	studio.PublicURL, s.Pages = s.PublicURL, studio.Handler
	api, err := server.New(f, s.Config)
	if err != nil {
		return err
	}
	defer api.Close()
	listener, err := httpapi.Listen(s.listen)
	if err != nil {
		return err
	}
	log.Info("listening", "address", listener.Addr().String(), "store", f.Store.Address())
	if err := s.greet(listener.Addr(), authority, studio, own); err != nil {
		return err
	}
	return api.Serve(ctx, listener)
}

// openFleet opens the store, and a catalog that by default is that store's own.
func (a *app) openFleet(ctx context.Context, db string, authority *access.Authority, log *slog.Logger, local fleet.Directory) (*fleet.Fleet, error) {
	store, err := cairn.OpenStore(ctx, a.options)
	if err != nil {
		return nil, err
	}
	if local == nil {
		store.ServeMixed(func(workspace string) { log.Warn("serving a workspace that is not encrypted", "workspace", workspace) })
	}
	if db == "" {
		dir, err := cairn.DataDir()
		if err != nil {
			return nil, err
		}
		sum := sha256.Sum256([]byte(store.Engine().Remote.Endpoint + " " + store.Address()))
		db = filepath.Join(dir, "server", fmt.Sprintf("catalog-%x.db", sum[:8]))
	}
	c, err := catalog.Open(ctx, db)
	if err != nil {
		return nil, err
	}
	f, err := fleet.New(ctx, store, c, authority, log, local)
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return f, nil
}

// greet says where the server is. It shows a token only to someone who set no secret, since
// the output of one that was deployed goes to a log.
func (s *serving) greet(address net.Addr, authority *access.Authority, studio *web.Studio, ownSecret bool) error {
	greeting := struct {
		URL   string `json:"url"`
		Token string `json:"token,omitempty"`
		Link  string `json:"link,omitempty"`
	}{URL: "http://" + address.String()}
	if s.TLSCert != "" {
		greeting.URL = "https://" + address.String()
	}
	if greeting.URL = cmp.Or(s.PublicURL, greeting.URL); ownSecret {
		grant, _ := access.NewGrant("owner", access.Admin, access.All, 24*time.Hour) // these are valid
		greeting.Token, greeting.Link = authority.Sign(grant), greeting.URL+studio.Invite(grant)
	}
	_ = s.present(greeting, nil, func() {
		if s.printf("Serving at %s\n", s.paint.bold(greeting.URL)); ownSecret {
			s.printf("This link signs you in to Studio, once:\n  %s\n", greeting.Link)
			s.printf("Or use this admin token, which lasts a day; `cairn token create` makes others:\n  %s\n", greeting.Token)
		} else {
			s.printf("Sign in to Studio there with a token from `cairn token create`.\n")
		}
	})
	return s.out.Flush()
}

// authorityOf returns the authority of CAIRN_SECRET or else of this user's own secret, which it makes if asked to.
func authorityOf(create bool) (_ *access.Authority, own bool, _ error) {
	secret := strings.TrimSpace(os.Getenv("CAIRN_SECRET")) // a mounted secret often ends in a newline
	if own = secret == ""; own {
		var err error
		if secret, err = ownSecret(create); err != nil {
			return nil, own, err
		}
	}
	authority, err := access.NewAuthority(secret, strings.TrimSpace(os.Getenv("CAIRN_PREVIOUS_SECRET")))
	return authority, own, err
}

func ownSecret(create bool) (string, error) {
	dir, err := cairn.DataDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "server", "secret")
	if _, err := os.Stat(path); os.IsNotExist(err) {
		if !create {
			return "", usagef("there is no secret to sign with; set CAIRN_SECRET to the server's, or run `cairn serve` here first")
		}
		// Linked into place, so that two servers that start together end up with one.
		made := path + "." + rand.Text()
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(made, []byte(rand.Text()+rand.Text()), 0o600)); err != nil {
			return "", err
		}
		_, _ = os.Link(made, path), os.Remove(made)
	}
	secret, err := os.ReadFile(path)
	return strings.TrimSpace(string(secret)), err
}
