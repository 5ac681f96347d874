package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

const maxBody = 1 << 20

func (d *daemon) routes(local bool) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { answer(w, map[string]bool{"alive": true}, nil) })
	mux.HandleFunc("GET /readyz", d.ready)
	mux.Handle("GET /metrics", d.metrics.handler())
	calls := map[string]call{
		"POST /agent/git-flush":           d.flush,
		"POST /agent/rollback":            d.rollback,
		"GET /agent/status":               status,
		"GET /agent/wait":                 wait,
		"POST /agent/snapshots":           d.createSnapshot,
		"GET /agent/snapshots":            d.listSnapshots,
		"DELETE /agent/snapshots/{build}": d.releaseSnapshot,
	}
	if local {
		calls["POST "+commandPath] = d.command
		calls["POST "+actionPath] = d.act
	}
	for pattern, handle := range calls {
		mux.HandleFunc(pattern, d.admit(local, handle))
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		fail(w, &cairn.Error{Code: cairn.ErrNotFound, Message: "there is no route " + r.Method + " " + r.URL.EscapedPath() + "; check the method and the path"})
	})
	return mux
}

// ready stays true while the pod is degraded, as its agent can go on working.
func (d *daemon) ready(w http.ResponseWriter, _ *http.Request) {
	if d.pod.Load() == nil || d.stopping.Load() {
		fail(w, d.notReady())
		return
	}
	answer(w, map[string]bool{"ready": true}, nil)
}

func (d *daemon) flush(pod *cairn.Pod, w http.ResponseWriter, r *http.Request) {
	var request struct {
		Message    string            `json:"message"`
		Turn       word              `json:"turn"`
		Tag        string            `json:"tag"`
		TagMessage string            `json:"tagMessage"`
		Meta       map[string]string `json:"meta"`
	}
	if !decode(w, r, &request) {
		return
	}
	result, err := pod.Flush(d.calls, cairn.CheckpointOptions{Message: request.Message, Turn: string(request.Turn), Meta: request.Meta}, request.Tag, request.TagMessage)
	if result == nil {
		status := http.StatusServiceUnavailable // whatever the cause, the work is not durable
		if errors.Is(err, cairn.ErrInvalid) {
			status = http.StatusBadRequest
		}
		answerWith(w, status, nil, err)
		return
	}
	flushed := map[string]any{"checkpoint": result.CheckpointResult}
	if err == nil || errors.Is(err, cairn.ErrIncomplete) { // so that nobody builds on a commit that main may never have
		if flushed["sha"], flushed["tag"] = result.Commit, nil; result.Tag != nil {
			flushed["tag"] = result.Tag.Name
		}
	}
	answer(w, flushed, err)
}

func (d *daemon) rollback(pod *cairn.Pod, w http.ResponseWriter, r *http.Request) {
	var request struct {
		Ref     word          `json:"ref"`
		Paths   []string      `json:"paths"`
		With    []cairn.Class `json:"with"`
		DryRun  bool          `json:"dryRun"`
		Expect  word          `json:"expect"`
		Message string        `json:"message"`
	}
	if !decode(w, r, &request) {
		return
	}
	result, err := pod.Workspace().Rollback(d.calls, string(request.Ref), cairn.ChangeOptions{
		Paths: request.Paths, With: request.With, DryRun: request.DryRun, Expect: string(request.Expect), Message: request.Message,
	})
	answer(w, result, err)
}

func status(pod *cairn.Pod, w http.ResponseWriter, r *http.Request) {
	result, err := pod.Workspace().Status(r.Context())
	answer(w, result, err)
}

func wait(pod *cairn.Pod, w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	if query := r.URL.Query(); query.Has("timeout") {
		timeout, err := time.ParseDuration(query.Get("timeout"))
		if err != nil || timeout < 0 {
			fail(w, &cairn.Error{Code: cairn.ErrInvalid, Message: "the timeout must be a time such as 30s"})
			return
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	result, err := pod.Workspace().Wait(ctx)
	if errors.Is(err, cairn.ErrInterrupted) {
		answerWith(w, http.StatusServiceUnavailable, nil, err)
		return
	}
	answer(w, result, err)
}

func (d *daemon) createSnapshot(pod *cairn.Pod, w http.ResponseWriter, r *http.Request) {
	var request struct {
		BuildID    word          `json:"buildId"`
		Ref        word          `json:"ref"`
		With       []cairn.Class `json:"with"`
		All        bool          `json:"all"`
		Dockerfile string        `json:"dockerfile"`
	}
	if !decode(w, r, &request) {
		return
	}
	snapshots, slug := pod.Snapshots(d.SnapshotsDir)
	made, err := snapshots.Create(r.Context(), slug, string(request.BuildID), cairn.SnapshotOptions{
		Ref: string(request.Ref), With: request.With, All: request.All, Dockerfile: request.Dockerfile,
	})
	answer(w, made, err)
}

func (d *daemon) listSnapshots(pod *cairn.Pod, w http.ResponseWriter, r *http.Request) {
	snapshots, slug := pod.Snapshots(d.SnapshotsDir)
	list, err := snapshots.List(r.Context(), slug)
	answer(w, list, err)
}

func (d *daemon) releaseSnapshot(pod *cairn.Pod, w http.ResponseWriter, r *http.Request) {
	snapshots, slug := pod.Snapshots(d.SnapshotsDir)
	existed, err := snapshots.Release(r.Context(), slug, r.PathValue("build"), cairn.ReleaseOptions{})
	answer(w, map[string]bool{"released": existed}, err)
}

// word is a string that may be written as a number.
type word string

func (w *word) UnmarshalJSON(data []byte) error {
	if strings.Trim(string(data), "0123456789") == "" {
		*w = word(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(w))
}

// decode reads a body, which may be empty. A field that is not known is refused, since a
// misspelt dryRun must not become a rollback.
func decode(w http.ResponseWriter, r *http.Request, into any) bool {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF"))); err == nil && len(body) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields()
		if err = decoder.Decode(into); err == nil && decoder.InputOffset() < int64(len(body)) {
			err = errors.New("something follows the object")
		}
	}
	if err != nil {
		fail(w, &cairn.Error{Code: cairn.ErrInvalid, Message: "the body must be a JSON object of the route's fields, of at most 1 MiB: " + err.Error()})
	}
	return err == nil
}

func fail(w http.ResponseWriter, err error) { answer(w, nil, err) }

func answer(w http.ResponseWriter, result any, err error) {
	answerWith(w, httpapi.Status(err), result, err)
}

// answerWith sends a result. One that comes with an error gets that error's code and message.
func answerWith(w http.ResponseWriter, status int, result any, err error) {
	if err != nil {
		failure := cairn.AsError(err)
		var fields map[string]any
		if object, err := json.Marshal(result); err != nil || json.Unmarshal(object, &fields) != nil || fields == nil {
			fields = map[string]any{}
		}
		fields["code"], fields["message"], result = failure.Code, failure.Message, fields
	}
	httpapi.Write(w, status, result)
}
