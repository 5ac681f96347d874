package web

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/fleet"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

// The actions that are no command.
const (
	doFork     cairn.Action = "fork"
	doDownload cairn.Action = "download"
)

// mostListed is how many paths a preview names.
const mostListed = 200

// actionPage is the form of an action, with what it would change.
type actionPage struct {
	cairn.Command
	// Self is the form's address, which holds what the action concerns.
	Self   string
	Target cairn.Checkpoint
	// Head is the checkpoint that the preview starts from.
	Head      uint64
	WithState bool
	Via       fleet.Via
	Preview   *cairn.ChangeResult
	Listed    []previewed
	Unlisted  int
	Problem   *cairn.Error
}

// previewed is a path that would change, with the page of its lines if they are known.
type previewed struct {
	cairn.Change
	Lines string
}

// Verb is what the form's button says.
func (p actionPage) Verb() string {
	switch p.Action {
	case cairn.DoRollback:
		return "Roll back"
	case cairn.DoCheckpoint:
		return "Save"
	}
	return strings.ToUpper(string(p.Action[:1])) + string(p.Action[1:])
}

// Blocked reports whether the preview shows that the action would fail, or do nothing.
func (p actionPage) Blocked() bool {
	switch preview := p.Preview; {
	case preview == nil:
		return isMove(p.Action)
	case len(preview.Conflicts) > 0:
		return p.Action == cairn.DoRollback || p.Prefer != "" // otherwise the form asks which side to prefer
	default:
		return p.Action != cairn.DoMerge && len(preview.Source)+preview.Deps+preview.State == 0
	}
}

func isMove(action cairn.Action) bool {
	return action == cairn.DoRollback || action == cairn.DoRevert || action == cairn.DoMerge
}

// command reads a form.
func (v *visit) command() (cairn.Command, error) {
	c := cairn.Command{
		Action: cairn.Action(v.r.PathValue("action")), Ref: v.param("ref"), Name: strings.TrimSpace(v.param("name")), Message: v.param("message"),
		With: v.classes(), Expect: v.param("expect"), Prefer: cairn.Side(v.param("prefer")),
	}
	for _, path := range v.r.Form["path"] {
		c.Paths = append(c.Paths, cairn.Path(path))
	}
	switch c.Action {
	case cairn.DoDrop:
		return c, v.who.Need(access.Admin, string(v.at))
	case doFork:
		return c, v.who.Need(access.Write, access.All)
	case cairn.DoCheckpoint, cairn.DoRollback, cairn.DoRevert, cairn.DoMerge, cairn.DoName, cairn.DoPublish, doDownload:
		return c, v.who.Need(access.Write, string(v.at))
	}
	return c, httpapi.Failf(cairn.ErrNotFound, "there is no such action")
}

func (v *visit) preview(p *fleet.Project) error {
	c, err := v.command()
	if err != nil {
		return err
	}
	return v.showAction(p, c, nil)
}

// showAction shows a form, with the reason that it was just refused, if it was.
func (v *visit) showAction(p *fleet.Project, c cairn.Command, refusal *cairn.Error) error {
	target, err := p.Describe(v.ctx, p.Ref(v.ctx, cmp.Or(c.Ref, mainBranch)))
	if err != nil {
		return err
	}
	page := actionPage{
		Command: c, Self: withQuery(v.r.URL.RequestURI(), "with", "", "prefer", ""), Target: p.Shown(*target), Head: p.Summary.Head.Number,
		WithState: slices.Contains(c.With, cairn.State), Problem: refusal,
	}
	if c.Action == cairn.DoPublish && c.Name == "" {
		if page.Name = p.Name(); len(p.Summary.Published) > 0 {
			page.Name = subdomain(p.Summary.Published[0].Name)
		}
	}
	if isMove(c.Action) {
		v.addPreview(&page, c)
	}
	status := http.StatusOK
	if refusal != nil {
		status = httpapi.Status(refusal)
	}
	return v.showAs(status, "action", page.Verb(), page)
}

func (v *visit) addPreview(page *actionPage, c cairn.Command) {
	c.DryRun, c.Expect = true, ""
	outcome, via := v.fleet.Do(v.ctx, v.who, string(v.at), c)
	if page.Preview, page.Via = outcome.Change, via; page.Preview == nil {
		page.Problem = cmp.Or(page.Problem, outcome.Error)
		return
	}
	if len(page.Preview.Conflicts) > 0 { // they are listed, which says more
		page.Problem = nil
	}
	var lines string
	switch target := page.Target; c.Action {
	case cairn.DoRollback:
		lines = v.at.Compare(mainBranch, target.Number)
	case cairn.DoRevert:
		lines = v.at.Compare(target.Number, target.Parent)
	default:
		lines = v.at.Compare("", c.Ref)
	}
	changes := page.Preview.Source
	for _, change := range changes[:min(len(changes), mostListed)] {
		page.Listed = append(page.Listed, previewed{change, withQuery(lines, "path", string(change.Path), "view", "unified")})
	}
	page.Unlisted = len(changes) - len(page.Listed)
}

func (v *visit) act(p *fleet.Project) error {
	c, err := v.command()
	if err != nil {
		return err
	}
	if c.Action == doFork {
		return v.fork(p, c)
	}
	outcome, _ := v.fleet.Do(v.ctx, v.who, p.Name(), c)
	switch err := outcome.Err(); {
	case errors.Is(err, cairn.ErrHeadMoved):
		return v.showAction(p, c, httpapi.Failf(cairn.ErrHeadMoved, "a new turn arrived after the preview, so nothing was changed; this is the preview as of now"))
	case err != nil && !tookEffect(outcome):
		return v.showAction(p, c, outcome.Error)
	}
	return v.redirectWith(v.at.Home(), v.noticeOf(c, outcome))
}

// tookEffect reports whether a command that ended in an error has changed the directory all the same.
func tookEffect(o cairn.Outcome) bool {
	code := o.Error.Code
	return (o.Change != nil || o.Checkpoint != nil || o.Tag != nil) && (code == cairn.ErrIncomplete || code == cairn.ErrRescued || code == cairn.ErrNotDurable)
}

func (v *visit) fork(p *fleet.Project, c cairn.Command) error {
	result, err := v.fleet.Fork(v.ctx, v.who, p.Name(), c.Name, cairn.ForkOptions{Ref: c.Ref, With: c.With})
	if err != nil {
		return v.showAction(p, c, v.fleet.Explain(err))
	}
	if v.fleet.Local != nil {
		v.mu.Lock()
		v.forks = append(v.forks, result.Workspace)
		v.mu.Unlock()
	}
	fork := place(result.Workspace)
	return v.redirectWith(fork.Home(), notice{At: fork, Text: fmt.Sprintf("Forked from %s at #%d.", p.Name(), result.From)})
}

func (v *visit) noticeOf(c cairn.Command, o cairn.Outcome) notice {
	n := notice{At: v.at, WithState: slices.Contains(c.With, cairn.State) || c.Action == cairn.DoMerge}
	if o.Error != nil {
		n.Warnings = []string{o.Error.Message}
	}
	switch {
	case o.Change != nil:
		n.Text, n.Warnings = describeMove(c, o.Change), append(n.Warnings, o.Change.Warnings...)
		if o.Change.Created {
			n.Undo = o.Change.Number
		}
	case o.Checkpoint != nil && !o.Checkpoint.Durable:
		n.Text = "Captured the directory."
	case o.Checkpoint != nil && !o.Checkpoint.Created:
		n.Text = fmt.Sprintf("Nothing has changed since #%d.", o.Checkpoint.Number)
	case o.Checkpoint != nil:
		n.Text = fmt.Sprintf("Saved checkpoint #%d.", o.Checkpoint.Number)
	case o.Tag != nil:
		n.Text = fmt.Sprintf("Published #%d as %s.", o.Tag.Checkpoint, o.Tag.Name)
	case c.Action == cairn.DoName:
		n.Text = fmt.Sprintf("Named #%s “%s”.", c.Ref, c.Name)
	case c.Action == cairn.DoDrop:
		n.Text = fmt.Sprintf("Dropped %s. Its checkpoints stay in the history.", c.Ref)
	}
	return n
}

func describeMove(c cairn.Command, result *cairn.ChangeResult) (text string) {
	switch {
	case c.Action == cairn.DoMerge:
		text = "Merged " + c.Ref + "."
	case len(result.Source)+result.Deps+result.State == 0:
		text = "There was nothing to change."
	case c.Action == cairn.DoRevert:
		text = fmt.Sprintf("Reverted #%d.", result.Target)
	case len(c.Paths) > 0:
		text = fmt.Sprintf("Rolled %s back to #%d.", subject(c.Paths[0].String()), result.Target)
	default:
		text = fmt.Sprintf("Rolled back to #%d.", result.Target)
	}
	if result.Safety != 0 {
		text += fmt.Sprintf(" Unsaved work was kept as #%d.", result.Safety)
	}
	return text
}
