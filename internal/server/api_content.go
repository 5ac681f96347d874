package server

import (
	"bufio"
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
)

// The caps on patches: of one file, of one page, and of the file that one is made from.
const (
	maxPatch     = 100 << 10
	maxPagePatch = 1 << 20
	maxPatched   = 2 << 20
)

// Diff is the difference between the source of two saves. The totals are of all pages.
type Diff struct {
	FilesChanged int        `json:"files_changed"`
	Additions    int        `json:"additions"`
	Deletions    int        `json:"deletions"`
	DepsChanged  int        `json:"deps_changed" doc:"Private paths are only counted."`
	StateChanged int        `json:"state_changed"`
	Files        []FilePart `json:"files"`
	Next
}

// FilePart is one file of a diff.
type FilePart struct {
	cairn.FileDiff
	Patch    string `json:"patch,omitempty"`
	PatchCut bool   `json:"patch_cut,omitempty" doc:"The patch is cut short or left out. Ask for this path alone to get up to 1 MiB of it."`
}

// Commit is a checkpoint, and what it changed.
type Commit struct {
	Checkpoint cairn.Checkpoint `json:"checkpoint"`
	Diff       Diff             `json:"diff"`
}

// Directory is a page of what a directory of source holds.
type Directory struct {
	Entries []cairn.File `json:"entries"`
	Next
}

// DiffQuery says which part of a diff to get.
type DiffQuery struct {
	From    string   `query:"from" doc:"The ref to compare with. The default is the parent."`
	Paths   []string `query:"path,explode"`
	Patches bool     `query:"patches" default:"true"`
	Cursor  string   `query:"cursor"`
	Limit   int      `query:"limit" default:"300" minimum:"1" maximum:"3000"`
}

func (s *Server) routeContent() {
	route(s, operation("getDiff", "GET "+projectPath+"/checkpoints/{ref}/diff", "Get what a checkpoint changed: the summary, then capped patches"), func(ctx context.Context, in *struct {
		AtRef
		DiffQuery
	},
	) (Diff, error) {
		commit, err := s.commit(ctx, in.AtRef, in.DiffQuery)
		return commit.Diff, err
	})

	route(s, operation("getCommit", "GET "+projectPath+"/git/commit/{sha}", "Get a commit's checkpoint and diff"), func(ctx context.Context, in *struct {
		InProject
		SHA string `path:"sha"`
		DiffQuery
	},
	) (Commit, error) {
		return s.commit(ctx, AtRef{in.InProject, in.SHA}, in.DiffQuery)
	})

	route(s, operation("listDirectory", "GET "+projectPath+"/checkpoints/{ref}/tree", "List a directory of source"), func(ctx context.Context, in *struct {
		AtRef
		Path string `query:"path"`
		Paging
	},
	) (page Directory, err error) {
		from, err := in.number()
		if err != nil {
			return page, err
		}
		tree, err := s.tree(ctx, in.AtRef)
		if err == nil {
			page.Entries, err = tree.ReadDir(unquoted(in.Path))
		}
		page.Entries, page.Next = slice(page.Entries, from, in.Limit)
		return page, err
	})

	stream(s, operation("getFile", "GET "+projectPath+"/checkpoints/{ref}/file", "Get a file of source, or a symlink's target"), "application/octet-stream",
		func(w http.ResponseWriter, r *http.Request, in *struct {
			AtRef
			Path string `query:"path" required:"true"`
		},
		) error {
			tree, err := s.tree(r.Context(), in.AtRef)
			if err != nil {
				return err
			}
			w.Header().Set("Content-Disposition", "attachment")
			w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
			return tree.Copy(r.Context(), w, unquoted(in.Path))
		})

	stream(s, operation("getTar", "GET "+projectPath+"/checkpoints/{ref}/tar", "Get a checkpoint as a build context"), "application/octet-stream", s.tar)
}

// unquoted takes a path as answers give it, which is in quotes if it is not UTF-8.
func unquoted(text string) string {
	var path cairn.Path
	if path.UnmarshalText([]byte(text)) != nil {
		return text
	}
	return string(path)
}

func slice[T any](all []T, from uint64, limit int) ([]T, Next) {
	rest := all[min(int(from), len(all)):]
	if len(rest) <= limit {
		return rest, Next{}
	}
	return rest[:limit], Next{strconv.Itoa(int(from) + limit)}
}

func (s *Server) tree(ctx context.Context, in AtRef) (*cairn.Tree, error) {
	p, err := s.open(ctx, in.InProject)
	if err != nil {
		return nil, err
	}
	return p.Tree(ctx, p.Ref(ctx, in.Ref))
}

func (s *Server) commit(ctx context.Context, at AtRef, query DiffQuery) (commit Commit, err error) {
	from, err := Paging{Cursor: query.Cursor}.number()
	if err != nil {
		return commit, err
	}
	p, err := s.open(ctx, at.InProject)
	if err != nil {
		return commit, err
	}
	for i, path := range query.Paths {
		query.Paths[i] = unquoted(path)
	}
	checkpoint, diff, err := p.Compare(ctx, query.From, at.Ref, query.Paths...)
	if err != nil {
		return commit, err
	}
	patches, err := diff.Patches(ctx)
	if err != nil {
		return commit, err
	}
	commit = Commit{Checkpoint: checkpoint, Diff: Diff{FilesChanged: len(patches), Files: []FilePart{}}}
	d := &commit.Diff
	d.DepsChanged, d.StateChanged = diff.Private()
	for _, patch := range patches {
		d.Additions, d.Deletions = d.Additions+patch.Additions, d.Deletions+patch.Deletions
	}
	room, each, largest := maxPagePatch, maxPatch, int64(maxPatched)
	if len(patches) == 1 && len(query.Paths) > 0 {
		each, largest = maxPagePatch, 8*maxPatched
	}
	patches, d.Next = slice(patches, from, query.Limit)
	for _, patch := range patches {
		part := FilePart{FileDiff: patch.FileDiff}
		if part.PatchCut = query.Patches && !patch.Binary && (room <= 0 || max(patch.Size, patch.OldSize) > largest); query.Patches && !part.PatchCut {
			if part.Patch, err = patch.Text(); err != nil {
				return commit, err
			}
			if part.PatchCut = len(part.Patch) > each; part.PatchCut {
				part.Patch = part.Patch[:strings.LastIndexByte(part.Patch[:each], '\n')+1]
			}
		}
		d.Files, room = append(d.Files, part), room-len(part.Patch)
	}
	return commit, nil
}

type tarInput struct {
	AtRef
	Format     cairn.Format `query:"format" enum:"tar,tar.gz,zip" default:"tar.gz"`
	With       []string     `query:"with,explode" enum:"deps,state" doc:"Private classes to add, which takes write scope."`
	Dockerfile string       `query:"dockerfile" doc:"It is kept whatever the rules say. The default is Dockerfile."`
	Ignore     bool         `query:"dockerignore" default:"true" doc:"Leave out what .dockerignore excludes."`
}

func (s *Server) tar(w http.ResponseWriter, r *http.Request, in *tarInput) error {
	ctx := r.Context()
	p, err := s.open(ctx, in.InProject)
	if err == nil && len(in.With) > 0 {
		err = p.Who.Need(access.Write, p.Name())
	}
	if err != nil {
		return err
	}
	options := cairn.ExportOptions{Ref: p.Ref(ctx, in.Ref), Format: in.Format, With: classesOf(in.With)}
	if in.Ignore {
		options.Dockerfile = cmp.Or(in.Dockerfile, "Dockerfile")
	}
	w.Header().Set("Content-Disposition", `attachment; filename="`+p.Name()+"."+string(in.Format)+`"`)
	out := bufio.NewWriterSize(w, 256<<10)
	if _, err := p.Export(ctx, out, options); err != nil {
		return err
	}
	return out.Flush()
}

func classesOf(names []string) (classes []cairn.Class) {
	for _, name := range names {
		classes = append(classes, cairn.Class(name))
	}
	return classes
}
