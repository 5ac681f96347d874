package mirror

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// errUnsaved rejects a push onto source that no commit holds yet. The next try gives it one.
const errUnsaved Rejection = "the workspace was autosaved during the push; push again, and pull if git says so"

// Propose returns the checkpoint that the push makes of a head. Its commit is the pushed
// tip, and its listing is what a scan would find in a checkout of that.
func (p *Push) Propose(head *workdir.Dir) (*wslog.Proposal, error) {
	state := head.State
	if state.Lineage.Checkpoint.Commit != p.Old {
		return nil, ErrBehind
	}
	for range gitview.Changes(state.Marked, state.Saved) {
		return nil, errUnsaved
	}
	net, err := p.changes(false)
	if err != nil {
		return nil, err
	}
	stored := &workdir.Uploads{Dir: head}
	writer := pack.NewWriter(p.ctx, stored.Upload, nil)
	defer writer.Abort()
	t := &pushedTree{
		Push: p, first: state.Log.Last == 0,
		atTip: map[string]bool{}, literal: map[wire.GitID]bool{}, granted: map[wire.Path]bool{}, uploads: map[wire.Hash]content{},
	}
	t.checkout = &checkout{
		policy: t, blobs: p.objects, head: state.Saved, threshold: state.Log.Settings.LFSThreshold, lane: writer.Lane(), now: time.Now().UnixNano(),
		stored: storedContent{p.ctx, p.log},
	}
	for _, c := range net {
		t.atTip[c.path] = c.mode != 0
	}
	for _, file := range files(t.head) {
		if file.Class == pack.Source && file.Flags&listing.Pointer == 0 && file.Size < gitview.MaxPointer {
			t.literal[file.GitID] = true
		}
	}
	if err := t.loadRules(net, state.Log.Settings); err != nil {
		return nil, err
	}
	if err := t.check(); err != nil {
		return nil, err
	}
	tree, err := t.apply(net)
	if err != nil {
		return nil, err
	}
	large, err := keepLarge(t.uploads, t.head, tree, t.lane)
	if err != nil {
		return nil, err
	}
	pushed, err := p.keep(t.lane)
	if err != nil {
		return nil, err
	}
	if _, err := writer.Close(0, 0); err != nil {
		return nil, err
	}
	proposal, err := head.Propose(p.ctx, tree, workdir.SaveOptions{Message: "push"})
	if err != nil {
		return nil, err
	}
	proposal.Commit, proposal.Pushed, proposal.Settings.Released = "", pushed, slices.Sorted(maps.Keys(t.granted))
	proposal.Large, proposal.Added = large, stored.Take()
	return proposal, p.describe(&proposal.Checkpoint)
}

// pushedTree is the policy of a push: it takes nothing that would be private, and no pointer without its content.
type pushedTree struct {
	*Push
	*checkout
	rules *rules
	first bool

	atTip   map[string]bool     // the paths that the push writes
	literal map[wire.GitID]bool // the head's small files, which are what they hold even if that is a pointer
	granted map[wire.Path]bool
	uploads map[wire.Hash]content // that its commits name, and that are in no pack yet
}

// loadRules lays out the rules as they are after the push.
func (t *pushedTree) loadRules(net []change, settings wslog.Settings) error {
	files, err := ruleFiles(t.head, t.stored.load)
	for _, c := range net {
		if _, name := listing.Split(c.path); isRules(name) && err == nil {
			if delete(files, c.path); c.mode != 0 && c.mode != gitview.ModeSymlink && c.mode != gitview.ModeGitlink {
				files[c.path], _, err = t.objects.small(c.id, maxRules)
				files[c.path], _ = gitview.StripAttributes(files[c.path])
			}
		}
	}
	if err == nil {
		t.rules, err = newRules(t.dir, files, t.head, settings)
	}
	return err
}

// judge returns the verdict that a pod's next scan would give a pushed file, and rejects
// it unless that is source. What is source already counts as tracked, as does a secret's
// name at the tip of a first push. One that is only in its history must not be released.
func (t *pushedTree) judge(path string) (classify.Verdict, error) {
	old := t.head.Find(path)
	verdict := t.rules.classify(path, old)
	for at := path; at != ""; at, _ = listing.Split(at) {
		if node := t.head.Find(at); node != nil && node.Class != pack.Source {
			return verdict, rejectf("%s is private in the workspace; remove it from every commit of the push", wire.Path(path))
		}
	}
	switch {
	case verdict.Class == pack.Source, old != nil && !old.IsDir():
	case verdict.Reason == classify.Secret:
		return verdict, t.grant(path, verdict)
	default:
		return verdict, errPrivate(path, verdict)
	}
	return verdict, nil
}

// grant releases a path that only Cairn's own rules make private, if this push may.
func (t *pushedTree) grant(path string, verdict classify.Verdict) error {
	if !t.first || !t.atTip[path] {
		return errPrivate(path, verdict)
	}
	t.granted[wire.Path(path)] = true
	return nil
}

func errPrivate(path string, verdict classify.Verdict) error {
	return rejectf("%s would be private in the workspace (%s); remove it from every commit of the push", wire.Path(path), verdict.Explain())
}

// check goes through every commit, as each of them will be in every clone.
func (t *pushedTree) check() error {
	all, err := t.changes(true)
	if err != nil {
		return err
	}
	judged, found := map[string]bool{}, map[wire.GitID]bool{}
	for _, c := range all {
		if c.mode == gitview.ModeGitlink {
			return rejectf("%s is a submodule, which a workspace cannot hold; commit its files instead", wire.Path(c.path))
		}
		if _, _, generated, err := t.ownAttributes(c); err != nil {
			return err
		} else if generated {
			continue
		}
		if c.mode != 0 && !judged[c.path] {
			if err := checkPath(c.path); err != nil {
				return err
			}
			if _, err := t.judge(c.path); err != nil {
				return err
			}
			judged[c.path] = true
		}
		if c.mode != 0 && !found[c.id] {
			if _, err := t.resolve(c); err != nil {
				return err
			}
			found[c.id] = true
		}
	}
	return nil
}

func (t *pushedTree) resolve(c change) (*content, error) {
	id, size, isPointer, err := t.pointer(c)
	if err != nil || !isPointer {
		return nil, err
	}
	large, err := t.repo.FindLarge(t.ctx, t.log, id, size)
	switch missing := errors.Is(err, ErrNoObject); {
	case missing && t.literal[c.id]:
		return nil, nil
	case missing:
		return nil, rejectf("the LFS object of %s is missing; install git-lfs and push again, or run `git lfs push --all origin`", wire.Path(c.path))
	case large.Upload != "":
		t.uploads[id] = large.content(t.ctx, t.log)
	}
	return new(large.content(t.ctx, t.log)), err
}

func (t *pushedTree) inLFS(path string) bool { return t.rules.classify(path, t.head.Find(path)).LFS }

func (t *pushedTree) admit(path string, isDatabase bool) error {
	verdict, err := t.judge(path)
	if err == nil && isDatabase && !t.head.Find(path).IsFile() && verdict.Reason != classify.Released {
		return t.grant(path, classify.Verdict{Reason: classify.Database})
	}
	return err
}

func (*pushedTree) unfit(_ string, why Rejection) error { return why }
