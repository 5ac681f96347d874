package cairn

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/sealed"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// KeyFile is a file of secret keys.
type KeyFile struct {
	Path Path `json:"path"`
	// Recipients are its public keys.
	Recipients []string `json:"recipients"`
}

// GenerateKey writes a new key to a file that only its owner can read. It never replaces one.
// A post-quantum key is for age 1.3 or later, and shares a workspace only with others of its kind.
func GenerateKey(path string, postQuantum bool) (_ *KeyFile, err error) {
	defer explain(&err)
	if path, err = namedKeyPath(path); err != nil {
		return nil, err
	}
	text, recipient := sealed.Generate(postQuantum)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, failf(ErrConflict, "%s exists already, and may be a key that is needed; name another file", path)
	} else if err != nil {
		return nil, err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return &KeyFile{Path: Path(path), Recipients: []string{recipient}}, nil
}

// ReadKey returns the public keys of a key file.
func ReadKey(path string) (_ *KeyFile, err error) {
	defer explain(&err)
	file, _, err := readKey(path)
	return file, err
}

func readKey(path string) (_ *KeyFile, ids *sealed.Identities, err error) {
	if path, err = namedKeyPath(path); err == nil {
		ids, err = sealed.ReadIdentities(path)
	}
	if err != nil {
		return nil, nil, err
	}
	return &KeyFile{Path: Path(path), Recipients: ids.Recipients()}, ids, nil
}

func namedKeyPath(path string) (string, error) {
	if path == "" {
		return "", failf(ErrInvalid, "no key file is named")
	}
	return keyPath(path)
}

// Keys says who can open a workspace.
type Keys struct {
	Workspace string `json:"workspace"`
	Encrypted bool   `json:"encrypted"`
	// Recipients are the public keys that open it, and Own those of them that the key file has.
	Recipients []string `json:"recipients"`
	Own        []string `json:"own"`
	// DataKeys grows by one with each rotation. Object is where the store has them.
	DataKeys int    `json:"data_keys"`
	Object   string `json:"object,omitempty"`
	// Changed is set if this call changed any of that.
	Changed bool `json:"changed"`
	// Problem is why the keys could not be read or changed, in a call for all workspaces.
	Problem string `json:"problem,omitempty"`
}

// KeyChange is a change to who can open a workspace.
type KeyChange struct {
	// Add and Remove are public keys. Removing one also rotates.
	Add, Remove []string
	// Rotate has new writes use a new data key.
	Rotate bool
	// NewKeyFile rotates, and puts that file's keys in the place of those of [Options.KeyFile].
	NewKeyFile string
	// Start encrypts a workspace that does not exist yet, so that its first writer may have an added key.
	Start bool
}

// Keys returns who can open the workspace.
func (w *Workspace) Keys(ctx context.Context) (_ *Keys, err error) {
	defer explain(&err)
	if w.Name() == "" {
		return nil, w.errUnnamed(ctx)
	}
	return w.keysOf(ctx, w.Name())
}

// AllKeys is [Workspace.Keys] for every workspace of the store.
func (w *Workspace) AllKeys(ctx context.Context) (_ []Keys, err error) {
	defer explain(&err)
	all, _, err := w.forAllKeys(ctx, w.keysOf)
	return all, err
}

func (w *Workspace) keysOf(ctx context.Context, name string) (*Keys, error) {
	info, err := w.encryption.keys(name).Info(ctx)
	if err == nil && !info.Exists {
		return nil, failf(ErrNotFound, "%s has no workspace %s; `cairn workspaces` lists those that it has", w.store, name)
	}
	return w.describeKeys(name, info), err
}

func (w *Workspace) describeKeys(name string, info sealed.Info) *Keys {
	keys := &Keys{Workspace: name, Encrypted: info.Encrypted, Recipients: append([]string{}, info.Recipients...), Own: []string{}, DataKeys: info.DataKeys, Object: info.Object}
	for _, recipient := range info.Recipients {
		if slices.Contains(w.encryption.Identities.Recipients(), recipient) {
			keys.Own = append(keys.Own, recipient)
		}
	}
	return keys
}

// forAllKeys lets each workspace fail alone, and returns the first such failure too.
func (w *Workspace) forAllKeys(ctx context.Context, do func(context.Context, string) (*Keys, error)) (all []Keys, first *Error, _ error) {
	names, err := w.names(ctx)
	if err != nil {
		return nil, nil, err
	}
	all, failures := make([]Keys, len(names)), make([]*Error, len(names))
	var group errgroup.Group
	group.SetLimit(8)
	for i, name := range names {
		group.Go(func() error {
			keys, err := do(ctx, name)
			if errors.Is(err, ErrNotFound) { // a first upload that never finished
				return nil
			} else if keys == nil {
				keys = w.describeKeys(name, sealed.Info{})
			}
			if all[i] = *keys; err != nil {
				failures[i] = AsError(err)
				all[i].Problem = failures[i].Message
			}
			return ctx.Err()
		})
	}
	err = group.Wait()
	if i := slices.IndexFunc(failures, func(failure *Error) bool { return failure != nil }); i >= 0 {
		first = failures[i]
	}
	return slices.DeleteFunc(all, func(keys Keys) bool { return keys.Workspace == "" }), first, err
}

// ChangeKeys changes who can open the workspace. It rewrites no content, is safe beside other
// writers, and finishes an interrupted call if it is repeated. After a rotation it adds
// an entry to the log, by which every writer learns of the new data key before its next one.
func (w *Workspace) ChangeKeys(ctx context.Context, change KeyChange) (_ *Keys, err error) {
	defer explain(&err)
	if w.Name() == "" {
		return nil, w.errUnnamed(ctx)
	}
	plan, err := w.planKeys(change)
	if err != nil {
		return nil, err
	}
	if change.Start {
		if _, err := w.encryption.keys(w.Name()).Claim(ctx); err != nil {
			return nil, err
		}
	}
	if keys, err := w.keysOf(ctx, w.Name()); err != nil {
		return keys, err
	}
	return w.changeKeys(ctx, w.Name(), plan)
}

// ChangeAllKeys is [Workspace.ChangeKeys] for every encrypted workspace of the store. If any
// fails, it returns them all and an error.
func (w *Workspace) ChangeAllKeys(ctx context.Context, change KeyChange) (_ []Keys, err error) {
	defer explain(&err)
	plan, err := w.planKeys(change)
	if err != nil {
		return nil, err
	}
	all, first, err := w.forAllKeys(ctx, func(ctx context.Context, name string) (*Keys, error) {
		if keys, err := w.keysOf(ctx, name); err != nil || !keys.Encrypted {
			return keys, err
		}
		return w.changeKeys(ctx, name, plan)
	})
	if err == nil && first != nil {
		err = failf(first.Code, "not every workspace's keys were changed, and the command can be run again: %s", first.Message)
	}
	return all, err
}

// keyPlan is a KeyChange that has been checked.
type keyPlan struct {
	sealed.Change
	newKeyFile Path
	own        []string // its public keys
}

func (w *Workspace) planKeys(change KeyChange) (plan keyPlan, _ error) {
	ids := w.encryption.Identities
	if ids == nil {
		return plan, failf(ErrKey, "changing keys takes one that opens the workspace; name its file with --key-file or CAIRN_KEY_FILE")
	}
	plan.Change = sealed.Change{Add: slices.Clone(change.Add), Remove: slices.Clone(change.Remove), Rotate: change.Rotate}
	for _, recipients := range [][]string{plan.Add, plan.Remove} {
		for i := range recipients {
			recipients[i] = strings.TrimSpace(recipients[i])
			if err := sealed.CheckRecipient(recipients[i]); err != nil {
				return plan, failf(ErrInvalid, "%w", err)
			}
		}
	}
	if change.NewKeyFile == "" {
		if !slices.ContainsFunc(ids.Recipients(), func(own string) bool { return !slices.Contains(plan.Remove, own) }) {
			return plan, failf(ErrInvalid, "that would remove the key in use; run the command with a key that stays, or replace this one with `cairn key rotate NEW_KEY_FILE`")
		}
		return plan, nil
	}
	if sealed.CheckRecipient(change.NewKeyFile) == nil {
		return plan, failf(ErrInvalid, "name the new key's file, which shows that you have it; with only a public key, use `cairn key add` and then `cairn key remove`")
	}
	file, next, err := readKey(change.NewKeyFile)
	if err != nil {
		return plan, err
	}
	ids.Join(next) // an interrupted call may have gone so far that only these open it
	plan.Add, plan.Remove, plan.Rotate = append(plan.Add, file.Recipients...), append(plan.Remove, ids.Recipients()...), true
	plan.newKeyFile, plan.own = file.Path, file.Recipients
	return plan, nil
}

func (w *Workspace) changeKeys(ctx context.Context, name string, plan keyPlan) (*Keys, error) {
	e := w.encryption
	info, changed, err := e.keys(name).Change(ctx, plan.Change)
	if !info.Exists {
		return nil, err
	}
	keys := w.describeKeys(name, info)
	if keys.Changed = changed; plan.newKeyFile != "" {
		keys.Own = plan.own
	}
	// Each step is worth taking whether or not the others can be.
	err = errors.Join(err, w.followKey(ctx, name, plan.newKeyFile))
	if plan.Rotate || len(plan.Remove) > 0 {
		err = errors.Join(err, w.announceKey(ctx, name))
	}
	if e.rawArchives.Store != nil {
		err = errors.Join(err, e.keys(name).CopyTo(ctx, e.rawArchives.Store, true))
	}
	if err != nil {
		return keys, failf(AsError(err).Code, "workspace %s has its new keys, but run the command again to finish: %w", name, err)
	}
	return keys, nil
}

// announceKey appends an entry that changes nothing. No writer gets past it without the key that it is sealed with.
func (w *Workspace) announceKey(ctx context.Context, name string) error {
	log := wslog.New(&pack.Reader{Store: w.remote, Workspace: name})
	for {
		state, err := log.Load(ctx, wslog.State{})
		if errors.Is(err, wslog.ErrDeleted) { // it has no writers, but its keys may be a fork's origin's too
			return nil
		} else if err != nil || state.Last == 0 {
			return err
		}
		nothing := &wslog.Proposal{ID: wire.NewID(), Intent: wslog.AsRefs, Checkpoint: wslog.Checkpoint{Time: time.Now().UTC().Truncate(time.Millisecond)}}
		if _, err = log.Append(ctx, state, wslog.Version{}, nil, nothing); !errors.Is(err, wslog.ErrLost) {
			return err
		}
	}
}

// followKey has the directory remember a new key file, if it is that workspace's.
func (w *Workspace) followKey(ctx context.Context, name string, keyFile Path) error {
	if binding, _, _ := w.home().Binding(w.root); keyFile == "" || binding.Workspace != name || string(binding.Store) != w.store {
		return nil
	}
	unlock, err := w.home().Lock(ctx, w.root)
	if err != nil {
		return err
	}
	defer unlock()
	binding, _, err := w.home().Binding(w.root)
	if binding.KeyFile = keyFile; err != nil {
		return err
	}
	return w.home().Bind(binding)
}
