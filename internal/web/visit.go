package web

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/fleet"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

// visit is one request.
type visit struct {
	*Studio
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context
	who access.Grant // zero until it has signed in
	at  place        // empty outside a workspace
	// begun is set once part of an answer has gone.
	begun bool
}

func (v *visit) param(name string) string { return v.r.Form.Get(name) }

// number returns a parameter that is a count, or zero if it is absent.
func (v *visit) number(name string) (uint64, error) {
	n, err := strconv.ParseUint(v.param(name), 10, 31)
	if err != nil && v.param(name) != "" {
		return 0, httpapi.Failf(cairn.ErrInvalid, "%q in the address must be a number", name)
	}
	return n, nil
}

func (v *visit) open() (*fleet.Project, error) { return v.fleet.Open(v.ctx, v.who, string(v.at)) }

func (v *visit) may(scope access.Scope) bool { return v.who.Has(scope, string(v.at)) }

// isLocal reports whether the workspace is that of the directory here.
func (v *visit) isLocal() bool { return v.at != "" && v.fleet.IsLocal(string(v.at)) }

// Write is for answers that are streamed.
func (v *visit) Write(data []byte) (int, error) {
	v.begun = true
	return v.w.Write(data)
}

func (v *visit) redirect(to string) error {
	http.Redirect(v.w, v.r, to, http.StatusSeeOther)
	return nil
}

// frame is what every template is given.
type frame struct {
	Title string
	// Template names the page, and Page is its own values.
	Template string
	Page     any

	At                 place
	Who                access.Grant
	MayWrite, MayAdmin bool
	// Root is the local directory, if there is one, and Here is set if the page is of its workspace.
	Root   cairn.Path
	Here   bool
	Theme  string
	Notice *notice
}

func (v *visit) show(template, title string, page any) error {
	return v.showAs(http.StatusOK, template, title, page)
}

func (v *visit) showAs(status int, template, title string, page any) error {
	f := frame{Title: title, Template: template, Page: page, Who: v.who, Theme: v.cookie("cairn-theme")}
	if v.who.ID != "" {
		f.At, f.MayWrite, f.MayAdmin, f.Here, f.Notice = v.at, v.may(access.Write), v.may(access.Admin), v.isLocal(), v.takeNotice()
		if v.fleet.Local != nil {
			f.Root = cairn.Path(v.fleet.Local.Location().Root)
		}
	}
	var out bytes.Buffer
	if err := templates().ExecuteTemplate(&out, template, f); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = out.WriteTo(v) // the browser has gone
	return nil
}

type errorPage struct {
	Heading string
	*cairn.Error
	// Passing is set if trying again may help.
	Passing bool
}

var headings = map[int]string{
	http.StatusBadRequest:         "That can’t be understood",
	http.StatusForbidden:          "That isn’t allowed",
	http.StatusNotFound:           "Nothing here",
	http.StatusTooManyRequests:    "Too many requests",
	http.StatusServiceUnavailable: "The history can’t be reached",
}

func (v *visit) fail(err error) {
	if v.begun { // it must not pass for whole
		panic(http.ErrAbortHandler)
	}
	failure := v.fleet.Explain(err)
	status := httpapi.Status(failure)
	if status >= http.StatusInternalServerError && v.r.Context().Err() == nil {
		v.fleet.Log.Warn("a page failed", "path", v.r.URL.Path, "token", v.who.ID, "cause", failure.Message)
	}
	v.w.Header().Del("Content-Disposition")
	v.w.Header().Set("Content-Security-Policy", contentPolicy)
	if errors.Is(failure, httpapi.ErrUnauthorized) {
		_ = v.askToSignIn(signInPage{}) // nothing is left to try
		return
	}
	page := errorPage{Heading: "Something went wrong", Error: failure}
	if heading, known := headings[status]; known {
		page.Heading = heading
	}
	page.Passing = v.r.Method == http.MethodGet && status >= http.StatusTooManyRequests
	_ = v.showAs(status, "error", page.Heading, page)
}
