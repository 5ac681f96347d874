package cli

import "github.com/spf13/cobra"

func (a *app) key() *cobra.Command { return &cobra.Command{Use: "key"} }
