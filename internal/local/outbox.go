package local

import (
	"os"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// The outbox holds <id>.pack for each pack that could not be uploaded, and
// <id>.inline, with a checksum, for each capture.
const (
	packEnding   = ".pack"
	inlineEnding = ".inline"
)

// Enqueue adds a capture to the state's outbox, and saves the state. From here on
// a restart finds the capture, and can tell whether it reached the log.
func (f *Folder) Enqueue(state *State, p *wslog.Proposal) error {
	if err := os.WriteFile(f.path("outbox", p.ID.String()+inlineEnding), appendRecord(nil, 0, p.Inline), 0o600); err != nil {
		return err
	}
	state.Outbox = append(state.Outbox, p)
	return f.Save(state)
}

// loadInline reads the blocks of the waiting captures. If a power cut took one,
// it was never reported as kept, so it is dropped with those made from it.
func (f *Folder) loadInline(state *State) {
	for i, p := range state.Outbox {
		data, _ := os.ReadFile(f.path("outbox", p.ID.String()+inlineEnding))
		record, _ := nextRecord(data)
		if record == nil {
			state.Outbox, state.Moving = state.Outbox[:i], false
			return
		}
		if !p.Emptied {
			p.Inline = record[1:]
		}
	}
}

// Sweep removes what the outbox holds of captures that are no longer waiting.
func (f *Folder) Sweep(state *State) {
	files, _ := os.ReadDir(f.path("outbox"))
	for _, file := range files {
		waits := func(p *wslog.Proposal) bool { return file.Name() == p.ID.String()+inlineEnding }
		if !strings.HasSuffix(file.Name(), packEnding) && !slices.ContainsFunc(state.Outbox, waits) {
			_ = os.Remove(f.path("outbox", file.Name()))
		}
	}
}

// Spool keeps a pack until the store takes it.
func (f *Folder) Spool(p pack.Pack) error {
	return replace(f.SpoolFile(p.ID), false, p.Data)
}

// SpoolFile returns the file in which a pack would wait.
func (f *Folder) SpoolFile(id wire.ID) string { return f.path("outbox", id.String()+packEnding) }

// DropSpool removes the packs that wait, once an archive holds their content.
func (f *Folder) DropSpool() {
	ids, _ := f.Spooled()
	for _, id := range ids {
		_ = os.Remove(f.SpoolFile(id))
	}
}

// Spooled returns the packs that wait.
func (f *Folder) Spooled() ([]wire.ID, error) {
	files, err := os.ReadDir(f.path("outbox"))
	var ids []wire.ID
	for _, file := range files {
		var id wire.ID
		if name, isPack := strings.CutSuffix(file.Name(), packEnding); isPack && id.UnmarshalText([]byte(name)) == nil {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// Unspool hands a waiting pack to upload, and removes it if that succeeds.
func (f *Folder) Unspool(id wire.ID, upload func(pack.Pack) error) error {
	path := f.SpoolFile(id)
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := pack.Check(data, id); err != nil {
		return &os.PathError{Op: "read", Path: path, Err: err}
	}
	if err := upload(pack.Pack{ID: id, Data: data}); err != nil {
		return err
	}
	return os.Remove(path)
}
