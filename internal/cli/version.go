package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/cairn-workspaces/cairn"
)

func (a *app) version() *cobra.Command {
	return &cobra.Command{
		Use:               "version",
		Short:             "Print the version, and the stored format that it writes",
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			info := struct {
				Version  string `json:"version"`
				Format   int    `json:"format"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{cairn.Version(), cairn.FormatVersion, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return a.present(info, nil, func() {
				a.printf("cairn %s, format %d, %s %s\n", info.Version, info.Format, info.Go, info.Platform)
			})
		},
	}
}
