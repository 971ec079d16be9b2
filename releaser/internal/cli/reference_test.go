package cli

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md")

// The help texts are the source of the command reference.
func TestCommandReferenceIsCurrent(t *testing.T) {
	const file = "../../../docs/commands.md"
	root := (&app{}).rootCommand()
	var page strings.Builder
	fmt.Fprintf(&page, "# Commands\n\n<!-- Written by `make docs` from the help texts. -->\n\nEvery command takes `--output`, and those that read `slipway.yaml` take `--file`. `slipway completion` prints shell completion.\n\n```text\n%s```\n", root.PersistentFlags().FlagUsages())
	describe(&page, root)
	if *update {
		if err := os.WriteFile(file, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if have, _ := os.ReadFile(file); string(have) != page.String() {
		t.Error("docs/commands.md is out of date; run `make docs`")
	}
}

func describe(page io.Writer, command *cobra.Command) {
	if !command.HasSubCommands() {
		parts := []string{cmp.Or(command.Long, command.Short+"."), command.LocalFlags().FlagUsages(), command.Example}
		for i, part := range parts {
			parts[i] = strings.TrimRight(part, "\n")
		}
		fmt.Fprintf(page, "\n## %s %s\n\n```text\n%s\n```\n", command.Parent().CommandPath(), command.Use,
			strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n"))
	}
	for _, child := range command.Commands() {
		describe(page, child)
	}
}
