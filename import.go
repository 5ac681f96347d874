package cairn

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/importer"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// ImportOptions say what to import. Only From must be set.
type ImportOptions struct {
	// From is a git repository, as a directory or a URL, or a bucket or directory in the tarball
	// layout. It may be a project's own prefix there. Only a repository at a URL needs git.
	From string
	// Project is the name of one in the layout. The default is the workspace's name.
	Project string
	// Branch is the main line. The default is the repository's HEAD.
	Branch string
	// Platform is the "os/arch" or "os/arch/libc" that the layout's dependencies were installed on.
	// The default is this machine's.
	Platform string
	// MaxUnpacked is how many bytes one tarball may unpack to. The default is 1 GiB and 100 times its size.
	MaxUnpacked int64
}

// ImportResult is a workspace that is up to its source.
type ImportResult struct {
	Workspace string `json:"workspace"`
	Store     string `json:"store"`
	// Project is its name in the tarball layout.
	Project string `json:"project,omitempty"`
	// Checkpoint is the last that was imported, by this call or an earlier one. It is nil after a failure.
	Checkpoint *Checkpoint `json:"checkpoint"`
	// Checkpoints and Tags count what this call added.
	Checkpoints int `json:"checkpoints_added"`
	Tags        int `json:"tags_added"`
	// NewIDs says which commits could not keep their ids, and why.
	NewIDs string `json:"new_ids,omitempty"`
	// Missing is what the workspace lacks of the source, such as the content of an LFS pointer.
	Missing  []Note   `json:"missing"`
	Rescued  []string `json:"rescued"`
	Warnings []string `json:"warnings"`
	// Error is set by [Store.ImportAll] to what [Store.Import] would have failed with.
	Error *Error `json:"error,omitempty"`
}

// Import brings a git repository or a project in the tarball layout into a workspace, which
// it makes if need be. With no name, that is named after the source.
//
// Each commit of the main line becomes a checkpoint, and commits and tags keep their ids. It only
// reads the source. Called again, it finishes what was interrupted and appends what is newer.
//
// It returns a result with [ErrIncomplete] if something is missing, and with [ErrRescued] if
// the workspace has been worked on since, so that what is newer went on a rescued branch.
func (s *Store) Import(ctx context.Context, workspace string, options ImportOptions) (_ *ImportResult, err error) {
	defer explain(&err)
	job, err := s.shared.planImport(ctx, workspace, options)
	if err != nil {
		return nil, err
	}
	return job.run(ctx)
}

// ImportAll imports each project in the tarball layout into the workspace of its name, and calls each, if
// that is set, as one ends. A project that fails does not stop the rest. The error is of the worst outcome.
func (s *Store) ImportAll(ctx context.Context, options ImportOptions, each func(ImportResult)) (results []ImportResult, err error) {
	defer explain(&err)
	from, err := s.shared.findSource(ctx, options)
	if err != nil {
		return nil, err
	}
	if from.bucket == nil || from.project != "" {
		return nil, failf(ErrInvalid, "%s is one repository or project; to import all, name the top of the bucket and no project", from.address)
	}
	projects, err := from.bucket.Projects(ctx)
	outcomes := map[Code]int{}
	for i := 0; i < len(projects) && err == nil; i++ {
		from.project = projects[i]
		result, failure := (&importJob{w: s.shared, name: projects[i], from: from, options: options}).run(ctx)
		if errors.Is(failure, importer.ErrNoProject) {
			continue
		}
		code := ErrFailed
		if result == nil {
			result = &ImportResult{Store: s.shared.store, Workspace: projects[i], Project: projects[i], Missing: []Note{}, Rescued: []string{}, Warnings: []string{}}
		}
		if explain(&failure); errors.As(failure, &result.Error) && result.Checkpoint != nil {
			code = result.Error.Code
		}
		if results, err = append(results, *result), ctx.Err(); failure != nil {
			outcomes[code]++
		}
		if each != nil {
			each(*result)
		}
	}
	return results, cmp.Or(err, errOfAll(outcomes, len(results), from.address))
}

func errOfAll(outcomes map[Code]int, projects int, address string) error {
	switch {
	case projects == 0:
		return failf(ErrNotFound, "%s has no project in the tarball layout; check the address", address)
	case outcomes[ErrFailed] > 0:
		return failf(ErrFailed, "%d of %d projects failed; mend the causes and run the command again, which passes over the others", outcomes[ErrFailed], projects)
	case outcomes[ErrRescued] > 0:
		return failf(ErrRescued, "%d of %d projects have been worked on since their import, so what is newer is on rescued branches", outcomes[ErrRescued], projects)
	case outcomes[ErrIncomplete] > 0:
		return failf(ErrIncomplete, "%d of %d projects lack something of their source", outcomes[ErrIncomplete], projects)
	}
	return nil
}

// importJob is the import of one workspace.
type importJob struct {
	w       *Workspace // only for its stores and settings
	name    string
	from    importSource
	options ImportOptions
	// podMode is set for a pod's import, which leaves alone a workspace that is in use.
	podMode func() wslog.Mode
}

func (w *Workspace) planImport(ctx context.Context, name string, options ImportOptions) (*importJob, error) {
	from, err := w.findSource(ctx, options)
	if err != nil {
		return nil, err
	}
	if from.bucket != nil {
		if from.project = cmp.Or(from.project, name); from.project == "" {
			return nil, failf(ErrInvalid, "%s is no git repository; if it has the tarball layout, name a project with --project, or take all with --all", from.address)
		}
	}
	return &importJob{w: w, name: cmp.Or(name, from.project, from.label()), from: from, options: options}, nil
}

func (j *importJob) run(ctx context.Context) (*ImportResult, error) {
	w := j.w
	author, err := w.author()
	platform, invalid := parsePlatform(j.options.Platform)
	if err = cmp.Or(err, invalid); err != nil {
		return nil, err
	}
	meter := w.options.meter()
	defer meter.Stop()
	done, err := importer.Run(ctx, importer.Options{
		Source: j.from.open(j.options.Branch), Into: workdir.Alone(w.remote, w.archives, j.name),
		Work:  filepath.Join(w.options.Home, "imports", fmt.Sprintf("%.8x", sha256.Sum256([]byte(w.store+" "+j.name)))),
		Ready: j.ready, Prepare: j.prepare, OnlyNew: j.podMode != nil, Author: author, Platform: platform, MaxUnpacked: j.options.MaxUnpacked, Progress: meter,
	})
	if err != nil {
		return nil, j.explain(err)
	}
	return j.resultOf(done)
}

// ready is called once the source has shown that there is something to import.
func (j *importJob) ready() error {
	if !isLabel(j.name) {
		return failf(ErrInvalid, "%w; import it by itself, with another name in --workspace", errNotLabel("workspace name", j.name))
	}
	if j.w.remote.Make == nil || j.podMode != nil { // to a pod, a missing store may be a volume that is not mounted
		return nil
	}
	return j.w.remote.Make()
}

func (j *importJob) prepare(ctx context.Context) (mode wslog.Mode, _ error) {
	if j.podMode != nil {
		mode = j.podMode()
	}
	dir := workdir.Dir{Config: j.w.config(j.name)}
	return mode, dir.Probe(ctx, j.w.remote, dir.Binding)
}

func parsePlatform(text string) (wslog.Platform, error) {
	if text == "" {
		return workdir.HostPlatform(), nil
	}
	parts := append(strings.Split(text, "/"), "")
	if len(parts) < 3 || len(parts) > 4 || !isLabel(parts[0]) || !isLabel(parts[1]) || parts[2] != "" && parts[2] != "glibc" && parts[2] != "musl" {
		return wslog.Platform{}, failf(ErrInvalid, "the platform %q is not like linux/amd64, linux/arm64/glibc or linux/amd64/musl", text)
	}
	return wslog.Platform{OS: parts[0], Arch: parts[1], Libc: parts[2]}, nil
}

func (j *importJob) explain(err error) error {
	if _, ours := errors.AsType[*Error](err); ours {
		return err
	}
	err = fmt.Errorf("import %s from %s: %w", j.name, j.from.address, err)
	switch {
	case errors.Is(err, importer.ErrNoProject):
		return failf(ErrNotFound, "%w", err)
	case errors.Is(err, importer.ErrOtherHistory):
		return failf(ErrExists, "%w; it was left as it is, so name another with --workspace", err)
	case errors.Is(err, importer.ErrBomb):
		return failf(ErrLimit, "%w; if that is right, allow it with --max-unpacked", err)
	}
	return err
}

func (j *importJob) resultOf(done *importer.Result) (*ImportResult, error) {
	result := &ImportResult{
		Workspace: j.name, Store: j.w.store, Project: j.from.project, Checkpoints: done.Checkpoints, Tags: done.Tags, NewIDs: done.NewIDs,
		Missing: []Note{}, Rescued: done.State.Rescued(), Warnings: append([]string{}, done.Warnings...),
	}
	if done.Head.Number != 0 {
		result.Checkpoint = new(labelsOf(done.State).checkpoint(done.Head))
	}
	for _, note := range done.Missing {
		result.Missing = append(result.Missing, Note{Path: Path(note.Path), Reason: note.Reason})
	}
	switch branch := done.Head.Branch; {
	case done.Checkpoints > 0 && branch != wslog.Main && done.State.Branches[branch] != 0:
		return result, failf(ErrRescued, "%s has been worked on since it was imported, so what is newer is on %s; `cairn merge %[2]s` takes it in", j.name, branch)
	case len(done.Missing) > 0:
		return result, failf(ErrIncomplete, "%s was imported, but lacks %d of the source's paths or tags, starting with %s: %s", j.name, len(done.Missing), result.Missing[0].Path, done.Missing[0].Reason)
	case done.NewIDs != "":
		return result, failf(ErrIncomplete, "%s was imported, but its commits have new ids %s", j.name, done.NewIDs)
	}
	return result, nil
}
