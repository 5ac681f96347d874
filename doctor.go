package cairn

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/storecheck"
)

// Check is the outcome of one of [Workspace.Doctor]'s tests.
type Check struct {
	Name    string        `json:"name"`
	OK      bool          `json:"ok"`
	Detail  string        `json:"detail"`
	Elapsed time.Duration `json:"elapsed_ns"`
}

// Doctor tries out everything that Cairn relies on in the store and in its home.
// Above all, it races several writers for one name and expects exactly one winner.
// It cleans up after itself. If a check fails, it returns the checks and an error.
func (w *Workspace) Doctor(ctx context.Context) (checks []Check, err error) {
	defer explain(&err)
	started := time.Now()
	home := Check{Name: "local state", OK: true, Detail: w.options.Home + " can be written and locked"}
	if err := w.home().Check(ctx); err != nil {
		home.OK, home.Detail = false, err.Error()+"; set CAIRN_HOME to a directory that can be written"
	}
	home.Elapsed = time.Since(started)
	checks = append(checks, home)
	for _, check := range storecheck.Run(ctx, w.remote) {
		checks = append(checks, Check(check))
	}
	if w.remote.Linker != nil && !slices.ContainsFunc(checks, func(c Check) bool { return !c.OK && c.Name == "reachable" }) {
		checks = append(checks, checkLinks(ctx, w.remote.Linker))
	}
	if w.options.KeyFile != "" && !slices.ContainsFunc(checks, func(c Check) bool { return !c.OK }) {
		key, err := w.checkKey(ctx)
		if checks = append(checks, key); err != nil {
			return checks, err
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(checks, func(c Check) bool { return !c.OK }); i >= 0 {
		return checks, failf(ErrStore, "%s is not ready for use: %s: %s", w.store, checks[i].Name, checks[i].Detail)
	}
	return checks, nil
}

// checkLinks only informs, since all works without links.
func checkLinks(ctx context.Context, linker store.Linker) Check {
	started, detail := time.Now(), "a server with these credentials can send sandboxes straight to the bucket"
	link, err := linker.Link(ctx, storecheck.Dir+"/link", store.ToRead, time.Minute)
	if lacking := cmp.Or(err, link.Lacking); lacking != nil {
		detail = "a server with these credentials would carry all bytes itself, as it gets no links: " + lacking.Error()
	}
	return Check{Name: "links", OK: true, Detail: detail, Elapsed: time.Since(started)}
}
