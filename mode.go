package cairn

import (
	"cmp"
	"context"

	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Mode says where a workspace's saves go.
type Mode string

// The modes.
const (
	// GitOnly saves to the log. A pod writes an archive while degraded, and as it stops.
	GitOnly Mode = "git_only"
	// DualShadow writes an archive of each checkpoint too, and a cold start reads that.
	DualShadow Mode = "dual_shadow"
	// S3 saves to archives alone. The log only names them.
	S3 Mode = "s3"
)

func (m Mode) check(setting string) error {
	if !wslog.Mode(m).Valid() {
		return failf(ErrInvalid, "%s is %q, which is not a mode; use git_only, dual_shadow or s3", setting, string(m))
	}
	return nil
}

// ModeResult is a workspace's mode.
type ModeResult struct {
	Workspace string `json:"workspace"`
	// Mode is the one that is stored, and that the next start takes unless it is overridden.
	Mode Mode `json:"mode"`
	// Effective is the one that saves from here use now: a running pod's, or an override.
	Effective Mode `json:"effective"`
	Changed   bool `json:"changed"`
}

// Mode returns the workspace's mode.
func (w *Workspace) Mode(ctx context.Context) (result *ModeResult, err error) {
	defer explain(&err)
	err = w.readRows(ctx, func(dir *workdir.Dir) error {
		latest, err := dir.Latest(ctx)
		if err == nil {
			result = w.modeResult(latest.Settings.Mode)
		}
		return err
	})
	return result, err
}

func (w *Workspace) modeResult(stored wslog.Mode) *ModeResult {
	mode := cmp.Or(Mode(stored), GitOnly)
	return &ModeResult{Workspace: w.Name(), Mode: mode, Effective: cmp.Or(w.options.Mode, mode)}
}

// SetMode stores the workspace's mode. A running pod keeps its own until its next start.
// No switch loses anything. With [ErrNotDurable] it returns the result too.
func (w *Workspace) SetMode(ctx context.Context, mode Mode) (result *ModeResult, err error) {
	defer explain(&err)
	if err := cmp.Or(mode, " ").check("the argument"); err != nil {
		return nil, err
	}
	err = w.change(ctx, func(dir *workdir.Dir) error {
		if err := dir.CatchUpLog(ctx); err != nil {
			return err
		}
		if dir.State.Log.Last == 0 {
			return failf(ErrNotFound, "%s has no workspace %s yet; save it first, with CAIRN_MODE=%s if that save should use the mode", w.store, dir.Workspace, mode)
		}
		var outage, err error
		changed := w.modeResult(dir.State.Log.Settings.Mode).Mode != mode
		if changed {
			if outage, err = dir.SetMode(ctx, wslog.Mode(mode)); err != nil {
				return err
			}
		}
		result = w.modeResult(wslog.Mode(mode))
		result.Changed = changed
		return errNotDurable(outage)
	})
	return result, err
}
