package server

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/fleet"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

const (
	projectPath = "/api/projects/{workspace}"
	// callTimeout bounds a call that answers with one JSON value.
	callTimeout = 5 * time.Minute
)

// Failure is the body of every error.
type Failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	// Conflicts are those that kept a change from being made.
	Conflicts []cairn.Note `json:"conflicts,omitempty"`
	status    int
}

func (f *Failure) Error() string { return f.Message }

// GetStatus implements huma.StatusError.
func (f *Failure) GetStatus() int { return f.status }

func failureOf(err *cairn.Error) *Failure {
	return &Failure{Code: string(err.Code), Message: err.Message, status: httpapi.Status(err)}
}

// newFailure is for what huma refuses by itself.
func newFailure(status int, message string, causes ...error) huma.StatusError {
	for _, cause := range causes {
		if detail, ok := cause.(*huma.ErrorDetail); ok { //nolint:errorlint // huma hands them over bare
			message += "; " + strings.TrimPrefix(detail.Location+": ", ": ") + detail.Message // without the value, which may be a secret
		}
	}
	switch {
	case status == http.StatusRequestEntityTooLarge:
		return failureOf(httpapi.Failf(httpapi.ErrTooLarge, "%s", message))
	case status/100 == 4:
		return failureOf(httpapi.Failf(cairn.ErrInvalid, "%s", message))
	}
	return failureOf(httpapi.Failf(cairn.ErrFailed, "%s", message))
}

func (s *Server) routeAPI(mux *http.ServeMux) {
	huma.NewError, huma.DefaultArrayNullable = newFailure, false
	config := huma.DefaultConfig("Cairn", "1")
	config.Info.Description = "The history of coding agents' workspaces. A ref is a checkpoint's number or name, a commit id, a tag or a branch; in a path, write its slashes as %2F."
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "/api/openapi", "", "", nil
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"token": {}}}
	s.api = humago.New(mux, config)
	s.routeProjects()
	s.routeHistory()
	s.routeContent()
	s.routeChanges()
	s.routeFleet()
	s.routeTokens()
	s.routeUpkeep()
	// Huma has no tag for a struct that may be null.
	parity := s.api.OpenAPI().Components.Schemas.Map()["Parity"].Properties
	parity["archive"] = &huma.Schema{OneOf: []*huma.Schema{parity["archive"], {Type: "null"}}}
}

// operation describes a route, given as "METHOD /path".
func operation(id, pattern, summary string) huma.Operation {
	method, path, _ := strings.Cut(pattern, " ")
	return huma.Operation{OperationID: id, Method: method, Path: path, Summary: summary, MaxBodyBytes: 1 << 20, BodyReadTimeout: -1, DefaultStatus: http.StatusOK}
}

type answer[T any] struct{ Body T }

// route adds a route that answers with JSON.
func route[In, Out any](s *Server, op huma.Operation, handle func(context.Context, *In) (Out, error)) {
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*answer[Out], error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		out, err := handle(ctx, in)
		if failure, explained := err.(*Failure); explained { //nolint:errorlint // it is made here, bare
			return nil, failure
		} else if err != nil {
			return nil, failureOf(s.explain(ctx, err))
		}
		return &answer[Out]{out}, nil
	})
}

// stream adds a route that writes its own body, of one media type.
func stream[In any](s *Server, op huma.Operation, kind string, handle func(http.ResponseWriter, *http.Request, *In) error) {
	op.Responses = map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{kind: {Schema: &huma.Schema{Type: "string"}}}}}
	huma.Register(s.api, op, func(_ context.Context, in *In) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			r, w := humago.Unwrap(ctx)
			w.Header().Set("Content-Type", kind)
			if err := handle(w, r, in); err != nil {
				s.fail(w, r, err)
			}
		}}, nil
	})
}

// InProject is the input of every route under a workspace.
type InProject struct {
	Workspace string `path:"workspace"`
}

// AtRef is that of a route under one of its checkpoints.
type AtRef struct {
	InProject
	Ref string `path:"ref"`
}

// Paging is that of a list.
type Paging struct {
	Cursor string `query:"cursor" doc:"The next_cursor of the page before."`
	Limit  int    `query:"limit" default:"50" minimum:"1" maximum:"1000"`
}

// Next ends a page of a list.
type Next struct {
	NextCursor string `json:"next_cursor,omitempty" doc:"Absent on the last page."`
}

func (p Paging) number() (uint64, error) {
	number, err := strconv.ParseUint(p.Cursor, 10, 31)
	if p.Cursor != "" && err != nil {
		return 0, httpapi.Failf(cairn.ErrInvalid, "the cursor is not one that this route gave")
	}
	return number, nil
}

func nextNumber(number uint64) Next {
	if number == 0 {
		return Next{}
	}
	return Next{strconv.FormatUint(number, 10)}
}

// cut ends a page of which one item too many was fetched. That item starts the next.
func cut[T any](items []T, limit int, key func(T) string) ([]T, Next) {
	if len(items) <= limit {
		return items, Next{}
	}
	return items[:limit], Next{key(items[limit])}
}

func (s *Server) open(ctx context.Context, in InProject) (*fleet.Project, error) {
	return s.fleet.Open(ctx, caller(ctx), in.Workspace)
}
