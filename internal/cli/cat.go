package cli

import (
	"bytes"
	"context"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

// maxJSONContent bounds a file that is printed inside a JSON value.
const maxJSONContent = 32 << 20

func (a *app) cat() *cobra.Command {
	return &cobra.Command{
		Use:               "cat REF:PATH",
		Short:             "Print a file of a checkpoint",
		Long:              "Print a file of a checkpoint. PATH is from the workspace's root, unless it starts with ./ or ../",
		Example:           "  cairn cat 3:src/app.ts",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeFile,
		RunE: a.withWorkspace(func(ctx context.Context, w *cairn.Workspace, args []string) error {
			ref, path, found := strings.Cut(args[0], ":")
			if !found {
				return usagef("%q is not of the form REF:PATH, such as HEAD:%s", args[0], args[0])
			}
			if strings.HasPrefix(path, "./") || strings.HasPrefix(path, "../") {
				path = a.fromRoot(w, path)[0]
			}
			if !a.json {
				_, err := w.Cat(ctx, ref, path, a.out)
				return err
			}
			var content boundedBuffer
			file, err := w.Cat(ctx, ref, path, &content)
			if err == nil {
				a.printJSON(fileWithContent(file, content.held.Bytes()))
			}
			return err
		}),
	}
}

func fileWithContent(file *cairn.File, content []byte) any {
	result := struct {
		*cairn.File
		Content       *string `json:"content,omitempty"`
		ContentBase64 []byte  `json:"content_base64,omitempty"`
	}{File: file}
	if utf8.Valid(content) {
		result.Content = new(string(content))
	} else {
		result.ContentBase64 = content
	}
	return result
}

type boundedBuffer struct {
	held bytes.Buffer
}

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.held.Len()+len(data) > maxJSONContent {
		return 0, &cairn.Error{Code: cairn.ErrLimit, Message: "the file is over 32 MiB, which is too much for a JSON value; leave out --json"}
	}
	return b.held.Write(data)
}
