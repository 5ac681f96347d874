package wslog

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

const (
	// Main is the branch that a restore brings back.
	Main = "main"
	// RescuedPrefix starts the name of a branch that holds a losing writer's work.
	RescuedPrefix = "rescued/"

	// baseEvery and baseWeight bound what a cold start reads after the base.
	baseEvery  = 32
	baseWeight = 4 << 20
	// keptRecovered bounds State.Recovered. Whoever recovers an archive also removes
	// its marker, so the list only has to cover those who died in between.
	keptRecovered = 64
)

// State is a workspace as of one entry. The zero State is a new workspace.
type State struct {
	Last   uint64  `json:"last"`
	LastID wire.ID `json:"last_id"`
	Base   uint64  `json:"base"`
	Weight int     `json:"weight,omitempty"` // bytes of the entries after Base

	Branches map[string]uint64   `json:"branches"`        // to the entry of the newest save
	Names    map[string]uint64   `json:"names,omitempty"` // to a checkpoint's number
	Tags     map[string]TagPlace `json:"tags,omitempty"`
	Settings Settings            `json:"settings,omitzero"`

	Claim     Claim     `json:"claim,omitzero"`      // the newest
	Archive   *Archive  `json:"archive,omitempty"`   // the newest of a head of main
	Import    *Import   `json:"import,omitempty"`    // the newest
	Recovered []wire.ID `json:"recovered,omitempty"` // the last captures taken from pending archives

	Collection Collection `json:"collection,omitzero"` // the newest
	// Stored is the bytes that the newest collection kept, and that writers have added since.
	Stored int64 `json:"stored,omitempty"`

	// History is Pages, oldest first, and then Recent.
	Checkpoints uint64       `json:"checkpoints"`
	Pages       []Page       `json:"pages,omitempty"`
	Recent      []Checkpoint `json:"recent"`
}

// TagPlace is a tag's checkpoint, and the entry that holds the rest of it.
type TagPlace struct {
	Checkpoint uint64 `json:"checkpoint"`
	Entry      uint64 `json:"entry"`
}

// Page is a run of older checkpoints, stored as a JSON array.
type Page struct {
	First uint64     `json:"first"`
	Count uint64     `json:"count"`
	Piece pack.Piece `json:"piece"`
}

func isBranch(name string) bool {
	suffix, rescued := strings.CutPrefix(name, RescuedPrefix)
	return name == Main || rescued && suffix != "" && strings.Trim(suffix, "0123456789abcdef-") == ""
}

func (s *State) valid() bool {
	next := uint64(1)
	for _, page := range s.Pages {
		if page.First != next || page.Count == 0 || page.Count > s.Last || !validPieces([]pack.Piece{page.Piece}) {
			return false
		}
		next += page.Count
	}
	for name, entry := range s.Branches {
		if !isBranch(name) || entry == 0 || entry > s.Last {
			return false
		}
	}
	for _, number := range s.Names {
		if number == 0 || number > s.Checkpoints {
			return false
		}
	}
	if s.Claim.Entry > s.Last || s.Archive != nil && (!s.Archive.Valid() || s.Archive.Of > s.Last) || !s.Settings.valid() || !s.Collection.valid(s.Last) {
		return false
	}
	return s.Stored >= 0 && inSequence(s.Recent, next) && next+uint64(len(s.Recent)) == s.Checkpoints+1 && s.Branches[Main] != 0
}

func inSequence(rows []Checkpoint, first uint64) bool {
	for i, row := range rows {
		if row.Number != first+uint64(i) || !row.valid() {
			return false
		}
	}
	return true
}

// Rescued returns the rescued branches, oldest first.
func (s State) Rescued() []string {
	names := []string{}
	for name := range s.Branches {
		if name != Main {
			names = append(names, name)
		}
	}
	// A name ends with the number of the checkpoint that opened the branch.
	slices.SortFunc(names, func(a, b string) int {
		m, n := a[strings.LastIndexByte(a, '-')+1:], b[strings.LastIndexByte(b, '-')+1:]
		return cmp.Or(len(m)-len(n), strings.Compare(m, n), strings.Compare(a, b))
	})
	return names
}

// NearBase reports whether a reader that starts from this state's entry finds a base.
func (s State) NearBase() bool { return s.Last-s.Base <= baseEvery }

// BaseDue reports whether the next entry will be a base, if that many others
// come first.
func (s State) BaseDue(ahead int) bool {
	return s.Last == 0 && ahead == 0 || (s.Last+1+uint64(ahead)-s.Base)%baseEvery == 0 ||
		ahead == 0 && (s.Last+1-s.Base > baseEvery || s.Weight > baseWeight)
}

// BaseNear reports whether a base will soon be due. A writer with time to spare
// writes it then, so that no turn has to.
func (s State) BaseNear() bool { return s.Last-s.Base >= baseEvery-4 || s.Weight > baseWeight*3/4 }

// After returns the state after the next entry. It leaves s as it is.
func (s State) After(e *Entry) (State, error) {
	if e.Number != s.Last+1 || e.Previous != s.LastID || e.Stub {
		return s, wire.Corruptf("entry %d does not follow entry %d", e.Number, s.Last)
	}
	if e.State != nil {
		return *e.State, nil
	}
	s.Last, s.LastID, s.Weight, s.Stored = e.Number, e.ID, s.Weight+e.Size, s.Stored+e.Added
	if e.Save != nil {
		s.Branches = with(s.Branches, e.Save.Branch, e.Number)
		if e.Save.Checkpoint != nil {
			s.Checkpoints, s.Recent = s.Checkpoints+1, append(slices.Clip(s.Recent), *e.Save.Checkpoint)
		}
	}
	if e.Checkpoints != s.Checkpoints {
		return s, wire.Corruptf("entry %d counts %d checkpoints, and there are %d", e.Number, e.Checkpoints, s.Checkpoints)
	}
	if e.Name != nil {
		s.Names = with(s.Names, e.Name.Name, e.Name.Checkpoint)
	}
	if e.Tag != nil {
		if _, taken := s.Tags[e.Tag.Name]; taken {
			return s, wire.Corruptf("entry %d moves a tag", e.Number)
		}
		s.Tags = with(s.Tags, e.Tag.Name, TagPlace{Checkpoint: e.Tag.Checkpoint, Entry: e.Number})
	}
	if e.Drop != "" {
		s.Branches = maps.Clone(s.Branches)
		delete(s.Branches, e.Drop)
	}
	if e.Displaced != nil {
		s.Branches = with(s.Branches, e.Displaced.Branch, e.Displaced.Entry)
	}
	if e.Claim != nil && e.Claim.Entry >= s.Claim.Entry {
		s.Claim = *e.Claim
	}
	if e.Archive != nil && e.Archive.Of == s.Branches[Main] {
		s.Archive = e.Archive
	}
	if e.Recovers != (wire.ID{}) {
		s.Recovered = append(slices.Clip(s.Recovered[max(len(s.Recovered)-keptRecovered+1, 0):]), e.Recovers)
	}
	s.Settings, s.Import = s.Settings.With(e.Settings), cmp.Or(e.Import, s.Import)
	return s, nil
}

// with returns a copy of a map with one more key.
func with[V any](m map[string]V, key string, value V) map[string]V {
	next := make(map[string]V, len(m)+1)
	maps.Copy(next, m)
	next[key] = value
	return next
}
