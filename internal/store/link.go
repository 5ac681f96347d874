package store

import (
	"context"
	"time"
)

// Link lets whoever holds it make one request to a bucket, with no credential.
type Link struct {
	URL     string            `json:"url"`
	Header  map[string]string `json:"header,omitempty"` // to send with it
	Expires time.Time         `json:"expires"`
	// CreateOnly is set if the bucket refuses the link once its name is taken.
	CreateOnly bool `json:"-"`
	// Lacking says why there is no URL.
	Lacking error `json:"-"`
}

// Use is what a Link is for.
type Use int

// The uses.
const (
	ToRead Use = iota
	ToCreate
	ToReplace
)

// Linker is a store that can make links. If its credentials cannot sign, a link has no URL.
type Linker interface {
	Link(ctx context.Context, name string, use Use, life time.Duration) (Link, error)
}
