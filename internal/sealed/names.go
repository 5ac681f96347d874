package sealed

import (
	"crypto/aes"
	"encoding/hex"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// The directories of a workspace that get a treatment of their own.
const (
	// KeysDir holds the key objects.
	KeysDir     = "keys"
	logDir      = "log"
	largeDir    = "lfs"
	archivesDir = "archives"
	markersDir  = "archives/pending"
)

// object is a name in a workspace.
type object struct{ workspace, rest string }

// objectOf splits a name. What is not covered is never sealed: key objects, the empty
// probe, and all that lies in no workspace. A store refuses an invalid name itself.
func objectOf(name string) (o object, covered bool) {
	o.workspace, o.rest, covered = strings.Cut(name, "/")
	return o, covered && name[0] != '.' && o.rest != "probe" && o.dir() != KeysDir && store.CheckName(name) == nil
}

func (o object) dir() string { return path.Dir(o.rest) }

func (o object) isArchive() bool { return o.dir() == archivesDir }

func (o object) layout() layout {
	if o.isArchive() {
		return archiveLayout
	}
	return objectLayout
}

// storedName returns the name that an object has in the store.
func (r *ring) storedName(o object) string {
	if o.dir() == largeDir {
		return o.workspace + "/" + largeDir + "/" + r.mapID(path.Base(o.rest), true)
	}
	return o.workspace + "/" + o.rest
}

// mapID hides or reveals the id of an LFS object, which would confirm a guess of its content.
// The halves of a SHA-256 never repeat, so each is just one AES block.
func (r *ring) mapID(name string, hide bool) string {
	id, err := hex.DecodeString(name)
	if err != nil || len(id) != 2*aes.BlockSize || name != strings.ToLower(name) {
		return name
	}
	block := must(aes.NewCipher(r.keys[0].derive(nil, "names")))
	apply := block.Decrypt
	if hide {
		apply = block.Encrypt
	}
	apply(id, id)
	apply(id[aes.BlockSize:], id[aes.BlockSize:])
	return hex.EncodeToString(id)
}

// Key objects are numbered as entries are, so that the newest lists first.
const lastNumber = 999_999_999_999

// KeyObject returns the name of one of a workspace's key objects, which count from 1.
func KeyObject(workspace string, number uint64) string {
	return workspace + "/" + KeysDir + "/" + numberedName(number)
}

func numberedName(number uint64) string { return fmt.Sprintf("%012d", lastNumber-number) }

// numberOf is zero for any other name, such as the droppings of a file manager.
func numberOf(name string) uint64 {
	if n, err := strconv.ParseUint(name, 10, 64); err == nil && n < lastNumber && numberedName(lastNumber-n) == name {
		return lastNumber - n
	}
	return 0
}
