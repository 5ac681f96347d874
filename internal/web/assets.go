package web

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"sync"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

//go:embed assets templates
var embedded embed.FS

// Nothing here is read until a page is asked for, since every command starts this package.
var (
	templates = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("").Funcs(templateFunctions()).ParseFS(embedded, "templates/*.html"))
	})
	assets = sync.OnceValue(func() map[string]asset {
		return map[string]asset{
			"studio.css": bundle("text/css; charset=utf-8", "*.css"),
			"studio.js":  bundle("text/javascript; charset=utf-8", "*.js"),
			"icon.svg":   bundle("image/svg+xml", "icon.svg"),
		}
	})
)

type asset struct {
	mediaType, version string
	content            []byte
}

// bundle joins files in the order of their names, so that a page needs one request for each kind.
func bundle(mediaType, pattern string) asset {
	var content []byte
	names, _ := fs.Glob(embedded, "assets/"+pattern)
	for _, name := range names {
		part, _ := embedded.ReadFile(name)
		content = append(content, part...)
	}
	return asset{mediaType, fmt.Sprintf("%.6x", sha256.Sum256(content)), content}
}

func assetAddress(name string) string { return "/assets/" + name + "?v=" + assets()[name].version }

func serveAsset(v *visit) error {
	a, found := assets()[cmp.Or(v.r.PathValue("name"), "icon.svg")]
	if !found {
		return httpapi.Failf(cairn.ErrNotFound, "there is no such file")
	}
	if v.param("v") == a.version { // during an upgrade, another replica may have named another
		v.w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	v.w.Header().Set("Content-Type", a.mediaType)
	_, err := v.Write(a.content)
	return err
}
