// Package web is Studio: the pages of `cairn serve` and `cairn ui`. It calls package fleet,
// as the API does.
//
// Each view is a whole page with an address of its own, and each action is a form. The
// script only fetches such pages, and shows parts of them in place.
//
// All that a workspace holds is untrusted. It reaches a page as text, through html/template
// or markup.go, and leaves as bytes only through raw.go.
package web

import (
	"net/http"
	"sync"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/fleet"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; " +
		"base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
	maxForm = 1 << 20
)

// Studio is the pages of one fleet. If that has a local directory, they show only its
// workspace and the forks that were made here.
type Studio struct {
	// PublicURL is the address that browsers use, if a proxy hides it.
	PublicURL string
	// ShowLink, if set, shows the owner a new link to sign in with. It takes the place of the form for a token.
	ShowLink func()

	fleet    *fleet.Fleet
	sessions *access.Authority
	origins  http.CrossOriginProtection
	allow    func(id string) bool
	stopping <-chan struct{}

	mu      sync.Mutex
	invites map[string]invite
	forks   []string
}

// New returns the pages of a fleet.
func New(f *fleet.Fleet) *Studio {
	return &Studio{fleet: f, sessions: f.Authority.For("studio session"), invites: map[string]invite{}}
}

// Handler is for a server's Pages.
func (s *Studio) Handler(allow func(id string) bool, stopping <-chan struct{}) http.Handler {
	s.allow, s.stopping = allow, stopping
	_ = s.origins.AddTrustedOrigin(s.PublicURL) // if that is none, requests are held to their own Host
	mux := http.NewServeMux()
	for pattern, serve := range map[string]handler{
		"GET /assets/{name}": serveAsset,
		"GET /favicon.ico":   serveAsset,
		"GET /enter":         (*visit).enter,
		"POST /sign-in":      (*visit).signIn,
		"POST /sign-out":     (*visit).signOut,

		"GET /{$}":    signedIn((*visit).home),
		"POST /start": signedIn((*visit).start),

		"GET /w/{workspace}":                       signedIn((*visit).history),
		"GET /w/{workspace}/find":                  signedIn((*visit).find),
		"GET /w/{workspace}/events":                signedIn((*visit).events),
		"GET /w/{workspace}/checkpoints/{ref}":     inProject((*visit).checkpoint),
		"GET /w/{workspace}/compare":               inProject((*visit).compare),
		"GET /w/{workspace}/unsaved":               inProject((*visit).unsaved),
		"GET /w/{workspace}/files/{ref}/{path...}": inProject((*visit).files),
		"GET /w/{workspace}/raw/{ref}/{path...}":   inProject((*visit).raw),
		"GET /w/{workspace}/archive/{ref}":         inProject((*visit).archive),
		"GET /w/{workspace}/do/{action}":           inProject((*visit).preview),
		"POST /w/{workspace}/do/{action}":          inProject((*visit).act),

		"/": signedIn(func(*visit) error { return httpapi.Failf(cairn.ErrNotFound, "there is no page at this address") }),
	} {
		mux.Handle(pattern, s.handle(serve))
	}
	return mux
}

type handler func(*visit) error

func (s *Studio) handle(serve handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		v := &visit{Studio: s, w: w, r: r, ctx: r.Context(), at: place(r.PathValue("workspace"))}
		var err error
		switch {
		case s.origins.Check(r) != nil:
			err = httpapi.Failf(httpapi.ErrForbidden, "the request came from another site, so nothing was done; use the buttons on these pages")
		case r.ParseForm() != nil:
			err = httpapi.Failf(cairn.ErrInvalid, "the address or the form is malformed, or too large")
		default:
			err = serve(v)
		}
		if err != nil {
			v.fail(err)
		}
	}
}

// inProject opens the workspace that the address names.
func inProject(serve func(*visit, *fleet.Project) error) handler {
	return signedIn(func(v *visit) error {
		p, err := v.open()
		if err != nil {
			return err
		}
		return serve(v, p)
	})
}
