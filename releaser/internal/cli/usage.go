package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// checkFileFlag refuses --file where it would be ignored. To helm and kubectl, -f is values or manifests.
func (a *app) checkFileFlag(command *cobra.Command) error {
	withoutProject := []string{"demo", "keygen", "schema", "version", "serve", "inject", "follow", "install", "upgrade", "rollback", "uninstall", "status"}
	if a.file == "" || !slices.Contains(withoutProject, command.Name()) {
		return nil
	}
	text := "-f and --file name a slipway.yaml, which this command does not read"
	if command.Flags().Lookup("values") != nil {
		text += "; for Helm values, write --values FILE"
	}
	return errors.New(text)
}

// explainArguments replaces cobra's "accepts 1 arg(s), received 0" with how the command is written.
func explainArguments(command *cobra.Command) {
	for _, child := range command.Commands() {
		explainArguments(child)
	}
	check := command.Args
	if check == nil || command.HasSubCommands() {
		return
	}
	command.Args = func(command *cobra.Command, args []string) error {
		if check(command, args) == nil {
			return nil
		}
		amount := "few"
		for n := range args {
			if check(command, args[:n]) == nil {
				amount = "many"
			}
		}
		return fmt.Errorf("too %s arguments; write `%s`", amount, strings.TrimSuffix(command.UseLine(), " [flags]"))
	}
}
