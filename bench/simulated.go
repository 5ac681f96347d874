package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"

	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/httpstore"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// simulatedPod is what a server sees of a pod: a claim, a wait for commands, and for each
// save a real entry and a report. It has no disk, so that a thousand fit on one machine,
// and it reads the log once before each save, which a real one does not.
type simulatedPod struct {
	name   string
	client *httpstore.Client
	stored *workdir.Stored
	random *rand.Rand

	saves   timings
	commits []string // that were acknowledged
	failed  int
}

func newSimulatedPod(server, name string, seed uint64) *simulatedPod {
	p := &simulatedPod{name: name, client: httpstore.NewClient(server, newToken(access.Write, name)), random: rand.New(rand.NewPCG(seed, 0))}
	fleet := &workdir.Fleet{Remote: workdir.Remote{Store: store.WithRetry(httpstore.New(p.client, ""), store.DefaultPolicy)}}
	p.stored = fleet.Workspace(name)
	return p
}

func (p *simulatedPod) run(ctx context.Context, after time.Duration, end time.Time) {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	var claim uint64
	for next := time.Now().Add(after); next.Before(end) && ctx.Err() == nil; next = next.Add(saveEvery) {
		time.Sleep(time.Until(next))
		if p.save(ctx) != nil {
			p.failed++
			continue
		}
		if claim == 0 {
			_, entry, err := p.stored.Change(ctx, func(*workdir.Dir) (*wslog.Proposal, error) {
				return &wslog.Proposal{Intent: wslog.AsRefs, Claim: &wslog.Claim{Host: p.name}}, nil
			})
			if err == nil {
				claim = entry.Number
				go p.persist(waiting, true, http.MethodGet, "/commands", url.Values{"claim": {fmt.Sprint(claim)}}, nil)
			}
		}
		p.persist(ctx, false, http.MethodPost, "/checkpoints/record", nil, map[string]uint64{"claim": claim})
	}
}

// persist makes a call until it succeeds or, with always, until the context ends.
func (p *simulatedPod) persist(ctx context.Context, always bool, method, route string, query url.Values, body any) {
	for ctx.Err() == nil {
		if err := p.client.Call(ctx, method, "/api/internal/projects/"+p.name+route, query, body, nil); err != nil {
			time.Sleep(300 * time.Millisecond)
		} else if !always {
			return
		}
	}
}

// save changes three files of about 10 KB.
func (p *simulatedPod) save(ctx context.Context) error {
	start := time.Now()
	_, entry, err := p.stored.Change(ctx, func(head *workdir.Dir) (*wslog.Proposal, error) {
		writer := pack.NewWriter(ctx, head.Log.Upload, nil)
		defer writer.Abort()
		var changes []listing.Change
		for i := range filesPerTurn {
			var text []byte
			for range 400 {
				text = fmt.Appendf(text, "const c%x = 1;\n", p.random.Uint64())
			}
			file, err := scan.Compose(&listing.Node{Name: fmt.Sprintf("%d-%d.js", i, len(p.saves)), Mode: 0o644}, text, writer.Lane())
			if err != nil {
				return nil, err
			}
			changes = append(changes, listing.Change{Path: file.Name, New: file})
		}
		inline, err := writer.Close(head.State.Log.Last+1, wslog.HeaderSize)
		if err != nil {
			return nil, err
		}
		tree, err := listing.Apply(head.State.Saved, changes)
		if err != nil {
			return nil, err
		}
		proposal, err := head.Propose(ctx, tree, workdir.SaveOptions{Author: gitview.Author{Name: "Bench", Email: "bench@example.com"}})
		proposal.Inline = inline
		return proposal, err
	})
	if err == nil {
		p.saves, p.commits = append(p.saves, time.Since(start)), append(p.commits, entry.Save.Checkpoint.Commit.String())
	}
	return err
}
