package store

import "errors"

// ErrAddOnly is a server's refusal of an entry that would take something away. No retry can help.
var ErrAddOnly = errors.New("a sandbox may only add to history")
