package web

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/fleet"
	"github.com/cairn-workspaces/cairn/internal/store"
)

const (
	turnsPerPage = 50
	// lookBack is how many newer checkpoints are laid out unseen, so that their lanes run on into a page.
	lookBack = 100
)

type historyPage struct {
	standing
	Turns        []turn
	GraphWidth   int
	Rescued      []cairn.Branch
	Plot         plot
	Newer, Older string
	// Fetch is the command that gets a copy.
	Fetch string
}

// turn is a row of the history.
type turn struct {
	cairn.Checkpoint
	Graph graphRow
	// Heads is the branches that end on it.
	Heads []string
}

func (v *visit) history() error {
	from, err := v.number("from")
	if err != nil {
		return err
	}
	p, err := v.open()
	if err != nil && v.isLocal() {
		return v.showDirectoryAlone(err)
	} else if err != nil {
		return err
	}
	page := historyPage{Fetch: "git clone " + v.address() + "/api/projects/" + p.Name() + "/git " + p.Name()}
	if v.fleet.Local != nil {
		page.Fetch = fmt.Sprintf("cairn -C %[1]s restore -w %[1]s --store %s", p.Name(), shellWord(v.fleet.Store.Address()))
	}
	if page.standing, err = v.standingOf(p); err != nil {
		return err
	}
	if p.Summary.Checkpoints > 0 {
		if err := v.addTurns(&page, p, from); err != nil {
			return err
		}
		if page.Plot, err = v.plotOf(p); err != nil {
			return err
		}
	}
	return v.show("history", p.Name(), page)
}

// showDirectoryAlone is for a local directory whose history is not there, or cannot be reached.
func (v *visit) showDirectoryAlone(cause error) error {
	// The first checkpoint makes a store that is a directory.
	isNew := errors.Is(cause, cairn.ErrNotFound) || errors.Is(cause, store.ErrNoStore) && v.fleet.Store.Engine().Remote.Path != ""
	status, err := v.fleet.Local.Status(v.ctx)
	switch {
	case err != nil:
		return cause
	case status.Checkpoint == nil && len(status.Pending) == 0 && isNew:
		return v.showStart(http.StatusOK, nil)
	case status.StoreError == "":
		return cause
	}
	return v.showAs(http.StatusServiceUnavailable, "outage", string(v.at), standing{Disk: status})
}

func (v *visit) addTurns(page *historyPage, p *fleet.Project, from uint64) error {
	newest := p.Summary.Checkpoints
	if from == 0 || from > newest {
		from = newest
	}
	unseen := min(lookBack, newest-from)
	checkpoints, next, err := p.Checkpoints(v.ctx, from+unseen, int(unseen)+turnsPerPage)
	if err != nil {
		return err
	}
	branches, err := p.Branches(v.ctx)
	if err != nil {
		return err
	}
	heads := map[uint64][]string{}
	for _, branch := range branches {
		heads[branch.Checkpoint.Number] = append(heads[branch.Checkpoint.Number], branch.Name)
		if branch.Name != mainBranch {
			page.Rescued = append(page.Rescued, branch)
		}
	}
	var g graph
	for _, c := range checkpoints {
		if row := g.place(c); c.Number <= from {
			page.Turns, page.GraphWidth = append(page.Turns, turn{c, row, heads[c.Number]}), max(page.GraphWidth, row.Width)
		}
	}
	if next != 0 {
		page.Older = withQuery(v.at.Home(), "from", fmt.Sprint(next))
	}
	if from+turnsPerPage < newest {
		page.Newer = withQuery(v.at.Home(), "from", fmt.Sprint(from+turnsPerPage))
	} else if from < newest {
		page.Newer = v.at.Home()
	}
	return nil
}
