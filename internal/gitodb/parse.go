package gitodb

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// maxParsed bounds a commit, a tree or a tag.
const maxParsed = 32 << 20

// Signature is who made a commit or a tag, and when, as far as that can be made out.
type Signature struct {
	gitview.Author
	Time time.Time
}

// Commit is a commit. Its message is UTF-8.
type Commit struct {
	ID, Tree          wire.GitID
	Parents           []wire.GitID
	Author, Committer Signature
	Message           string
	Raw               []byte
}

// Tag is an annotated tag.
type Tag struct {
	Target  wire.GitID
	Tagger  Signature
	Message string
	Raw     []byte
}

// Entry is one name in a tree. Padded is set if its mode is written with a leading zero.
type Entry struct {
	Name   string
	Mode   uint32
	ID     wire.GitID
	Padded bool
}

// ErrKind means that an object is not of the kind that was asked for.
var ErrKind = errors.New("it is another kind of object")

func (r *Repo) load(id wire.GitID, want string) ([]byte, error) {
	kind, content, fits, err := r.Load(id, maxParsed)
	switch {
	case err != nil:
		return nil, err
	case kind != want:
		return nil, errObject(id, fmt.Errorf("%w than a %s", ErrKind, want))
	case !fits:
		return nil, errObject(id, fmt.Errorf("it is a %s of over %d MiB", kind, maxParsed>>20))
	}
	return content, nil
}

// Commit reads a commit, however malformed, as long as it names its tree and parents.
func (r *Repo) Commit(id wire.GitID) (*Commit, error) {
	raw, err := r.load(id, "commit")
	if err != nil {
		return nil, err
	}
	headers, message := split(raw)
	c := &Commit{ID: id, Raw: raw, Message: message, Author: signature(headers["author"]), Committer: signature(headers["committer"])}
	c.Parents, err = make([]wire.GitID, len(headers["parent"])), firstID(headers["tree"], &c.Tree)
	for i := range c.Parents {
		err = errors.Join(err, firstID(headers["parent"][i:], &c.Parents[i]))
	}
	if err != nil {
		return nil, errObject(id, errors.New("its tree or a parent cannot be made out"))
	}
	return c, nil
}

// Tag reads an annotated tag.
func (r *Repo) Tag(id wire.GitID) (*Tag, error) {
	raw, err := r.load(id, "tag")
	if err != nil {
		return nil, err
	}
	headers, message := split(raw)
	t := &Tag{Raw: raw, Message: message, Tagger: signature(headers["tagger"])}
	if firstID(headers["object"], &t.Target) != nil {
		return nil, errObject(id, errors.New("what it tags cannot be made out"))
	}
	return t, nil
}

func firstID(values []string, id *wire.GitID) error {
	return id.UnmarshalText([]byte(append(values, "")[0]))
}

// split returns the headers and the message. What is not UTF-8 is read as Latin-1, as git does with a new message.
func split(raw []byte) (headers map[string][]string, message string) {
	const longest = 64 << 10
	var text strings.Builder
	for len(raw) > 0 {
		r, size := utf8.DecodeRune(raw)
		if size == 1 {
			r = rune(raw[0])
		}
		if raw = raw[size:]; r != 0 {
			text.WriteRune(r)
		}
	}
	head, message, _ := strings.Cut(text.String(), "\n\n")
	headers = map[string][]string{}
	for line := range strings.SplitSeq(head, "\n") {
		name, value, _ := strings.Cut(line, " ")
		headers[name] = append(headers[name], value)
	}
	return headers, strings.TrimSpace(strings.ToValidUTF8(message[:min(len(message), longest)], ""))
}

func signature(values []string) Signature {
	const latest = 1<<33 - 1 // in 2242, before nanoseconds overflow
	name, rest, _ := strings.Cut(append(values, "")[0], "<")
	email, _, _ := strings.Cut(rest, ">")
	s := Signature{Author: gitview.Author{Name: "Unknown"}, Time: time.Unix(0, 0).UTC()}
	for _, text := range []string{name + "<" + email + ">", email + "<" + email + ">", name} {
		if author, err := gitview.ParseAuthor(text); err == nil {
			s.Author = author
			break
		}
	}
	if when := strings.Fields(rest[strings.LastIndexByte(rest, '>')+1:]); len(when) > 0 {
		seconds, _ := strconv.ParseInt(when[0], 10, 64)
		s.Time = time.Unix(min(max(seconds, 0), latest), 0).UTC()
	}
	return s
}

// Tree reads a tree's entries, in the order that it has them. The zero id is the empty tree.
func (r *Repo) Tree(id wire.GitID) (entries []Entry, _ error) {
	if id == (wire.GitID{}) || id == EmptyTree {
		return nil, nil
	}
	raw, err := r.load(id, "tree")
	for err == nil && len(raw) > 0 {
		digits, rest, _ := bytes.Cut(raw, []byte(" "))
		name, rest, _ := bytes.Cut(rest, []byte{0})
		mode, bad := strconv.ParseUint(string(digits), 8, 32)
		if bad != nil || len(rest) < len(id) {
			return nil, errObject(id, errors.New("it is no tree that git can read"))
		}
		entries, raw = append(entries, Entry{string(name), uint32(mode), wire.GitID(rest), digits[0] == '0'}), rest[len(id):]
	}
	return entries, err
}

// EmptyTree is the id of the tree that git has without storing it.
var EmptyTree = gitview.ObjectID("tree", nil)

// Walk adds to seen a commit and those that it descends from, as far as the repository has them.
// It passes over those that are there already.
func (r *Repo) Walk(from wire.GitID, seen map[wire.GitID]bool) error {
	for next := []wire.GitID{from}; len(next) > 0; {
		id := next[len(next)-1]
		if next = next[:len(next)-1]; seen[id] {
			continue
		}
		seen[id] = true
		if commit, err := r.Commit(id); err == nil {
			next = append(next, commit.Parents...)
		} else if !errors.Is(err, ErrMissing) {
			return err
		}
	}
	return nil
}

// Reaches reports whether a commit is another, or descends from it.
func (r *Repo) Reaches(from, ancestor wire.GitID) (bool, error) {
	if from == ancestor {
		return true, nil
	}
	seen := map[wire.GitID]bool{}
	err := r.Walk(from, seen)
	return seen[ancestor], err
}
