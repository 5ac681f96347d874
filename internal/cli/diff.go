package cli

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"
	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

const statHelp = "list the changed files instead of printing a patch"

func (a *app) diff() *cobra.Command {
	var refs, paths []string
	var stat bool
	command := &cobra.Command{
		Use:   "diff [A [B]] [-- PATH...]",
		Short: "Print the changes to source as a patch",
		Long: `Print the changes to source from A to B, as a patch that git apply takes. B is by
default the directory as it is now, and A its last checkpoint. Private files never
appear.`,
		Example: `  cairn diff
  cairn diff 3 7 --stat
  cairn diff main rescued/20270102-8 | git apply`,
		Args:              refsThenPaths(2, &refs, &paths),
		ValidArgsFunction: a.completeRef,
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, _ []string) error {
			diff, err := w.Diff(ctx, cairn.DiffOptions{From: argument(refs, 0), To: argument(refs, 1), Paths: a.fromRoot(w, paths...)})
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printDiffJSON(ctx, diff, stat)
			}
			return a.printDiff(ctx, diff, stat)
		}),
	}
	command.Flags().BoolVar(&stat, "stat", false, statHelp)
	return command
}

// diffSummary is the JSON form of a diff.
type diffSummary struct {
	FilesChanged int              `json:"files_changed"`
	Additions    int              `json:"additions"`
	Deletions    int              `json:"deletions"`
	Files        []cairn.FileDiff `json:"files"`
	// A JSON string cannot hold other bytes than UTF-8.
	Patch       *string `json:"patch,omitempty"`
	PatchBase64 []byte  `json:"patch_base64,omitempty"`
}

func summarize(ctx context.Context, diff *cairn.Diff) (diffSummary, error) {
	files, err := diff.Files(ctx)
	summary := diffSummary{FilesChanged: len(files), Files: files}
	for _, file := range files {
		summary.Additions, summary.Deletions = summary.Additions+file.Additions, summary.Deletions+file.Deletions
	}
	return summary, err
}

func (a *app) printDiffJSON(ctx context.Context, diff *cairn.Diff, stat bool) error {
	summary, err := summarize(ctx, diff)
	if err == nil && !stat {
		var patch bytes.Buffer
		if err = diff.WritePatch(ctx, &patch); utf8.Valid(patch.Bytes()) {
			summary.Patch = new(patch.String())
		} else {
			summary.PatchBase64 = patch.Bytes()
		}
	}
	if err == nil {
		a.printJSON(summary)
	}
	return err
}

func (a *app) printDiff(ctx context.Context, diff *cairn.Diff, stat bool) error {
	a.bar.clear()
	switch {
	case stat:
		summary, err := summarize(ctx, diff)
		if err == nil {
			a.printStat(summary)
		}
		return err
	case a.paint.terminal:
		return diff.WritePatch(ctx, &patchPainter{app: a})
	}
	return diff.WritePatch(ctx, a.out)
}

func (a *app) printStat(summary diffSummary) {
	const longestBar, longestName = 30, 70
	names, width, most := make([]string, len(summary.Files)), 0, 1
	for i, file := range summary.Files {
		if names[i] = file.Path.String(); file.Kind == cairn.Renamed {
			names[i] = file.OldPath.String() + " => " + names[i]
		}
		width, most = max(width, min(uniseg.StringWidth(names[i]), longestName)), max(most, file.Additions+file.Deletions)
	}
	bar := func(mark string, lines int) string {
		return strings.Repeat(mark, min(lines, (lines*longestBar+most-1)/most))
	}
	for i, file := range summary.Files {
		change := fmt.Sprintf("%*d %s%s", len(strconv.Itoa(most)), file.Additions+file.Deletions,
			a.paint.green(bar("+", file.Additions)), a.paint.red(bar("-", file.Deletions)))
		if file.Binary {
			change = fmt.Sprintf("Bin %d -> %d bytes", file.OldSize, file.Size)
		}
		a.printf(" %s%s | %s\n", names[i], strings.Repeat(" ", max(width-uniseg.StringWidth(names[i]), 0)), strings.TrimRight(change, " "))
	}
	if summary.FilesChanged > 0 {
		a.printf(" %s changed, %s(+), %s(-)\n", counted(summary.FilesChanged, "file"), counted(summary.Additions, "insertion"), counted(summary.Deletions, "deletion"))
	}
}

// patchPainter shows a patch on a terminal: in colour, without control characters,
// and without the encoded bytes of binary files.
type patchPainter struct {
	*app
	line             []byte
	inHunk, inBinary bool
}

func (p *patchPainter) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		if p.line = append(p.line, part...); bytes.HasSuffix(part, []byte("\n")) {
			p.show(strings.TrimRight(string(p.line), "\r\n"))
			p.line = p.line[:0]
		}
	}
	return len(data), nil
}

func (p *patchPainter) show(line string) {
	paint := p.paint.bold
	switch {
	case strings.HasPrefix(line, "diff --git "):
		p.inHunk, p.inBinary = false, false
	case p.inBinary:
		return
	case line == "GIT binary patch":
		p.inBinary, line = true, "Binary content differs (a patch that is piped or redirected holds it)"
	case strings.HasPrefix(line, "@@"):
		p.inHunk, paint = true, p.paint.cyan
	case p.inHunk && strings.HasPrefix(line, "+"):
		paint = p.paint.green
	case p.inHunk && strings.HasPrefix(line, "-"):
		paint = p.paint.red
	case p.inHunk:
		paint = func(text string) string { return text }
	}
	p.printf("%s\n", paint(printable(line)))
}
