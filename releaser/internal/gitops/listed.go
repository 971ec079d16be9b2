package gitops

import (
	"cmp"
	"slices"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/gitops/pin"
)

// listed returns the channel without the releases whose charts are for the feed's readers alone, which Flux
// and Argo CD cannot fetch. The next release above one takes over its marks, since it has its changes.
// Waiting is the highest that has none above it yet, or "".
func (pr product) listed(pins []pin.Pin) (channel *feed.Channel, waiting string) {
	channel = &feed.Channel{Head: pr.channel.Head, Older: pr.channel.Older}
	for _, r := range pr.channel.Releases {
		unlisted := slices.ContainsFunc(pins, func(p pin.Pin) bool {
			return p.Kind == pin.Chart && pr.chart(p, &r) == nil &&
				slices.ContainsFunc(r.Charts(), func(c feed.Package) bool { return c.Chart == p.Name && c.Unlisted })
		})
		switch {
		case !unlisted || r.Withdrawn != nil:
			channel.Releases = append(channel.Releases, r)
		case len(channel.Releases) == 0:
			waiting = cmp.Or(waiting, r.Tag)
		case !inherit(channel.Releases, r):
			channel.Releases = append(channel.Releases, r)
		}
	}
	return channel, waiting
}

// inherit gives the marks of r to the releases above it, which are highest first.
// It reports false if r is required, and no chart release can stand in for it.
func inherit(above []feed.Release, r feed.Release) bool {
	required := r.Required
	for i := range slices.Backward(above) {
		chart := &above[i]
		if chart.Application != r.Tag {
			continue
		}
		if r.Rollout != nil && (chart.Rollout == nil || *r.Rollout < *chart.Rollout) {
			chart.Rollout = r.Rollout
		}
		chart.UpgradeFrom = cmp.Or(chart.UpgradeFrom, r.UpgradeFrom)
		if required && chart.Withdrawn == nil {
			chart.Required, required = true, false
		}
	}
	next := &above[len(above)-1]
	next.Security, next.Breaking, next.Irreversible = next.Security || r.Security, next.Breaking || r.Breaking, next.Irreversible || r.Irreversible
	return !required
}
