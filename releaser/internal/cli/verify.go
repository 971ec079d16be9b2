package cli

import (
	"context"
	"crypto"
	"errors"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/publish/target/packagemanager"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

func (a *app) verifyCommand() *cobra.Command {
	var keyFiles []string
	var publishers bool
	command := &cobra.Command{
		Use:   "verify TAG",
		Short: "Compare every surface of a release with its signed record",
		Long: `Compare every surface of a release with its signed record. Nothing is written.

  ok         as recorded
  waiting    on a person or a deployment; no failure
  missing    "slipway release TAG" creates it (exit status 1)
  stale      "slipway release TAG" replaces it (exit status 1)
  different  public, and not what was released (exit status 3)`,
		Example: "  slipway verify v1.4.0 --key cosign.pub",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.verify(command.Context(), tagArgument(args), keyFiles, publishers)
		},
	}
	keyFlag(command, &keyFiles)
	command.Flags().BoolVar(&publishers, "publishers", false, "also run the check of each of the project's own publishers, which is the project's code and needs its secrets")
	return command
}

func (a *app) verify(ctx context.Context, tag string, keyFiles []string, publishers bool) error {
	_, w, req, err := a.connect(ctx, tag)
	if err != nil {
		return err
	}
	if w.PublicKeys, err = readKeyFlags(keyFiles); err != nil {
		return err
	}
	if a.env.token(config.WebsiteAppKeyVariable) == "" { // reading needs no App
		w.WebsiteApp = nil
	}
	for manager, key := range map[string]string{packagemanager.Homebrew: config.HomebrewAppKeyVariable, packagemanager.Krew: config.KrewAppKeyVariable} {
		if a.env.token(key) == "" {
			w.Packages[manager] = project.Access{Forge: w.Packages[manager].Forge}
		}
	}
	req.SkipPublishers = !publishers
	done := a.watch(&req)
	result, err := release.Verify(ctx, w, req)
	done()
	if result == nil {
		return err
	}
	rows := table{{"SURFACE", "SUBJECT", "STATE", "DETAIL"}}
	for _, f := range result.Findings {
		rows.add(f.Surface, f.Subject, string(f.State), longDigest.ReplaceAllString(f.Detail, "$1"))
	}
	return errors.Join(err, a.print(result, rows.String()))
}

var longDigest = regexp.MustCompile(`\b([0-9a-f]{12})[0-9a-f]{28,}\b`)

func keyFlag(command *cobra.Command, files *[]string) {
	command.Flags().StringArrayVar(files, "key", nil, "a public key `FILE` to trust; may be repeated (default: the project's own keys)")
}

func readKeyFlags(files []string) (all []crypto.PublicKey, err error) {
	for _, file := range files {
		keys, err := readPublicKeys(file)
		if err != nil {
			return nil, fault.Invalid("--key %s: %w\nName the project's cosign.pub.", file, err)
		}
		all = append(all, keys...)
	}
	return all, nil
}

func readPublicKeys(file string) ([]crypto.PublicKey, error) {
	data, err := textfile.ReadFile(file, sign.MaxKeySize)
	if err == nil {
		data, err = textfile.Decode(file, data)
	}
	if err != nil {
		return nil, err
	}
	return feed.ParseKeys(data)
}
