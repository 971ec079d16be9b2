package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/cluster/values"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/manifest"
)

const haFile = "values-ha.yaml"

// An archive is a fetched chart. It stays packed, because Helm changes a chart as it uses it.
type archive struct {
	data []byte
	// recorded says that data is the chart as Helm's record has it, in JSON.
	recorded bool

	library, hasHA, hasSubcharts bool
	// usesLookup says that a template may read the cluster.
	usesLookup bool
}

func (a archive) load() (*chart.Chart, error) {
	if !a.recorded {
		return loader.LoadArchive(bytes.NewReader(a.data))
	}
	loaded := &chart.Chart{}
	return loaded, json.Unmarshal(a.data, loaded)
}

// A chartCache fetches each of a feed's charts once.
type chartCache struct {
	source  ChartSource
	feedURL string
	mirrors []source.Mirror
	// installed, if set, finds a chart in the cluster. It is asked for one that cannot be fetched.
	installed func(context.Context, *feed.Package) (archive, error)

	mu       sync.Mutex
	archives map[string]archive // by [archiveKey]
}

func newChartCache(charts ChartSource, feedURL string, mirrors []source.Mirror) *chartCache {
	return &chartCache{source: charts, feedURL: feedURL, mirrors: mirrors, archives: map[string]archive{}}
}

// archive returns a chart that has been fetched.
func (c *chartCache) archive(p *feed.Package) archive {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.archives[archiveKey(p)]
}

// archiveKey is the digest, which a chart that Helm installed lacks.
func archiveKey(p *feed.Package) string { return cmp.Or(p.Digest, p.Name) }

// fetchStep gets a step's charts, and takes out the libraries, which cannot be installed.
func (c *chartCache) fetchStep(ctx context.Context, planned step) (step, error) {
	var group errgroup.Group
	group.SetLimit(4)
	for _, change := range planned.changes {
		if change.chart != nil {
			group.Go(func() error { return c.fetch(ctx, change.chart) })
		}
	}
	if err := group.Wait(); err != nil {
		return step{}, err
	}
	var libraries []string
	for _, change := range planned.changes {
		if change.chart != nil && c.archive(change.chart).library {
			libraries = append(libraries, change.name)
		}
	}
	return planned.without(libraries), nil
}

func (c *chartCache) fetch(ctx context.Context, p *feed.Package) error {
	if c.archive(p).data != nil {
		return nil
	}
	a, err := c.find(ctx, p)
	if err != nil {
		return err
	}
	loaded, err := a.load()
	if err != nil {
		return fault.Refused("chart %s %s cannot be read: %w\nTell the project's maintainers.", p.Chart, p.Version, err)
	}
	if loaded.Name() != p.Chart || loaded.Metadata.Version != p.Version {
		return fault.Refused("the feed's chart %s %s calls itself %s %s\nTell the project's maintainers.", p.Chart, p.Version, loaded.Name(), loaded.Metadata.Version)
	}
	_, a.hasHA, _ = haValues(loaded)
	a.library, a.hasSubcharts, a.usesLookup = loaded.Metadata.Type == "library", len(loaded.Dependencies()) > 0, usesLookup(loaded)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.archives[archiveKey(p)] = a
	return nil
}

// find asks the feed's locations, and then the cluster. Where a location has another chart, that is refused.
func (c *chartCache) find(ctx context.Context, p *feed.Package) (a archive, err error) {
	err = fmt.Errorf("chart %s %s is not in the cluster as a whole, so package %s %w", p.Chart, p.Version, p.Name, ErrNeedsFeed)
	if c.feedURL != "" {
		a.data, err = c.source.Chart(ctx, c.feedURL, *p, c.mirrors...)
	}
	if err == nil || c.installed == nil || errors.Is(err, source.ErrDigest) || ctx.Err() != nil {
		return a, err
	}
	a, readErr := c.installed(ctx, p)
	if a.data == nil {
		return a, cmp.Or(readErr, err)
	}
	return a, readErr
}

// unpack returns a change's chart, and the values to give Helm with it.
func (c *chartCache) unpack(change change) (*chart.Chart, map[string]any, error) {
	loaded, err := c.archive(change.chart).load()
	var ha map[string]any
	if err == nil && change.want.HA {
		ha, _, err = haValues(loaded)
	}
	return loaded, values.Merge(ha, change.want.Overrides), err
}

// crds returns the CRDs in the crds/ folders of a chart and its subcharts.
func (c *chartCache) crds(ctx context.Context, p *feed.Package) ([]manifest.Object, error) {
	if err := c.fetch(ctx, p); err != nil {
		return nil, err
	}
	loaded, _, err := c.unpack(change{chart: p})
	if err != nil {
		return nil, err
	}
	return chartCRDs(loaded)
}

// checkSettings refuses settings that cannot be met, or would do nothing.
func (c *chartCache) checkSettings(steps []step, want desired) error {
	var asked []string
	available := false
	for _, planned := range steps {
		for _, change := range planned.changes {
			if err := checkPlace(change.want.Place); err != nil {
				return err
			}
			if change.chart != nil && change.want.HA && want.of(change.name).HA != nil {
				asked = union(asked, []string{change.name})
				available = available || c.archive(change.chart).hasHA
			}
		}
	}
	if len(asked) > 0 && !available {
		return fault.Invalid("there is no %s in the chart of %s\nLeave out --ha.", haFile, strings.Join(asked, " or "))
	}
	return want.unused(steps)
}

func usesLookup(c *chart.Chart) bool {
	return slices.ContainsFunc(c.Templates, func(f *common.File) bool { return bytes.Contains(f.Data, []byte("lookup ")) }) ||
		slices.ContainsFunc(c.Dependencies(), usesLookup)
}

func checkPlace(p state.Place) error {
	if chartutil.ValidateReleaseName(p.ReleaseName) != nil || len(validation.IsDNS1123Label(p.Namespace)) > 0 {
		return fault.Invalid("%.200q cannot be a Helm release's namespace and name\nUse lower-case letters, digits and hyphens: at most 63 and 53 of them.", p.String())
	}
	return nil
}

func haValues(c *chart.Chart) (ha map[string]any, found bool, err error) {
	i := slices.IndexFunc(c.Files, func(f *common.File) bool { return f.Name == haFile })
	if i < 0 {
		return nil, false, nil
	}
	if ha, err = readValues(c.Files[i].Data); err != nil {
		return nil, true, fmt.Errorf("%s of chart %s: %w", haFile, c.Name(), err)
	}
	return ha, true, nil
}

func chartCRDs(c *chart.Chart) ([]manifest.Object, error) {
	var crds []manifest.Object
	for _, file := range c.CRDObjects() {
		objects, err := manifest.Parse(string(file.File.Data))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Filename, err)
		}
		crds = append(crds, objects...)
	}
	return crds, nil
}
