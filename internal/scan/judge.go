package scan

import (
	"slices"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
)

// judge gives a path its class, and says whether it belongs in the listing.
func (w *walk) judge(p *place, name string, info fsys.Info, old *listing.Node) (classify.Verdict, Choice) {
	verdict := classify.Verdict{Class: pack.State}
	switch {
	case !w.byStat:
		verdict = p.scope.Classify(name, info.IsDir(), w.past(p, name, old))
	case old != nil:
		verdict.Class = old.Class
	}
	if verdict.Reason == classify.Unmatched && old == nil && w.options.Private != nil && w.options.Private[listing.Join(p.path, name)] {
		verdict = classify.Verdict{Class: pack.State, Reason: classify.WasPrivate, Withheld: true}
	}
	choice := Include
	switch {
	case w.leavesOut(info, &verdict):
		choice = Omit
	case w.options.Choose != nil:
		// A part of a database goes the way of the database.
		choice = w.choose(p, name, verdict, info.IsDir(), !info.IsFile() || databaseBeside(p.dir, name) == "")
		if verdict.Class == pack.Scratch && choice == Include {
			verdict = classify.Verdict{Class: pack.State, Reason: classify.Tracked}
		}
	case verdict.Class == pack.Scratch:
		choice = Omit
		if wanted := p.wanted.Child(name); wanted != nil {
			verdict, choice = classify.Verdict{Class: wanted.Class, Reason: classify.Tracked}, Include
		}
	}
	var list *[]string
	switch verdict.Reason {
	case classify.Staging:
		list = &w.leftovers
	case classify.Excluded:
		list = &w.excluded
	case classify.Special:
		list = &w.special
	default:
		return verdict, choice
	}
	w.note(func() { *list = append(*list, listing.Join(p.path, name)) })
	return verdict, choice
}

// choose asks the caller about a path, if there is reason to.
func (w *walk) choose(p *place, name string, verdict classify.Verdict, isDir, ask bool) Choice {
	if !ask || w.options.Choose == nil {
		return Include
	}
	return w.options.Choose(listing.Join(p.path, name), verdict, isDir)
}

// past returns the node whose class a path keeps when its rule has gone.
func (w *walk) past(p *place, name string, old *listing.Node) *listing.Node {
	if len(w.options.Unstick) > 0 && old != nil && old.Flags&listing.Guarded == 0 {
		path := listing.Join(p.path, name)
		if slices.ContainsFunc(w.options.Unstick, func(dir string) bool { return listing.Within(path, dir) }) {
			return nil
		}
	}
	return old
}
