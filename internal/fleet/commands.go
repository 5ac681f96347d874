package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

const (
	// podWait is how long a pod waits in one request, and reattach how long it has to make the next.
	podWait  = 25 * time.Second
	reattach = 2 * time.Second
	// takeWait is how long an attached pod has to take a command, and answerWait to carry it out.
	takeWait   = 3 * time.Second
	answerWait = time.Minute
	// recheck covers a wake that was lost.
	recheck = time.Second
)

var errUnanswered = httpapi.Failf(httpapi.ErrUnavailable, "the pod may have taken the command, and no answer has come; look at the history before trying again")

// Via says where a command was carried out.
type Via string

// The places.
const (
	ViaPod       Via = "pod"
	ViaLog       Via = "log"
	ViaDirectory Via = "directory"
)

func authorOf(who access.Grant) string {
	name := strings.TrimSpace(strings.NewReplacer("<", "", ">", "").Replace(who.Name))
	return cmp.Or(name, "Cairn") + " <cairn@localhost>"
}

func changesTopic(workspace string) string  { return "changes " + workspace }
func commandsTopic(workspace string) string { return "commands " + workspace }

// Do carries out a command: on the workspace's pod if one is attached, and else on the log.
// An outcome with no error is durable.
func (f *Fleet) Do(ctx context.Context, who access.Grant, name string, c cairn.Command) (outcome cairn.Outcome, via Via) {
	scope := access.Write
	if c.Action == cairn.DoDrop {
		scope = access.Admin
	}
	c.Author = cmp.Or(c.Author, authorOf(who))
	p, err := f.open(ctx, who, name, scope)
	if err == nil {
		if c.Action != cairn.DoMerge && c.Action != cairn.DoDrop {
			c.Ref = p.Ref(ctx, c.Ref)
		}
		// Once begun, a change is seen through, whether or not its caller waits.
		outcome, via, err = p.do(context.WithoutCancel(ctx), c)
	}
	if err != nil {
		outcome = cairn.Outcome{Error: f.Explain(err)}
	}
	if !c.DryRun {
		f.Audit(ctx, who, string(c.Action), name, describe(c, outcome, via), outcome.Err())
	}
	return outcome, via
}

func describe(c cairn.Command, outcome cairn.Outcome, via Via) string {
	detail := strings.TrimSpace(c.Ref + " " + c.Name)
	if number := numberOf(outcome); number != 0 {
		detail += fmt.Sprintf(" (checkpoint %d, by way of the %s)", number, via)
	}
	return strings.TrimSpace(detail)
}

func numberOf(o cairn.Outcome) uint64 {
	switch {
	case o.Checkpoint != nil:
		return o.Checkpoint.Number
	case o.Change != nil:
		return o.Change.Number
	case o.Tag != nil:
		return o.Tag.Checkpoint
	}
	return 0
}

func (p *Project) do(ctx context.Context, c cairn.Command) (outcome cairn.Outcome, via Via, err error) {
	ctx, cancel := context.WithTimeout(ctx, takeWait+answerWait+time.Minute)
	defer cancel()
	f, taken := p.fleet, false
	switch needsDisk := c.Action != cairn.DoDrop && c.Action != cairn.DoName && (c.Ref == "" || c.Action != cairn.DoTag && c.Action != cairn.DoPublish); {
	case f.IsLocal(p.Name()):
		outcome, via, taken = f.Local.Do(ctx, c), ViaDirectory, true
	case needsDisk:
		via = ViaPod
		if outcome, taken, err = p.send(ctx, c); err != nil {
			return outcome, via, err
		}
	}
	if !taken {
		w, _ := f.Store.Workspace(p.Name()) // the name has been checked
		outcome, via = w.Do(ctx, c), ViaLog
	}
	if c.DryRun {
		return outcome, via, nil
	}
	after, err := f.Changed(ctx, p.Who, p.Name(), via == ViaLog && outcome.Error == nil)
	if via != ViaPod { // it has been done, and an error now would have the caller do it again
		return outcome, via, nil
	}
	// A pod's word is checked against the store.
	if err == nil && numberOf(outcome) > after.Summary.Checkpoints {
		err = httpapi.Failf(cairn.ErrNotDurable, "the pod answered with a checkpoint that the store does not have")
	}
	return outcome, via, err
}

// Changed brings the catalog and every listener up to date with a workspace. With tell, its pod is told too.
func (f *Fleet) Changed(ctx context.Context, who access.Grant, name string, tell bool) (*Project, error) {
	p, err := f.open(ctx, who, name, access.Write)
	if err != nil {
		return nil, err
	}
	if f.Wake(ctx, name); tell && p.Summary.Claim != 0 {
		_, err = p.offer(ctx, cairn.Command{Action: cairn.DoSync})
	}
	return p, err
}

// Wake tells every listener that a workspace has changed.
func (f *Fleet) Wake(ctx context.Context, name string) { f.Catalog.Wake(ctx, changesTopic(name)) }

func (p *Project) offer(ctx context.Context, c cairn.Command) (id string, err error) {
	command, err := json.Marshal(c)
	if err == nil {
		id, err = p.fleet.Catalog.Offer(ctx, p.Name(), p.Summary.Claim, command)
	}
	p.fleet.Catalog.Wake(ctx, commandsTopic(p.Name()))
	return id, err
}

// send has the workspace's pod carry out a command, and reports whether one took it.
func (p *Project) send(ctx context.Context, c cairn.Command) (outcome cairn.Outcome, taken bool, err error) {
	if p.Summary.Claim == 0 {
		return outcome, false, nil
	}
	// A pod that was here lately may be on its way from a replica that has died.
	if row, err := p.Row(ctx); err != nil || !row.Attached && time.Since(row.LastContact) > podWait {
		return outcome, false, err
	}
	catalog := p.fleet.Catalog
	answers, cancel := catalog.Subscribe("answers " + p.Name())
	defer cancel()
	id, err := p.offer(ctx, c)
	untaken, overdue := time.After(takeWait), time.After(takeWait+answerWait)
	for err == nil {
		select {
		case <-untaken:
			if withdrawn, err := catalog.Withdraw(ctx, id); err != nil {
				return outcome, true, errUnanswered
			} else if withdrawn {
				return outcome, false, nil
			}
		case <-overdue:
			return outcome, true, errUnanswered
		case <-answers:
		case <-time.After(recheck):
		}
		var answer []byte
		if answer, err = catalog.Collect(ctx, id); len(answer) > 0 {
			err = json.Unmarshal(answer, &outcome)
			return outcome, true, err
		}
	}
	return outcome, true, errUnanswered
}

// Next waits for a command for the pod that made a claim. The id is empty if none came in time.
func (f *Fleet) Next(ctx context.Context, who access.Grant, name string, claim uint64, stopping <-chan struct{}) (id string, c cairn.Command, err error) {
	wakes, cancel := f.Catalog.Subscribe(commandsTopic(name))
	defer cancel()
	if err := cmp.Or(who.Need(access.Write, name), cairn.CheckName(name)); err != nil {
		return "", c, err
	}
	attached, err := f.Catalog.Attach(ctx, name, claim, time.Now().Add(podWait+reattach))
	if err == nil && !attached { // the catalog may not know of its claim yet
		if _, err = f.Open(ctx, who, name); err == nil {
			_, err = f.Catalog.Attach(ctx, name, claim, time.Now().Add(podWait+reattach))
		}
	}
	for timeout := time.After(podWait); err == nil; {
		var command []byte
		if id, command, err = f.Catalog.Send(ctx, name, claim); err != nil {
			break
		} else if id != "" {
			err = json.Unmarshal(command, &c)
			return id, c, err
		}
		select {
		case <-wakes:
		case <-timeout:
			return "", c, err
		case <-stopping:
			return "", c, httpapi.Failf(httpapi.ErrUnavailable, "this replica is stopping")
		case <-ctx.Done():
			_, err = f.Catalog.Attach(context.WithoutCancel(ctx), name, claim, time.Now())
			f.Wake(ctx, name)
			return "", c, errors.Join(err, ctx.Err())
		}
	}
	return "", c, err
}

// Take reports whether a pod may carry out a command that it was sent.
func (f *Fleet) Take(ctx context.Context, who access.Grant, name, id string) (bool, error) {
	if err := cmp.Or(who.Need(access.Write, name), cairn.CheckName(name)); err != nil {
		return false, err
	}
	return f.Catalog.Take(ctx, name, id)
}

// Answer passes on what a pod made of a command.
func (f *Fleet) Answer(ctx context.Context, who access.Grant, name, id string, outcome cairn.Outcome) error {
	if err := cmp.Or(who.Need(access.Write, name), cairn.CheckName(name)); err != nil {
		return err
	}
	answer, err := json.Marshal(outcome)
	if err == nil {
		err = f.Catalog.Answer(ctx, name, id, answer)
	}
	f.Catalog.Wake(ctx, "answers "+name)
	return err
}

// Report takes a pod's report. Its checkpoints are read from the store, not taken on its word.
func (f *Fleet) Report(ctx context.Context, who access.Grant, name string, health cairn.Health) (checkpoints uint64, err error) {
	if err := cmp.Or(who.Need(access.Write, name), cairn.CheckName(name)); err != nil {
		return 0, err
	}
	defer f.Wake(ctx, name)
	if health.Degraded { // the store may be down for the server too, and the pod will not wait for that to show
		if err := f.Catalog.Report(ctx, name, health); err != nil {
			return 0, err
		}
	}
	p, err := f.open(ctx, who, name, access.Write)
	if err != nil {
		return 0, err
	}
	return p.Summary.Checkpoints, f.Catalog.Report(ctx, name, health)
}
