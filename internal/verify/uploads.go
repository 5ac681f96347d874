package verify

import (
	"context"
	"errors"
	"io"

	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/progress"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// uploads checks the LFS objects of pushes against their names. One that only a commit in
// the middle of a push names is in no listing.
func (c *checker) uploads(ctx context.Context) error {
	objects, err := c.log.Store.List(ctx, mirror.UploadDir(c.log.Workspace), "", 0)
	for i := 0; i < len(objects) && err == nil; i++ {
		upload := mirror.Large{Size: objects[i].Size}
		if upload.ID.UnmarshalText([]byte(objects[i].Name)) != nil {
			continue
		}
		upload.Upload = mirror.UploadName(c.log.Workspace, upload.ID)
		c.progress.Expect(progress.Verifying, 1, upload.Size)
		if err = upload.Copy(ctx, c.log, io.Discard); errors.Is(err, wire.ErrCorrupt) {
			c.problems[upload.Upload], err = Problem{Object: upload.Upload, Cause: err}, nil
		}
		c.read(int(upload.Size))
	}
	return err
}
