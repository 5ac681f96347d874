package wslog

import "fmt"

// decide returns the entry for a proposal, without its listing. It holds the rules
// of who may move a branch.
func decide(state State, parent Version, p *Proposal) *Entry {
	row := p.Checkpoint
	entry := &Entry{Number: state.Last + 1, ID: p.ID, Previous: state.LastID, Time: row.Time, Checkpoints: state.Checkpoints, Settings: p.Settings, Recovers: p.Recovers, Covers: p.Covers, Added: p.Added}
	if state.Last != 0 && parent.Branch == "" && p.Intent != AsRefs {
		entry.Settings = Settings{} // a stranger has no say in them
	}
	entry.Import = p.Import
	last := parent.Checkpoint
	if p.Intent != AsRefs {
		last = decideSave(entry, &row, state, parent, p)
	}
	if row.Name != "" {
		if number, taken := state.Named(row.Name); taken && number != last.Number { // by a writer that this one had not seen
			row.Name = fmt.Sprintf("%s-%d", row.Name, last.Number)
		}
		entry.Name = &Naming{Name: row.Name, Checkpoint: last.Number}
	}
	if p.Name != nil {
		if _, taken := state.Named(p.Name.Name); !taken {
			entry.Name = p.Name
		}
	}
	if p.Tag != nil {
		entry.Tag = state.place(*p.Tag)
	}
	if drop := p.Drop; drop != nil && state.Branches[drop.Branch] == drop.Entry && (entry.Save == nil || entry.Save.Branch == Main) {
		entry.Drop = drop.Branch
	}
	// Only a claim's holder ends it.
	if claim := p.Claim; claim != nil && (!claim.Ended || claim.Entry == state.Claim.Entry) {
		if entry.Claim = new(*claim); !claim.Ended {
			entry.Claim.Entry = entry.Number
		}
	}
	if p.Archive != nil {
		if entry.Archive = new(*p.Archive); entry.Save != nil {
			entry.Archive.Of = entry.Number
		}
	}
	return entry
}

// decideSave puts a save on its branch, and returns the checkpoint that it is or follows.
func decideSave(entry *Entry, row *Checkpoint, state State, parent Version, p *Proposal) Checkpoint {
	save := &Save{Branch: parent.Branch, Platform: p.Platform, Archived: p.Archived, Holder: p.Holder}
	entry.Save = save
	newBranch := fmt.Sprintf("%s%s-%d", RescuedPrefix, row.Time.UTC().Format("20060102"), entry.Checkpoints+1)
	fenced, before, merged := state.Fences(parent), parent.Checkpoint.Number, row.Merged
	switch over := p.Over; {
	case state.Last == 0:
		save.Branch = Main
	case over != nil && !fenced && state.Branches[Main] == over.Entry:
		if save.Branch = Main; over.Displace {
			entry.Displaced = &BranchHead{Branch: newBranch, Entry: over.Entry}
		}
		if merged != 0 { // the line of main goes on through the first parent
			before, merged = merged, before
		}
	case parent.Branch == "" || state.Branches[parent.Branch] != parent.Entry, parent.Branch == Main && (fenced || p.Intent == AsRescue):
		save.Branch = newBranch
	}
	if p.Intent == AsAutosave && save.Branch == parent.Branch {
		save.Follows = parent.Checkpoint.Entry
		return parent.Checkpoint
	}
	entry.Checkpoints++
	row.Number, row.Parent, row.Merged, row.Entry, row.Branch = entry.Checkpoints, before, merged, entry.Number, save.Branch
	if save.Branch != parent.Branch && parent.Branch != "" && p.Over == nil {
		row.Forked = parent.Entry
	}
	save.Checkpoint, save.Commit, save.Pushed, save.Large = row, p.Commit, p.Pushed, p.Large
	return *row
}

// Fences reports whether a pod has claimed main since a disk was made equal to a version.
func (s State) Fences(v Version) bool { return s.Claim.Entry > v.Claim }
