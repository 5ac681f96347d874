package wslog

import "github.com/cairn-workspaces/cairn/internal/wire"

// Import is how far the import of another history has come. Each of its entries has one.
type Import struct {
	// Head is the entry of the save that it goes on from.
	Head uint64 `json:"head"`
	// Commit is the source's id for the last commit that it took from the main line.
	Commit wire.GitID `json:"commit,omitzero"`
	// Unfinished is set until the last entry of a run, and Since is how many checkpoints there were before the first.
	Unfinished bool   `json:"unfinished,omitempty"`
	Since      uint64 `json:"since,omitempty"`
	// Source is a digest of what was imported, once all of that is here.
	Source wire.Hash `json:"source,omitzero"`
}

// Importing reports whether main is part way through an import, and so is nobody's present.
func (s State) Importing() bool {
	return s.Import != nil && s.Import.Unfinished && s.Import.Head == s.Branches[Main] && s.Claim.Entry == 0
}
