package mirror

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// refs writes the tags that are new, and then all refs at once.
func (b *builder) refs(state wslog.State, built *progress) error {
	ids := map[string]wire.GitID{}
	var missing []string
	for name := range state.Tags {
		if _, made := built.Tags[name]; !made && isRefName(name) {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		tags, err := b.log.Tags(b.ctx, state, missing...)
		if err != nil {
			return err
		}
		if built.Tags == nil {
			built.Tags = map[string]wire.GitID{}
		}
		for _, tag := range tags {
			if !isRefName(tag.Name) {
				return wire.Corruptf("tag %q cannot be written", tag.Name)
			}
			if built.Tags[tag.Name], err = b.tag(tag); err != nil {
				return err
			}
		}
	}
	for name, id := range built.Tags {
		ids["refs/tags/"+name] = id
	}
	for branch, entry := range state.Branches {
		row, err := b.log.RowIn(b.ctx, state, entry)
		if err != nil {
			return err
		}
		ids["refs/heads/"+branch] = row.Commit
	}
	if err := b.flush(); err != nil {
		return err
	}
	// Git would pass over a ref whose commit is missing, and serve the rest as if that were all.
	var refs, commits []byte
	for _, name := range slices.Sorted(maps.Keys(ids)) {
		refs = fmt.Appendf(refs, "%s %s\n", ids[name], name)
		commits = fmt.Appendf(commits, "%s^{commit}\n", ids[name])
	}
	if err := b.pipe(bytes.NewReader(commits), nil, "rev-list", "--stdin", "--no-walk", "--quiet"); err != nil {
		return asDamage(err)
	}
	return b.repo.write("packed-refs", refs)
}

// tag writes a tag's object, and returns the id for its ref.
func (b *builder) tag(tag wslog.Tag) (wire.GitID, error) {
	id, object := TagRef(tag)
	if object == nil {
		return id, nil
	}
	return id, b.add("tag", object, id)
}

// TagRef returns the id that a tag's ref has in git, and the object with that id, unless the tag is lightweight.
func TagRef(tag wslog.Tag) (id wire.GitID, object []byte) {
	if tag.Light {
		return tag.Commit, nil
	}
	if object = tag.Object; !isTagOf(object, tag.Commit) {
		object = gitview.Tag(tag.Commit, tag.Name, tag.Tagger, tag.Time, tag.Message)
	}
	return gitview.ObjectID("tag", object), object
}

func isRefName(tag string) bool {
	subdomain, published := wslog.IsPublishTag(tag)
	return wslog.CheckTagName(tag) == nil || published && wslog.CheckTagName("p/"+subdomain) == nil
}
