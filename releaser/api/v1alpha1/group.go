// Package v1alpha1 holds the Kubernetes kinds of the group slipway.dev.
//
// All are cluster-scoped, and the right to write one equals cluster-admin.
// The Secrets that they name are in the operator's namespace.
//
// +kubebuilder:object:generate=true
// +groupName=slipway.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "slipway.dev", Version: "v1alpha1"}

// builder is filled by the init function beside each kind.
var builder runtime.SchemeBuilder

// AddToScheme registers the kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return builder.AddToScheme(scheme)
}

func register(kind, list runtime.Object) {
	builder.Register(func(scheme *runtime.Scheme) error {
		scheme.AddKnownTypes(GroupVersion, kind, list)
		return nil
	})
}

// The conditions that kstatus reads.
const (
	// ConditionReady says that what the spec asks for runs, and is healthy.
	ConditionReady = "Ready"
	// ConditionReconciling is present only while work is under way.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is present only while a person, or a newer release, is needed.
	ConditionStalled = "Stalled"
)

// Annotations by which a person asks for something once. Any new value asks again.
const (
	// AnnotationRetry allows another try of what has failed.
	AnnotationRetry = "slipway.dev/retry"
	// AnnotationRefresh has the feed and the cluster read now.
	AnnotationRefresh = "slipway.dev/refresh"
)

// A SecretKey is one key of a Secret in the operator's namespace.
type SecretKey struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	SecretName string `json:"secretName"`
	// The default depends on the use: values.yaml for values, value for a kubeconfig, url for a webhook.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Key string `json:"key,omitempty"`
}
