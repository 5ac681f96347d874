package cairn

import (
	"context"
	"net/url"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/store/s3store"
	"github.com/cairn-workspaces/cairn/internal/workdir"
)

const s3Scheme = "s3://"

// canonicalStore gives each store one spelling, since local state is kept by it.
func canonicalStore(address string) (string, error) {
	scheme, rest, isURL := strings.Cut(address, ":/")
	switch scheme = strings.ToLower(scheme); {
	case !isURL && !strings.HasPrefix(scheme, "s3:"), isURL && strings.Contains(scheme, "/"):
		return localPath("store", address)
	case scheme == "s3" && strings.HasPrefix(rest, "/") && strings.TrimSpace(rest) == rest:
		return s3Scheme + strings.TrimRight(rest[1:], "/"), nil
	case isServer(scheme + "://"):
		return canonicalServer("store", scheme+":/"+rest)
	case scheme == "file":
		if parsed, err := url.Parse(address); err == nil && parsed.Host == "" && parsed.Path != "" {
			return localPath("store", parsed.Path)
		}
	}
	return "", failf(ErrInvalid, "store %q is not a directory, s3://bucket/prefix or a server's https://host, which are what this version of Cairn supports", address)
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

func isBucket(address string) bool { return strings.HasPrefix(address, s3Scheme) }

// openBucket opens a canonical address. Each call of its store is one attempt.
func openBucket(ctx context.Context, address string) (workdir.Remote, error) {
	bucket, err := s3store.New(ctx, address)
	if err != nil {
		return workdir.Remote{}, err
	}
	return workdir.Remote{Store: bucket, Endpoint: bucket.Endpoint(), Linker: bucket}, nil
}
