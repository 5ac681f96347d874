package local

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// The state file is records: one whose kind is the version, the shards of a
// listing, then updates. An update holds the changes to that listing, the State
// as JSON, and its other listings, each as changes to the next newer one. So a
// turn appends what it changed, and the last whole update is the state.
//
// A record is its length, its checksum, its kind and its body.
const (
	shardRecord  = 's'
	updateRecord = 'u'
	recordHeader = 4 + 4
)

// journal is how much of the state file is valid, and the listing that it ends with.
type journal struct {
	shardBytes, size int64
	newest           *listing.Node
	// past gives the lineage as of each of the last updates, oldest first.
	past []func() (wslog.Version, *listing.Node)
}

// keptPast bounds the listings that a pod holds on to. They share all that did not change.
const keptPast = 48

func (j *journal) remember(lineage func() (wslog.Version, *listing.Node)) {
	j.past = append(j.past[max(len(j.past)-keptPast+1, 0):], lineage)
}

func (j *journal) note(state *State) {
	version, tree := state.Lineage, state.Saved
	j.remember(func() (wslog.Version, *listing.Node) { return version, tree })
}

// Earlier returns a save that the directory stood on not long ago, if the state file still has it.
// Most reads of history are of those, and so need no listing from the store.
func (f *Folder) Earlier(entry uint64) (wslog.Version, *listing.Node) {
	for _, lineage := range slices.Backward(f.journal.past) {
		if version, tree := lineage(); version.Entry == entry {
			return version, tree
		} else if version.Entry < entry {
			break
		}
	}
	return wslog.Version{}, nil
}

func appendRecord(out []byte, kind byte, body []byte) []byte {
	out = binary.LittleEndian.AppendUint32(out, uint32(1+len(body)))
	out = binary.LittleEndian.AppendUint32(out, crc32.Update(crc32.ChecksumIEEE([]byte{kind}), crc32.IEEETable, body))
	return append(append(out, kind), body...)
}

// nextRecord splits off a record's kind and body, which are nil if it is torn.
func nextRecord(data []byte) (record, rest []byte) {
	if len(data) < recordHeader {
		return nil, nil
	}
	end := recordHeader + int64(binary.LittleEndian.Uint32(data))
	if end == recordHeader || end > int64(len(data)) || crc32.ChecksumIEEE(data[recordHeader:end]) != binary.LittleEndian.Uint32(data[4:]) {
		return nil, nil
	}
	return data[recordHeader:end], data[end:]
}

// Load reads the state. A damaged file gives an earlier state, or the empty one.
// Either is safe: a writer that is behind the log cannot replace what is in it.
func (f *Folder) Load() (*State, error) { return f.load(decodeState) }

// LoadRows is Load for a reader with no use for the listings, which it leaves empty.
func (f *Folder) LoadRows() (*State, error) { return f.load(decodeRows) }

func (f *Folder) load(decode func([]byte) (*State, journal, error)) (*State, error) {
	data, err := os.ReadFile(f.path("state"))
	if errors.Is(err, fs.ErrNotExist) {
		f.journal = journal{}
		return Empty(), nil
	}
	if err != nil {
		return nil, err
	}
	var state *State
	state, f.journal, err = decode(data)
	if errors.Is(err, wire.ErrNewer) {
		return nil, fmt.Errorf("%s: %w", f.path("state"), err)
	}
	if err != nil {
		state, f.journal = Empty(), journal{}
	}
	f.holdsSynced = len(state.Outbox) > 0
	f.loadInline(state)
	return state, nil
}

// decodeRecords returns the listing of a file's shards, and its updates, of which
// there is at least one.
func decodeRecords(data []byte, form listing.Form) (tree *listing.Node, updates []*wire.Decoder, j journal, err error) {
	shards, updates, j, err := splitRecords(data)
	if err == nil {
		tree, err = assemble(shards, form)
	}
	return tree, updates, j, err
}

func splitRecords(data []byte) (shards [][]byte, updates []*wire.Decoder, j journal, err error) {
	version, rest := nextRecord(data)
	if version == nil {
		return nil, nil, j, wire.ErrCorrupt
	}
	if err := wire.CheckVersion(version[0], 0); err != nil {
		return nil, nil, j, err
	}
	for {
		var record []byte
		if record, rest = nextRecord(rest); record == nil {
			break
		}
		if j.size = int64(len(data) - len(rest)); record[0] == shardRecord {
			shards, j.shardBytes = append(shards, record[1:]), j.size
		} else {
			updates = append(updates, wire.NewDecoder(record[1:]))
		}
	}
	if len(updates) == 0 {
		return nil, nil, j, wire.ErrCorrupt
	}
	return shards, updates, j, nil
}

func decodeRows(data []byte) (*State, journal, error) {
	_, updates, _, err := splitRecords(data)
	if err != nil {
		return nil, journal{}, err
	}
	last := updates[len(updates)-1]
	last.Bytes(last.Left())
	state, err := decodeJSON(last)
	return state, journal{}, err
}

func decodeJSON(update *wire.Decoder) (*State, error) {
	state := Empty()
	if err := json.Unmarshal(update.Bytes(update.Left()), state); err != nil || slices.Contains(state.Outbox, nil) {
		return nil, wire.ErrCorrupt
	}
	return state, nil
}

func decodeState(data []byte) (*State, journal, error) {
	tree, updates, j, err := decodeRecords(data, listing.Local)
	var state func() (*State, error)
	for i := 0; i < len(updates) && err == nil; i++ {
		tree, err = listing.Decode(tree, updates[i].Bytes(len(data)), listing.Local)
		newest := tree
		then := sync.OnceValues(func() (*State, error) { return decodeUpdate(updates[i], newest) })
		state = then
		j.remember(func() (wslog.Version, *listing.Node) {
			if then, err := then(); err == nil {
				return then.Lineage, then.Saved
			}
			return wslog.Version{}, nil
		})
	}
	if err != nil {
		return nil, journal{}, err
	}
	j.newest = tree
	last, err := state()
	if err != nil {
		return nil, journal{}, err
	}
	return new(*last), j, nil
}

// decodeUpdate reads the rest of an update, whose changes have led to a listing.
func decodeUpdate(update *wire.Decoder, tree *listing.Node) (*State, error) {
	state, err := decodeJSON(update)
	if err != nil {
		return nil, err
	}
	for _, place := range slices.Backward(state.trees()) {
		if tree, err = listing.Decode(tree, update.Bytes(update.Left()), listing.Local); err != nil {
			return nil, err
		}
		*place = tree
	}
	return state, update.Err()
}

func assemble(shards [][]byte, form listing.Form) (*listing.Node, error) {
	decoded := make([][]listing.Change, len(shards))
	var budget listing.Budget
	var group errgroup.Group
	group.SetLimit(pack.Workers())
	for i, records := range shards {
		group.Go(func() (err error) {
			decoded[i], err = listing.Records(nil, records, form, &budget)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return listing.Assemble(decoded)
}

func encodeUpdate(state *State, from *listing.Node) ([]byte, error) {
	description, err := json.Marshal(state)
	if err != nil {
		return nil, err
	}
	tree := state.Newest()
	body := wire.AppendBytes(wire.AppendBytes(nil, listing.Encode(from, tree, listing.Local)), description)
	for _, older := range slices.Backward(state.trees()) {
		body, tree = wire.AppendBytes(body, listing.Encode(tree, *older, listing.Local)), *older
	}
	return appendRecord(nil, updateRecord, body), nil
}

// Save writes the state, without waiting for the disk: see Sync.
func (f *Folder) Save(state *State) error {
	j := &f.journal
	f.holdsSynced = f.holdsSynced && len(state.Outbox) > 0
	limit := j.worthCompacting()
	if f.resident {
		limit *= 16
	}
	if len(j.newest.Entries()) == 0 || j.size-j.shardBytes > limit {
		return f.Rewrite(state)
	}
	update, err := encodeUpdate(state, j.newest)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(f.path("state"), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err = file.Truncate(j.size); err == nil { // drops a torn record
		_, err = file.WriteAt(update, j.size)
	}
	if err = errors.Join(err, file.Close()); err == nil {
		j.size, j.newest = j.size+int64(len(update)), state.Newest()
		j.note(state)
	}
	return err
}

// worthCompacting is the size of updates from which loading them costs more than a rewrite.
func (j *journal) worthCompacting() int64 { return max(j.shardBytes/4, 512<<10) }

// Compact rewrites the state, if it is time.
func (f *Folder) Compact(state *State) error {
	if j := f.journal; j.size-j.shardBytes <= j.worthCompacting() {
		return nil
	}
	return f.Rewrite(state)
}

// Leave notes the state file for Changed, before the directory's lock is released.
// With forget, it will count as changed.
func (f *Folder) Leave(forget bool) {
	if f.left, f.resident = nil, true; !forget {
		f.left, _ = os.Stat(f.path("state"))
	}
}

// Changed reports whether the state must be loaded again.
func (f *Folder) Changed() bool {
	now, err := os.Stat(f.path("state"))
	return err != nil || f.left == nil || !os.SameFile(now, f.left) || now.Size() != f.left.Size() || !now.ModTime().Equal(f.left.ModTime())
}

// shardRecords returns the records that start a file, and their size.
func shardRecords(tree *listing.Node, form listing.Form) (parts [][]byte, size int64) {
	parts = [][]byte{appendRecord(nil, wire.Version, nil)}
	for records := range listing.Shards(tree, form) {
		parts = append(parts, appendRecord(nil, shardRecord, records))
	}
	for _, part := range parts {
		size += int64(len(part))
	}
	return parts, size
}

// Rewrite writes the state afresh. That is needed when stamps were set in place.
func (f *Folder) Rewrite(state *State) error {
	parts, size := shardRecords(state.Newest(), listing.Local)
	j := journal{shardBytes: size, newest: state.Newest()}
	update, err := encodeUpdate(state, j.newest)
	if err != nil {
		return err
	}
	j.size = j.shardBytes + int64(len(update))
	// A capture that waits was synced, and must stay so.
	if err := replace(f.path("state"), f.holdsSynced, append(parts, update)...); err != nil {
		return err
	}
	const kept = 4 // what made a rewrite due may have been large
	j.past = slices.Clone(f.journal.past[max(len(f.journal.past)-kept, 0):])
	j.note(state)
	f.journal = j
	return nil
}

// Sync makes the state and the outbox survive a power cut. A save that reached
// the store does not need that, so a healthy turn never waits for the disk.
func (f *Folder) Sync() error {
	f.holdsSynced = true
	waiting, err := os.ReadDir(f.path("outbox"))
	for _, file := range waiting {
		err = errors.Join(err, syncPath(f.path("outbox", file.Name())))
	}
	return errors.Join(err, syncPath(f.path("outbox")), syncPath(f.path("state")), syncPath(f.dir))
}
