package agents

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

const (
	byteOrderMark = "\uFEFF"
	space         = " \t\r\n"
)

// document is a JSON object as a user saved it. Edits follow its style, and leave
// all other bytes alone.
type document struct {
	root            hujson.Value
	marked          bool
	newline, indent string // both empty for a document on one line
}

func parse(content []byte) (*document, error) {
	if bytes.IndexByte(content, 0) >= 0 {
		return nil, errors.New("it is not UTF-8 text")
	}
	text, marked := strings.CutPrefix(string(content), byteOrderMark)
	d := &document{marked: marked, newline: "\n", indent: "  "}
	if strings.Contains(text, "\r\n") {
		d.newline = "\r\n"
	}
	// The parser wants a last comment to end its line. bytes takes that newline off again.
	var err error
	if d.root, err = hujson.Parse([]byte(text + "\n")); err != nil {
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += d.newline
		}
		var notBlank error
		if d.root, notBlank = hujson.Parse([]byte(text + "{}" + d.newline + "\n")); notBlank != nil {
			return nil, errors.New("it is not valid JSON: " + strings.TrimPrefix(err.Error(), "hujson: "))
		}
	}
	object, isObject := d.root.Value.(*hujson.Object)
	if !isObject {
		return nil, errors.New("it is not a JSON object")
	}
	if len(object.Members) > 0 {
		before := object.Members[0].Name.BeforeExtra
		if i := bytes.LastIndexByte(before, '\n'); i >= 0 {
			line := string(before[i+1:])
			d.indent = strings.TrimSuffix(line, strings.TrimLeft(line, space))
		} else if !strings.Contains(text[d.root.StartOffset:d.root.EndOffset], "\n") {
			d.newline, d.indent = "", ""
		}
	}
	return d, nil
}

func (d *document) bytes() []byte {
	content := bytes.TrimSuffix(d.root.Pack(), []byte("\n"))
	if d.marked {
		return append([]byte(byteOrderMark), content...)
	}
	return content
}

// item is an element of an array, whose name is nil, or a member of an object.
type item struct{ name, value *hujson.Value }

// lead returns the comments and space in front of an item.
func (i item) lead() *hujson.Extra {
	if i.name != nil {
		return &i.name.BeforeExtra
	}
	return &i.value.BeforeExtra
}

// itemsOf returns what an object or an array holds, and the comments and space that
// end it. For anything else, nil included, it returns nothing.
func itemsOf(v *hujson.Value) (items []item, tail *hujson.Extra) {
	if v == nil {
		return nil, nil
	}
	switch v := v.Value.(type) {
	case *hujson.Object:
		for i := range v.Members {
			items = append(items, item{&v.Members[i].Name, &v.Members[i].Value})
		}
		tail = &v.AfterExtra
	case *hujson.Array:
		for i := range v.Elements {
			items = append(items, item{value: &v.Elements[i]})
		}
		tail = &v.AfterExtra
	}
	return items, tail
}

// member returns the value at a path of names, or nil. Of two with one name the last
// counts, as in JavaScript.
func member(v *hujson.Value, path ...string) *hujson.Value {
	for _, name := range path {
		items, _ := itemsOf(v)
		v = nil
		for _, it := range items {
			if textOf(it.name) == name {
				v = it.value
			}
		}
	}
	return v
}

// textOf returns a string's text, another literal as it is written, or else "".
func textOf(v *hujson.Value) string {
	if v != nil {
		if literal, ok := v.Value.(hujson.Literal); ok {
			return literal.String()
		}
	}
	return ""
}

func endsInComma(items []item) bool {
	return len(items) > 0 && items[len(items)-1].value.AfterExtra != nil
}

// push adds a value at the end of an array, or of an object under a name. The depth is
// that of the container, from 0.
func (d *document) push(container *hujson.Value, depth int, name string, value hujson.ValueTrimmed) *hujson.Value {
	items, tail := itemsOf(container)
	added := hujson.Value{Value: value}
	if endsInComma(items) {
		added.AfterExtra = hujson.Extra{}
	}
	comments := bytes.TrimRight(*tail, space)
	lead, closing := d.newline+strings.Repeat(d.indent, depth+1), (*tail)[len(comments):]
	if len(items) == 0 && d.newline != "" {
		closing = hujson.Extra(d.newline + strings.Repeat(d.indent, depth))
	}
	switch container := container.Value.(type) {
	case *hujson.Object:
		if d.newline != "" {
			added.BeforeExtra = hujson.Extra(" ")
		}
		container.Members = append(container.Members, hujson.ObjectMember{Name: hujson.Value{Value: hujson.String(name)}, Value: added})
	case *hujson.Array:
		container.Elements = append(container.Elements, added)
	}
	items, _ = itemsOf(container)
	last := items[len(items)-1]
	*last.lead(), *tail = slices.Concat(comments, []byte(lead)), closing
	return last.value
}

// prune takes out of a container the items that drop chooses, but not the comments in front
// of them. It reports whether that left it with nothing inside.
func prune(container *hujson.Value, drop func(*hujson.Value) bool) (emptied bool) {
	items, tail := itemsOf(container)
	comma, dropped := endsInComma(items), false
	for i := len(items) - 1; i >= 0; i-- {
		if !drop(items[i].value) {
			continue
		}
		lead, next := *items[i].lead(), tail
		if i+1 < len(items) {
			next = items[i+1].lead()
		}
		if comments := bytes.TrimRight(lead, space); len(comments) == 0 || bytes.HasPrefix(bytes.TrimLeft(*next, "\r"), []byte("\n")) {
			lead = comments // no comment needs the rest to end its line
		}
		*next = slices.Concat(lead, *next)
		switch container := container.Value.(type) {
		case *hujson.Object:
			container.Members = slices.Delete(container.Members, i, i+1)
		case *hujson.Array:
			container.Elements = slices.Delete(container.Elements, i, i+1)
		}
		items, _ = itemsOf(container)
		dropped = true
	}
	switch {
	case !dropped:
	case len(items) > 0:
		if last := items[len(items)-1].value; comma {
			last.AfterExtra = append(hujson.Extra{}, last.AfterExtra...)
		} else {
			*tail, last.AfterExtra = slices.Concat(last.AfterExtra, *tail), nil
		}
	case tail.IsStandard():
		*tail = nil
		return true
	}
	return false
}
