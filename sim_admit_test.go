package cairn

import (
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// checkAdmitted checks that a server would take from a sandbox each entry that a real writer
// made, but for those that only drop a branch or set the mode.
func (s *sim) checkAdmitted() {
	log := wslog.New(&pack.Reader{Store: s.bucket, Workspace: testWorkspace})
	var state wslog.State
	for range s.bucket.names(testWorkspace + "/log/") {
		entry, data, err := log.Read(s.t.Context(), state.Last+1)
		must(s.t, err)
		byAdmin := entry.Save == nil && (entry.Drop != "" || entry.Settings.Mode != "")
		if state, err = log.Admit(s.t.Context(), state, data, byAdmin); err != nil {
			s.t.Fatalf("entry %d, with the save %+v: %v", entry.Number, entry.Save, err)
		}
	}
}
