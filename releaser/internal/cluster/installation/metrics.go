package installation

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	registry "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

// metrics reads the Installations at each scrape, so that no series outlives its subject.
type metrics struct {
	reader                client.Reader
	elected               <-chan struct{}
	info, condition, pods *prometheus.Desc
	operations            *prometheus.CounterVec
}

func registerMetrics(reader client.Reader, elected <-chan struct{}) (*metrics, error) {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("slipway_installation_"+name, help, append([]string{"name"}, labels...), nil)
	}
	m := &metrics{
		reader: reader, elected: elected,
		info:      describe("info", "The installed and the available release.", "product", "channel", "tag", "available"),
		condition: describe("condition", "Each condition that is present.", "type", "status", "reason"),
		pods:      describe("data_plane_pods", "The opted-in pods on each release.", "tag"),
		operations: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "slipway_operations_total", Help: "The operations that have ended."},
			[]string{"product", "action", "result"}),
	}
	return m, errors.Join(registry.Registry.Register(m), registry.Registry.Register(m.operations))
}

func (m *metrics) count(product string, outcome *v1alpha1.Outcome) {
	m.operations.WithLabelValues(product, string(outcome.Action), string(outcome.Result)).Inc()
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	out <- m.info
	out <- m.condition
	out <- m.pods
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	select {
	case <-m.elected:
	default:
		return // the leader reports
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	var list v1alpha1.InstallationList
	if err := m.reader.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		out <- prometheus.NewInvalidMetric(m.info, err)
	}
	for _, inst := range list.Items {
		gauge := func(desc *prometheus.Desc, value int32, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), append([]string{inst.Name}, labels...)...)
		}
		status := inst.Status
		gauge(m.info, 1, status.Product, status.Channel, status.Tag, status.Available)
		for _, c := range status.Conditions {
			gauge(m.condition, 1, c.Type, string(c.Status), c.Reason)
		}
		if status.DataPlane != nil {
			for _, count := range status.DataPlane.Versions {
				gauge(m.pods, count.Pods, count.Tag)
			}
		}
	}
}
