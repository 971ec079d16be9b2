package fleet

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
)

func registerMetrics(reader client.Reader, elected <-chan struct{}) error {
	clusters := prometheus.NewDesc("slipway_fleet_clusters", "The clusters of each wave, by release and state.", []string{"name", "wave", "tag", "state"}, nil)
	condition := prometheus.NewDesc("slipway_fleet_condition", "Each condition that is present.", []string{"name", "type", "status", "reason"}, nil)
	return report.RegisterGauges(elected, []*prometheus.Desc{clusters, condition}, func(ctx context.Context, gauge report.Gauge) error {
		var list v1alpha1.FleetList
		err := reader.List(ctx, &list, client.UnsafeDisableDeepCopy)
		for _, f := range list.Items {
			counts := map[[3]string]int{}
			for _, c := range f.Status.Clusters {
				counts[[3]string{c.Wave, c.Tag, string(c.State)}]++
			}
			for key, count := range counts {
				gauge(clusters, count, f.Name, key[0], key[1], key[2])
			}
			for _, c := range f.Status.Conditions {
				gauge(condition, 1, f.Name, c.Type, string(c.Status), c.Reason)
			}
		}
		return err
	})
}
