package health

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// How much patience a wait has.
const (
	// SteadyLooks is how many looks in a row must find every pod ready and none
	// restarted. A container with no probe is "ready" for a moment before it crashes.
	SteadyLooks = 6
	// CrashRestarts is the number of restarts that makes a crash loop.
	CrashRestarts = 3
	// PatientRestarts takes its place for a container that may be crashing only
	// because another pod, such as its database, had not started.
	PatientRestarts = 5
	// StalledLooks is how many looks in a row may find nothing wrong but a stalled custom
	// resource. A controller that has just been rolled out needs time to take its lease.
	StalledLooks = 30
)

// A verdict is the outcome of one look at all objects. Unless done, it names
// the most telling thing that is wrong.
type verdict struct {
	done, fatal bool
	object      Object
	reason      string
	culprit     culprit
}

// A culprit is the container whose log explains a verdict.
type culprit struct {
	pod, container string
	// previous says that the run which failed has been replaced by another.
	previous bool
}

// A history holds what earlier looks contribute to a verdict.
type history struct {
	// firstSight ends the wait at the first look that finds all well.
	firstSight bool

	steady   int   // looks in a row that found all well
	restarts int32 // of all containers at the last look
	stalled  int   // looks in a row that found nothing wrong but stalled custom resources
	// excused holds each container's restarts when another pod was last starting.
	excused map[string]int32
}

// counting reports whether looks are being counted. Those counts stand for time, so none comes early.
func (h *history) counting() bool { return h.steady > 0 || h.stalled > 0 }

// pause is short after the first looks, since much is ready at once.
func (h *history) pause(earlierLooks int, interval time.Duration) time.Duration {
	const quickLooks = 5
	if h.counting() {
		return interval
	}
	return interval >> max(quickLooks-earlierLooks, 0)
}

func (h *history) judge(states []state) verdict {
	if h.excused == nil {
		h.excused = map[string]int32{}
	}
	var worst *verdict
	starting := anyStarting(states)
	for _, s := range states {
		if v := h.judgeOne(s, starting); v.reason != "" && (worst == nil || v.rank() > worst.rank()) {
			worst = &v
		}
	}
	if h.stalled++; !onlyStalled(states) {
		h.stalled = 0
	}
	if worst != nil {
		h.steady = 0
		worst.fatal = worst.fatal || h.stalled >= StalledLooks
		return *worst
	}
	return h.settle(states)
}

func onlyStalled(states []state) bool {
	return slices.ContainsFunc(states, func(s state) bool { return s.stalled }) &&
		!slices.ContainsFunc(states, func(s state) bool { return s.unmet != "" && !s.stalled })
}

func (v verdict) rank() int {
	switch {
	case v.fatal:
		return 2
	case v.culprit.pod != "":
		return 1
	}
	return 0
}

func (h *history) judgeOne(s state, othersStarting bool) verdict {
	worst := verdict{object: s.object, reason: s.unmet}
	for _, pod := range s.pods {
		for _, t := range troubles(&pod) {
			v := verdict{object: s.object, reason: t.text, culprit: t.culprit, fatal: h.hopeless(&pod, t, othersStarting)}
			// A healthy workload may still own a dead pod, such as an evicted one.
			if (s.unmet != "" || pod.Status.Phase != corev1.PodFailed) && v.rank() > worst.rank() {
				worst = v
			}
		}
	}
	if s.failed && worst.reason != s.unmet {
		worst.reason = s.unmet + "; " + worst.reason
	} else if s.unready != "" && worst.culprit.pod == "" && s.unmet != "" {
		worst.reason += "; pod " + s.unready + " is not ready"
	}
	// A Deployment that has missed its deadline still recovers when the registry does.
	recoverable := s.late && slices.ContainsFunc(s.pods, cannotPull)
	worst.fatal = worst.fatal || s.failed && !recoverable
	return worst
}

func (h *history) hopeless(pod *corev1.Pod, t trouble, othersStarting bool) bool {
	key := containerKey(pod, t.container)
	switch t.kind {
	case badImage:
		return true
	case crashed:
		if othersStarting {
			h.excused[key] = t.restarts
		}
		return t.restarts >= PatientRestarts || t.restarts >= CrashRestarts && t.restarts > h.excused[key]
	}
	return false
}

func containerKey(pod *corev1.Pod, container string) string {
	return pod.Namespace + "/" + pod.Name + "/" + container
}

func cannotPull(pod corev1.Pod) bool {
	return slices.ContainsFunc(troubles(&pod), func(t trouble) bool { return t.kind == failedPull })
}

// settle counts the looks for which nothing has been wrong.
func (h *history) settle(states []state) verdict {
	var restarts int32
	var running *Object
	for _, s := range states {
		for _, pod := range s.pods {
			running = &s.object
			for _, c := range containers(&pod) {
				restarts += c.RestartCount
			}
		}
	}
	if restarts != h.restarts {
		h.steady, h.restarts = 0, restarts
	}
	if h.steady++; running == nil || h.firstSight || h.steady >= SteadyLooks {
		return verdict{done: true}
	}
	return verdict{object: *running, reason: "it has only just become ready"}
}

// anyStarting reports whether some pod has yet to start, with nothing but an image pull in its way.
func anyStarting(states []state) bool {
	return slices.ContainsFunc(states, func(s state) bool {
		return slices.ContainsFunc(s.pods, func(pod corev1.Pod) bool {
			restarted := slices.ContainsFunc(containers(&pod), func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 })
			return pod.Status.Phase == corev1.PodPending && !restarted && (len(troubles(&pod)) == 0 || cannotPull(pod))
		})
	})
}

func containers(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

type troubleKind int

const (
	stuck      troubleKind = iota // may pass at any time, like a missing Secret
	badImage                      // cannot pass
	failedPull                    // may pass on the next try
	crashed
)

// A trouble is something wrong with a pod or one of its containers.
type trouble struct {
	culprit
	kind     troubleKind
	text     string
	restarts int32
}

func troubles(pod *corev1.Pod) []trouble {
	var found []trouble
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			found = append(found, trouble{culprit: culprit{pod: pod.Name}, text: fmt.Sprintf("pod %s cannot be scheduled: %s", pod.Name, c.Message)})
		}
	}
	for i, c := range containers(pod) {
		// An init container ends by design; another that ends will be started again.
		mayEnd := i < len(pod.Status.InitContainerStatuses) || pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
		if t, ok := containerTrouble(c, mayEnd); ok {
			t.pod, t.container, t.restarts = pod.Name, c.Name, c.RestartCount
			t.text = fmt.Sprintf("container %s of pod %s %s", c.Name, pod.Name, t.text)
			found = append(found, t)
		}
	}
	return found
}

func containerTrouble(c corev1.ContainerStatus, mayEnd bool) (trouble, bool) {
	if end := c.State.Terminated; end != nil {
		return crash(end, c.RestartCount, false), end.ExitCode != 0 || !mayEnd
	}
	waiting := c.State.Waiting
	if waiting == nil {
		return trouble{}, false
	}
	switch waiting.Reason {
	case "", "ContainerCreating", "PodInitializing":
		return trouble{}, false
	case "InvalidImageName", "ErrImageNeverPull":
		return trouble{kind: badImage, text: "cannot get its image: " + waiting.Message}, true
	case "ErrImagePull", "ImagePullBackOff":
		return trouble{kind: failedPull, text: fmt.Sprintf("cannot pull %s: %s", c.Image, waiting.Message)}, true
	}
	if end := c.LastTerminationState.Terminated; end != nil {
		return crash(end, c.RestartCount, true), true
	}
	return trouble{text: fmt.Sprintf("cannot start (%s): %s", waiting.Reason, waiting.Message)}, true
}

func crash(end *corev1.ContainerStateTerminated, restarts int32, previous bool) trouble {
	text := fmt.Sprintf("exited with status %d", end.ExitCode)
	if end.Reason != "" && end.Reason != "Error" && end.Reason != "Completed" {
		text += " (" + end.Reason + ")"
	}
	if restarts > 0 {
		text = fmt.Sprintf("is in a crash loop: it %s after restart %d", text, restarts)
	}
	if end.Message != "" {
		text += ": " + firstLine(end.Message)
	}
	return trouble{kind: crashed, text: text, culprit: culprit{previous: previous}}
}
