package web

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/fleet"
)

// standing is all of a workspace's page that changes by itself.
type standing struct {
	Info    fleet.Workspace
	Summary *cairn.Summary
	// Disk is how the local directory stands, if this is its workspace, and DiskError why that is not known.
	Disk      *cairn.Status
	DiskError *cairn.Error
}

func (v *visit) standingOf(p *fleet.Project) (s standing, err error) {
	s.Summary = p.Summary
	if s.Info, err = p.Info(v.ctx); err != nil || !v.isLocal() {
		return s, err
	}
	disk, err := v.fleet.Local.Status(v.ctx)
	if s.Disk, s.DiskError = disk, cairn.AsError(err); err != nil {
		return s, nil
	}
	// The directory knows better than the catalog, to which its pod does not report.
	s.Info.Pending, s.Info.Health, s.Info.Cause = len(disk.Pending), fleet.Idle, disk.StoreError
	if pod := disk.Pod; pod != nil {
		s.Info.Health, s.Info.UndurableSince, s.Info.Cause, pod.Traffic = fleet.Healthy, pod.UndurableSince, pod.Cause, cairn.Traffic{}
	}
	if s.Info.Attached = disk.Pod != nil; disk.Degraded {
		s.Info.Health = fleet.Degraded
	}
	return s, nil
}

// Version differs whenever the page would.
func (s standing) Version() string {
	s.Info.LastContact = time.Time{} // it moves all the time
	text, _ := json.Marshal(s)       // these are plain values
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}

// events tells a page each new version of its workspace, so that it can fetch itself again.
func (v *visit) events() error {
	const keepAlive = 15 * time.Second
	ctx, cancel := context.WithCancel(v.ctx)
	defer cancel()
	go func() {
		select {
		case <-v.stopping:
			cancel()
		case <-ctx.Done():
		}
	}()
	v.ctx = ctx
	v.w.Header().Set("Content-Type", "text/event-stream")
	v.w.Header().Set("X-Accel-Buffering", "no")
	var told string
	var wrote time.Time
	err := v.fleet.Watch(ctx, v.who, string(v.at), func(p *fleet.Project) error {
		s, err := v.standingOf(p)
		if err != nil || s.Version() == told && time.Since(wrote) < keepAlive {
			return err
		}
		told, wrote = s.Version(), time.Now()
		fmt.Fprintf(v, "data: %s\n\n", told)
		return http.NewResponseController(v.w).Flush()
	})
	if v.begun { // the page finds out why when it fetches itself
		return nil
	}
	return err
}
