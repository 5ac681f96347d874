package azstore

import (
	"context"
	"net/http"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

const (
	blobTypeHeader = "x-ms-blob-type"
	blockBlob      = "BlockBlob"
	// ifAbsent is the If-None-Match of a create-only write.
	ifAbsent = "*"
)

// Create implements store.Store.
func (s *Store) Create(ctx context.Context, name string, data []byte) error {
	err := store.CheckName(name)
	if err == nil {
		err = s.put(ctx, name, data, ifAbsent)
	}
	if isTaken(err) {
		err = store.ErrExists
	}
	return s.address.Fail("create", name, err)
}

func (s *Store) put(ctx context.Context, name string, data []byte, ifNoneMatch string) error {
	_, err := s.do(ctx, call{
		method: http.MethodPut, path: s.address.Path(name), body: data,
		header: map[string]string{blobTypeHeader: blockBlob, "If-None-Match": ifNoneMatch, "Content-MD5": bucket.ContentMD5(data)},
	})
	return err
}

// isTaken knows the refusals of a create-only write. The last is that of a SAS which may only create.
func isTaken(err error) bool {
	switch codeOf(err) {
	case "BlobAlreadyExists", "ConditionNotMet", "TargetConditionNotMet", "BlobImmutableDueToPolicy", "BlobImmutableDueToLegalHold", "UnauthorizedBlobOverwrite":
		return true
	}
	return false
}
