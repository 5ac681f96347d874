package web

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/cairn-workspaces/cairn"
)

// place is a workspace's name. Its methods give the addresses of its pages, where a ref is a number or a text.
type place string

func (p place) Home() string { return "/w/" + url.PathEscape(string(p)) }

func (p place) under(view string, ref any) string {
	return p.Home() + "/" + view + "/" + url.PathEscape(fmt.Sprint(ref))
}

func (p place) Checkpoint(ref any) string { return p.under("checkpoints", ref) }

// Compare with an empty from shows what a branch or a turn changed.
func (p place) Compare(from, to any) string {
	return withQuery(p.Home()+"/compare", "from", fmt.Sprint(from), "to", fmt.Sprint(to))
}

func (p place) Files(ref any, path cairn.Path) string { return p.under("files", ref) + escaped(path) }

func (p place) Raw(ref any, path cairn.Path) string { return p.under("raw", ref) + escaped(path) }

func (p place) Archive(ref any) string { return p.under("archive", ref) }

// Do is the form of an action. The path may be empty.
func (p place) Do(action string, ref any, path cairn.Path) string {
	return withQuery(p.under("do", action), "ref", fmt.Sprint(ref), "path", string(path))
}

func escaped(path cairn.Path) string {
	return "/" + strings.ReplaceAll(url.PathEscape(string(path)), "%2F", "/")
}

// withQuery sets parameters of an address, given as names and values. An empty value removes one.
func withQuery(address string, pairs ...string) string {
	path, old, _ := strings.Cut(address, "?")
	query, _ := url.ParseQuery(old)
	for i := 0; i < len(pairs); i += 2 {
		if query.Del(pairs[i]); pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}
