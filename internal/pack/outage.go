package pack

import (
	"errors"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// IsOutage reports whether an error is the store's, and may pass.
func IsOutage(err error) bool {
	_, ofStore := errors.AsType[*store.Error](err)
	return ofStore && !errors.Is(err, store.ErrUnsafe) && !errors.Is(err, store.ErrKey) && !errors.Is(err, wire.ErrCorrupt)
}
