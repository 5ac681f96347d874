package wslog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

const publishPrefix = "publish/"

// PublishTag returns the name of the tag that publishes a subdomain at a Unix time.
func PublishTag(subdomain string, second int64) string {
	return fmt.Sprintf("%s%s/%d", publishPrefix, subdomain, second)
}

func parsePublishTag(name string) (subdomain string, second int64, ok bool) {
	rest, published := strings.CutPrefix(name, publishPrefix)
	subdomain, digits, _ := strings.Cut(rest, "/")
	second, err := strconv.ParseInt(digits, 10, 64)
	return subdomain, second, published && err == nil
}

// IsPublishTag reports whether a name has the form that PublishTag gives, and of which subdomain.
func IsPublishTag(name string) (subdomain string, is bool) {
	subdomain, second, ok := parsePublishTag(name)
	return subdomain, ok && second >= 0 && name == PublishTag(subdomain, second)
}

// CheckTagName says why a tag cannot have a name, if it cannot. It must do as a
// checkpoint's name, and as a ref in git.
func CheckTagName(name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	badPart := func(part string) bool { return part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock") }
	if name == "@" || strings.ContainsAny(name, ` ?*[\`) || strings.Contains(name, "..") || strings.Contains(name, "@{") ||
		strings.HasSuffix(name, ".") || slices.ContainsFunc(strings.Split(name, "/"), badPart) {
		return fmt.Errorf("git does not allow a tag called %q; keep to letters, digits, and single '.', '-', '_' or '/' between them", name)
	}
	return nil
}

// Named returns the checkpoint that has a tag or a name. The two share one namespace.
func (s State) Named(name string) (number uint64, found bool) {
	if tag, found := s.Tags[name]; found {
		return tag.Checkpoint, true
	}
	number, found = s.Names[name]
	return number, found
}

// Blocking returns the name that keeps a tag from having this one, if any does.
// Git cannot have both a tag and others below it, such as v1 and v1/beta.
func (s State) Blocking(name string) (other string, blocked bool) {
	if _, taken := s.Named(name); taken {
		return name, true
	}
	for other := range s.Tags {
		if strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/") {
			return other, true
		}
	}
	return "", false
}

// Published returns the newest tag of each subdomain.
func (s State) Published() map[string]string {
	newest := map[string]string{}
	for name, tag := range s.Tags {
		if subdomain, _, ok := parsePublishTag(name); ok && tag.Entry > s.Tags[newest[subdomain]].Entry {
			newest[subdomain] = name
		}
	}
	return newest
}

// place returns a tag as it can be made now, or nil. A subdomain's tags sort in the
// order of their making, also within one second and whatever the clocks say.
func (s State) place(tag Tag) *Tag {
	if subdomain, second, ok := parsePublishTag(tag.Name); ok {
		if _, last, ok := parsePublishTag(s.Published()[subdomain]); ok && last >= second {
			tag.Name = PublishTag(subdomain, last+1)
		}
	}
	if _, blocked := s.Blocking(tag.Name); blocked {
		return nil
	}
	return &tag
}

// CanTag reports whether a tag of that name could be made now.
func (s State) CanTag(name string) bool { return s.place(Tag{Name: name}) != nil }

// Tags returns the tags with these names, or all, newest first.
func (l *Log) Tags(ctx context.Context, state State, names ...string) ([]Tag, error) {
	if len(names) == 0 {
		names = slices.Collect(maps.Keys(state.Tags))
	}
	var numbers []uint64
	for _, name := range names {
		numbers = append(numbers, state.Tags[name].Entry)
	}
	slices.Sort(numbers)
	slices.Reverse(numbers)
	entries, err := l.fetch(ctx, numbers)
	if err != nil {
		return nil, err
	}
	tags := make([]Tag, len(entries))
	for i, entry := range entries {
		if entry.Tag == nil {
			return nil, l.Damaged(pack.Object{Entry: entry.Number}, wire.Corruptf("entry %d should be a tag", entry.Number))
		}
		tags[i] = *entry.Tag
	}
	return tags, nil
}
