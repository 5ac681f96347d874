package listing

import (
	"hash/crc32"
	"iter"
	"slices"
)

const (
	// shardPaths is the mean number of paths in a shard.
	shardPaths = 512
	// shardBytes ends a shard early, so that the record of a huge file stands alone.
	shardBytes = 256 << 10
)

// Assemble builds a tree from its shards, each decoded by Records.
func Assemble(shards [][]Change) (*Node, error) { return Apply(Empty(), slices.Concat(shards...)) }

// Shards yields a whole tree as runs of records that decode independently. A
// run ends after a path that its own checksum picks, so an edit changes one
// shard and the others come out as the same bytes.
func Shards(root *Node, form Form) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		e := encoder{form: form}
		cut := func() bool {
			shard := e.out
			e = encoder{form: form, out: shard[:0]}
			return len(shard) == 0 || yield(shard)
		}
		var path []byte
		for change := range Diff(nil, root) {
			const recordedPiece = 40
			if len(change.New.Pieces)*recordedPiece > shardBytes && !cut() {
				return
			}
			e.record(change)
			path = append(path[:0], change.Path...)
			if (crc32.ChecksumIEEE(path)%shardPaths == 0 || len(e.out) > shardBytes) && !cut() {
				return
			}
		}
		cut()
	}
}
