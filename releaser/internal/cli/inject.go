package cli

import "github.com/spf13/cobra"

func (a *app) injectCommand() *cobra.Command { return &cobra.Command{Use: "inject", Hidden: true} }
