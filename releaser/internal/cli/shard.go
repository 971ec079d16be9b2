package cli

import "github.com/spf13/cobra"

func (a *app) shardCommands() []*cobra.Command { return nil }
