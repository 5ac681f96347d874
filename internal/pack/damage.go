package pack

import (
	"errors"
	"fmt"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Damage is an error that one object is to blame for. It wraps wire.ErrCorrupt
// or wire.ErrNewer.
type Damage struct {
	Object  Object
	message string
	cause   error
}

func (d *Damage) Error() string { return d.message }

func (d *Damage) Unwrap() error { return d.cause }

// Damaged names the object in an error that reading it gave, unless one that it
// depends on is named already. An object that something refers to, and that is
// missing or short, counts as damage.
func (r *Reader) Damaged(object Object, err error) error {
	_, named := errors.AsType[*Damage](err)
	switch {
	case named:
	case errors.Is(err, store.ErrNotFound), errors.Is(err, store.ErrShort), errors.Is(err, store.ErrTooLarge):
		err = wire.Corruptf("%w", err) // the store's error has the address
		if object.Layer != 0 {
			err = fmt.Errorf("%w (if the archives are in another store, set CAIRN_FALLBACK_STORE)", err)
		}
		return &Damage{Object: object, message: err.Error(), cause: err}
	case errors.Is(err, wire.ErrCorrupt), errors.Is(err, wire.ErrNewer):
		return &Damage{Object: object, message: object.Name(r.Workspace) + ": " + err.Error(), cause: err}
	}
	return err
}
