package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"html"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/daemon"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
	"github.com/cairn-workspaces/cairn/internal/server"
	"github.com/cairn-workspaces/cairn/internal/web"
)

func (a *app) ui() *cobra.Command {
	var listen string
	var noOpen bool
	command := &cobra.Command{
		Use:   "ui",
		Short: "See this directory's history in a browser, and undo things there",
		Long: `Open Studio for this directory: its history, each turn's diff, and buttons to roll
back, publish and fork. They change this directory, through its ` + "`cairn run`" + ` if that
is live. The browser is BROWSER, or else the system's.`,
		Example: `  cairn ui
  cairn ui --no-open --listen 7374   # then: ssh -L 7374:127.0.0.1:7374 HOST`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := checkGlobals(command); err != nil {
				return err
			}
			return failure(a.runStudio(command.Context(), listen, !noOpen))
		},
	}
	command.Flags().StringVar(&listen, "listen", "0", "listen at `[HOST:]PORT`; the host defaults to loopback, and 0 is any free port")
	command.Flags().BoolVar(&noOpen, "no-open", false, "only print the link")
	return command
}

func (a *app) runStudio(ctx context.Context, listen string, open bool) error {
	location, err := cairn.Locate(a.dir, a.options)
	if err != nil {
		return err
	}
	if info, err := os.Stat(location.Root); err != nil || !info.IsDir() {
		return &cairn.Error{Code: cairn.ErrNotFound, Message: fmt.Sprintf("there is no directory %s; check the path, or create it with `cairn restore`", location.Root)}
	}
	a.options.Store, a.options.Author = location.Store, a.getenv("CAIRN_AUTHOR")
	a.options.KeyFile, a.options.AllowPlain = location.KeyFile, location.AllowPlain
	// Nobody else has the secret, so a link from here is the only way in.
	authority, _ := access.NewAuthority(rand.Text(), "") // it is long enough
	owner, _ := access.NewGrant("Studio", access.Admin, access.All, access.MaxLife)
	log := slog.New(slog.NewTextHandler(a.errOut, &slog.HandlerOptions{Level: slog.LevelError}))
	f, err := a.openFleet(ctx, "", authority, log, daemon.Directory{Path: location.Root, Options: a.options})
	if err != nil {
		return err
	}
	defer f.Catalog.Close()
	private, err := os.MkdirTemp("", "cairn-ui-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(private) }()
	listener, err := httpapi.Listen(listen)
	if err != nil {
		return err
	}
	studio, address, config := web.New(f), "http://"+listener.Addr().String(), server.Defaults()
	link := func() string { return address + studio.Invite(owner) }
	studio.ShowLink = func() { fmt.Fprintf(a.errOut, "A browser asked for a new link:\n  %s\n", link()) }
	config.CacheDir, config.Pages = filepath.Join(private, "cache"), studio.Handler
	pages, err := server.New(f, config)
	if err != nil {
		return err
	}
	defer pages.Close()

	greeting := struct {
		URL  string `json:"url"`
		Link string `json:"link"`
	}{address, link()}
	opened := open && openBrowser(link(), private) == nil
	_ = a.present(greeting, nil, func() {
		how := "Open this link"
		if opened {
			how = "If no browser opens, use this link"
		}
		a.printf("Studio for %s is at %s; Ctrl-C stops it.\n%s, which signs you in once:\n  %s\n", cairn.Path(location.Root), a.paint.bold(address), how, greeting.Link)
	})
	if err := a.out.Flush(); err != nil {
		return err
	}
	return pages.Serve(ctx, listener)
}

// openBrowser hands a link over in a file of a private directory, since any user can read a process's arguments.
func openBrowser(link, private string) error {
	page := filepath.Join(private, "studio.html")
	text := fmt.Sprintf(`<!doctype html><title>Cairn Studio</title><meta http-equiv="refresh" content="0; url=%[1]s"><a href="%[1]s">Open Studio</a>`, html.EscapeString(link))
	if err := os.WriteFile(page, []byte(text), 0o600); err != nil {
		return err
	}
	opener := "xdg-open"
	if runtime.GOOS == "darwin" {
		opener = "open"
	}
	chosen, _, _ := strings.Cut(os.Getenv("BROWSER"), ":") // it may be a list
	browser := exec.Command(cmp.Or(chosen, opener), (&url.URL{Scheme: "file", Path: page}).String())
	browser.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Ctrl-C here must not close it
	if err := browser.Start(); err != nil {
		return err
	}
	go func() { _ = browser.Wait() }()
	return nil
}
