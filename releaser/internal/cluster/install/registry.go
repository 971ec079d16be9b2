package install

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// newestBrought returns the release to go to if the feed's registry lacks the way to the channel's
// head, and has the way to another. Otherwise it returns nothing, which stands for the head.
func (l located) newestBrought(f engine.Feed, seen engine.Observation) string {
	move := feed.Move{Kubernetes: seen.Kubernetes, Packages: seen.Packages}
	if len(seen.Packages) > 0 {
		move.From = &seen.Release.Version
	}
	lacking := func(r feed.Release) bool { return f.Registry.Lacks(r.Tag) }
	toHead, _ := source.Path(f.Feed, seen.Channel, move) // the caller meets the same error
	if !slices.ContainsFunc(toHead, lacking) {
		return ""
	}
	channel := f.Channels[seen.Channel]
	for _, r := range channel.Releases {
		move.To = r.Tag
		if path, _ := channel.Path(move); len(path) > 0 && r.Version.Prerelease() == "" && !slices.ContainsFunc(path, lacking) {
			l.warn(fmt.Sprintf("the feed has %s, but bundles have brought no more than %s", toHead[len(toHead)-1].Tag, r.Tag))
			return r.Tag
		}
	}
	return ""
}

// feedForReturn returns the feed if it is in a registry, and the previous release ran before
// the move there. Its revisions then name images that the nodes may no longer reach.
func (l located) feedForReturn(ctx context.Context) engine.Feed {
	prefix := airgap.PrefixOf(l.state.Feed.URL)
	if prefix == "" || l.state.Previous == nil {
		return engine.Feed{}
	}
	for _, p := range l.state.Previous.Packages {
		if p.Redirect.Registry() == prefix {
			continue
		}
		f, err := l.readFeed(ctx, true)
		if err != nil {
			l.warn(textfile.FirstLine(err.Error()))
			return engine.Feed{}
		}
		return f
	}
	return engine.Feed{}
}
