package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/cairn-workspaces/cairn"
)

const allHelp = "act on every workspace of the store"

// forEach runs a command for one workspace or, with all, for each of its store. One that
// fails then does not stop the others, and its item of the JSON has the code and the message.
func forEach[Result any](ctx context.Context, a *app, w *cairn.Workspace, all bool, run func(*cairn.Workspace) (*Result, error), show func(*Result)) error {
	if !all {
		result, err := run(w)
		if result == nil {
			return err
		}
		return a.present(result, err, func() { show(result) })
	}
	workspaces, err := w.Neighbours(ctx)
	if err != nil {
		return err
	}
	items := []merged{}
	var failures []*cairn.Error
	for _, each := range workspaces {
		result, err := run(each)
		item := merged{map[string]string{"workspace": each.Name()}, result}
		if a.bar.clear(); result != nil && !a.json {
			show(result)
		}
		if err != nil {
			failure := cairn.AsError(err)
			if item, failures = append(item, failure), append(failures, failure); !a.json {
				a.warn(each.Name() + ": " + failure.Message)
			}
		}
		if items = append(items, item); ctx.Err() != nil {
			break
		}
		_ = a.out.Flush()
	}
	if a.json {
		a.printJSON(items)
	}
	if len(failures) == 0 {
		return nil
	}
	return &cairn.Error{Code: cmp.Or(failures[0].Code, cairn.ErrFailed), Message: fmt.Sprintf("%d of %s failed", len(failures), counted(len(workspaces), "workspace"))}
}
