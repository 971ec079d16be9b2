package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Validation lists what must hold after an upgrade, over an observation period.
//
// +kubebuilder:validation:XValidation:rule="!has(self.queries) || size(self.queries) == 0 || has(self.prometheus)",message="queries need a server; set prometheus.url or prometheus.service"
type Validation struct {
	// How long to wait before the first sample, so that a range such as [1m] holds only the new release.
	// +optional
	Delay Duration `json:"delay,omitempty"`
	// How long the upgraded product is observed.
	// +kubebuilder:default="5m"
	// +optional
	Period Duration `json:"period,omitempty"`
	// The time between two samples.
	// +kubebuilder:default="30s"
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be above zero, such as 30s"
	// +optional
	Interval Duration `json:"interval,omitempty"`
	// How many bad samples each probe and query may have. Its last sample must be good in any case.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	// +optional
	ToleratedFailures int32 `json:"toleratedFailures,omitempty"`
	// HTTP requests that must succeed.
	// +kubebuilder:validation:MaxItems=20
	// +listType=map
	// +listMapKey=name
	// +optional
	Probes []Probe `json:"probes,omitempty"`
	// The server that answers the queries: Prometheus, or another with its HTTP API.
	// +optional
	Prometheus *Endpoint `json:"prometheus,omitempty"`
	// Measurements that must stay within limits.
	// +kubebuilder:validation:MaxItems=20
	// +listType=map
	// +listMapKey=name
	// +optional
	Queries []Query `json:"queries,omitempty"`
}

// An Endpoint is an HTTP server, and the way to reach it.
//
// +kubebuilder:validation:XValidation:rule="has(self.url) != has(self.service)",message="set either url or service"
// +kubebuilder:validation:XValidation:rule="!has(self.service) || !(has(self.secretName) || has(self.caBundle))",message="secretName and caBundle need url: the API server's proxy passes on no credentials and checks no certificate"
type Endpoint struct {
	// An address that the operator can reach.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="(self.startsWith('http://') || self.startsWith('https://')) && !self.matches('//[^/]*@')",message="must be an http or https URL without credentials; put those in a Secret, and set secretName"
	// +optional
	URL string `json:"url,omitempty"`
	// A Service of the managed cluster, reached through its API server.
	// +optional
	Service *ServiceEndpoint `json:"service,omitempty"`
	// A Secret in the operator's namespace with the key token, or with username and password.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	SecretName string `json:"secretName,omitempty"`
	// PEM certificates to trust besides the system's.
	// +kubebuilder:validation:MaxLength=65536
	// +optional
	CABundle string `json:"caBundle,omitempty"`
	// How long an answer may take. The default is 10s, and the most is 1m.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`
}

// A ServiceEndpoint is a path on a port of a Service.
type ServiceEndpoint struct {
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// The port's number or name.
	Port intstr.IntOrString `json:"port"`
	// The default is http.
	// +kubebuilder:validation:Enum=http;https
	// +optional
	Scheme string `json:"scheme,omitempty"`
	// What a probe asks for, such as /ready?full=1, or the prefix of Prometheus's API.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/`
	// +optional
	Path string `json:"path,omitempty"`
}

// A Probe is a GET request. Redirects are not followed.
type Probe struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name     string `json:"name"`
	Endpoint `json:",inline"`
	// The status that the answer must have. The default is any from 200 to 299.
	// +kubebuilder:validation:Minimum=200
	// +kubebuilder:validation:Maximum=599
	// +optional
	Status int32 `json:"status,omitempty"`
	// Text that the body must contain.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Contains string `json:"contains,omitempty"`
}

// A Query is a measurement with its limits. Every series of the result must keep
// all of them. An empty result, and a value that is not a finite number, keep none.
//
// +kubebuilder:validation:XValidation:rule="has(self.min) || has(self.max) || has(self.baseline)",message="set min, max or baseline"
// +kubebuilder:validation:XValidation:rule="!has(self.min) || !has(self.max) || self.min <= self.max",message="min must not be above max"
type Query struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// PromQL that gives an instant vector or a scalar.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=8192
	Query string `json:"query"`
	// The lowest value that passes.
	// +optional
	Min *float64 `json:"min,omitempty"`
	// The highest value that passes.
	// +optional
	Max *float64 `json:"max,omitempty"`
	// Limits that are relative to the value before the upgrade.
	// +optional
	Baseline *BaselineLimits `json:"baseline,omitempty"`
}

// BaselineLimits say how far a value may move. A series is held against the one that had
// the same labels before the upgrade; a new series, against the highest and the lowest.
//
// +kubebuilder:validation:XValidation:rule="has(self.maxIncreasePercent) || has(self.maxDecreasePercent)",message="set maxIncreasePercent or maxDecreasePercent"
type BaselineLimits struct {
	// +kubebuilder:validation:Minimum=0
	// +optional
	MaxIncreasePercent *float64 `json:"maxIncreasePercent,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +optional
	MaxDecreasePercent *float64 `json:"maxDecreasePercent,omitempty"`
	// A change that is allowed on top of the percentage, in the query's unit. It gives room to a baseline of zero.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Tolerance float64 `json:"tolerance,omitempty"`
}

// A ValidationStatus is what has been measured so far.
type ValidationStatus struct {
	// When the values before the upgrade were taken.
	// +optional
	BaselineTime metav1.MicroTime `json:"baselineTime,omitzero"`
	// When the delay began.
	// +optional
	Started metav1.MicroTime `json:"started,omitzero"`
	// +optional
	LastSample metav1.MicroTime `json:"lastSample,omitzero"`
	// How much of the period the samples cover.
	// +optional
	Observed metav1.Duration `json:"observed,omitzero"`
	// +optional
	Checks []CheckStatus `json:"checks,omitempty"`
}

// A CheckStatus holds the samples of one probe or query.
type CheckStatus struct {
	// Such as "probe ready" or "query latency".
	Name string `json:"name"`
	// A digest of its settings. When they change, its samples are dropped.
	Settings string `json:"settings"`
	// +optional
	Samples int32 `json:"samples,omitempty"`
	// How many of the samples were bad.
	// +optional
	Failures int32 `json:"failures,omitempty"`
	// Whether the last sample was good.
	// +optional
	Passing bool `json:"passing,omitempty"`
	// What the last sample found.
	// +optional
	Message string `json:"message,omitempty"`
	// +optional
	Baseline *Baseline `json:"baseline,omitempty"`
}

// A Baseline is a query's result before the upgrade.
type Baseline struct {
	// A digest of the query's text.
	Query   string  `json:"query"`
	Lowest  float64 `json:"lowest"`
	Highest float64 `json:"highest"`
	// The values by a digest of their labels, if there were at most 100.
	// +optional
	Series map[string]float64 `json:"series,omitempty"`
}
