package web

import (
	"errors"
	"net/http"
	"strings"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/catalog"
	"github.com/cairn-workspaces/cairn/internal/fleet"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

const workspacesPerPage = 50

type workspacesPage struct {
	Workspaces         []fleet.Workspace
	Search, Mode, Only string
	Modes              []cairn.Mode
	First, Next        string
	// Stale is set if the store did not answer.
	Stale bool
	// Store is what a directory must save to, in order to show here.
	Store string
}

func (v *visit) home() error {
	if names := v.shown(); len(names) == 1 {
		if names[0] == "" {
			return v.showStart(http.StatusOK, nil)
		}
		return v.redirect(place(names[0]).Home())
	}
	page := workspacesPage{Search: v.param("q"), Mode: v.param("mode"), Only: v.param("only"), Modes: []cairn.Mode{"git_only", "dual_shadow", "s3"}, Store: v.address()}
	filter := catalog.Filter{
		Names: v.shown(), Labels: map[string]string{}, Mode: cairn.Mode(page.Mode), Degraded: page.Only == "degraded", Rescued: page.Only == "rescued",
		After: v.param("after"), Limit: workspacesPerPage,
	}
	for word := range strings.FieldsSeq(page.Search) {
		if name, value, isLabel := strings.Cut(word, "="); isLabel {
			filter.Labels[name] = value
		} else {
			filter.Contains = strings.TrimPrefix(filter.Contains+"-"+strings.ToLower(word), "-")
		}
	}
	workspaces, next, err := v.fleet.List(v.ctx, v.who, filter)
	if err != nil && errors.Is(cairn.AsError(err), cairn.ErrStore) { // which is just when degraded pods must be seen
		page.Stale = true
		workspaces, next, err = v.fleet.LastKnown(v.ctx, v.who, filter)
	}
	if err != nil {
		return err
	}
	if page.Workspaces = workspaces; next != "" {
		page.Next = withQuery(v.r.URL.RequestURI(), "after", next)
	}
	if filter.After != "" {
		page.First = withQuery(v.r.URL.RequestURI(), "after", "")
	}
	return v.show("workspaces", "Workspaces", page)
}

type startPage struct {
	Store   string
	Problem *cairn.Error
}

// showStart is the page of a local directory that has never been saved.
func (v *visit) showStart(status int, problem *cairn.Error) error {
	v.at = ""
	return v.showAs(status, "start", "No checkpoints yet", startPage{v.fleet.Local.Location().Store, problem})
}

// start makes the first checkpoint, which the fleet cannot be asked for: the workspace may have no name yet.
func (v *visit) start() error {
	if v.fleet.Local == nil {
		return httpapi.Failf(cairn.ErrNotFound, "this server has no directory of its own")
	}
	outcome := v.fleet.Local.Do(v.ctx, cairn.Command{Action: cairn.DoCheckpoint, Message: v.param("message")})
	if outcome.Checkpoint == nil || errors.Is(outcome.Err(), cairn.ErrNotDurable) {
		return v.showStart(http.StatusConflict, outcome.Error)
	}
	v.at = place(outcome.Checkpoint.Workspace)
	return v.redirectWith(v.at.Home(), v.noticeOf(cairn.Command{Action: cairn.DoCheckpoint}, outcome))
}
