package sealed

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// A memo is a directory's copy of its workspace's newest key object, after a line with
// that object's name. It spares a turn the requests for keys. Only a holder of a key writes one.

// Recall has the vault keep a workspace's memo in a file. With seen, the directory has read
// the workspace's log, so the memo holds, and having none means that the workspace is plain.
func (v *Vault) Recall(name, file string, seen bool) {
	k := v.keeper(nil, name)
	v.recalled.Store(name, k.workspace)
	k.update(func(now *knowledge) { now.memo = file })
	if !seen { // the store may have been emptied since
		_ = os.Remove(file)
	}
	number, object, err := readMemo(file)
	now := k.update(func(now *knowledge) {
		switch {
		case now.kind != unknown || !seen:
		case string(object) == plainClaim, errors.Is(err, fs.ErrNotExist) && v.Identities == nil:
			now.kind = plain
		case len(object) > 0:
			now.kind = encrypted
		}
	})
	switch {
	case now.kind == encrypted && number != 0 && (now.ring == nil || now.ring.number < number):
		_ = k.learn(number, object) // if the key does not fit this one, it may fit the store's
	case now.kind == encrypted && now.ring != nil:
		k.note(now.ring.number, now.ring.object)
	}
}

// Forget drops what is known of a directory's workspace.
func (v *Vault) Forget(name string) { v.recalled.Store(name, &workspace{name: name}) }

// Admit fails if the key at hand does not fit a workspace. It makes no request if the
// directory's memo shows that it does, and a store that does not answer is no failure.
func (v *Vault) Admit(ctx context.Context, keys store.Store, name string) (err error) {
	k := v.keeper(keys, name)
	switch found, _ := k.kind(ctx); found {
	case plain:
		err = k.admitPlain()
	case encrypted:
		_, err = k.ring(ctx)
	case unknown, unclaimed:
	}
	if errors.Is(err, store.ErrKey) {
		return err
	}
	return nil
}

func readMemo(file string) (number uint64, object []byte, err error) {
	data, err := os.ReadFile(file)
	name, object, _ := bytes.Cut(data, []byte("\n"))
	return numberOf(string(name)), object, err
}

// note writes the memo, unless it is as new. One that fails costs the next command a few requests.
func (w *workspace) note(number uint64, object []byte) {
	file := w.now().memo
	if file == "" {
		return
	}
	if had, old, _ := readMemo(file); had > number || had == number && bytes.Equal(old, object) {
		return
	}
	partial := file + "." + rand.Text()
	_ = os.MkdirAll(filepath.Dir(file), 0o700)
	if os.WriteFile(partial, append([]byte(numberedName(number)+"\n"), object...), 0o600) != nil || os.Rename(partial, file) != nil {
		_, _ = os.Remove(partial), os.Truncate(file, 0) // an old one would keep an old data key in use
	}
}
