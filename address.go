package cairn

import (
	"context"
	"net/url"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/azstore"
	"github.com/cairn-workspaces/cairn/internal/store/gcsstore"
	"github.com/cairn-workspaces/cairn/internal/store/s3store"
	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// bucketStore is a store in a cloud's bucket.
type bucketStore interface {
	store.Store
	store.Linker
	Endpoint() string
}

// clouds opens the buckets of each scheme.
var clouds = map[string]func(ctx context.Context, address string) (bucketStore, error){
	"s3":            func(ctx context.Context, address string) (bucketStore, error) { return s3store.New(ctx, address) },
	gcsstore.Scheme: func(_ context.Context, address string) (bucketStore, error) { return gcsstore.New(address) },
	azstore.Scheme:  func(_ context.Context, address string) (bucketStore, error) { return azstore.New(address) },
}

// canonicalStore gives each store one spelling, since local state is kept by it.
func canonicalStore(address string) (string, error) {
	scheme, rest, isURL := strings.Cut(address, ":/")
	scheme = strings.ToLower(scheme)
	beforeColon, _, hasColon := strings.Cut(scheme, ":") // s3:bucket is a slip, and no directory
	switch {
	case !isURL && (!hasColon || clouds[beforeColon] == nil), isURL && strings.Contains(scheme, "/"):
		return localPath("store", address)
	case clouds[scheme] != nil && strings.HasPrefix(rest, "/") && strings.TrimSpace(rest) == rest:
		return scheme + "://" + strings.TrimRight(rest[1:], "/"), nil
	case isServer(scheme + "://"):
		return canonicalServer("store", scheme+":/"+rest)
	case scheme == "file":
		if parsed, err := url.Parse(address); err == nil && parsed.Host == "" && parsed.Path != "" {
			return localPath("store", parsed.Path)
		}
	}
	return "", failf(ErrInvalid, "store %q is not a directory, s3://bucket/prefix, gs://bucket/prefix, az://container/prefix or a server's https://host, which are what this version of Cairn supports", address)
}

func isServer(address string) bool {
	return strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://")
}

// canonicalServer does not repeat an address that it refuses, as that may hold a password.
func canonicalServer(setting, address string) (string, error) {
	parsed, err := url.Parse(address)
	if err != nil || !isServer(address) || parsed.Host == "" || parsed.User != nil || strings.ContainsAny(address, "?# ") {
		return "", failf(ErrInvalid, "the %s is not an address of the form https://host; a token goes in CAIRN_TOKEN", setting)
	}
	return strings.TrimRight(address, "/"), nil
}

func isBucket(address string) bool {
	scheme, _, isURL := strings.Cut(address, "://")
	return isURL && clouds[scheme] != nil
}

// openBucket opens a canonical address. Each call of its store is one attempt.
func openBucket(ctx context.Context, address string) (workdir.Remote, error) {
	scheme, _, _ := strings.Cut(address, "://")
	bucket, err := clouds[scheme](ctx, address)
	if err != nil {
		return workdir.Remote{}, err
	}
	sweeper, _ := bucket.(store.Sweeper) // the other clouds drop unfinished uploads by themselves
	return workdir.Remote{Store: bucket, Endpoint: bucket.Endpoint(), Linker: bucket, Sweeper: sweeper}, nil
}
