package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/cairn-workspaces/cairn"
)

const yesHelp = "do not ask first"

// confirm asks a person. A script has to say --yes, as whatever is on its input is no answer.
func (a *app) confirm(ctx context.Context, format string, args ...any) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return usagef("this cannot be undone, and there is no terminal to ask on; pass --yes")
	}
	fmt.Fprintf(a.errOut, format+" [y/N] ", args...)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return &cairn.Error{Code: cairn.ErrInterrupted, Message: "nothing was changed"}
}
