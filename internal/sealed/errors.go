package sealed

import (
	"context"
	"errors"
	"fmt"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// ErrTaken means that a workspace cannot be given another's keys, as it has its own or is not encrypted.
var ErrTaken = errors.New("it was started with other keys, or with none")

// keyError is a store.ErrKey in words of its own.
type keyError string

func (e keyError) Error() string { return string(e) }

func (keyError) Unwrap() error { return store.Permanent(store.ErrKey) }

func keyErrorf(format string, args ...any) error { return keyError(fmt.Sprintf(format, args...)) }

func corruptf(format string, args ...any) error {
	return store.Permanent(wire.Corruptf(format, args...))
}

// isOutage reports whether a store gave no answer that says anything of a workspace.
func isOutage(ctx context.Context, err error) bool {
	_, ofStore := errors.AsType[*store.Error](err)
	return ofStore && ctx.Err() == nil && !errors.Is(err, store.ErrKey)
}

func (k keeper) errNoKey() error {
	if k.Server {
		return keyErrorf("workspace %s is encrypted, and the server has no key; start the server with CAIRN_KEY_FILE", k.name)
	}
	return keyErrorf("workspace %s is encrypted, and no key was given; name its key file with --key-file or CAIRN_KEY_FILE", k.name)
}

func (k keeper) errWrongKey() error {
	whose := "the key in " + k.Identities.path
	if k.Server {
		whose = "the server's key"
	}
	return keyErrorf("%s (%s) does not open workspace %s: it is the wrong key, or it was rotated out; use one that does, or have its holder run `cairn key add` with this one",
		whose, abridged(k.Identities.Recipients()[0]), k.name)
}

// ErrNotEncrypted returns the error for a key that was given for a plain workspace.
func ErrNotEncrypted(workspace string) error {
	return keyErrorf("workspace %s is not encrypted, though a key was given; encrypt a copy with `cairn move --encrypt STORE`, "+
		"or go on in plain text with --allow-plain or CAIRN_ALLOW_PLAIN=true", workspace)
}

func (k keeper) errReplaced() error {
	return keyErrorf("the keys of workspace %s are not those that it had before; check --store and the endpoint, and who may write there; "+
		"if it was started anew, run the command again with --forget", k.name)
}

// abridged shortens a post-quantum public key, which is two thousand letters.
func abridged(recipient string) string {
	const longest = 62
	if len(recipient) > longest {
		return recipient[:longest] + "…"
	}
	return recipient
}
