package cairn

import (
	"context"
	"errors"

	"github.com/cairn-workspaces/cairn/internal/importer"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// importer returns what a pod's restore calls if its workspace is new, or part way through an import.
func (p *Pod) importer(w *Workspace, options ImportOptions) func(context.Context) error {
	if options.From == "" {
		return nil
	}
	return func(ctx context.Context) error {
		job, err := w.planImport(ctx, w.Name(), options)
		if err != nil {
			return err
		}
		job.podMode = func() wslog.Mode { return p.firstMode(ctx, w) }
		result, err := job.run(ctx)
		if errors.Is(err, importer.ErrNoProject) {
			p.log.Info("there is nothing to import", "from", job.from.address)
			return job.from.checkMounted()
		} else if result == nil {
			return err
		}
		p.log.Info("imported", "from", job.from.address, "checkpoints", result.Checkpoints, "tags", result.Tags)
		for _, warning := range result.Warnings {
			p.log.Warn(warning)
		}
		if err != nil {
			p.log.Warn(err.Error())
		}
		return nil
	}
}
