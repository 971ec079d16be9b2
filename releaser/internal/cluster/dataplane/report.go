package dataplane

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/health"
)

// maxListed is how many workloads a status names.
const maxListed = 20

func (p Plane) report(workloads []*workload) Progress {
	var progress Progress
	pods, total := map[string]int32{}, 0
	byState := map[v1alpha1.WorkloadState][]*workload{}
	for _, w := range workloads {
		byState[w.state] = append(byState[w.state], w)
		for _, pod := range w.pods {
			if pod.release != "" {
				pods[pod.release]++
				total++
			}
		}
	}
	for _, tag := range slices.Sorted(maps.Keys(pods)) {
		progress.Status.Versions = append(progress.Status.Versions, v1alpha1.PodCount{Tag: tag, Pods: pods[tag]})
	}
	progress.Summary = fmt.Sprintf("%d of %d pods run %s", pods[p.Tag], total, p.Tag)
	if total == 0 {
		progress.Summary = "no opted-in pod runs an image of " + p.Product
	}
	for _, group := range []struct {
		state v1alpha1.WorkloadState
		words string
	}{
		{v1alpha1.WorkloadFailed, "failed"}, {v1alpha1.WorkloadRestarting, "restarting"},
		{v1alpha1.WorkloadHeld, "held by a disruption budget"}, {v1alpha1.WorkloadWaiting, "waiting"}, {v1alpha1.WorkloadSkipped, "skipped"},
	} {
		members := byState[group.state]
		if len(members) > 0 {
			progress.Summary += "; " + group.words + ": " + some(members)
		}
		for _, w := range members[:min(len(members), maxListed-len(progress.Status.Behind))] {
			progress.Status.Behind = append(progress.Status.Behind, v1alpha1.Workload{Kind: w.Kind, Namespace: w.Namespace, Name: w.Name, State: w.state, Message: w.message})
		}
	}
	progress.Pending = len(byState[v1alpha1.WorkloadRestarting]) + len(byState[v1alpha1.WorkloadWaiting])
	progress.Held, progress.Skipped = len(byState[v1alpha1.WorkloadHeld]), len(byState[v1alpha1.WorkloadSkipped])
	if failures := byState[v1alpha1.WorkloadFailed]; len(failures) > 0 {
		w := slices.MaxFunc(failures, func(a, b *workload) int { return cmp.Compare(len(a.log), len(b.log)) })
		progress.Failure = &health.Failure{Object: w.Object, Reason: w.message, Log: w.log}
	}
	return progress
}

func some(workloads []*workload) string {
	if len(workloads) == 1 {
		return workloads[0].String()
	}
	return fmt.Sprintf("%s and %d more", workloads[0], len(workloads)-1)
}
