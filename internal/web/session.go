package web

import (
	"cmp"
	"crypto/rand"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

// A session is a cookie with the grant of a token, signed so that the API does not take it.
// So any replica knows it, and revoking the token ends it.
const (
	sessionCookie = "session"
	sessionLife   = 7 * 24 * time.Hour
	inviteLife    = 10 * time.Minute
)

// invite is what a link that works once lets its visitor do.
type invite struct {
	grant access.Grant
	until time.Time
}

// Invite returns the path of a link that signs its first visitor in.
func (s *Studio) Invite(grant access.Grant) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.invites, func(_ string, i invite) bool { return time.Now().After(i.until) })
	code := rand.Text()
	s.invites[code] = invite{grant, time.Now().Add(inviteLife)}
	return "/enter?code=" + code
}

func (v *visit) enter() error {
	v.mu.Lock()
	i := v.invites[v.param("code")]
	delete(v.invites, v.param("code"))
	v.mu.Unlock()
	if time.Now().After(i.until) {
		return v.redirect("/?link=spent") // which says so, unless the browser is signed in already
	}
	return v.admit(i.grant, "/")
}

type signInPage struct {
	Next, Problem string
	// ByLink is set if there are no tokens, and Shown once a new link has been shown.
	ByLink, Shown bool
}

func (v *visit) askToSignIn(page signInPage) error {
	if v.r.Method == http.MethodGet {
		page.Next = v.r.URL.RequestURI()
	}
	if v.param("link") == "spent" {
		page.Next, page.Problem = "/", "that link has been used, or is over ten minutes old"
	}
	v.who, page.ByLink = access.Grant{}, v.ShowLink != nil
	return v.showAs(http.StatusUnauthorized, "sign-in", "Sign in", page)
}

func (v *visit) signIn() error {
	if v.ShowLink != nil {
		if err := v.count("links"); err != nil {
			return err
		}
		v.ShowLink()
		return v.askToSignIn(signInPage{Shown: true})
	}
	next := v.param("next")
	if !strings.HasPrefix(next, "/w/") && !strings.HasPrefix(next, "/?") || strings.ContainsAny(next, `\`) { // so never another site
		next = "/"
	}
	grant, err := v.fleet.Authenticate(v.ctx, cmp.Or(strings.TrimSpace(v.r.PostForm.Get("token")), "none"))
	if errors.Is(err, httpapi.ErrUnauthorized) {
		return v.askToSignIn(signInPage{Next: next, Problem: err.Error()})
	} else if err != nil {
		return err
	}
	return v.admit(grant, next)
}

func (v *visit) admit(grant access.Grant, next string) error {
	if latest := time.Now().Add(sessionLife); grant.ExpiresAt.After(latest) {
		grant.ExpiresAt = latest
	}
	v.setCookie(sessionCookie, v.sessions.Sign(grant), time.Until(grant.ExpiresAt))
	return v.redirect(next)
}

func (v *visit) signOut() error {
	v.setCookie(sessionCookie, "", -time.Second)
	return v.redirect("/")
}

func (v *visit) count(id string) error {
	if !v.allow(id) {
		return httpapi.Failf(httpapi.ErrRateLimited, "this token has made too many requests; wait a second")
	}
	return nil
}

func signedIn(serve handler) handler {
	return func(v *visit) error {
		who, err := v.sessions.Verify(v.cookie(v.cookieName(sessionCookie)))
		if err == nil {
			err = v.count(who.ID)
		}
		if err == nil {
			err = v.fleet.Recheck(v.ctx, who)
		}
		if err != nil {
			return err
		}
		v.who = who
		if names := v.shown(); v.at != "" && v.fleet.Local != nil && !slices.Contains(names, string(v.at)) {
			v.at = ""
			return httpapi.Failf(cairn.ErrNotFound, "`cairn ui` shows only its directory's workspace; `cairn serve` shows them all")
		}
		return serve(v)
	}
}

// shown returns the only workspaces that there are pages of, if there is a local directory.
func (s *Studio) shown() []string {
	if s.fleet.Local == nil {
		return nil
	}
	own := s.fleet.Local.Location().Workspace
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]string{own}, s.forks...)
}

func (v *visit) address() string { return cmp.Or(v.PublicURL, httpapi.Origin(v.r)) }

func (v *visit) isSecure() bool { return strings.HasPrefix(v.address(), "https:") }

// cookieName has the port in it, since a host's cookies are shared by all its ports.
func (v *visit) cookieName(kind string) string {
	name := "cairn-" + kind
	if _, port, err := net.SplitHostPort(v.r.Host); err == nil {
		name += "-" + port
	}
	if v.isSecure() {
		return "__Host-" + name
	}
	return name
}

func (v *visit) cookie(name string) string {
	if cookie, err := v.r.Cookie(name); err == nil {
		return cookie.Value
	}
	return ""
}

func (v *visit) setCookie(kind, value string, life time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: v.cookieName(kind), Value: value, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, Secure: v.isSecure(), SameSite: http.SameSiteLaxMode,
	})
}
