package install

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// configureWithoutFeed changes the settings of installed packages, from their installed charts, when
// the remembered feed does not answer. For any other request, and for a feed that was refused, it returns feedErr.
func (l located) configureWithoutFeed(ctx context.Context, o InstallOptions, feedErr error) (engine.Result, error) {
	current, r := l.state.Current, o.request(engine.Feed{})
	switch {
	case !source.IsUnavailable(feedErr) || current.Tag == "" || l.FeedURL != "" && !l.state.Feed.IsAt(l.FeedURL),
		!r.HasSettings() || o.All || cmp.Or(o.Channel, current.Channel) != current.Channel,
		o.Version != "" && !engine.IsNamed(current.ID, o.Version),
		slices.ContainsFunc(o.Packages, func(name string) bool { return current.Packages[name].Chart == "" }):
		return engine.Result{}, feedErr
	}
	for _, p := range current.Packages {
		if len(o.Packages) == 0 && p.Optional == nil && len(current.Packages) > 1 {
			return engine.Result{}, errors.Join(feedErr, fault.Invalid("without the feed it is not known which packages are optional\nName the packages to change."))
		}
	}
	l.warn("the installed charts are used, and a withdrawal would go unnoticed: " + textfile.FirstLine(feedErr.Error()))
	r.Release = engine.InstalledRelease(current)
	result, err := l.Engine.Install(ctx, r)
	if errors.Is(err, engine.ErrNeedsFeed) {
		err = errors.Join(err, feedErr)
	}
	return result, err
}
