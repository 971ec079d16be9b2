package notify

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

const (
	// topicTrouble holds how many clusters were reported, and the Unix time since which there are more, or 0.
	topicTrouble = "trouble"
	// troubleGrace is how long a trouble may last before it is reported.
	troubleGrace = 10 * time.Minute
)

// A Trouble may pass by itself, so it does not set the condition Stalled. It needs a person once it lasts.
type Trouble struct{ Summary, Cause string }

// TroubleOf reads an Installation's conditions. It returns nil if they show none.
func TroubleOf(conditions []metav1.Condition) *Trouble {
	for _, kind := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionReconciling} {
		switch c := meta.FindStatusCondition(conditions, kind); {
		case c == nil:
		case c.Reason == v1alpha1.ReasonUnhealthy:
			return &Trouble{"The product is unhealthy", c.Message}
		case c.Reason == v1alpha1.ReasonUnreachable:
			return &Trouble{"The cluster cannot be reached", c.Message}
		case c.Reason == v1alpha1.ReasonRetrying:
			return &Trouble{"The operator keeps failing to reconcile it", c.Message}
		}
	}
	return nil
}

// Troubled takes the number of clusters that have a trouble. It reports t as the event Stalled when, for
// ten minutes, they have been more than were last reported. Until then it returns when that will be.
func (o *Outbox) Troubled(clusters int, tag string, t *Trouble) (due time.Time) {
	var reported int
	var since int64
	_, _ = fmt.Sscan(o.State(topicTrouble), &reported, &since) // with no state, both are 0
	if since == 0 {
		since = o.now.Unix()
	}
	due = time.Unix(since, 0).Add(troubleGrace)
	switch {
	case clusters == 0:
		o.SetState(topicTrouble, "")
	case clusters <= reported:
		o.SetState(topicTrouble, fmt.Sprint(clusters, 0))
	case o.now.Before(due):
		o.SetState(topicTrouble, fmt.Sprint(reported, since))
		return due
	default:
		o.Report(topicTrouble, fmt.Sprint(clusters, 0), v1alpha1.Notification{
			Type: v1alpha1.EventStalled, Tag: tag, Summary: t.Summary, Cause: t.Cause, Next: o.Describe(),
		})
	}
	return time.Time{}
}
