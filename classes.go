package cairn

import (
	"context"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// Explanation is a path's class, and the reason for it.
type Explanation struct {
	Path   Path   `json:"path"`
	Class  Class  `json:"class"`
	Reason string `json:"reason"`
}

// Explain says which class the next checkpoint would give each path, and why. A
// path need not exist; a slash at its end makes it a directory.
func (w *Workspace) Explain(_ context.Context, paths ...string) (explanations []Explanation, err error) {
	defer explain(&err)
	clean, err := cleanPaths(paths)
	if err == nil && w.stored != nil {
		err = w.needRoot()
	}
	if err != nil {
		return nil, err
	}
	err = w.run(w.Name(), false, func(dir *workdir.Dir) error {
		for i, path := range clean {
			if path != "" && strings.HasSuffix(paths[i], "/") {
				path += "/"
			}
			verdict, err := dir.Explain(path)
			if err != nil {
				return err
			}
			explanations = append(explanations, Explanation{Path: Path(clean[i]), Class: Class(verdict.Class.String()), Reason: verdict.Explain()})
		}
		return nil
	})
	return explanations, err
}
