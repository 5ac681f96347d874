package cairn

import (
	"cmp"
	"context"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// The limits of a checkpoint's description, in bytes.
const (
	maxMessage = 64 << 10
	maxTurn    = 256
	maxMeta    = 16 << 10
)

// CheckpointOptions describe a checkpoint. All may be left empty.
type CheckpointOptions struct {
	// Message defaults to a summary of the changed source.
	Message string
	// Name is another ref for the checkpoint. If nothing changed, the last
	// checkpoint gets it.
	Name string
	// Turn identifies an agent's turn. If a recent checkpoint has the same, the
	// changes are stored as an autosave, without a new checkpoint.
	Turn string
	Meta map[string]string
	// LFSThreshold sets the size in bytes above which the workspace's source files
	// are LFS pointers in git (CAIRN_LFS_THRESHOLD). It starts at 5 MiB.
	LFSThreshold int64
	// AllowEmpty saves a directory whose files have all gone.
	AllowEmpty bool
	// Forget first discards the directory's local state for this workspace, with
	// any captures in its outbox. It is the way on from [ErrHistoryMissing].
	Forget bool
}

// CheckpointResult is the checkpoint that holds the directory's present state.
type CheckpointResult struct {
	Checkpoint
	// Created is false if no new checkpoint was needed.
	Created bool `json:"created"`
	// Archived is set if it is not durable, but in an archive that any cold start takes in.
	Archived  bool   `json:"archived,omitempty"`
	Workspace string `json:"workspace"`
	// Problems gives the reason for each skipped and unsettled path.
	Problems []Note   `json:"problems"`
	Warnings []string `json:"warnings"`
	// FilesRead and BytesRead count what the stat cache could not vouch for.
	FilesRead int   `json:"files_read"`
	BytesRead int64 `json:"bytes_read"`
}

// Checkpoint saves the directory. If nothing has changed since the last
// checkpoint, it adds none and sends nothing.
//
// With [ErrNotDurable], [ErrRescued] or [ErrIncomplete], in that order of
// precedence, it returns the result too.
func (w *Workspace) Checkpoint(ctx context.Context, options CheckpointOptions) (result *CheckpointResult, err error) {
	defer explain(&err)
	save, err := w.saveOptions(options)
	if err != nil {
		return nil, err
	}
	if w.stored != nil {
		return w.checkpointStored(ctx, save)
	}
	if _, err := os.Stat(w.root); os.IsNotExist(err) {
		return nil, w.errNoRoot()
	}
	if w.pod != nil && !options.Forget {
		return w.pod.checkpoint(ctx, save, nil)
	}
	err = w.write(ctx, options.Forget, func(dir *workdir.Dir) (err error) {
		result, err = w.checkpoint(ctx, dir, save)
		return err
	})
	return result, err
}

// checkpoint saves a directory whose lock is held.
func (w *Workspace) checkpoint(ctx context.Context, dir *workdir.Dir, options workdir.SaveOptions) (*CheckpointResult, error) {
	saved, err := dir.Save(ctx, options)
	if err != nil {
		return nil, err
	}
	if dir.Pod && dir.Unsettled() {
		w.pod.takeIn(ctx, dir, saved)
	}
	result := checkpointResult(ctx, dir, saved, options.Name)
	// With no pod to try again, an archive is worth the wait wherever it may get through.
	if !dir.Pod && saved.Outage != nil && (w.fallback != "" || dir.SyncMode() != wslog.GitOnly) {
		result.shelter(ctx, dir)
	}
	return result, result.shortfall(saved.Outage)
}

// checkpointResult ends a turn: it writes the archive if the mode wants one beside the log.
func checkpointResult(ctx context.Context, dir *workdir.Dir, saved *workdir.Saved, name string) *CheckpointResult {
	result := resultOf(dir, saved)
	if !result.Created {
		result.Name = cmp.Or(name, result.Name)
	}
	result.shadow(ctx, dir)
	return &result
}

func (r *CheckpointResult) shadow(ctx context.Context, dir *workdir.Dir) {
	err := dir.Unmark(ctx)
	if dir.OwesArchive() {
		_, err = dir.ArchiveHead(ctx, false)
	}
	if err != nil {
		r.Warnings = append(r.Warnings, "the save is in the log, but has no archive yet: "+err.Error())
	}
}

func (r *CheckpointResult) shelter(ctx context.Context, dir *workdir.Dir) {
	shelter, err := dir.Shelter(dir.Config)
	if shelter != nil && err == nil {
		var made *wslog.Archive
		if made, err = shelter.Write(ctx, func() { r.Archived = true }); err == nil {
			err = dir.NoteArchive(made)
		}
	}
	if err != nil {
		r.Warnings = append(r.Warnings, "the fallback store took no whole archive either: "+err.Error())
	}
}

func resultOf(dir *workdir.Dir, saved *workdir.Saved) CheckpointResult {
	found := saved.Scan
	result := CheckpointResult{
		Checkpoint: labelsOf(dir.State.Log).checkpoint(saved.Checkpoint), Created: saved.Created, Workspace: dir.Workspace,
		Problems: notesOf(found.Missed()), Warnings: append([]string{}, found.Warnings...), FilesRead: found.FilesRead, BytesRead: found.BytesRead,
	}
	result.Skipped, result.Unsettled, result.Durable = pathsOf(found.Skipped), pathsOf(found.Unsettled), saved.Outage == nil
	return result
}

// shortfall says in what way a save is less than all of the directory, on main.
func (r *CheckpointResult) shortfall(outage error) error {
	switch {
	case outage != nil && r.Archived:
		return failf(ErrNotDurable, "captured in an archive, but not yet in the log: %w; the next save here, or any cold start, adds it", outage)
	case outage != nil:
		return errNotDurable(outage)
	case r.Branch != wslog.Main:
		return failf(ErrRescued, "saved on %s, because another writer has saved on main, or a pod has claimed it, since this directory last caught up; "+
			"`cairn merge %[1]s` brings them together, and `cairn restore` takes this directory to main", r.Branch)
	case len(r.Problems) == 1:
		return failf(ErrIncomplete, "saved, but for %s: %s", r.Problems[0].Path, r.Problems[0].Reason)
	case len(r.Problems) > 1:
		return failf(ErrIncomplete, "saved, but for %s (%s) and %d more", r.Problems[0].Path, r.Problems[0].Reason, len(r.Problems)-1)
	}
	return nil
}

func errNotDurable(outage error) error {
	if outage == nil {
		return nil
	}
	return failf(ErrNotDurable, "captured on this machine, but not yet in the store: %w; a running pod, or the next `cairn checkpoint`, sends it", outage)
}

func (w *Workspace) saveOptions(options CheckpointOptions) (save workdir.SaveOptions, err error) {
	save = workdir.SaveOptions{
		Message: cleanMessage(options.Message),
		Name:    options.Name, Turn: options.Turn, Meta: options.Meta, AllowEmpty: options.AllowEmpty, LFSThreshold: options.LFSThreshold,
	}
	if options.Name != "" {
		if err := wslog.CheckName(options.Name); err != nil {
			return save, failf(ErrInvalid, "%w", err)
		}
	}
	if len(options.Turn) > maxTurn || !utf8.ValidString(options.Turn) {
		return save, failf(ErrInvalid, "a turn's id must be UTF-8, of at most %d bytes", maxTurn)
	}
	size := 0
	for key, value := range options.Meta {
		if size += len(key) + len(value); key == "" || size > maxMeta || !utf8.ValidString(key) || !utf8.ValidString(value) {
			return save, failf(ErrInvalid, "metadata must be UTF-8, with no empty key, and at most %d KiB in all", maxMeta>>10)
		}
	}
	if text := os.Getenv("CAIRN_LFS_THRESHOLD"); text != "" && save.LFSThreshold == 0 {
		if save.LFSThreshold, err = strconv.ParseInt(text, 10, 64); err != nil || save.LFSThreshold <= 0 {
			return save, failf(ErrInvalid, "CAIRN_LFS_THRESHOLD is %q, which is not a positive number of bytes", text)
		}
	}
	if save.LFSThreshold < 0 {
		return save, failf(ErrInvalid, "the LFS threshold must be a positive number of bytes")
	}
	if save.Author, err = w.author(); err != nil {
		return save, err
	}
	return save, w.checkRoot()
}

// cleanMessage makes any text fit for a commit, as an agent's text must never be the
// reason that its work is not saved.
func cleanMessage(message string) string {
	message = strings.TrimSpace(strings.NewReplacer("\x00", "", "\r\n", "\n").Replace(strings.ToValidUTF8(message, "\uFFFD")))
	if len(message) > maxMessage {
		const mark = "\n[cut]"
		return strings.ToValidUTF8(message[:maxMessage-len(mark)], "") + mark
	}
	return message
}
