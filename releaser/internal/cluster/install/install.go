package install

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// InstallOptions say what [Product.Install] and [Product.Render] work on. Fields that [engine.InstallRequest] has too mean the same.
type InstallOptions struct {
	Packages       []string
	All, WithNeeds bool
	Channel        string
	// Version is a tag or a version. It defaults to the installed release, else
	// to the channel's head. With it, an expired feed is only a warning.
	Version  string
	Common   engine.Settings
	Settings map[string]engine.Settings

	NoRollback, TakeOwnership bool
}

func (o InstallOptions) request(f engine.Feed) engine.InstallRequest {
	return engine.InstallRequest{
		Request: engine.Request{
			Feed: f, Channel: o.Channel, Common: o.Common, Settings: o.Settings,
			Converge: true, Manual: true, NoRollback: o.NoRollback, TakeOwnership: o.TakeOwnership,
		},
		Packages: o.Packages, All: o.All, WithNeeds: o.WithNeeds,
	}
}

// Install installs packages, adds them at the installed release, or changes
// the settings of installed ones. It adopts what Helm has installed.
func (p Product) Install(ctx context.Context, o InstallOptions) (engine.Result, error) {
	l, err := p.locate(ctx)
	if err != nil {
		return engine.Result{}, err
	}
	f, err := l.readFeed(ctx, o.Version != "")
	if err != nil {
		return l.configureWithoutFeed(ctx, o, err)
	}
	r := o.request(f)
	seen, err := l.Engine.Observe(ctx, r.Request)
	if err == nil {
		r.Release, err = l.releaseToInstall(f, seen, o.Version)
	}
	if err != nil {
		return engine.Result{}, err
	}
	if withdrawn := r.Release.Withdrawn; withdrawn != nil {
		l.warn(fmt.Sprintf("the installed release, %s, is withdrawn: %s", r.Release.Tag, withdrawn.Reason))
	}
	return l.Engine.Install(ctx, r)
}

// releaseToInstall returns the installed release, or else the one asked for.
func (l located) releaseToInstall(f engine.Feed, seen engine.Observation, version string) (*feed.Release, error) {
	at := seen.Release
	if len(seen.Packages) == 0 {
		if version == "" {
			version = l.newestBrought(f, seen)
		}
		path, err := source.Path(f.Feed, seen.Channel, feed.Move{To: version, Kubernetes: seen.Kubernetes})
		if err != nil {
			return nil, err
		}
		return &path[0], nil
	}
	if version != "" && !engine.IsNamed(at, version) {
		return nil, fault.Refused("%s is installed at %s, not %s\nChange its release with slipway upgrade or slipway rollback.", f.Project, at.Tag, version)
	}
	r := f.Channels[seen.Channel].Find(at.Tag)
	if r == nil {
		return nil, fault.Refused("%s is installed at %s, which channel %s of the feed does not describe\nRun slipway upgrade first.", f.Project, at.Tag, seen.Channel)
	}
	return r, nil
}

// Render writes the manifests of an install, with no cluster. See [engine.Product.Render].
func (p Product) Render(ctx context.Context, w io.Writer, o InstallOptions, kubernetes string) error {
	l := p.unlocated()
	f, err := l.readFeed(ctx, o.Version != "")
	if err != nil {
		return err
	}
	r := o.request(f)
	if r.Release, err = l.releaseToInstall(f, engine.Observation{Channel: cmp.Or(o.Channel, f.DefaultChannel), Kubernetes: kubernetes}, o.Version); err != nil {
		return err
	}
	return l.Engine.Render(ctx, w, r, kubernetes)
}
