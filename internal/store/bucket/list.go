package bucket

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// The ways in which a listing can be of no use.
var (
	ErrUnordered = store.Permanent(errors.New("the store does not list keys in order; on S3, use a general purpose bucket, not a directory bucket"))
	ErrEndless   = errors.New("the store's listing does not advance; check any cache or proxy in front of it")
)

// Query asks for one page of the keys one level below a prefix.
type Query struct {
	Prefix string
	After  string // a key; those up to it may be left out
	Limit  int    // how many keys after it are wanted, or zero for a full page
	Token  string // the Next of the page before
}

// InclusiveSize returns the page size for a provider whose listing starts with After itself.
func (q Query) InclusiveSize(most int) int {
	switch {
	case q.Limit == 0 || q.Limit >= most:
		return most
	case q.After != "":
		return q.Limit + 1
	}
	return q.Limit
}

// Page is the answer to a Query. Its names are whole keys.
type Page struct {
	Objects  []store.Object
	Prefixes []string
	Next     string // empty on the last page
}

// Pager fetches a page. It must fail on a reply that is not a listing: an empty one means a new workspace.
type Pager func(context.Context, Query) (Page, error)

// List is store.Store's.
func (a Address) List(ctx context.Context, fetch Pager, dir, after string, limit int) ([]store.Object, error) {
	if err := store.CheckDir(dir); err != nil {
		return nil, err
	}
	query := Query{Prefix: a.Prefix, Limit: max(limit, 0)}
	if dir != "" {
		query.Prefix += dir + "/"
	}
	if after != "" {
		query.After = query.Prefix + after
	}
	var objects []store.Object
	err := eachPage(ctx, fetch, &query, func(page Page) bool {
		for _, object := range page.Objects {
			// This also drops the empty name of a console's "folder" object.
			if object.Name = strings.TrimPrefix(object.Name, query.Prefix); object.Name > after {
				objects = append(objects, object)
			}
		}
		if len(objects) == 0 && len(page.Objects) > 0 { // a store that ignores After is crossed in long strides
			query.Limit = 0
		}
		return limit <= 0 || len(objects) < limit
	})
	switch {
	case err != nil:
		return nil, err
	case !slices.IsSortedFunc(objects, func(a, b store.Object) int { return strings.Compare(a.Name, b.Name) }):
		return nil, ErrUnordered
	case limit > 0:
		objects = objects[:min(limit, len(objects))]
	}
	return objects, nil
}

// Roots is store.Store's.
func (a Address) Roots(ctx context.Context, fetch Pager) ([]string, error) {
	var roots []string
	err := eachPage(ctx, fetch, &Query{Prefix: a.Prefix}, func(page Page) bool {
		for _, prefix := range page.Prefixes {
			if root := strings.TrimSuffix(strings.TrimPrefix(prefix, a.Prefix), "/"); root != "" {
				roots = append(roots, root)
			}
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(roots) // buckets sort with the slash, which puts "a-b/" before "a/"
	return slices.Compact(roots), nil
}

// eachPage goes on until visit returns false or there is no more.
func eachPage(ctx context.Context, fetch Pager, query *Query, visit func(Page) bool) error {
	for {
		page, err := fetch(ctx, *query)
		if err != nil || !visit(page) || page.Next == "" {
			return err
		}
		if page.Next == query.Token {
			return ErrEndless
		}
		query.Token = page.Next
	}
}
