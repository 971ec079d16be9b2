package installation

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
)

// registerMetrics returns the counter of operations, by product, action and result.
func registerMetrics(reader client.Reader, elected <-chan struct{}) (*prometheus.CounterVec, error) {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("slipway_installation_"+name, help, append([]string{"name"}, labels...), nil)
	}
	info := describe("info", "The installed and the available release.", "product", "channel", "tag", "available")
	condition := describe("condition", "Each condition that is present.", "type", "status", "reason")
	pods := describe("data_plane_pods", "The opted-in pods on each release.", "tag")
	err := report.RegisterGauges(elected, []*prometheus.Desc{info, condition, pods}, func(ctx context.Context, gauge report.Gauge) error {
		var list v1alpha1.InstallationList
		err := reader.List(ctx, &list, client.UnsafeDisableDeepCopy)
		for _, inst := range list.Items {
			status := inst.Status
			gauge(info, 1, inst.Name, status.Product, status.Channel, status.Tag, status.Available)
			for _, c := range status.Conditions {
				gauge(condition, 1, inst.Name, c.Type, string(c.Status), c.Reason)
			}
			if status.DataPlane != nil {
				for _, count := range status.DataPlane.Versions {
					gauge(pods, int(count.Pods), inst.Name, count.Tag)
				}
			}
		}
		return err
	})
	operations := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "slipway_operations_total", Help: "The operations that have ended."},
		[]string{"product", "action", "result"})
	return operations, errors.Join(err, metrics.Registry.Register(operations))
}
