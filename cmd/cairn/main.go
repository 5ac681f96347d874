// Command cairn keeps an agent's working directory durable and versioned.
package main

import (
	"os"

	"github.com/cairn-workspaces/cairn/internal/cli"
)

func main() { os.Exit(cli.Main()) }
