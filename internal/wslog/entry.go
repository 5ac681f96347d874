// Package wslog is a workspace's log: numbered, create-only entries, of which
// each is one change to the workspace.
//
// Its invariants:
//
//   - Entry N+1 is created only by a writer that has read entry N, and names that
//     entry's id. Whoever creates it has decided on the whole state.
//   - All that an entry refers to is stored before it is.
//   - A base holds the state after it, and is never more than baseEvery entries
//     back. Its size is odd and every other entry's is even, so one listing of
//     the newest entries says which to fetch.
//   - A save goes on a branch only if it was made from that branch's head, and on
//     main only if its writer has seen the newest claim.
//   - A collection rewrites all entries before it, and may move any content. An entry
//     names only places that its writer knows to be good since the newest collection.
//   - An entry's name is never freed. It becomes a stub, or a tombstone.
//
// docs/format.md gives the bytes.
package wslog

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// An entry is a header, blocks of content, a frame with its body, perhaps a byte
// of padding, the body's offset, and a SHA-256 of all that.
const (
	magic = "CAIRNL"
	// HeaderSize is the offset of an entry's first block. The header is the
	// magic, the version, flags, the entry's number and its id.
	HeaderSize  = len(magic) + 2 + 8 + len(wire.ID{})
	trailerSize = 4 + sha256.Size

	// maxDelta bounds the records that a reader takes from one entry.
	maxDelta = 1 << 20
	maxAdded = 1 << 48
	maxBody  = binary.MaxVarintLen32 + maxDescription + maxDelta
)

// Entry is one change to a workspace.
type Entry struct {
	Number uint64  `json:"-"`
	ID     wire.ID `json:"-"`

	Previous    wire.ID   `json:"previous,omitzero"`
	Time        time.Time `json:"time"`
	Checkpoints uint64    `json:"checkpoints"` // in the workspace, with this entry's
	Save        *Save     `json:"save,omitempty"`
	Name        *Naming   `json:"name,omitempty"`
	Tag         *Tag      `json:"tag,omitempty"`
	Drop        string    `json:"drop,omitempty"`    // a rescued branch that ends
	Settings    Settings  `json:"settings,omitzero"` // those that it changes
	State       *State    `json:"state,omitempty"`   // in a base

	// Displaced is a new branch for the head of main that this entry's save replaces.
	Displaced *BranchHead `json:"displaced,omitempty"`
	Claim     *Claim      `json:"claim,omitempty"`
	Archive   *Archive    `json:"archive,omitempty"`
	Import    *Import     `json:"import,omitempty"`
	// Recovers is the capture that this entry takes from a pending archive, and Covers
	// those of its writer that it stands for too.
	Recovers wire.ID   `json:"recovers,omitzero"`
	Covers   []wire.ID `json:"covers,omitempty"`

	// Added is the bytes of content that its writer stored for it.
	Added int64 `json:"added,omitempty"`

	// Stub marks all that is left of an entry that a collection has rewritten, and
	// Deleted a tombstone.
	Stub    bool `json:"stub,omitempty"`
	Deleted bool `json:"deleted,omitempty"`

	Records []byte `json:"-"` // a save's changes to its parent's listing
	Size    int    `json:"-"`
	// Rewritten is the entry of the collection that it was read from, if any.
	Rewritten uint64 `json:"-"`

	bodySize int // if it was read
}

// Save moves a branch to a new listing.
type Save struct {
	Branch string `json:"branch"`
	// Chain is the entries to replay before this one's records: one that has
	// Shards, and then each save down to this one's parent. If it is empty, Shards
	// are the whole listing.
	Chain    []uint64     `json:"chain,omitempty"`
	Shards   []pack.Piece `json:"shards,omitempty"`
	Platform Platform     `json:"platform"`
	// Archived is set if the listing and its content are only in the entry's archive.
	Archived bool `json:"archived,omitempty"`
	// Holder is the entry of the claim that its writer made, if that is a pod.
	Holder uint64 `json:"holder,omitempty"`
	// Thinned is set once retention has taken its deps and state or, of an autosave, all of it.
	Thinned bool `json:"thinned,omitempty"`

	// A checkpoint has its row, and the bytes of its commit if that is new. An
	// autosave has only the entry of the checkpoint that it follows.
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
	Commit     string      `json:"commit,omitempty"`
	Follows    uint64      `json:"follows,omitempty"`
	// Pushed is a git pack with the commit and all else that a push added.
	Pushed []pack.Piece `json:"pushed,omitempty"`
	// Large is the LFS objects that those commits name, and that no checkpoint's view has.
	Large []Large `json:"large,omitempty"`
}

// Outside returns the content that a save has outside its listing.
func (s *Save) Outside() []pack.Piece {
	pieces := slices.Clip(s.Pushed)
	for _, large := range s.Large {
		pieces = append(pieces, large.Pieces...)
	}
	return pieces
}

// Large is the content of an LFS object. Its pieces are source.
type Large struct {
	Hash   wire.Hash    `json:"hash"`
	Pieces []pack.Piece `json:"pieces"`
}

// Claim makes a pod the owner of main.
type Claim struct {
	Entry uint64 `json:"entry"`
	Host  string `json:"host,omitempty"`
	// Fallback is the address of the pod's fallback store, if that is another store.
	// It is only ever shown.
	Fallback string `json:"fallback,omitempty"`
	// Ended is set once the pod has stopped, with all its work saved.
	Ended bool `json:"ended,omitempty"`
}

// Naming gives a checkpoint a name.
type Naming struct {
	Name       string `json:"name"`
	Checkpoint uint64 `json:"checkpoint"`
}

// Tag is an annotated tag. It never moves.
type Tag struct {
	Name       string     `json:"name"`
	Checkpoint uint64     `json:"checkpoint"`
	Commit     wire.GitID `json:"commit"`
	Message    string     `json:"message"`
	Tagger     string     `json:"tagger"`
	Time       time.Time  `json:"time"`
	// An imported tag has the bytes of its git object, or is Light and has none.
	Object []byte `json:"object,omitempty"`
	Light  bool   `json:"light,omitempty"`
}

// Platform is where a save's dependencies were installed.
type Platform struct {
	OS   string    `json:"os"`
	Arch string    `json:"arch"`
	Libc string    `json:"libc,omitempty"`
	Root wire.Path `json:"root"`
}

// Checkpoint is one row of history.
type Checkpoint struct {
	Number uint64 `json:"number"`
	Parent uint64 `json:"parent,omitempty"`
	Merged uint64 `json:"merged,omitempty"` // a second parent
	Entry  uint64 `json:"entry"`
	Forked uint64 `json:"forked,omitempty"` // if it opened its branch: the entry that it was made from
	Branch string `json:"branch"`

	Commit wire.GitID `json:"commit"`
	Tree   wire.GitID `json:"tree"`
	View   int        `json:"view"` // the version of the git view's rules
	// Replaces is the ids that its commit had before each purge.
	Replaces []wire.GitID `json:"replaces,omitempty"`
	Thinned  bool         `json:"thinned,omitempty"` // as in its Save

	Name      string            `json:"name,omitempty"`
	Message   string            `json:"message"`
	Author    string            `json:"author"`
	Automatic bool              `json:"automatic,omitempty"`
	Time      time.Time         `json:"time"`
	Turn      string            `json:"turn,omitempty"`
	Meta      map[string]string `json:"meta,omitempty"`

	FilesChanged int         `json:"files_changed,omitempty"`
	Additions    int         `json:"additions,omitempty"`
	Deletions    int         `json:"deletions,omitempty"`
	Size         Size        `json:"size,omitzero"`
	Skipped      []wire.Path `json:"skipped,omitempty"`
	Unsettled    []wire.Path `json:"unsettled,omitempty"`
}

// Size is the bytes of a listing's files, by class.
type Size [pack.State + 1]int64

// After returns the size of the listing now, given that of old.
func (s Size) After(old, now *listing.Node) Size {
	for change := range listing.Diff(old, now) {
		if change.Old.IsFile() {
			s[change.Old.Class] -= change.Old.Size
		}
		if change.New.IsFile() {
			s[change.New.Class] += change.New.Size
		}
	}
	return s
}

// Collects reports whether the entry is a collection.
func (e *Entry) Collects() bool { return e.State != nil && e.State.Collection.Entry == e.Number }

// IsBase reports whether an entry of that size is a base.
func IsBase(size int64) bool { return size%2 == 1 }

func (e *Entry) header() []byte {
	header := append([]byte(magic), wire.Version, 0)
	return append(binary.LittleEndian.AppendUint64(header, e.Number), e.ID[:]...)
}

// body returns the entry's JSON and its records.
func (e *Entry) body() ([]byte, error) {
	description, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	if checkJSON(description) != nil {
		return nil, ErrTooLarge
	}
	return append(wire.AppendBytes(nil, description), e.Records...), nil
}

// encode returns the entry's bytes, with blocks of content after the header.
func (e *Entry) encode(blocks ...[]byte) ([]byte, error) {
	body, err := e.body()
	if err != nil {
		return nil, err
	}
	data := slices.Concat(append([][]byte{e.header()}, blocks...)...)
	bodyAt := len(data)
	data = pack.AppendFrame(data, body)
	if IsBase(int64(len(data)+trailerSize)) != (e.State != nil) {
		data = append(data, 0)
	}
	data = binary.LittleEndian.AppendUint32(data, uint32(bodyAt))
	sum := sha256.Sum256(data)
	e.Size = len(data) + len(sum)
	return append(data, sum[:]...), nil
}

// Decode checks and reads the entry that was stored under that number.
func Decode(data []byte, number uint64) (*Entry, error) {
	end := len(data) - trailerSize
	if end < HeaderSize || string(data[:len(magic)]) != magic || sha256.Sum256(data[:end+4]) != [sha256.Size]byte(data[end+4:]) {
		return nil, wire.Corruptf("entry %d does not match its checksum", number)
	}
	if err := wire.CheckVersion(data[len(magic)], data[len(magic)+1]); err != nil {
		return nil, err
	}
	header := wire.NewDecoder(data[len(magic)+2 : HeaderSize])
	e := &Entry{Number: header.Uint64(), Size: len(data)}
	header.Fill(e.ID[:])
	bodyAt := int(binary.LittleEndian.Uint32(data[end:]))
	if e.Number != number || bodyAt < HeaderSize || bodyAt > end {
		return nil, wire.Corruptf("the header of entry %d is that of entry %d, or its body is out of place", number, e.Number)
	}
	frame, _, err := pack.NextFrame(data[bodyAt:end])
	if err != nil {
		return nil, err
	}
	body, err := pack.Inflate(frame, maxBody, new([]byte))
	if err != nil {
		return nil, err
	}
	if err := e.readBody(body); err != nil {
		return nil, err
	}
	if e.Deleted {
		return nil, ErrDeleted
	}
	return e, nil
}

func (e *Entry) readBody(body []byte) error {
	d := wire.NewDecoder(body)
	if err := decodeJSON(d.Bytes(maxDescription), e); err != nil {
		return wire.Corruptf("entry %d does not parse: %w", e.Number, err)
	}
	e.Records, e.bodySize = body[len(body)-d.Left():], len(body)
	if problem := e.problem(); problem != "" {
		return wire.Corruptf("entry %d %s", e.Number, problem)
	}
	return nil
}

// problem says what is wrong with an entry that was read, if anything is.
func (e *Entry) problem() string {
	if IsBase(int64(e.Size)) != (e.State != nil) {
		return "has the size of another kind of entry"
	}
	if e.Number == 1 && e.State == nil && !e.Stub && !e.Deleted && e.Rewritten == 0 {
		return "is the first, and no base"
	}
	if e.Rewritten != 0 && (e.Stub || e.Deleted) || e.Rewritten == 0 && e.Save != nil && e.Save.Thinned {
		return "is of a kind that does not belong there"
	}
	if len(e.Records) > maxDelta || !e.Settings.valid() || e.Added < 0 || e.Added > maxAdded {
		return "is outside the limits"
	}
	if e.State != nil && (e.State.Last != e.Number || e.State.LastID != e.ID || e.State.Base != e.Number || !e.State.valid()) {
		return "sums up an impossible state"
	}
	if e.Name != nil && (e.Name.Checkpoint == 0 || e.Name.Checkpoint > e.Checkpoints) {
		return "names a checkpoint that does not exist"
	}
	if e.Tag != nil && (e.Tag.Checkpoint == 0 || e.Tag.Checkpoint > e.Checkpoints) {
		return "tags a checkpoint that does not exist"
	}
	if e.Drop == Main {
		return "drops main"
	}
	if e.Displaced != nil && (e.Displaced.Branch == Main || !isBranch(e.Displaced.Branch) || e.Displaced.Entry == 0 || e.Displaced.Entry >= e.Number) {
		return "displaces an impossible head"
	}
	if e.Claim != nil && (e.Claim.Entry > e.Number || !e.Claim.Ended && e.Claim.Entry != e.Number) {
		return "has an impossible claim"
	}
	if e.Archive != nil && (!e.Archive.Valid() || e.Archive.Partial || e.Archive.Of == 0 || e.Archive.Of > e.Number) {
		return "names an impossible archive"
	}
	save := e.Save
	if save == nil {
		return ""
	}
	switch row := save.Checkpoint; {
	case !isBranch(save.Branch):
		return "has an impossible branch"
	case len(save.Chain) > baseEvery || !slices.IsSorted(save.Chain) || len(save.Chain) > 0 && (save.Chain[0] == 0 || slices.Max(save.Chain) >= e.Number):
		return "has an impossible chain"
	case save.Archived && (e.Archive == nil || len(save.Chain)+len(save.Shards) > 0):
		return "has no archive to hold its listing"
	case !validPieces(save.Outside()) || !validPieces(save.Shards) || repeats(save.Shards):
		return "has a shard twice, or outside the limits"
	case row == nil && (save.Follows == 0 || save.Follows >= e.Number):
		return "follows no checkpoint"
	case row != nil && (row.Number != e.Checkpoints || row.Entry != e.Number || row.Branch != save.Branch || !row.valid()):
		return "has a checkpoint that is out of place"
	}
	return ""
}

func (c *Checkpoint) valid() bool {
	return c.Parent < c.Number && c.Merged < c.Number && c.Entry >= c.Number
}

func validPieces(pieces []pack.Piece) bool {
	return !slices.ContainsFunc(pieces, func(p pack.Piece) bool {
		return p.IsHole() || p.Block.Validate() != nil || p.Size > pack.MaxBlock
	})
}

// repeats reports whether a piece occurs twice, which would have it read twice.
func repeats(pieces []pack.Piece) bool {
	hashes := make(map[wire.Hash]bool, len(pieces))
	for _, piece := range pieces {
		hashes[piece.Hash] = true
	}
	return len(hashes) < len(pieces)
}
