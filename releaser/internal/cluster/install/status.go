package install

import (
	"context"
	"errors"
	"fmt"

	"helm.sh/helm/v3/pkg/release"

	"github.com/slipway/slipway/releaser/internal/cluster/health"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

// Status describes the one product that Name, Namespace and FeedURL match. It needs no feed.
func (p Product) Status(ctx context.Context) (Status, error) {
	s, err := p.read(ctx)
	if err == nil {
		err = s.locate(ctx)
	}
	switch {
	case err != nil:
		return Status{}, err
	case !s.known:
		return Status{}, s.notInstalled()
	}
	return s.status(ctx)
}

// List describes every product that Name and Namespace match.
func (p Product) List(ctx context.Context) ([]Status, error) {
	s, err := p.read(ctx)
	if err != nil {
		return nil, err
	}
	found, err := s.find(ctx)
	if err != nil {
		return nil, err
	}
	list := make([]Status, len(found))
	for i, f := range found {
		s.state, s.Name, s.Namespace = f.State, f.Product, f.Namespace
		if list[i], err = s.status(ctx); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (s *session) status(ctx context.Context) (status Status, err error) {
	current := s.state.Current
	status = Status{
		Product: s.Name, Namespace: s.Namespace, FeedURL: source.Display(s.state.Feed.URL), Sequence: s.state.Feed.Sequence,
		Channel: current.Channel, ID: current.ID, Failed: s.state.Failed, Journal: s.state.Journal, Packages: []PackageStatus{},
	}
	for _, m := range s.state.Feed.Mirrors {
		status.Mirrors = append(status.Mirrors, source.Mirror{From: source.Display(m.From), To: source.Display(m.To)})
	}
	if s.state.Previous != nil {
		status.Previous = s.state.Previous.Tag
	}
	if status.Journal != nil {
		status.Journal.Plan = "" // it is a digest of values
	}
	if status.Holder, err = s.store().Holder(ctx, s.Now()); err != nil {
		return Status{}, err
	}
	w := s.recorded()
	for _, name := range w.inOrder() {
		described, err := s.packageStatus(ctx, name, w[name].Package)
		if err != nil {
			return Status{}, err
		}
		status.Packages = append(status.Packages, described)
	}
	return status, nil
}

func (s *session) packageStatus(ctx context.Context, name string, p state.Package) (PackageStatus, error) {
	status := PackageStatus{Name: name, Place: p.Place, Chart: p.Chart, Version: p.Version, Needs: p.Needs, HA: p.HA, Helm: "missing"}
	h, err := s.history(p.Place)
	running := h.running()
	if running == nil {
		status.Problem = fmt.Sprint("Helm has no release ", p.Place)
		return status, err
	}
	about, latest := sight(running), h.latest()
	status.Chart, status.Version, status.Revision, status.Helm = about.chart, about.version, latest.Version, latest.Info.Status.String()
	status.Drifted = about.version != p.Version && !wrote(s.state.Journal, running)
	found := present{Package: p}
	if err := found.readRelease(running, false); err != nil {
		return status, err
	}
	status.HA = found.HA
	err = s.look(ctx, running)
	failure, unhealthy := errors.AsType[*health.Failure](err)
	switch {
	case unhealthy:
		status.Problem = failure.Error()
	case err != nil:
		return status, err
	case latest.Info.Status != release.StatusDeployed:
		status.Problem = "its latest Helm revision is " + status.Helm
	}
	status.Healthy = status.Problem == ""
	return status, nil
}
