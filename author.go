package cairn

import (
	"cmp"

	"github.com/cairn-workspaces/cairn/internal/gitrepo"
	"github.com/cairn-workspaces/cairn/internal/gitview"
)

// As returns the workspace with another author for new checkpoints. Empty keeps this one's.
func (w *Workspace) As(author string) *Workspace {
	other := w.clone()
	other.options.Author = cmp.Or(author, w.options.Author)
	return other
}

// author returns who new checkpoints are by.
func (w *Workspace) author() (gitview.Author, error) {
	if w.options.Author != "" {
		author, err := gitview.ParseAuthor(w.options.Author)
		if err != nil {
			return author, failf(ErrInvalid, "%w", err)
		}
		return author, nil
	}
	var config gitrepo.Config
	if w.stored == nil {
		if repo := gitrepo.Open(w.root); repo != nil {
			config = repo.Config
		} else {
			config = gitrepo.Global()
		}
	}
	if author, err := gitview.ParseAuthor(config.UserName + " <" + config.UserEmail + ">"); err == nil {
		return author, nil
	}
	return gitview.Author{Name: "Cairn", Email: "cairn@localhost"}, nil
}
