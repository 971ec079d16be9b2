package report

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// A Gauge reports one series.
type Gauge func(desc *prometheus.Desc, value int, labels ...string)

// RegisterGauges has collect called at each scrape of the leader, so that no series outlives its subject.
func RegisterGauges(elected <-chan struct{}, descs []*prometheus.Desc, collect func(context.Context, Gauge) error) error {
	return metrics.Registry.Register(&gauges{elected, descs, collect})
}

type gauges struct {
	elected <-chan struct{}
	descs   []*prometheus.Desc
	collect func(context.Context, Gauge) error
}

func (g *gauges) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range g.descs {
		out <- desc
	}
}

func (g *gauges) Collect(out chan<- prometheus.Metric) {
	select {
	case <-g.elected:
	default:
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	err := g.collect(ctx, func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	})
	if err != nil {
		out <- prometheus.NewInvalidMetric(g.descs[0], err)
	}
}
