package daemon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"

	"github.com/cairn-workspaces/cairn"
)

const actionPath = "/agent/action"

// action is a command for the pod of one workspace.
type action struct {
	Store     cairn.Path
	Workspace string
	Command   cairn.Command
}

func (d *daemon) act(pod *cairn.Pod, w http.ResponseWriter, r *http.Request) {
	var request action
	if decode(w, r, &request) && isOwn(pod, w, request.Store, request.Workspace) {
		answer(w, pod.Workspace().Do(d.calls, request.Command), nil)
	}
}

// isOwn refuses a call that is meant for another workspace than the pod's.
func isOwn(pod *cairn.Pod, w http.ResponseWriter, store cairn.Path, workspace string) bool {
	own := pod.Workspace().Location()
	if workspace != "" && (workspace != own.Workspace || string(store) != own.Store) {
		fail(w, &cairn.Error{Code: cairn.ErrConflict, Message: "this pod is another workspace's"})
		return false
	}
	return true
}

// Directory reaches a directory through its pod whenever one is live, and otherwise directly.
type Directory struct {
	Path    string
	Options cairn.Options
}

// Location is looked up each time, since another process may make the first checkpoint.
func (d Directory) Location() cairn.Location {
	location, _ := cairn.Locate(d.Path, d.Options) // a call that needs more says what is wrong
	return location
}

// Do carries out a command, by the author that the command line would use.
func (d Directory) Do(ctx context.Context, c cairn.Command) (outcome cairn.Outcome) {
	location := d.Location()
	c.Author = d.Options.Author
	taken, err := ask(ctx, location, http.MethodPost, actionPath, action{cairn.Path(location.Store), location.Workspace, c}, &outcome)
	if !taken {
		var w *cairn.Workspace
		if w, err = cairn.Open(ctx, d.Path, d.Options); err == nil {
			return w.Do(ctx, c)
		}
	}
	outcome.Error = cmp.Or(cairn.AsError(err), outcome.Error)
	return outcome
}

// Status says how the directory stands.
func (d Directory) Status(ctx context.Context) (*cairn.Status, error) {
	location, status := d.Location(), new(cairn.Status)
	if taken, err := ask(ctx, location, http.MethodGet, "/agent/status", nil, status); taken && err == nil && status.Workspace == location.Workspace {
		return status, nil
	}
	w, err := cairn.Open(ctx, d.Path, d.Options)
	if err != nil {
		return nil, err
	}
	return w.Status(ctx)
}

// Unsaved compares the last checkpoint with the disk, which needs nothing of a pod.
func (d Directory) Unsaved(ctx context.Context, paths ...string) (*cairn.Diff, uint64, error) {
	w, err := cairn.Open(ctx, d.Path, d.Options)
	if err != nil {
		return nil, 0, err
	}
	last, err := w.Describe(ctx, "")
	if err != nil {
		return nil, 0, err
	}
	diff, err := w.Diff(ctx, cairn.DiffOptions{Paths: paths, CountPrivate: true})
	return diff, last.Number, err
}

// ask calls a route of a directory's pod, and reports whether one took the call. If not, nothing was done.
func ask(ctx context.Context, location cairn.Location, method, path string, in, out any) (taken bool, err error) {
	conn, err := dialLocal(location.Socket)
	if err != nil {
		return false, nil
	}
	defer conn.Close()
	body, _ := json.Marshal(in) // these are plain values
	request, _ := http.NewRequestWithContext(ctx, method, "http://pod"+path, bytes.NewReader(body))
	transport := http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}
	response, err := transport.RoundTrip(request)
	if err == nil {
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return false, nil
		}
		err = json.NewDecoder(response.Body).Decode(out)
	}
	if err != nil {
		return true, errCutOff(err)
	}
	return true, nil
}

func errCutOff(cause error) error {
	return &cairn.Error{Code: cairn.ErrFailed, Message: fmt.Sprintf("the answer of `cairn run` was cut off (%v); `cairn status` shows what is saved", cause)}
}
