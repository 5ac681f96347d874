package server

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

// The routes that pods call are not in the OpenAPI document, and take fields that they do
// not know, since pods and servers are upgraded apart.
const podPath = "/api/internal/projects/{workspace}"

func (s *Server) routePods(mux *http.ServeMux) {
	mux.Handle("GET "+podPath+"/settings", s.json(func(r *http.Request) (any, error) {
		mode, err := s.fleet.FirstMode(r.Context(), caller(r.Context()), r.PathValue("workspace"))
		return map[string]any{"mode": mode}, err
	}))
	mux.Handle("POST "+podPath+"/checkpoints/record", s.json(func(r *http.Request) (any, error) {
		var health cairn.Health
		if err := decode(r, 1<<20, &health); err != nil {
			return nil, err
		}
		checkpoints, err := s.fleet.Report(r.Context(), caller(r.Context()), r.PathValue("workspace"), health)
		return map[string]any{"checkpoints": checkpoints}, err
	}))
	mux.Handle("GET "+podPath+"/commands", s.json(func(r *http.Request) (any, error) {
		claim, err := strconv.ParseUint(r.URL.Query().Get("claim"), 10, 63)
		if err != nil {
			return nil, httpapi.Failf(cairn.ErrInvalid, "name the pod's claim")
		}
		s.metrics.pods.Inc()
		defer s.metrics.pods.Dec()
		id, command, err := s.fleet.Next(r.Context(), caller(r.Context()), r.PathValue("workspace"), claim, s.stopping)
		return map[string]any{"id": id, "command": command}, err
	}))
	mux.Handle("POST "+podPath+"/commands/{id}/take", s.json(func(r *http.Request) (any, error) {
		taken, err := s.fleet.Take(r.Context(), caller(r.Context()), r.PathValue("workspace"), r.PathValue("id"))
		return map[string]any{"taken": taken}, err
	}))
	mux.Handle("POST "+podPath+"/commands/{id}", s.json(func(r *http.Request) (any, error) {
		var outcome cairn.Outcome
		if err := decode(r, 16<<20, &outcome); err != nil {
			return nil, err
		}
		return struct{}{}, s.fleet.Answer(r.Context(), caller(r.Context()), r.PathValue("workspace"), r.PathValue("id"), outcome)
	}))
}

// json makes a handler of a function that returns a value.
func (s *Server) json(serve func(*http.Request) (any, error)) http.Handler {
	return s.handle(func(w http.ResponseWriter, r *http.Request) error {
		value, err := serve(r)
		if err == nil {
			httpapi.Write(w, http.StatusOK, value)
		}
		return err
	})
}

// decode reads a JSON body, which may be empty.
func decode(r *http.Request, limit int64, into any) error {
	err := json.NewDecoder(http.MaxBytesReader(nil, r.Body, limit)).Decode(into)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge || err == nil {
		return err
	} else if errors.Is(err, io.EOF) {
		return nil
	}
	return httpapi.Failf(cairn.ErrInvalid, "the body is not the JSON that this route takes: %v", err)
}
