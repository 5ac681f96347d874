package local

import (
	"os"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// A tree file is like the state file, with an empty update to mark its end.

// WriteTree writes a listing whose content is in no store, with its stamps. Several
// writers may race; one's file stays, whole.
func WriteTree(path string, tree *listing.Node) error {
	parts, _ := shardRecords(tree, listing.Bare)
	own := path + "." + wire.NewID().String()
	if err := replace(own, false, append(parts, appendRecord(nil, updateRecord, nil))...); err != nil {
		return err
	}
	// Replacing a file by rename makes ext4 write it out first.
	_ = os.Remove(path)
	return os.Rename(own, path)
}

// ReadTree reads what WriteTree wrote.
func ReadTree(path string) (*listing.Node, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	tree, _, _, err := decodeRecords(data, listing.Bare)
	return tree, err
}
