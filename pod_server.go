package cairn

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/httpstore"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// A pod only ever dials out. Nothing here can fail a save: the server reads the log itself.

const (
	callTimeout = 5 * time.Second
	// waitTimeout is longer than the server keeps a pod waiting for a command.
	waitTimeout = time.Minute
	// reserveEvery is well within the life of the links that temporary credentials sign.
	reserveEvery = 5 * time.Minute
)

func (p *Pod) runServerLoops() {
	if p.w.server == nil {
		return
	}
	p.loops.Go(func() { p.reportLoop(p.background) })
	p.loops.Go(func() { p.commandLoop(p.background) })
	p.loops.Go(func() { p.renewLoop(p.background) })
	if p.w.reserves != nil {
		p.loops.Go(func() { p.reserveLoop(p.background) })
	}
}

func (w *Workspace) call(ctx context.Context, limit time.Duration, method, route string, query url.Values, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return w.server.Call(ctx, method, "/api/internal/projects/"+w.Name()+route, query, in, out)
}

// firstMode asks the server in which mode a new workspace is to start.
func (p *Pod) firstMode(ctx context.Context, w *Workspace) wslog.Mode {
	var settings struct{ Mode wslog.Mode }
	if w.server == nil {
		return ""
	}
	if err := w.call(ctx, callTimeout, http.MethodGet, "/settings", nil, nil, &settings); err != nil || !settings.Mode.Valid() {
		p.log.Warn("the server named no mode for the new workspace, so it has the default")
		return ""
	}
	return settings.Mode
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, until time.Time) bool {
	select {
	case <-time.After(time.Until(until)):
		return true
	case <-ctx.Done():
		return false
	}
}

// persist repeats a step for as long as the pod runs, and pauses after each failure. It logs the first of a run of them.
func (p *Pod) persist(ctx context.Context, failure string, step func() error) {
	for again := (schedule{}); ctx.Err() == nil; {
		err := step()
		if err == nil || ctx.Err() != nil {
			again = schedule{}
			continue
		}
		if again.pause == 0 {
			p.log.Warn(failure, "cause", err.Error())
		}
		again.postpone(p.options.Retry)
		sleep(ctx, again.next)
	}
}

// reportLoop tells the server of each save, and of each change in health.
func (p *Pod) reportLoop(ctx context.Context) {
	var told Health
	news := func(c condition) bool {
		return c.Entries != told.Entries || c.Degraded != told.Degraded || c.Fenced != told.Fenced || c.Pending != told.Pending
	}
	p.persist(ctx, "the server did not take a report", func() error {
		if !p.await(ctx, news) {
			return nil
		}
		health := p.Health()
		err := p.report(ctx, health)
		if err == nil {
			told = health
		}
		return err
	})
}

func (p *Pod) report(ctx context.Context, health Health) error {
	began := time.Now()
	err := p.w.call(ctx, callTimeout, http.MethodPost, "/checkpoints/record", nil, health, nil)
	p.options.Observe(WorkReport, time.Since(began), err)
	return err
}

// commandLoop waits on the server for commands. It waits again at once, so that the pod
// counts as attached while it works.
func (p *Pod) commandLoop(ctx context.Context) {
	p.persist(ctx, "cannot wait on the server for commands", func() error {
		if !p.await(ctx, func(c condition) bool { return !c.Fenced }) {
			return nil
		}
		var next struct {
			ID      string
			Command Command
		}
		err := p.w.call(ctx, waitTimeout, http.MethodGet, "/commands", url.Values{"claim": {strconv.FormatUint(p.state().Claim, 10)}}, nil, &next)
		if err == nil && next.ID != "" {
			p.loops.Go(func() { p.obey(context.WithoutCancel(ctx), next.ID, next.Command) })
		}
		return err
	})
}

// obey carries out a command to its end, also if the pod is stopping.
func (p *Pod) obey(ctx context.Context, id string, command Command) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	defer context.AfterFunc(p.background, func() { time.AfterFunc(p.options.SaveBudget, cancel) })()
	var leave struct{ Taken bool }
	route := "/commands/" + url.PathEscape(id)
	if p.insist(ctx, route+"/take", nil, &leave); !leave.Taken {
		p.log.Info("left a command that came too late", "action", command.Action)
		return
	}
	outcome := p.w.Do(ctx, command)
	p.log.Info("carried out a command of the server's", "action", command.Action, "failed", outcome.Error != nil)
	p.insist(ctx, route, outcome, nil)
}

// insist posts to the server until it gives a definite answer.
func (p *Pod) insist(ctx context.Context, route string, in, out any) {
	for again := (schedule{}); ctx.Err() == nil; sleep(ctx, again.next) {
		if err := p.w.call(ctx, callTimeout, http.MethodPost, route, nil, in, out); !store.Transient(err) && !errors.Is(err, context.DeadlineExceeded) {
			return
		}
		again.postpone(p.options.Retry)
	}
}

func (p *Pod) renewLoop(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	p.persist(ctx, "the token could not be renewed", func() error {
		if !sleep(ctx, time.Now().Add(100*time.Millisecond)) || !sleep(ctx, p.w.server.RenewAt()) {
			return nil
		}
		renewing, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		err := p.w.server.Renew(renewing)
		if refusal, refused := errors.AsType[*httpstore.Refusal](err); refused && refusal.Status == http.StatusForbidden {
			p.log.Warn("the token will expire", "cause", err.Error())
			stop()
		}
		return err
	})
}

// reserveLoop keeps links to the pod's slots fresh.
func (p *Pod) reserveLoop(ctx context.Context) {
	p.persist(ctx, "holds no fresh links for archives", func() error {
		if sleep(ctx, p.state().reserveAt) {
			return p.reserve(ctx)
		}
		return nil
	})
}

func (p *Pod) reserve(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	until, err := p.w.reserves.Reserve(ctx, p.w.Name(), p.ticket)
	if err == nil {
		p.update(func() { p.reservedUntil, p.reserveAt = until, time.Now().Add(max(time.Until(until)/24, reserveEvery)) })
	}
	return err
}

// takeSlots gets the first links, before the pod is ready.
func (p *Pod) takeSlots(ctx context.Context) {
	if p.w.reserves != nil {
		p.ticket = wire.NewID().String()
		p.slots = &workdir.Reserve{Slots: wslog.SlotsOf(p.ticket)}
		_ = p.reserve(ctx) // its loop tries again, and says why
	}
}
