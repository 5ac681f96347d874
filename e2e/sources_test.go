package e2e

// The go command does not see what TestMain builds. Without this import it would
// answer from its cache of test results after the product has changed.
import _ "github.com/cairn-workspaces/cairn/internal/cli"
