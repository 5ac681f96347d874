package web

import (
	"bufio"
	"cmp"
	"mime"
	"path"
	"strings"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/fleet"
)

// rawPolicy gives a file no script and no origin, should a browser show it after all.
const rawPolicy = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"

// imageType returns the media type of an image that browsers show, by its name, or else nothing.
func imageType(name cairn.Path) string {
	switch extension := strings.ToLower(path.Ext(string(name))); extension {
	case ".png", ".gif", ".webp", ".avif", ".bmp", ".jpeg":
		return "image/" + extension[1:]
	case ".jpg":
		return "image/jpeg"
	case ".ico":
		return "image/x-icon"
	case ".svg":
		return "image/svg+xml"
	}
	return ""
}

func isImage(name cairn.Path) bool { return imageType(name) != "" }

// attach makes the answer a download. Only an img element shows it, and there an SVG runs no script.
func (v *visit) attach(name, mediaType string) {
	header := v.w.Header()
	header.Set("Content-Type", cmp.Or(mediaType, "application/octet-stream"))
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	header.Set("Content-Security-Policy", rawPolicy)
}

func (v *visit) raw(p *fleet.Project) error {
	tree, file, err := v.tree(p)
	if err != nil {
		return err
	}
	v.attach(path.Base(string(file.Path)), imageType(file.Path))
	return tree.Copy(v.ctx, v, string(file.Path))
}

func (v *visit) archive(p *fleet.Project) error {
	if err := v.who.Need(access.Write, p.Name()); err != nil {
		return err
	}
	ref, format := v.r.PathValue("ref"), cmp.Or(v.param("format"), string(cairn.Zip))
	v.attach(p.Name()+"-"+strings.ReplaceAll(ref, "/", "-")+"."+format, "")
	out := bufio.NewWriterSize(v, 256<<10)
	if _, err := p.Export(v.ctx, out, cairn.ExportOptions{Ref: p.Ref(v.ctx, ref), Format: cairn.Format(format), With: v.classes()}); err != nil {
		return err
	}
	return out.Flush()
}

// classes returns the private classes that a form asks for.
func (v *visit) classes() (classes []cairn.Class) {
	for _, name := range v.r.Form["with"] {
		classes = append(classes, cairn.Class(name))
	}
	return classes
}
