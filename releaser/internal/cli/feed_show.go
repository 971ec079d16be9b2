package cli

import (
	"context"
	"crypto"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/feedadmin"
)

func (a *app) feedShowCommand() *cobra.Command {
	var address string
	var keyFiles, plainHTTP []string
	command := &cobra.Command{
		Use:   "show",
		Short: "Verify a feed and list its releases",
		Long: `Verify a feed and list its releases.

In a project's checkout this is the project's own feed. With --feed it is the
one that is served there, as a cluster would see it.`,
		Example: "  slipway feed show --key cosign.pub\n  slipway feed show --feed https://acme.github.io/tern/feed.json --key cosign.pub",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			keys, err := readKeyFlags(keyFiles)
			if err != nil {
				return err
			}
			f, err := a.readFeed(command.Context(), address, keys, plainHTTP)
			if err != nil {
				return err
			}
			if (address != "" || !f.Expires.IsZero()) && !time.Now().Before(f.Expires) {
				a.warnf("the feed has expired, so clusters refuse it; `slipway feed renew` fixes that")
			}
			return a.print(f, describeFeed(f, ""))
		},
	}
	command.Flags().StringVar(&address, "feed", "", "the feed's `URL` or file, or oci://REGISTRY/PREFIX/PROJECT")
	command.Flags().StringSliceVar(&plainHTTP, "plain-http", nil, "a `HOST` besides loopback that may be reached without TLS")
	keyFlag(command, &keyFiles)
	return command
}

func (a *app) readFeed(ctx context.Context, address string, keys []crypto.PublicKey, plainHTTP []string) (*feed.Feed, error) {
	if address != "" {
		return a.servedFeed(ctx, address, keys, plainHTTP)
	}
	_, w, req, err := a.connect(ctx, "")
	if err != nil {
		return nil, err
	}
	w.PublicKeys = keys
	return feedadmin.Read(ctx, w, req.Source)
}

// describeFeed lists the feed's releases, or with a tag only that one and the heads.
func describeFeed(f *feed.Feed, only string) string {
	rows := table{{"CHANNEL", "TAG", "DATE", "MARKS"}}
	for _, name := range slices.Sorted(maps.Keys(f.Channels)) {
		channel := f.Channels[name]
		for _, r := range channel.Releases {
			if only == "" || r.Tag == only || r.Tag == channel.Head {
				rows.add(name, r.Tag, r.Time.Format(time.DateOnly), marksOf(r, channel.Head))
			}
		}
		if channel.Head != "" && channel.Find(channel.Head) == nil {
			rows.add(name, channel.Head, "", "head, from before the feed")
		}
	}
	if f.Expires.IsZero() {
		return fmt.Sprintf("%s: not served, and not signed\n\n%s", f.Project, rows)
	}
	return fmt.Sprintf("%s: sequence %d, valid until %s\n\n%s", f.Project, f.Sequence, f.Expires.Format(time.RFC3339), rows)
}

func marksOf(r feed.Release, head string) string {
	var marks []string
	add := func(set bool, text string) {
		if set {
			marks = append(marks, text)
		}
	}
	add(r.Tag == head, "head")
	add(r.Security, "security")
	add(r.Breaking, "breaking")
	add(r.Irreversible, "irreversible")
	add(r.Required, "required")
	if r.Rollout != nil {
		add(*r.Rollout < 100, fmt.Sprintf("rollout %d%%", *r.Rollout))
	}
	if w := r.Withdrawn; w != nil {
		add(true, "withdrawn: "+w.Reason)
		add(w.Replacement != "", "replaced by "+w.Replacement)
		add(w.RollbackTo != "", "roll back to "+w.RollbackTo)
	}
	return strings.Join(marks, ", ")
}

func (a *app) servedFeed(ctx context.Context, address string, keys []crypto.PublicKey, plainHTTP []string) (*feed.Feed, error) {
	if len(keys) == 0 {
		return nil, fault.Invalid("--feed needs --key\nName the project's cosign.pub.")
	}
	address, err := source.Locate(address)
	if err != nil {
		return nil, err
	}
	return clusterFlags{plainHTTP: plainHTTP}.source().Feed(ctx, address, feed.Trust{Keys: keys, AllowExpired: true})
}
