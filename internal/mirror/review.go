package mirror

import (
	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Review is what a scan would make of a converted listing, with no index to say what is tracked.
type Review struct {
	// Releasable paths are private by Cairn's own rules alone, and Private ones by the project's.
	Releasable, Private []string
}

// Review classes the files of a converted listing.
func (c *Converter) Review(tree *listing.Node) (review Review, err error) {
	found, err := ruleFiles(tree, c.Load)
	if err != nil {
		return review, err
	}
	rules, err := newRules(c.work, found, tree, wslog.Settings{})
	if err != nil {
		return review, err
	}
	for path, file := range files(tree) {
		if verdict := rules.classify(path, file); verdict.Reason == classify.Secret || verdict.Reason == classify.Database {
			review.Releasable = append(review.Releasable, path)
		} else if verdict.Class != pack.Source {
			review.Private = append(review.Private, path)
		}
	}
	return review, nil
}

// Pointers calls visit with each file of a converted listing that is an LFS pointer, for lack of its content.
func (c *Converter) Pointers(tree *listing.Node, visit func(path string, id wire.Hash, size int64) error) error {
	for path, file := range files(tree) {
		if file.Size >= gitview.MaxPointer || !file.IsText() || file.Lines != pointerLines {
			continue
		}
		blob, err := c.Load(file)
		if id, size, is := gitview.ParsePointer(blob); is {
			err = visit(path, id, size)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

const pointerLines = 3
