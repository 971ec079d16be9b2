package cli

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/install"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// An installationStatus is what the operator has last said of a product's Installation.
type installationStatus struct {
	Name string `json:"name"`
	// Upgrade says what the next upgrade waits for, such as its notice or a window.
	Upgrade string `json:"upgrade,omitempty"`
	// NotificationError says which receivers fail.
	NotificationError string `json:"notificationError,omitempty"`
}

func (s *productStatus) readInstallation(ctx context.Context, p install.Product) {
	var list v1alpha1.InstallationList
	if err := listResource(ctx, p, "installations", &list); err != nil {
		s.InstallationError = textfile.FirstLine(err.Error())
	}
	s.Installation = installationOf(list.Items, s.Product, s.Namespace)
}

// installationOf returns the Installation that manages a product of this cluster, or nil.
func installationOf(all []v1alpha1.Installation, product, namespace string) *installationStatus {
	for _, inst := range all {
		status := &inst.Status
		stalled := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionStalled)
		isSecond := stalled != nil && stalled.Reason == v1alpha1.ReasonConflict
		if inst.Spec.Kubeconfig == nil && status.Product == product && status.Namespace == namespace && !isSecond {
			return &installationStatus{
				Name:              inst.Name,
				Upgrade:           falseMessage(status.Conditions, v1alpha1.ConditionUpToDate),
				NotificationError: falseMessage(status.Conditions, v1alpha1.ConditionNotified),
			}
		}
	}
	return nil
}

// falseMessage returns the message of a condition that is false, or nothing.
func falseMessage(conditions []metav1.Condition, kind string) string {
	if c := meta.FindStatusCondition(conditions, kind); c != nil && c.Status == metav1.ConditionFalse {
		return c.Message
	}
	return ""
}

// addTo adds nothing if s is nil.
func (s *installationStatus) addTo(facts *table) {
	if s != nil && s.Upgrade != "" {
		facts.add("Operator", s.Upgrade)
	}
	if s != nil && s.NotificationError != "" {
		facts.add("Notifications", s.NotificationError)
	}
}
