package cli

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/spf13/cobra"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/bundle"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/retry"
)

func (a *app) bundleCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "bundle",
		Short: "Carry releases into a closed network as one file",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.bundleCreateCommand(), a.bundlePushCommand())
	return command
}

// registerBundle adds the flags that both sides of a closed network share.
func (f *clusterFlags) registerBundle(command *cobra.Command) {
	set := command.Flags()
	set.StringArrayVar(&f.keys, "key", nil, "the project's public key `FILE`; may be repeated")
	set.StringSliceVar(&f.plainHTTP, "plain-http", nil, "a `HOST` besides loopback that may be reached without TLS")
}

func (f clusterFlags) requiredKeys() ([]crypto.PublicKey, error) {
	if len(f.keys) == 0 {
		return nil, fault.Invalid("there is no key to verify the feed with\nName the project's cosign.pub with --key.")
	}
	return readKeyFlags(f.keys)
}

func (a *app) bundleCreateCommand() *cobra.Command {
	var flags clusterFlags
	var settings settingFlags
	var o bundle.CreateOptions
	command := &cobra.Command{
		Use:   "create FILE",
		Short: "Write the feed, charts, images and signatures of a release to one archive",
		Long: `Write one tar archive of an OCI layout: the signed feed, and the charts, images, signatures
and attestations of every release on the upgrade path. The other images that the charts
render, in hooks and tests too, come along, pinned by digest.

The archive grows as FILE.partial. After an interruption, run the command again.`,
		Example: `  slipway bundle create tern.tar --feed https://acme.github.io/tern/feed.json --key cosign.pub
  slipway bundle create next.tar --feed https://acme.github.io/tern/feed.json --key cosign.pub --from v1.2.0`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.createBundle(command.Context(), args[0], flags, settings, o)
		},
	}
	flags.registerBundle(command)
	set := command.Flags()
	set.StringVar(&flags.feed, "feed", "", "the `URL` or path of the project's feed.json")
	set.StringVar(&o.From, "from", "", "the installed release's `TAG`: bring the path from there, without the layers that it has")
	set.StringVar(&o.Version, "version", "", "the `TAG` or version to end at (default: the newest)")
	set.StringVar(&o.Channel, "channel", "", "the `CHANNEL` (default: that of --version or --from, else the feed's default)")
	set.BoolVar(&o.Full, "full", false, "keep the layers that the --from release has")
	set.StringSliceVar(&o.Platforms, "platform", nil, "bring only the layers for this `OS/ARCH`; may be repeated")
	set.StringVar(&o.Kubernetes, "kube-version", "", "the clusters' Kubernetes `VERSION`, for the upgrade path and for rendering")
	set.StringArrayVar(&settings.files, "values", nil, "a Helm values file that the clusters use, as `[PACKAGE:]FILE`; it stays out of the bundle; may be repeated")
	set.StringArrayVar(&settings.sets, "set", nil, "a value that the clusters use, as `[PACKAGE:]KEY=VALUE`; may be repeated")
	set.StringArrayVar(&o.Images, "image", nil, "an `IMAGE` to bring whole, besides those that the charts name; may be repeated")
	set.StringArrayVar(&o.SkipImages, "skip-image", nil, "another project's `IMAGE` or repository to leave out; may be repeated")
	return command
}

func (a *app) createBundle(ctx context.Context, file string, flags clusterFlags, settings settingFlags, o bundle.CreateOptions) error {
	var feedErr, keysErr, valuesErr, kubernetesErr error
	if flags.feed == "" {
		feedErr = fault.Invalid("there is no feed to read\nName the project's feed.json with --feed.")
	} else {
		o.Feed, feedErr = source.Locate(flags.feed)
	}
	if _, err := feed.KubernetesVersion(o.Kubernetes); err != nil && o.Kubernetes != "" {
		kubernetesErr = fault.Invalid("--kube-version: %w\nWrite it as `kubectl version` prints it.", err)
	}
	o.Trust.Keys, keysErr = flags.requiredKeys()
	o.Values, valuesErr = settings.valuesByPackage()
	if err := errors.Join(feedErr, keysErr, valuesErr, kubernetesErr); err != nil {
		return err
	}
	o.Source, o.Trust.Now = flags.source(), time.Now()
	o.Log, o.Warn = func(line string) { a.notef("%s", line) }, func(line string) { a.warnf("%s", line) }
	created, err := bundle.Create(ctx, file, o)
	if err != nil {
		return err
	}
	return a.print(created, describeCreated(file, created))
}

// valuesByPackage returns those for every package under "".
func (f settingFlags) valuesByPackage() (map[string]map[string]any, error) {
	entries, err := f.entries()
	if err != nil {
		return nil, err
	}
	values := map[string]map[string]any{}
	for _, e := range entries {
		settings, err := merge(entries, e.pkg)
		if err != nil {
			return nil, err
		}
		values[e.pkg] = settings.Values
	}
	return values, nil
}

func describeCreated(file string, c bundle.Created) string {
	text := fmt.Sprintf("%s (%s) holds %s.\n", file, bundle.Size(c.Size), describeBundle(c.Summary))
	if c.Omitted > 0 {
		text += fmt.Sprintf("It leaves out %s of layers that %s has.\n", bundle.Size(c.Omitted), c.From)
	}
	if len(c.Images) > 0 {
		rows := table{{"IMAGE", "DIGEST", "PINNED BY"}}
		for _, m := range c.Images {
			name, _, _ := strings.Cut(m.Reference, "@")
			rows.add(name, m.Digest, m.PinnedBy)
		}
		text += "\n" + rows.String()
	}
	if len(c.Optional) > 0 {
		text += "\nOptional parts of the charts use these too. To bring them, give --values, --set or --image:\n  " + strings.Join(c.Optional, "\n  ") + "\n"
	}
	return text + fmt.Sprintf("\nSend its digest apart from the file, for `slipway bundle push --digest`:\n%s\n", c.Digest)
}

func describeBundle(s bundle.Summary) string {
	if len(s.Releases) == 0 {
		return fmt.Sprintf("only the feed of %s", s.Project)
	}
	return fmt.Sprintf("%s %s with %s", s.Project, strings.Join(s.Releases, ", "), reconcile.Count(len(s.Images), "image"))
}

func (a *app) bundlePushCommand() *cobra.Command {
	var flags clusterFlags
	var o bundle.PushOptions
	command := &cobra.Command{
		Use:   "push FILE REGISTRY/PREFIX",
		Short: "Verify a bundle, and copy it into the registry of a closed network",
		Long: `Verify a bundle from its signed feed down, and then write what the registry lacks, the feed last.
What earlier bundles brought stays. After an interruption, run the command again.

Clusters then use --feed oci://REGISTRY/PREFIX/PROJECT.`,
		Example: `  slipway bundle push tern.tar registry.example.com/mirror --key cosign.pub`,
		Args:    cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			o.Prefix = args[1]
			return a.pushBundle(command.Context(), args[0], flags, o)
		},
	}
	flags.registerBundle(command)
	command.Flags().StringVar(&o.Digest, "digest", "", "refuse a bundle without this `DIGEST`, which bundle create printed")
	command.Flags().BoolVar(&o.DryRun, "dry-run", false, "check the bundle and the registry, and write nothing")
	return command
}

func (a *app) pushBundle(ctx context.Context, file string, flags clusterFlags, o bundle.PushOptions) (err error) {
	if _, err := v1.NewHash(o.Digest); err != nil && o.Digest != "" {
		return fault.Invalid("--digest is not a digest\nWrite sha256: and 64 hexadecimal digits, as `slipway bundle create` printed it.")
	}
	if o.Keys, err = flags.requiredKeys(); err != nil {
		return err
	}
	o.Registry, o.Retry, o.Now = flags.source().Registry, retry.Default(), time.Now()
	o.Log, o.Warn = func(line string) { a.notef("%s", line) }, func(line string) { a.warnf("%s", line) }
	o.Retry.Notify = func(err error, _ time.Duration) { a.notef("trying again: %v", err) }
	pushed, err := bundle.Push(ctx, file, o)
	if err != nil {
		return err
	}
	text := fmt.Sprintf("Pushed %s.\n", describeBundle(pushed.Summary))
	if pushed.DryRun {
		text = fmt.Sprintf("Nothing was written. The bundle is sound, and holds %s.\n", describeBundle(pushed.Summary))
	} else if pushed.Writes == 0 {
		text = "The registry has all of this bundle; nothing to do.\n"
	}
	return a.print(pushed, text+"Clusters follow it with --feed "+pushed.Feed+"\n")
}
