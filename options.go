package cairn

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/progress"
)

// Options say where a workspace lives. An empty field is taken from the variable
// named beside it, then from what the directory remembers, then from the default.
type Options struct {
	// Store is a directory, a bucket (s3://, gs:// or az://) or a server's address (CAIRN_STORE).
	// The default is a private directory under the XDG data home.
	Store string
	// Workspace is an RFC 1123 label (CAIRN_WORKSPACE). By default the first
	// checkpoint makes a unique one from the directory's name.
	Workspace string
	// Home is the directory for local state (CAIRN_HOME). The default is under the
	// XDG state home.
	Home string
	// Author is "Name <email>", for new checkpoints (CAIRN_AUTHOR). The default is
	// the user in git's configuration, or else Cairn.
	Author string
	// Mode overrides the workspace's stored mode (CAIRN_MODE).
	Mode Mode
	// FallbackStore is where archives go (CAIRN_FALLBACK_STORE). The default is Store,
	// which covers a failing log but not a dead bucket.
	FallbackStore string
	// Server is the http(s) address that a pod reports to (CAIRN_SERVER), by default the
	// store if that is one. Token is for either (CAIRN_TOKEN).
	Server, Token string
	// KeyFile is a file of age identities (CAIRN_KEY_FILE). It opens an encrypted workspace,
	// and has a new one encrypted.
	KeyFile string
	// AllowPlain lets a workspace that is not encrypted be used although there is a key (CAIRN_ALLOW_PLAIN).
	AllowPlain bool
	// CacheSize bounds the bytes of content that are cached in Home (CAIRN_CACHE_SIZE). The default is 512 MB.
	CacheSize int64
	// NoAutoGC keeps a store that is a directory from being collected unasked (CAIRN_AUTO_GC=off).
	NoAutoGC bool
	// Progress, if set, is called a few times a second during long work.
	Progress func(Progress)
}

// Progress is how far long work has come. Phase is a word such as "saving" or "restoring".
type Progress struct {
	Phase             string
	Files, TotalFiles int
	Bytes, TotalBytes int64
}

// complete fills in the variables and the home, and checks what is set.
func (o *Options) complete() (err error) {
	if err := o.completeKey(); err != nil {
		return err
	}
	o.Mode = cmp.Or(o.Mode, Mode(os.Getenv("CAIRN_MODE")))
	if err := o.Mode.check("--mode or CAIRN_MODE"); err != nil {
		return err
	}
	if o.Token, o.Server = cmp.Or(o.Token, os.Getenv("CAIRN_TOKEN")), cmp.Or(o.Server, os.Getenv("CAIRN_SERVER")); o.Server != "" {
		if o.Server, err = canonicalServer("setting --server or CAIRN_SERVER", o.Server); err != nil {
			return err
		}
	}
	if strings.ContainsFunc(o.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return failf(ErrInvalid, "--token or CAIRN_TOKEN holds a space, a line ending or a character outside ASCII; remove it")
	}
	o.Author = cmp.Or(o.Author, os.Getenv("CAIRN_AUTHOR"))
	if o.Workspace = cmp.Or(o.Workspace, os.Getenv("CAIRN_WORKSPACE")); o.Workspace != "" && !isLabel(o.Workspace) {
		return errNotLabel("workspace name", o.Workspace)
	}
	for variable, address := range map[string]*string{"CAIRN_STORE": &o.Store, "CAIRN_FALLBACK_STORE": &o.FallbackStore} {
		if *address = cmp.Or(*address, os.Getenv(variable)); *address != "" {
			if *address, err = canonicalStore(*address); err != nil {
				return err
			}
		}
	}
	return cmp.Or(o.completeUpkeep(), o.completeHome())
}

func (o *Options) completeKey() (err error) {
	if text := os.Getenv("CAIRN_ALLOW_PLAIN"); text != "" && !o.AllowPlain {
		if o.AllowPlain, err = strconv.ParseBool(text); err != nil {
			return failf(ErrInvalid, "CAIRN_ALLOW_PLAIN is %q, and must be true or false", text)
		}
	}
	if o.KeyFile = cmp.Or(o.KeyFile, os.Getenv("CAIRN_KEY_FILE")); o.KeyFile != "" {
		o.KeyFile, err = keyPath(o.KeyFile)
	}
	return err
}

// keyPath makes the path of a key file absolute. It keeps symlinks, by which Kubernetes replaces a secret.
func keyPath(path string) (_ string, err error) {
	if strings.Contains(strings.ToUpper(path), "AGE-SECRET-KEY-") { // no message may repeat it
		return "", failf(ErrInvalid, "a secret key was given in place of the path of a key file; put it in a file, and name that")
	}
	if path, err = typedPath("key file", path); err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

func (o *Options) completeHome() (err error) {
	if o.Home = cmp.Or(o.Home, os.Getenv("CAIRN_HOME")); o.Home == "" {
		o.Home, err = xdgDir("XDG_STATE_HOME", ".local/state", "CAIRN_HOME")
	}
	if err == nil {
		o.Home, err = localPath("home", o.Home)
	}
	return err
}

func (o *Options) meter() *progress.Meter {
	if o.Progress == nil {
		return nil
	}
	return progress.Start(func(c progress.Counts) {
		o.Progress(Progress{Phase: string(c.Phase), Files: c.Files, TotalFiles: c.TotalFiles, Bytes: c.Bytes, TotalBytes: c.TotalBytes})
	})
}
