package mirror

import (
	"errors"

	"github.com/cairn-workspaces/cairn/internal/gitodb"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Tag reads what a tag's ref names, and returns the tag less its place, and the commit that it is on. The tag has its
// Object only if git would serve that. It fails with gitodb.ErrKind for a tag of a tree or a file.
func (c *Converter) Tag(name string, id wire.GitID) (tag wslog.Tag, target wire.GitID, _ error) {
	const longest = 256 << 10
	tag, target = wslog.Tag{Name: name, Light: true}, id
	for {
		annotated, err := c.repo.Tag(target)
		if errors.Is(err, gitodb.ErrKind) {
			break
		} else if err != nil {
			return tag, target, err
		}
		if target = annotated.Target; tag.Light {
			tag.Light, tag.Message, tag.Tagger, tag.Time, tag.Object = false, annotated.Message, annotated.Tagger.String(), annotated.Tagger.Time, annotated.Raw
		}
	}
	commit, err := c.repo.Commit(target)
	if err == nil && tag.Light {
		tag.Tagger, tag.Time = commit.Committer.String(), commit.Committer.Time
	}
	if !isTagOf(tag.Object, target) || len(tag.Object) > longest {
		tag.Object = nil
	}
	return tag, target, err
}
