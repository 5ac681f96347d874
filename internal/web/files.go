package web

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/fleet"
	"github.com/cairn-workspaces/cairn/internal/patch"
)

const (
	entriesPerPage = 1000
	// largestShown is the size of the largest file whose lines are shown.
	largestShown = 2 << 20
)

type filesPage struct {
	Checkpoint cairn.Checkpoint
	Ref        string
	File       cairn.File
	// Trail is the directories that lead to it, and then itself.
	Trail []cairn.Path

	Entries        []cairn.File
	Previous, Next string

	Lines     []line
	LineCount int
	IsImage   bool
	// Unshown says why a file has no lines.
	Unshown string
}

func (v *visit) tree(p *fleet.Project) (*cairn.Tree, cairn.File, error) {
	tree, err := p.Tree(v.ctx, p.Ref(v.ctx, v.r.PathValue("ref")))
	if err != nil {
		return nil, cairn.File{}, err
	}
	file, err := tree.Stat(v.r.PathValue("path"))
	return tree, file, err
}

func (v *visit) files(p *fleet.Project) error {
	tree, file, err := v.tree(p)
	if err != nil {
		return err
	}
	page := filesPage{Checkpoint: p.Shown(tree.Checkpoint), Ref: v.r.PathValue("ref"), File: file, IsImage: file.Type == "file" && isImage(file.Path)}
	for i, c := range []byte(file.Path + "/") {
		if c == '/' && i > 0 {
			page.Trail = append(page.Trail, file.Path[:i])
		}
	}
	switch {
	case file.Type == "directory":
		err = v.addEntries(&page, tree)
	case file.Type == "symlink":
		page.Unshown = "A symbolic link to " + file.Target.String()
	case file.Size == 0:
		page.Unshown = "This file is empty."
	case file.Size > largestShown:
		page.Unshown = "This file is too large to show."
	default:
		err = v.addLines(&page, tree)
	}
	if err != nil {
		return err
	}
	return v.show("files", fmt.Sprintf("%s at #%d", cmp.Or(file.Path, "Files"), tree.Checkpoint.Number), page)
}

func (v *visit) addEntries(page *filesPage, tree *cairn.Tree) error {
	skip, err := v.number("skip")
	if err != nil {
		return err
	}
	entries, err := tree.ReadDir(string(page.File.Path))
	isFile := func(f cairn.File) string { return fmt.Sprint(f.Type != "directory") }
	slices.SortStableFunc(entries, func(a, b cairn.File) int { return strings.Compare(isFile(a), isFile(b)) })
	page.Entries, page.Previous, page.Next = pageOf(entries, int(skip), entriesPerPage, v.r.URL.RequestURI())
	return err
}

func (v *visit) addLines(page *filesPage, tree *cairn.Tree) error {
	var content bytes.Buffer
	if err := tree.Copy(v.ctx, &content, string(page.File.Path)); err != nil {
		return err
	}
	if patch.IsBinary(content.Bytes()) {
		page.Unshown = "This file is not text."
		return nil
	}
	t := newText(string(page.File.Path), content.Bytes())
	page.Lines, page.LineCount = t.lines(1, min(t.count(), mostRows), false), t.count()
	return nil
}
