package agents

import (
	"cmp"
	"os"
	"path/filepath"
	"time"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

// sessionLife is how long the note of a silent session is kept.
const sessionLife = 7 * 24 * time.Hour

// session counts the turns of an agent that does not name them. Nothing in its events
// can: the same prompt may well come twice, and get the same reply.
type session struct {
	Prompted string // the turn that the last prompt began
	Ended    string // the turn that ended last
}

// Turn returns an id that every end of one turn shares, and no other turn has. A prompt has
// none, or its checkpoint would count as the turn's. Home is Cairn's directory for local state.
func (e Event) Turn(home string) (id string) {
	sessionID := e["session_id"]
	if id = cmp.Or(e["turn_id"], e["prompt_id"]); id != "" {
		id = digest(sessionID + "\x00" + id)
	} else if sessionID != "" {
		id = e.countTurn(noteAt(home, "sessions", sessionID))
	}
	if e.isPrompt() {
		return ""
	}
	return id
}

func (e Event) countTurn(note note) string {
	var s session
	if !note.load(&s) {
		dropOldNotes(filepath.Dir(string(note)))
	}
	switch {
	case e.isPrompt():
		s.Prompted = wire.NewID().String()
	case e["stop_hook_active"] == "true" && s.Ended != "": // another hook made the agent go on
	default:
		s.Ended = cmp.Or(s.Prompted, wire.NewID().String())
	}
	note.store(s)
	return s.Ended
}

func dropOldNotes(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > sessionLife {
			note(filepath.Join(dir, entry.Name())).drop()
		}
	}
}
