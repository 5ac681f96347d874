package importer

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/gitodb"
	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

const tagPrefix = "refs/tags/"

// byLength puts the shorter name first, and so a subdomain's published tags in the order of their times.
func byLength(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }

// tags makes the source's tags that the workspace lacks.
func (r *run) tags() error {
	for _, ref := range slices.SortedFunc(maps.Keys(r.repo.Refs), byLength) {
		if name, isTag := strings.CutPrefix(ref, tagPrefix); isTag {
			if err := r.tag(name, r.repo.Refs[ref]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) tag(name string, id wire.GitID) error {
	tag, target, err := r.converter.Tag(name, id)
	if errors.Is(err, gitodb.ErrKind) || errors.Is(err, gitodb.ErrMissing) {
		r.lack(tagPrefix+name, "it tags no commit that the repository has")
		return nil
	} else if err != nil {
		return err
	}
	if place, made := r.dir.State.Log.Tags[name]; made {
		if i := place.Checkpoint - 1; i >= uint64(len(r.rows)) || mirror.SourceOf(r.rows[i]) != target {
			r.lack(tagPrefix+name, "the workspace has that tag on another commit, and a tag never moves")
		}
		return nil
	}
	if why := whyNoTag(r.dir.State.Log, name); why != "" {
		r.lack(tagPrefix+name, why)
		return nil
	}
	if _, has := r.converted[target]; !has {
		if err := r.checkpointAside(target); err != nil {
			return err
		}
	}
	row := r.rowOf(target)
	if tag.Checkpoint, tag.Commit = row.Number, row.Commit; row.Commit != target {
		tag.Object = nil
	} else if !tag.Light && tag.Object == nil {
		r.warnf("the tag %s has a new id, as it is malformed or tags another tag", name)
	}
	p := &wslog.Proposal{Intent: wslog.AsRefs, Tag: &tag}
	if row.Meta[asideKey] != "" {
		p.Drop = &wslog.BranchHead{Branch: row.Branch, Entry: row.Entry}
	}
	if err = r.extend(r.dir, p); p.Drop != nil && errors.Is(err, store.ErrAddOnly) {
		r.warnf("this token may not drop a branch, so %s stays; it only holds the commit of the tag %s", row.Branch, name)
		p.Drop = nil
		return r.extend(r.dir, p)
	}
	return err
}

// whyNoTag says why a tag cannot be made under its own name, if it cannot.
func whyNoTag(state wslog.State, name string) string {
	if other, blocked := state.Blocking(name); blocked {
		return "the name " + other + " is in its way"
	}
	if subdomain, published := wslog.IsPublishTag(name); published {
		if newest := state.Published()[subdomain]; byLength(newest, name) > 0 {
			return "the workspace has published " + newest + " since"
		}
		name = "p/" + subdomain
	}
	if err := wslog.CheckTagName(name); err != nil {
		return err.Error()
	}
	return ""
}

// asideKey marks, in a row's metadata, a checkpoint that is there for a tag.
const asideKey = "imported_for"

// checkpointAside gives a commit that is off the main line a checkpoint. Its branch ends with the tag's entry.
func (r *run) checkpointAside(id wire.GitID) error {
	from, _, err := r.lineTo(id)
	if err != nil {
		return err
	}
	at, err := r.point(from)
	if err != nil {
		return err
	}
	batch, _, err := r.convert(at, []wire.GitID{id}, nil)
	if err != nil {
		return err
	}
	d, err := r.aside(r.rowOf(cmp.Or(from, r.mark.Commit)))
	if err != nil {
		return err
	}
	p := batch[0]
	p.Intent, p.Checkpoint.Meta[asideKey] = wslog.AsRescue, "tag"
	d.Count(r.ctx, p, r.converter.Load)
	return r.extend(d, p)
}
