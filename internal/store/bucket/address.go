// Package bucket holds what the stores in every cloud's buckets share: addresses,
// connections, listings in pages, tokens, and the meaning of HTTP's answers.
package bucket

import (
	"net/url"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// Address is a prefix of a bucket.
type Address struct {
	Scheme, Bucket string
	Prefix         string // empty, or ending in a slash
}

// Parse reads scheme://bucket[/prefix]. It does not use net/url: in a key, "%", "?" and "#" are just bytes.
func Parse(scheme, address string) (_ Address, ok bool) {
	rest, ok := strings.CutPrefix(address, scheme+"://")
	bucket, prefix, _ := strings.Cut(rest, "/")
	prefix = strings.TrimSuffix(prefix, "/")
	if !ok || store.CheckName(bucket) != nil || strings.ContainsAny(bucket, ":@?# ") || store.CheckDir(prefix) != nil {
		return Address{}, false
	}
	if prefix != "" {
		prefix += "/"
	}
	return Address{Scheme: scheme, Bucket: bucket, Prefix: prefix}, true
}

// Key returns what the bucket calls an object of the store.
func (a Address) Key(name string) string { return a.Prefix + name }

// Path returns "/bucket/key", escaped for a URL.
func (a Address) Path(name string) string {
	return "/" + strings.ReplaceAll(Escape(a.Bucket+"/"+a.Key(name)), "%2F", "/")
}

// Fail makes a store.Error of err, if there is one.
func (a Address) Fail(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &store.Error{Op: op, Name: a.Scheme + "://" + a.Bucket + "/" + a.Key(name), Err: err}
}

// Escape leaves only the characters that no server and no signature reads in another way.
func Escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// Encode is Escape for a query, which it sorts.
func Encode(query url.Values) string { return strings.ReplaceAll(query.Encode(), "+", "%20") }

// IsEndpoint reports whether text is an HTTP URL to which a path can be added.
func IsEndpoint(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil && !strings.ContainsAny(text, "?#")
}
