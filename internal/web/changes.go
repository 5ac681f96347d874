package web

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/fleet"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

const (
	filesPerPage = 500
	// A page comes with this many rows of diff. The script fetches others as they come into view.
	rowsAtOnce = 200
	// A diff of more lines than this, or of a larger file, waits to be asked for.
	largeDiff = 500
	largeFile = 1 << 20
)

type changesPage struct {
	// Checkpoint is the newer side, and Base the older one if that was chosen. Unsaved changes have neither.
	Checkpoint, Base *cairn.Checkpoint
	// From and To are the refs of the sides. Either may be empty.
	From, To string
	IsHead   bool
	// Newer is the number of the checkpoint that follows, if any.
	Newer uint64

	Count, Additions, Deletions, Deps, State int
	Files                                    []fileChange
	Tree                                     []*treeNode
	// Self is the page of all files, and Only the one file that this page shows, if so.
	Self           string
	Only           cairn.Path
	Split          bool
	Unified, Sides string
	Previous, Next string
}

// fileChange is one file of the page.
type fileChange struct {
	cairn.FileDiff
	ID string
	// Alone is the page of just this change, and Whole the same with all of the file's lines.
	Alone, Whole string
	// View is the page of the file, and Restore the form that brings back its older side. Either may be empty.
	View, Restore string
	// Before and After are the addresses of an image's sides.
	Before, After string
	// Patch is nil for one that is fetched later, and Held says why that waits to be asked for, if it does.
	Patch *patchView
	Held  string
}

func (v *visit) checkpoint(p *fleet.Project) error {
	c, diff, err := p.Compare(v.ctx, "", v.r.PathValue("ref"), v.onlyPaths()...)
	if err != nil {
		return err
	}
	page := changesPage{Checkpoint: &c, To: fmt.Sprint(c.Number), Self: v.at.Checkpoint(c.Number), IsHead: c.Number == p.Summary.Head.Number}
	if c.Number < p.Summary.Checkpoints {
		page.Newer = c.Number + 1
	}
	if c.Parent != 0 {
		page.From = fmt.Sprint(c.Parent)
	}
	return v.showChanges(fmt.Sprintf("#%d %s", c.Number, subject(c.Message)), page, diff)
}

// find goes to the checkpoint whose ref was typed.
func (v *visit) find() error {
	return v.redirect(v.at.Checkpoint(cmp.Or(v.typedRef("ref"), mainBranch)))
}

// typedRef takes a number as the pages write it, too.
func (v *visit) typedRef(name string) string {
	ref := strings.TrimSpace(v.param(name))
	if strings.Trim(ref, "#0123456789") == "" {
		return strings.TrimPrefix(ref, "#")
	}
	return ref
}

func (v *visit) compare(p *fleet.Project) error {
	if picked := v.r.Form["pick"]; len(picked) > 0 { // the history lists the newest first
		if len(picked) == 1 {
			picked = []string{mainBranch, picked[0]}
		}
		return v.redirect(v.at.Compare(picked[len(picked)-1], picked[0]))
	}
	page := changesPage{From: v.typedRef("from"), To: cmp.Or(v.typedRef("to"), mainBranch)}
	if page.From == "" {
		var err error
		if page.From, err = v.baseOf(p, page.To); err != nil {
			return err
		}
	}
	c, diff, err := p.Compare(v.ctx, page.From, page.To, v.onlyPaths()...)
	if err != nil {
		return err
	}
	if page.Base, err = p.Describe(v.ctx, p.Ref(v.ctx, page.From)); err != nil {
		return err
	}
	page.Checkpoint, page.Self = &c, v.at.Compare(page.From, page.To)
	return v.showChanges("Compare "+page.From+" with "+page.To, page, diff)
}

// baseOf returns what a ref is compared with by default: the last checkpoint of main before it.
func (v *visit) baseOf(p *fleet.Project, ref string) (string, error) {
	const longestBranch = 500
	line, err := p.Log(v.ctx, cairn.LogOptions{Ref: p.Ref(v.ctx, ref), Limit: longestBranch})
	for i, c := range line {
		if i > 0 && c.Branch == mainBranch {
			return fmt.Sprint(c.Number), nil
		}
	}
	return mainBranch, err
}

func (v *visit) unsaved(*fleet.Project) error {
	if !v.isLocal() {
		return httpapi.Failf(cairn.ErrNotFound, "unsaved changes show only in `cairn ui`, where the directory is")
	}
	diff, base, err := v.fleet.Local.Unsaved(v.ctx, v.onlyPaths()...)
	if err != nil {
		return err
	}
	return v.showChanges("Unsaved changes", changesPage{From: fmt.Sprint(base), Self: v.at.Home() + "/unsaved"}, diff)
}

// onlyPaths returns the file that the page is limited to, with its name before a rename.
func (v *visit) onlyPaths() []string {
	return slices.DeleteFunc([]string{v.param("path"), v.param("was")}, func(path string) bool { return path == "" })
}

// wantsSplit remembers the choice for pages whose address makes none.
func (v *visit) wantsSplit() bool {
	const viewCookie, year = "view", 365 * 24 * time.Hour
	if view := v.param("view"); view != "" && v.r.Header.Get("X-Requested-With") == "" {
		v.setCookie(viewCookie, map[bool]string{true: "split"}[view == "split"], year)
	}
	return cmp.Or(v.param("view"), v.cookie(v.cookieName(viewCookie))) == "split"
}

func (v *visit) showChanges(title string, page changesPage, diff *cairn.Diff) error {
	skip, err := v.number("skip")
	if err != nil {
		return err
	}
	patches, err := diff.Patches(v.ctx)
	if err != nil {
		return err
	}
	if page.Only = cairn.Path(v.param("path")); page.Only != "" {
		patches = slices.DeleteFunc(patches, func(p cairn.Patch) bool { return p.Path != page.Only })
	}
	here := v.r.URL.RequestURI()
	page.Split, page.Unified, page.Sides = v.wantsSplit(), withQuery(here, "view", "unified"), withQuery(here, "view", "split")
	page.Deps, page.State = diff.Private()
	for _, patch := range patches {
		page.Count, page.Additions, page.Deletions = page.Count+1, page.Additions+patch.Additions, page.Deletions+patch.Deletions
	}
	first := min(int(skip), len(patches))
	patches, page.Previous, page.Next = pageOf(patches, first, filesPerPage, here)
	room := rowsAtOnce
	for i, patch := range patches {
		file := v.fileChangeOf(&page, patch.FileDiff, first+i)
		if page.Only != "" || patch.Binary || file.Held == "" && room > 0 {
			before, after, err := patch.Sides()
			if err != nil {
				return err
			}
			file.Patch = viewPatch(string(patch.Path), before, after, page.Split, page.Only != "" && v.param("lines") == "all")
			room -= len(file.Patch.Rows)
		}
		page.Files = append(page.Files, file)
	}
	page.Tree = treeOf(page.Files)
	return v.show("changes", title, page)
}

// pageOf returns some of a list, and the addresses of the pages on either side, if there are any.
func pageOf[T any](all []T, first, most int, here string) (some []T, previous, next string) {
	if first = min(first, len(all)); first > 0 {
		previous = withQuery(here, "skip", fmt.Sprint(max(first-most, 0)))
	}
	if first+most < len(all) {
		next = withQuery(here, "skip", fmt.Sprint(first+most))
	}
	return all[first:min(first+most, len(all))], previous, next
}

func (v *visit) fileChangeOf(page *changesPage, diff cairn.FileDiff, index int) fileChange {
	view := "unified"
	if page.Split {
		view = "split"
	}
	file := fileChange{FileDiff: diff, ID: fmt.Sprint("f", index+1), Alone: withQuery(page.Self, "path", string(diff.Path), "was", string(diff.OldPath), "view", view)}
	file.Whole = file.Alone + "&lines=all"
	if page.To != "" && diff.Kind != cairn.Deleted {
		if file.View = v.at.Files(page.To, diff.Path); isImage(diff.Path) {
			file.After = v.at.Raw(page.To, diff.Path)
		}
	}
	if old := cmp.Or(diff.OldPath, diff.Path); page.From != "" && diff.Kind != cairn.Added && isImage(old) {
		file.Before = v.at.Raw(page.From, old)
	}
	if v.may(access.Write) && page.From != "" {
		if file.Restore = v.at.Do("rollback", page.From, diff.Path); diff.OldPath != "" {
			file.Restore += "&" + strings.TrimPrefix(withQuery("", "path", string(diff.OldPath)), "?")
		}
	}
	switch {
	case diff.Additions+diff.Deletions > largeDiff || max(diff.Size, diff.OldSize) > largeFile:
		file.Held = "This diff is large."
	case isGenerated(string(diff.Path)):
		file.Held = "This file is generated."
	}
	return file
}

func isGenerated(name string) bool {
	endings := []string{".lock", "-lock.json", "-lock.yaml", ".min.js", ".min.css", ".map"}
	return path.Base(name) == "go.sum" || slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
}
