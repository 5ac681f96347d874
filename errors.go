package cairn

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/cairn-workspaces/cairn/internal/apply"
	"github.com/cairn-workspaces/cairn/internal/collect"
	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/sealed"
	"github.com/cairn-workspaces/cairn/internal/snapshot"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/transfer"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Code is the kind of an [Error], and its "code" in JSON.
type Code string

func (c Code) Error() string { return string(c) }

// These three come with a result: the directory was captured, but not all is well.
const (
	// ErrIncomplete means that some paths were skipped or unsettled.
	ErrIncomplete Code = "INCOMPLETE"
	// ErrRescued means that the save is on a rescued branch, not on main.
	ErrRescued Code = "RESCUED"
	// ErrNotDurable means that the capture waits in the local outbox, and perhaps in an archive.
	ErrNotDurable Code = "NOT_DURABLE"
)

// The failures.
const (
	ErrInvalid           Code = "INVALID"            // a setting or argument cannot be understood
	ErrNotFound          Code = "NOT_FOUND"          // no such checkpoint, path or directory
	ErrNoWorkspace       Code = "NO_WORKSPACE"       // none is named, and the directory remembers none
	ErrNameTaken         Code = "NAME_TAKEN"         // another checkpoint has the name or tag
	ErrEmptyDirectory    Code = "EMPTY_DIRECTORY"    // saving it would empty the workspace
	ErrUnfinishedRestore Code = "UNFINISHED_RESTORE" // the directory is part way through a restore
	ErrUnfinishedImport  Code = "UNFINISHED_IMPORT"  // the workspace is part way through an import
	ErrConflict          Code = "CONFLICT"           // changes conflict, or something on disk is in the way
	ErrHeadMoved         Code = "HEAD_MOVED"         // main is not where it was expected
	ErrExists            Code = "WORKSPACE_EXISTS"   // a fork or a move would land on another history
	ErrSnapshot          Code = "SNAPSHOT_ERROR"     // any failure of a snapshot; errors.Is finds its cause's code too
	ErrHistoryMissing    Code = "HISTORY_MISSING"    // the store lacks what this directory saved to it
	ErrStore             Code = "STORE_ERROR"        // the store is unreachable or refuses
	ErrUnsafeStore       Code = "UNSAFE_STORE"       // the store lacks create-only writes
	ErrKey               Code = "KEY_ERROR"          // the key is missing, unusable or not the workspace's
	ErrCorrupt           Code = "CORRUPT"            // stored bytes fail a check
	ErrNewerFormat       Code = "NEWER_FORMAT"       // a newer Cairn wrote the workspace
	ErrMismatch          Code = "PARITY_MISMATCH"    // an archive and the log differ
	ErrLimit             Code = "LIMIT_EXCEEDED"     // past a documented limit
	ErrQuota             Code = "QUOTA_EXCEEDED"     // a save would take the workspace past its quota
	ErrDeleted           Code = "WORKSPACE_DELETED"  // the workspace has been erased
	ErrDiskFull          Code = "DISK_FULL"          // a volume has no room
	ErrInterrupted       Code = "INTERRUPTED"        // the context ended
	ErrFailed            Code = "FAILED"             // anything else
)

// Error is what this package fails with. Its message names the path or key, the
// cause, and what to do.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	cause   error
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the Code, and the cause if there is one.
func (e *Error) Unwrap() []error {
	if e.cause == nil {
		return []error{e.Code}
	}
	return []error{e.Code, e.cause}
}

func failf(code Code, format string, args ...any) error {
	cause := fmt.Errorf(format, args...)
	return &Error{Code: code, Message: cause.Error(), cause: cause}
}

// causes gives each cause its code and its remedy. The first that matches counts.
var causes = []struct {
	cause  error
	code   Code
	remedy string
}{
	{context.Canceled, ErrInterrupted, "nothing is lost; run the command again"},
	{store.ErrKey, ErrKey, ""},
	{workdir.ErrPendingUnknown, ErrStore, "try again once that is mended, or go by the log alone with --skip-archives"},
	{wire.ErrNewer, ErrNewerFormat, "upgrade Cairn"},
	{wire.ErrCorrupt, ErrCorrupt, "`cairn verify --heal` lists the damage, and mends what it can; or put the object back from a backup, restore an earlier checkpoint, or save a good directory with `--workspace NEW`"},
	{wslog.ErrReplaced, ErrHistoryMissing, "check --store and the endpoint; if that history is gone for good, run the command again with --forget"},
	{wslog.ErrDeleted, ErrDeleted, "its name cannot be used again; `cairn checkpoint --workspace NEW` saves a directory under another"},
	{wslog.ErrCollected, ErrHeadMoved, "nothing is lost; run the command again"},
	{collect.ErrBusy, ErrHeadMoved, "nothing is lost; run the command again"},
	{workdir.ErrQuota, ErrQuota, "nothing was saved; see what takes the space with `cairn du`, and list it in .cairnignore, free some with `cairn gc` or `cairn purge`, or raise the quota with `cairn policy`"},
	{workdir.ErrThinned, ErrNotFound, "`cairn policy` shows what is kept, and a tag or a name keeps a checkpoint whole"},
	{wslog.ErrNoRef, ErrNotFound, "`cairn log` lists the checkpoints"},
	{wslog.ErrTooLarge, ErrLimit, "go on in a new workspace with `--workspace NEW`"},
	{scan.ErrTooMany, ErrLimit, ""},
	{scan.ErrChanged, ErrConflict, "run the command again"},
	{workdir.ErrRestoring, ErrUnfinishedRestore, "run `cairn restore`, which completes it and keeps any edits on a rescued branch"},
	{workdir.ErrFilling, ErrConflict, "try again after `cairn wait`"},
	{workdir.ErrImporting, ErrUnfinishedImport, "run `cairn import` again, or start with `cairn run --import-from`; `cairn restore NUMBER` takes a checkpoint as it is"},
	{workdir.ErrEmpty, ErrEmptyDirectory, "run `cairn restore` to fill it, or pass --allow-empty if everything was deleted on purpose"},
	{workdir.ErrUnrestored, ErrEmptyDirectory, "run `cairn restore` first"},
	{workdir.ErrNew, ErrNotFound, "start a pod in it, save a directory to it, or push to it"},
	{mirror.ErrNoGit, ErrFailed, "install it"},
	{workdir.ErrNameTaken, ErrNameTaken, "choose another name"},
	{apply.ErrInTheWay, ErrConflict, "it was left as it is; move it away, or stop what writes it, and run the command again"},
	{workdir.ErrHeadMoved, ErrHeadMoved, "nothing was changed; `cairn log` shows what is new"},
	{workdir.ErrNoBranch, ErrNotFound, ""},
	{workdir.ErrNoPath, ErrNotFound, "`cairn ls --all REF` lists a checkpoint's paths"},
	{workdir.ErrFirst, ErrNotFound, "`cairn log` lists the others"},
	{transfer.ErrExists, ErrExists, "it was left as it is; choose another name or store"},
	{sealed.ErrTaken, ErrExists, "it was left as it is; choose another name or store"},
	{snapshot.ErrRestless, ErrConflict, "stop what writes them, list them in .gitignore or .dockerignore, or allow more time with --timeout"},
	{apply.ErrFolded, ErrConflict, "both are safe in the store; restore onto a case-sensitive volume, or read them with `cairn cat`"},
	{store.ErrUnsafe, ErrUnsafeStore, ""},
	{syscall.ENOSPC, ErrDiskFull, "nothing is lost; free some space there and run the command again"},
	{syscall.EDQUOT, ErrDiskFull, "nothing is lost; free some space there and run the command again"},
	{syscall.EACCES, ErrFailed, "check its owner and mode"},
}

// explain turns *err into an *Error. Every exported function defers it.
func explain(err *error) {
	if inner, done := errors.AsType[*Error](*err); done || *err == nil {
		if _, bare := (*err).(*Error); done && !bare { //nolint:errorlint // only an Error has a form in JSON
			*err = &Error{Code: inner.Code, Message: (*err).Error(), cause: *err}
		}
		return
	}
	explained := &Error{Code: ErrFailed, Message: (*err).Error(), cause: *err}
	*err = explained
	for _, known := range causes {
		if errors.Is(explained.cause, known.cause) {
			if explained.Code = known.code; known.remedy != "" {
				explained.Message += "; " + known.remedy
			}
			return
		}
	}
	if _, ofStore := errors.AsType[*store.Error](explained.cause); ofStore {
		explained.Code = ErrStore
	} else if errors.Is(explained.cause, context.DeadlineExceeded) {
		explained.Code = ErrInterrupted
	}
}
