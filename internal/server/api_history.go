package server

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/fleet"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

// CheckpointPage is a page of all branches' checkpoints, newest first.
type CheckpointPage struct {
	Checkpoints []cairn.Checkpoint `json:"checkpoints"`
	Next
}

// Node is a checkpoint in the graph.
type Node struct {
	cairn.Checkpoint
	Parents []uint64 `json:"parents" doc:"The numbers of its parents, the first first."`
	Heads   []string `json:"heads" doc:"The branches that end on it."`
}

// Graph is a page of the graph, newest first.
type Graph struct {
	Nodes    []Node            `json:"nodes"`
	Branches map[string]uint64 `json:"branches" doc:"Each branch's last checkpoint."`
	Next
}

// TagPage is a page of tags, newest first.
type TagPage struct {
	Tags []cairn.Tag `json:"tags"`
	Next
}

type pageOfProject struct {
	InProject
	Paging
}

func (s *Server) page(ctx context.Context, in *pageOfProject) (p *fleet.Project, page CheckpointPage, err error) {
	from, err := in.number()
	if err == nil {
		p, err = s.open(ctx, in.InProject)
	}
	if err == nil {
		page.Checkpoints, from, err = p.Checkpoints(ctx, from, in.Limit)
	}
	page.Next = nextNumber(from)
	return p, page, err
}

func (s *Server) routeHistory() {
	route(s, operation("listCheckpoints", "GET "+projectPath+"/checkpoints", "List checkpoints"), func(ctx context.Context, in *pageOfProject) (CheckpointPage, error) {
		_, page, err := s.page(ctx, in)
		return page, err
	})

	route(s, operation("getGraph", "GET "+projectPath+"/git/graph", "Get the graph, with branches, tags and what is published"), func(ctx context.Context, in *pageOfProject) (Graph, error) {
		p, page, err := s.page(ctx, in)
		if err != nil {
			return Graph{}, err
		}
		branches, err := p.Branches(ctx)
		graph, heads := Graph{Nodes: []Node{}, Branches: map[string]uint64{}, Next: page.Next}, map[uint64][]string{}
		for _, branch := range branches {
			number := branch.Checkpoint.Number
			graph.Branches[branch.Name], heads[number] = number, append(heads[number], branch.Name)
		}
		for _, c := range page.Checkpoints {
			node := Node{Checkpoint: c, Parents: []uint64{}, Heads: append([]string{}, heads[c.Number]...)}
			for _, parent := range []uint64{c.Parent, c.Merged} {
				if parent != 0 {
					node.Parents = append(node.Parents, parent)
				}
			}
			graph.Nodes = append(graph.Nodes, node)
		}
		return graph, err
	})

	route(s, operation("getCheckpoint", "GET "+projectPath+"/checkpoints/{ref}", "Get a checkpoint"), func(ctx context.Context, in *AtRef) (cairn.Checkpoint, error) {
		p, err := s.open(ctx, in.InProject)
		if err != nil {
			return cairn.Checkpoint{}, err
		}
		c, err := p.Describe(ctx, p.Ref(ctx, in.Ref))
		return p.Shown(*cmp.Or(c, new(cairn.Checkpoint))), err
	})

	route(s, operation("listTags", "GET "+projectPath+"/tags", "List tags"), func(ctx context.Context, in *pageOfProject) (page TagPage, err error) {
		p, err := s.open(ctx, in.InProject)
		if err == nil {
			page.Tags, page.NextCursor, err = p.TagsFrom(ctx, in.Cursor, in.Limit)
		}
		return page, err
	})

	stream(s, operation("watch", "GET "+projectPath+"/events", "Get server-sent events: `checkpoint` for each new one, with its number as the id, and `status` when that changes"),
		"text/event-stream", s.events)
}

type eventsInput struct {
	InProject
	LastID string `header:"Last-Event-ID"`
	After  string `query:"after" doc:"The number after which to start. The default is the newest."`
}

func (s *Server) events(w http.ResponseWriter, r *http.Request, in *eventsInput) error {
	const keepAlive, batch = 15 * time.Second, 500
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	go func() {
		select {
		case <-s.stopping:
			cancel()
		case <-ctx.Done():
		}
	}()
	start := cmp.Or(in.LastID, in.After)
	sent, err := strconv.ParseUint(cmp.Or(start, "0"), 10, 63)
	if err != nil {
		return httpapi.Failf(cairn.ErrInvalid, "the place to start after must be a checkpoint's number")
	}
	var told string
	var wrote time.Time
	err = s.fleet.Watch(ctx, caller(ctx), in.Workspace, func(p *fleet.Project) error {
		var out strings.Builder
		if start == "" {
			start, sent = "now", p.Summary.Checkpoints
		}
		for sent < p.Summary.Checkpoints {
			count := min(batch, p.Summary.Checkpoints-sent)
			page, _, err := p.Checkpoints(ctx, sent+count, int(count))
			for _, checkpoint := range slices.Backward(page) {
				data, _ := json.Marshal(checkpoint)
				fmt.Fprintf(w, "event: checkpoint\nid: %d\ndata: %s\n\n", checkpoint.Number, data)
			}
			if sent, wrote = sent+count, (time.Time{}); err != nil {
				return err
			}
		}
		status, err := statusOf(ctx, p)
		if err != nil {
			return err
		}
		status.LastContact = time.Time{} // it moves all the time
		if data, _ := json.Marshal(status); string(data) != told {
			told = string(data)
			fmt.Fprintf(&out, "event: status\ndata: %s\n\n", data)
		} else if time.Since(wrote) < keepAlive {
			return nil
		}
		wrote = time.Now()
		fmt.Fprint(w, cmp.Or(out.String(), ":\n\n"))
		return http.NewResponseController(w).Flush()
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}
