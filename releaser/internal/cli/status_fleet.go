package cli

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/install"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

// A fleetStatus is what the operator has last said of a Fleet. No member cluster is asked.
type fleetStatus struct {
	Name    string `json:"name"`
	Product string `json:"product,omitempty"`
	v1alpha1.Release
	// Target is the tag of the rollout that is under way.
	Target    string                   `json:"target,omitempty"`
	Available string                   `json:"available,omitempty"`
	Ready     bool                     `json:"ready"`
	Stalled   bool                     `json:"stalled"`
	Message   string                   `json:"message"`
	Clusters  []v1alpha1.ClusterStatus `json:"clusters"`
	// NotificationError says which receivers fail.
	NotificationError string `json:"notificationError,omitempty"`
}

// listFleets returns those of the product that p names, or all.
func listFleets(ctx context.Context, p install.Product) ([]fleetStatus, error) {
	fleets := []fleetStatus{}
	var list v1alpha1.FleetList
	if err := listResource(ctx, p, "fleets", &list); err != nil {
		return fleets, fmt.Errorf("listing Fleets: %w", err)
	}
	for _, f := range list.Items {
		if isFleetOf(&f, p) {
			fleets = append(fleets, describeFleet(&f))
		}
	}
	return fleets, nil
}

// listResource reads all objects of one of Slipway's kinds. A cluster that lacks the kind has none.
func listResource(ctx context.Context, p install.Product, resource string, list runtime.Object) error {
	client, err := dynamic.NewForConfig(p.Engine.Config)
	if err != nil {
		return err
	}
	found, err := client.Resource(v1alpha1.GroupVersion.WithResource(resource)).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(found.UnstructuredContent(), list)
}

func isFleetOf(f *v1alpha1.Fleet, p install.Product) bool {
	matches := func(wanted, found string) bool { return wanted == "" || wanted == found }
	address, _ := source.Locate(f.Spec.Template.Feed.URL) // one that cannot be read matches no flag
	return matches(p.Engine.Name, f.Status.Product) && (p.FeedURL == "" || state.Feed{URL: address}.IsAt(p.FeedURL)) && matches(p.Engine.Namespace, cmp.Or(f.Spec.Template.Namespace, f.Status.Product))
}

func describeFleet(f *v1alpha1.Fleet) fleetStatus {
	status := &f.Status
	s := fleetStatus{
		Name: f.Name, Product: status.Product, Release: status.Release, Available: status.Available, Message: status.Summary,
		Ready: meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady), Clusters: append([]v1alpha1.ClusterStatus{}, status.Clusters...),
	}
	s.NotificationError = falseMessage(status.Conditions, v1alpha1.ConditionNotified)
	if status.Rollout != nil {
		s.Target = status.Rollout.To.Tag
	}
	// The summary is cut to fit a column, and would lose the advice.
	if stalled := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionStalled); stalled != nil {
		s.Stalled, s.Message = true, stalled.Message
	}
	if status.ObservedGeneration != f.Generation {
		s.Ready, s.Message = false, "The operator has not seen this spec yet"
	}
	return s
}

func (s fleetStatus) text() string {
	var facts table
	facts.add("Fleet", s.Name)
	facts.add("Product", cmp.Or(s.Product, "unknown"))
	facts.add("Release", cmp.Or(s.Tag, "none"))
	if s.Target != "" {
		facts.add("Target", s.Target)
	}
	if s.Available != "" {
		facts.add("Available", s.Available)
	}
	facts.add("Status", s.Message)
	if s.NotificationError != "" {
		facts.add("Notifications", s.NotificationError)
	}
	if len(s.Clusters) == 0 {
		return facts.String()
	}
	clusters := table{{"WAVE", "CLUSTER", "RELEASE", "STATE", "MESSAGE"}}
	for _, c := range s.Clusters {
		clusters.add(c.Wave, c.Name, cmp.Or(c.Tag, "none"), string(c.State), c.Message)
	}
	return facts.String() + "\n" + clusters.String()
}
