package controller

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck"
)

// A collector reads the metrics from the checks' status at each scrape. So they
// are back at once after a restart, and go when a check is suspended or deleted.
type collector struct {
	cache                                      client.Reader
	ready, lastSuccess, info, outdated, skewed *prometheus.Desc
}

func newCollector(cache client.Reader) collector {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("slipway_versioncheck_"+name, help, append([]string{"name"}, labels...), nil)
	}
	return collector{
		cache:       cache,
		ready:       describe("ready", "1 if the last check worked."),
		lastSuccess: describe("last_success_timestamp_seconds", "When a check last worked."),
		info:        describe("info", "The control plane's version and the published ones.", "version", "latest", "latest_patch"),
		outdated:    describe("outdated", "How many of a component need an update.", "component"),
		skewed:      describe("nodes_outside_skew", "How many kubelets are outside the version skew policy."),
	}
}

func (c collector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{c.ready, c.lastSuccess, c.info, c.outdated, c.skewed} {
		out <- d
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	var list v1alpha1.VersionCheckList
	if c.cache.List(ctx, &list) != nil {
		return // the cache is still starting, which must not fail the other controllers' metrics
	}
	for _, check := range list.Items {
		if !check.Spec.Suspend && len(check.Status.Conditions) > 0 {
			c.collect(out, check.Name, check.Status)
		}
	}
}

func (c collector) collect(out chan<- prometheus.Metric, name string, s v1alpha1.VersionCheckStatus) {
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, append([]string{name}, labels...)...)
	}
	gauge(c.ready, one(meta.IsStatusConditionTrue(s.Conditions, v1alpha1.ConditionReady)))
	if s.LastSuccessTime != nil {
		gauge(c.lastSuccess, float64(s.LastSuccessTime.Unix()))
	}
	if s.Latest == "" {
		return
	}
	nodes, skewed := versioncheck.CountNodes(s.VersionResult)
	var products float64
	for _, p := range s.Products {
		products += one(p.Status == v1alpha1.FreshnessNeedsUpdate)
	}
	gauge(c.info, 1, s.ControlPlane.Version, s.Latest, s.LatestPatch)
	gauge(c.outdated, one(s.ControlPlane.Status == v1alpha1.FreshnessNeedsUpdate), "control-plane")
	gauge(c.outdated, float64(nodes), "nodes")
	gauge(c.outdated, products, "products")
	gauge(c.skewed, float64(skewed))
}

func one(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
