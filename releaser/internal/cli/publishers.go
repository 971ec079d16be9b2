package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/publish/release"
)

func (a *app) publishersCommand() *cobra.Command {
	var keyFiles []string
	command := &cobra.Command{
		Use:   "publishers TAG [NAME...]",
		Short: "Run the project's own publishers on a release that is public",
		Long: `Run the project's own publishers on a release that is public: those that you name, or all.

Each runs only if its check says that it is not done. If the release is withdrawn, each
takes it out again. The commands come from the default branch. With --key this needs no signing key.

"slipway release" and "slipway feed withdraw" do the same as their last step.`,
		Example: "  slipway publishers v1.4.0 cloudsmith --key cosign.pub",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.runPublishers(command.Context(), tagArgument(args), args[1:], keyFiles)
		},
	}
	keyFlag(command, &keyFiles)
	return command
}

func skipPublishersFlag(command *cobra.Command, skip *bool) {
	command.Flags().BoolVar(skip, "skip-publishers", false, "leave the project's own publishers to slipway publishers")
}

func (a *app) runPublishers(ctx context.Context, tag string, names, keyFiles []string) error {
	p, w, req, err := a.connect(ctx, tag)
	if err != nil {
		return err
	}
	if w.PublicKeys, err = readKeyFlags(keyFiles); err != nil {
		return err
	}
	if err := a.checkRealRun(p); err != nil {
		return err
	}
	a.resume = strings.Join(append([]string{"slipway publishers", tag}, names...), " ")
	done := a.watch(&req)
	result, err := release.RunPublishers(ctx, w, req, names...)
	done()
	if err != nil {
		return err
	}
	var rows table
	for _, f := range result.Findings {
		rows.add(f.Subject, cmp.Or(f.Detail, "done already"))
	}
	a.summarize(tableSummary("Publishers of "+tag, rows, a.env.secrets.Redact))
	return a.print(result, cmp.Or(rows.String(), "No publisher takes "+tag+"; nothing to do.\n"))
}

// setPublicKeys gives later jobs the public halves of the keys that this run has opened, so that they need no private one.
func (a *app) setPublicKeys(p *workTree) error {
	if len(p.cfg.Publishers) == 0 {
		return nil
	}
	a.env.mu.Lock()
	keys := maps.Clone(a.env.keys)
	a.env.mu.Unlock()
	var all []byte
	for _, reference := range slices.Sorted(maps.Keys(keys)) {
		if keys[reference] == nil { // it could not be opened
			continue
		}
		text, err := envelope.MarshalKey(keys[reference].Public())
		if err != nil {
			return err
		}
		all = append(all, text...)
	}
	return a.setOutput("public-keys", strings.TrimSpace(string(all)))
}
