package notify

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/slipway/slipway/releaser/internal/cluster/report"
)

func (d *deliverer) registerMetrics(elected <-chan struct{}) error {
	kind := prometheus.Labels{"kind": subjectOf(d.empty).kind}
	describe := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc("slipway_notification_"+name, help, []string{"name", "receiver"}, kind)
	}
	failing := describe("receiver_failing", "1 while the deliveries to a receiver fail, else 0.")
	queued := describe("receiver_queued", "The notifications that a receiver has yet to accept.")
	dropped := describe("receiver_dropped", "The notifications that a receiver has missed because the queue was full.")
	err := report.RegisterGauges(elected, []*prometheus.Desc{failing, queued, dropped}, func(ctx context.Context, gauge report.Gauge) error {
		all, err := d.subjects(ctx)
		for _, s := range all {
			for _, r := range s.record().Receivers {
				gauge(failing, min(len(r.Error), 1), s.object.GetName(), r.Name)
				gauge(queued, len(s.owed(r.Name)), s.object.GetName(), r.Name)
				gauge(dropped, int(r.Dropped), s.object.GetName(), r.Name)
			}
		}
		return err
	})
	d.attempts = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "slipway_notification_attempts_total", Help: "The requests to receivers.", ConstLabels: kind,
	}, []string{"result"})
	return errors.Join(err, metrics.Registry.Register(d.attempts))
}
