package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) key() *cobra.Command {
	command := &cobra.Command{
		Use:   "key",
		Short: "Make keys, and change who can open an encrypted workspace",
		Long: `A workspace whose first save has a key, from --key-file or CAIRN_KEY_FILE, is encrypted.
Keys are age identities. Changing them rewrites no content, and is safe beside live writers.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.generateKey(), a.publicKey(), a.listKeys(), a.addKey(), a.removeKey(), a.rotateKey())
	return command
}

func (a *app) generateKey() *cobra.Command {
	var postQuantum bool
	command := &cobra.Command{
		Use:     "generate FILE",
		Short:   "Write a new key to a file",
		Example: "  cairn key generate ~/.config/cairn/key.txt",
		Args:    arguments(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			file, err := cairn.GenerateKey(args[0], postQuantum)
			if err != nil {
				return err
			}
			defer a.warnIfInWorkspace(string(file.Path))
			return a.present(file, nil, func() {
				a.printf("Wrote a key to %s. Its public key is\n  %s\n", file.Path, file.Recipients[0])
				a.printf("Back the file up: nothing else opens what it encrypts. To use it:\n  export CAIRN_KEY_FILE=%s\n", shellWord(string(file.Path)))
			})
		},
	}
	command.Flags().BoolVar(&postQuantum, "post-quantum", false, "make an ML-KEM-768 and X25519 key, which older versions of age cannot use")
	return command
}

// warnIfInWorkspace speaks up before a save takes a secret key for source.
func (a *app) warnIfInWorkspace(keyFile string) {
	here, err := cairn.Locate(a.dir, a.options)
	if err != nil || here.Workspace == "" {
		return
	}
	dir, _ := filepath.EvalSymlinks(filepath.Dir(keyFile)) // as the root's are
	if rest, err := filepath.Rel(here.Root, dir); err == nil && filepath.IsLocal(rest) {
		a.warn(fmt.Sprintf("the key is inside workspace %s, whose next save would store it; move it out of %s", here.Workspace, here.Root))
	}
}

func (a *app) publicKey() *cobra.Command {
	return &cobra.Command{
		Use:   "public [FILE]",
		Short: "Print the public keys of a key file",
		Args:  arguments(0, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			location, err := cairn.Locate(a.dir, a.options)
			if err != nil {
				return err
			}
			file, err := cairn.ReadKey(cmp.Or(argument(args, 0), location.KeyFile))
			if err != nil {
				return err
			}
			return a.present(file, nil, func() { a.printf("%s\n", strings.Join(file.Recipients, "\n")) })
		},
	}
}

func (a *app) listKeys() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the public keys that open a workspace", Args: arguments(0, 0)}
	return a.forKeys(command, nil)
}

func (a *app) addKey() *cobra.Command {
	var start bool
	command := &cobra.Command{
		Use:     "add PUBLIC_KEY...",
		Short:   "Let more keys open a workspace",
		Example: `  cairn key add "$(cairn key public backup.txt)"`,
		Args:    arguments(1, math.MaxInt),
	}
	a.forKeys(command, func(args []string) cairn.KeyChange { return cairn.KeyChange{Add: args, Start: start} })
	command.Flags().BoolVar(&start, "new", false, "start the workspace, encrypted, if it does not exist")
	command.MarkFlagsMutuallyExclusive("new", "all")
	return command
}

func (a *app) removeKey() *cobra.Command {
	command := &cobra.Command{Use: "remove PUBLIC_KEY...", Short: "Stop keys from opening a workspace, and rotate", Args: arguments(1, math.MaxInt)}
	return a.forKeys(command, func(args []string) cairn.KeyChange { return cairn.KeyChange{Remove: args} })
}

func (a *app) rotateKey() *cobra.Command {
	command := &cobra.Command{
		Use:   "rotate [NEW_KEY_FILE]",
		Short: "Seal new writes with a new data key, and replace your own key",
		Long: `Make a new data key, which every later entry of the log is sealed with. With a file, its
keys also take the place of the present key file's, which then open nothing in the store.
If the command is interrupted, run it again.`,
		Example: "  cairn key generate new.txt\n  cairn key rotate --all --key-file old.txt new.txt",
		Args:    arguments(0, 1),
	}
	return a.forKeys(command, func(args []string) cairn.KeyChange {
		return cairn.KeyChange{Rotate: true, NewKeyFile: argument(args, 0)}
	})
}

// forKeys has a command make a change, or none, to one workspace's keys or to all. It never
// goes to a pod, whose key and token may be others.
func (a *app) forKeys(command *cobra.Command, changeOf func(args []string) cairn.KeyChange) *cobra.Command {
	all := command.Flags().Bool("all", false, "for every workspace in the store")
	command.RunE = a.here(func(ctx context.Context, w *cairn.Workspace, args []string) error {
		one, every := w.Keys, w.AllKeys
		var change cairn.KeyChange
		if changeOf != nil {
			change = changeOf(args)
			one = func(ctx context.Context) (*cairn.Keys, error) { return w.ChangeKeys(ctx, change) }
			every = func(ctx context.Context) ([]cairn.Keys, error) { return w.ChangeAllKeys(ctx, change) }
		}
		if *all {
			keys, err := every(ctx)
			if keys == nil {
				return err
			}
			return a.present(map[string][]cairn.Keys{"workspaces": keys}, err, func() { a.printAllKeys(keys, change) })
		}
		keys, err := one(ctx)
		if err != nil {
			return err
		}
		return a.present(keys, nil, func() { a.printKeys(keys, change) })
	})
	return command
}

func (a *app) printKeys(keys *cairn.Keys, change cairn.KeyChange) {
	if !keys.Encrypted {
		a.printf("Workspace %s is not encrypted\n", keys.Workspace)
		return
	}
	if len(change.Add)+len(change.Remove) > 0 && !keys.Changed {
		a.printf("Nothing needed changing. ")
	}
	a.printf("Workspace %s has %s, and opens with:\n", a.paint.bold(keys.Workspace), counted(keys.DataKeys, "data key"))
	for _, recipient := range keys.Recipients {
		if a.printf("  %s", printable(recipient)); slices.Contains(keys.Own, recipient) {
			a.printf(" (the key in use)")
		}
		a.printf("\n")
	}
	a.warnOfOldKey(change)
}

func (a *app) printAllKeys(all []cairn.Keys, change cairn.KeyChange) {
	var rows [][]string
	for _, keys := range all {
		row := []string{keys.Workspace, "", "", oneLine(keys.Problem)}
		if keys.DataKeys > 0 {
			row[1], row[2] = fmt.Sprint(keys.DataKeys), printable(strings.Join(keys.Recipients, " "))
		} else if keys.Problem == "" {
			row[2] = "not encrypted"
		}
		rows = append(rows, row)
	}
	a.table([]column{{title: "WORKSPACE", paint: a.paint.bold}, {title: "DATA KEYS", right: true}, {title: "OPENS WITH", cut: true}, {title: "PROBLEM", paint: a.paint.red}}, rows)
	a.warnOfOldKey(change)
}

func (a *app) warnOfOldKey(change cairn.KeyChange) {
	if change.NewKeyFile != "" && os.Getenv("CAIRN_KEY_FILE") != "" {
		a.warn("CAIRN_KEY_FILE is set; have it name the new key, here and for every pod and server")
	}
}
