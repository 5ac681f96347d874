package cli

import "github.com/spf13/cobra"

func (a *app) wait() *cobra.Command { return &cobra.Command{Use: "wait"} }
