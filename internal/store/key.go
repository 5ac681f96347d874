package store

import "errors"

// ErrKey means that a workspace and the key at hand, or the lack of one, do not go together.
// It is no outage, and says nothing against what is stored.
var ErrKey = errors.New("the key does not fit the workspace")
