package health

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// unobserved is what an object lacks while its status describes an earlier spec.
const unobserved = "its controller has not seen the current spec"

// A rollout is the part of their status that all workloads share.
type rollout struct {
	generation, observed int64
	// want is the number of replicas, and wantUpdated how many of them the controller will update.
	want, wantUpdated         int32
	total, updated, available int32
}

func (r rollout) state() state {
	switch {
	case r.observed < r.generation:
		return state{unmet: unobserved}
	case r.updated < r.wantUpdated:
		return state{unmet: fmt.Sprintf("%d of %d replicas are updated", r.updated, r.wantUpdated)}
	case r.total > r.want:
		return state{unmet: fmt.Sprintf("%d replicas exist where %d should", r.total, r.want)}
	case r.available < r.want:
		return state{unmet: fmt.Sprintf("%d of %d replicas are available", r.available, r.want)}
	}
	return state{}
}

func replicas(n *int32) int32 {
	if n == nil {
		return 1
	}
	return *n
}

func deploymentState(d *appsv1.Deployment) state {
	want := replicas(d.Spec.Replicas)
	s := rollout{
		generation: d.Generation, observed: d.Status.ObservedGeneration, want: want, wantUpdated: want,
		total: d.Status.Replicas, updated: d.Status.UpdatedReplicas, available: d.Status.AvailableReplicas,
	}.state()
	if s.unmet == "" || s.unmet == unobserved {
		return s
	}
	for _, c := range d.Status.Conditions {
		switch {
		case c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue:
			s.unmet += ": " + c.Message
		case c.Type == appsv1.DeploymentProgressing && c.Reason == "ProgressDeadlineExceeded":
			s.unmet, s.failed = s.unmet+", and its progress deadline has passed", true
		}
	}
	return s
}

func statefulSetState(set *appsv1.StatefulSet) state {
	want := replicas(set.Spec.Replicas)
	wantUpdated := want
	switch strategy := set.Spec.UpdateStrategy; {
	case strategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		wantUpdated = 0
	case strategy.RollingUpdate != nil && strategy.RollingUpdate.Partition != nil:
		wantUpdated -= *strategy.RollingUpdate.Partition
	}
	return rollout{
		generation: set.Generation, observed: set.Status.ObservedGeneration, want: want, wantUpdated: wantUpdated,
		total: set.Status.Replicas, updated: set.Status.UpdatedReplicas, available: set.Status.AvailableReplicas,
	}.state()
}

func daemonSetState(set *appsv1.DaemonSet) state {
	want := set.Status.DesiredNumberScheduled
	wantUpdated := want
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		wantUpdated = 0
	}
	return rollout{
		generation: set.Generation, observed: set.Status.ObservedGeneration, want: want, wantUpdated: wantUpdated,
		total: set.Status.CurrentNumberScheduled, updated: set.Status.UpdatedNumberScheduled, available: set.Status.NumberAvailable,
	}.state()
}

func replicaSetState(set *appsv1.ReplicaSet) state {
	return rollout{
		generation: set.Generation, observed: set.Status.ObservedGeneration, want: replicas(set.Spec.Replicas),
		total: set.Status.Replicas, available: set.Status.AvailableReplicas,
	}.state()
}

func jobState(job *batchv1.Job) state {
	for _, c := range job.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobComplete, c.Type == batchv1.JobSuspended:
			return state{}
		case c.Type == batchv1.JobFailed, c.Type == batchv1.JobFailureTarget:
			return state{unmet: "it failed: " + cmp.Or(c.Message, c.Reason), failed: true}
		}
	}
	return state{unmet: "it has not completed"}
}

// removedJobState reads the end of a Job from the events of the last one by its name.
func removedJobState(events []corev1.Event) state {
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return b.LastTimestamp.Compare(a.LastTimestamp.Time) })
	for _, e := range events {
		if e.InvolvedObject.UID != events[0].InvolvedObject.UID {
			continue
		}
		switch e.Reason {
		case "Completed":
			return state{}
		case batchv1.JobReasonBackoffLimitExceeded, batchv1.JobReasonDeadlineExceeded, batchv1.JobReasonPodFailurePolicy,
			batchv1.JobReasonFailedIndexes, batchv1.JobReasonMaxFailedIndexesExceeded:
			return state{unmet: "it failed and was removed: " + e.Message, failed: true}
		}
	}
	return state{unmet: "it does not exist"}
}

func podEnded(pod *corev1.Pod) state {
	switch pod.Status.Phase {
	case corev1.PodSucceeded:
		return state{}
	case corev1.PodFailed:
		return state{unmet: "it failed", failed: true, pods: []corev1.Pod{*pod}}
	}
	return state{unmet: "it has not finished", pods: []corev1.Pod{*pod}}
}

func podReady(pod *corev1.Pod) state {
	s := podEnded(pod)
	switch {
	case s.unmet == "" || s.failed:
	case isReady(pod):
		s.unmet = ""
	default:
		s.unmet = "it is not ready"
	}
	return s
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func crdState(conditions []metav1.Condition) state {
	if meta.IsStatusConditionFalse(conditions, "NamesAccepted") {
		return state{unmet: meta.FindStatusCondition(conditions, "NamesAccepted").Message, failed: true}
	}
	if !meta.IsStatusConditionTrue(conditions, "Established") {
		return state{unmet: "it is not established"}
	}
	return state{}
}
