package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func init() { register(&Installation{}, &InstallationList{}) }

// An Installation keeps one product installed on one cluster, and upgrades it from its signed feed.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=slipway
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Tag",type=string,JSONPath=`.status.tag`
// +kubebuilder:printcolumn:name="Available",type=string,JSONPath=`.status.available`
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.upgrade.mode`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Channel",type=string,JSONPath=`.status.channel`,priority=1
// +kubebuilder:printcolumn:name="Namespace",type=string,JSONPath=`.status.namespace`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.summary`
type Installation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="has(self.__namespace__) ? has(oldSelf.__namespace__) && self.__namespace__ == oldSelf.__namespace__ : !has(oldSelf.__namespace__)",message="an installed product cannot move to another namespace; make a new Installation"
	// +kubebuilder:validation:XValidation:rule="has(self.kubeconfig) == has(oldSelf.kubeconfig)",message="an Installation cannot move to another cluster; make a new one"
	Spec InstallationSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status InstallationStatus `json:"status,omitzero"`
}

// An InstallationList is a list of Installations.
//
// +kubebuilder:object:root=true
type InstallationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Installation `json:"items"`
}

// An InstallationSpec says what is to run, and when it may change.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.version) && has(self.versionRange))",message="set version or versionRange, not both"
type InstallationSpec struct {
	// Where the product's releases are listed.
	Feed Feed `json:"feed"`
	// The channel to follow. The default is the installed one, else the feed's default.
	// +kubebuilder:validation:MaxLength=100
	// +optional
	Channel string `json:"channel,omitempty"`
	// The versions that may be installed, in Helm's syntax, such as ">=2.0.0 <3.0.0".
	// Pre-releases count only if the range names one.
	// +kubebuilder:validation:MaxLength=200
	// +optional
	VersionRange string `json:"versionRange,omitempty"`
	// The one tag to run. It counts as approved in every mode, and waits only for its notice and a window.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	Version string `json:"version,omitempty"`
	// Holds the product's state, and the packages that name no other namespace.
	// The default is where the product is found, else its name.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// The packages to install; what they need comes along. The default is all that are not optional.
	// +kubebuilder:validation:MaxItems=100
	// +listType=map
	// +listMapKey=name
	// +optional
	Packages []Package `json:"packages,omitempty"`
	// Installs all packages that are not optional, besides those that packages lists.
	// +optional
	IncludeDefaultPackages bool `json:"includeDefaultPackages,omitempty"`
	// Pins what the Secrets in valuesFrom hold. While they hold anything else, no operation begins.
	// A Fleet sets it, so that a change of those Secrets goes through its waves.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	ValuesFromDigest string `json:"valuesFromDigest,omitempty"`
	// When another release is installed.
	// +kubebuilder:default={}
	// +optional
	Upgrade UpgradePolicy `json:"upgrade,omitzero"`
	// The workloads outside the charts that run the product's images, such as sidecars.
	// +optional
	DataPlane *DataPlane `json:"dataPlane,omitempty"`
	// What must hold after an upgrade, besides health and Helm tests.
	// +optional
	Validation *Validation `json:"validation,omitempty"`
	// What happens when live objects or values differ from the release and the spec.
	// Report, the default, names them in the status. Repair also restores them.
	// +optional
	Drift DriftPolicy `json:"drift,omitempty"`
	// The webhooks that are told of upgrades and failures.
	// +optional
	Notifications *Notifications `json:"notifications,omitempty"`

	// The cluster to manage, if it is not the operator's own.
	// +optional
	Kubeconfig *SecretKey `json:"kubeconfig,omitempty"`
	// A service account to impersonate. It is in a namespace with the name of the operator's, on the managed cluster.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	// +optional
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
	// Stops all changes. An operation that is under way is brought to its end first.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
	// What deleting the Installation does to the product. CRDs and volumes always stay.
	// +kubebuilder:default=Keep
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// A Feed locates a product's signed list of releases.
//
// +kubebuilder:validation:XValidation:rule="!self.url.matches('^[a-z]+://[^/]*@')",message="must not hold a login; put that in a Secret, and set loginSecretName",fieldPath=".url"
// +kubebuilder:validation:XValidation:rule="!has(self.acceptExpired) || !self.acceptExpired || self.url.startsWith('oci://')",message="is only for a feed at an oci:// address",fieldPath=".acceptExpired"
type Feed struct {
	// An https URL, or oci://REGISTRY/PREFIX/PROJECT for a registry that slipway bundle push has filled.
	// Charts and images then come from that registry too.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self.startsWith('https://') || self.startsWith('http://') || self.startsWith('oci://')",message="must be an https URL, such as https://acme.github.io/tern/feed.json, or oci://REGISTRY/PREFIX/PROJECT"
	URL string `json:"url"`
	// The PEM keys that may sign the feed, such as the project's cosign.pub. Their successors are followed.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=10
	// +kubebuilder:validation:items:MaxLength=8192
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.contains('BEGIN PUBLIC KEY'))",message="each must be a PEM public key, such as the content of cosign.pub"
	PublicKeys []string `json:"publicKeys"`
	// How often the feed is read, give or take a tenth.
	// +kubebuilder:default="1h"
	// +optional
	Interval Duration `json:"interval,omitempty"`
	// PEM certificates to trust besides the system's, for the feed and the charts.
	// +kubebuilder:validation:MaxLength=65536
	// +optional
	CABundle string `json:"caBundle,omitempty"`
	// A Secret with the keys username and password. They are sent to the feed's host, for the feed and the charts there, and to no other.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	LoginSecretName string `json:"loginSecretName,omitempty"`
	// Accepts a feed at an oci:// address that has expired on its way in, and so may not know of a withdrawal.
	// One that is older than a feed seen before is still refused.
	// +optional
	AcceptExpired bool `json:"acceptExpired,omitempty"`
	// A Secret of type kubernetes.io/dockerconfigjson, for a feed or charts in a private registry.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	RegistrySecretName string `json:"registrySecretName,omitempty"`
	// Places to ask for a chart first, each written as for slipway install --mirror.
	// +kubebuilder:validation:MaxItems=10
	// +kubebuilder:validation:items:MaxLength=2048
	// +optional
	Mirrors []string `json:"mirrors,omitempty"`
}

// A Package is one chart of the product, with its settings.
type Package struct {
	// The package's name in the feed.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// The Helm release's name, in place of the feed's. An installed package cannot be renamed.
	// +kubebuilder:validation:MaxLength=53
	// +optional
	ReleaseName string `json:"releaseName,omitempty"`
	// The Helm release's namespace, in place of the feed's. An installed package cannot move.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// Puts the chart's values-ha.yaml under the values.
	// +optional
	HA *bool `json:"ha,omitempty"`
	// YAML values from Secrets, merged in order.
	// +kubebuilder:validation:MaxItems=20
	// +optional
	ValuesFrom []SecretKey `json:"valuesFrom,omitempty"`
	// Values over those of valuesFrom. An adopted package with neither keeps the values that it has.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	Values *runtime.RawExtension `json:"values,omitempty"`
	// Lets values and valuesFrom replace the values of an adopted package although they lack some of its keys.
	// Without it the Installation stalls, and names those keys.
	// +optional
	DropUnlistedValues bool `json:"dropUnlistedValues,omitempty"`
}

// A DriftPolicy says what happens when someone else has changed a product's objects or values.
//
// +kubebuilder:validation:Enum=Report;Repair
type DriftPolicy string

// The drift policies. Empty means Report.
const (
	DriftReport DriftPolicy = "Report"
	DriftRepair DriftPolicy = "Repair"
)

// An UpgradeFailurePolicy says what happens to an upgrade that has failed.
//
// +kubebuilder:validation:Enum=Rollback;Halt
type UpgradeFailurePolicy string

// The failure policies. Empty means Rollback.
const (
	OnFailureRollback UpgradeFailurePolicy = "Rollback"
	OnFailureHalt     UpgradeFailurePolicy = "Halt"
)

// A Mode says who starts an upgrade.
//
// +kubebuilder:validation:Enum=Auto;Approve;Notify
type Mode string

// The modes.
const (
	ModeAuto    Mode = "Auto"
	ModeApprove Mode = "Approve"
	ModeNotify  Mode = "Notify"
)

// An UpgradePolicy says when another release is installed. A first install does not wait.
type UpgradePolicy struct {
	// Auto upgrades by itself, Approve goes to the approved tag, and Notify only reports.
	// +kubebuilder:default=Notify
	// +optional
	Mode Mode `json:"mode,omitempty"`
	// A tag that a person has approved, with the breaking and irreversible releases up to it.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	Approved string `json:"approved,omitempty"`
	// How long a release must have been in the feed.
	// +optional
	Soak Duration `json:"soak,omitempty"`
	// When an upgrade may start. With none, at any time.
	// +kubebuilder:validation:MaxItems=20
	// +optional
	Windows []Window `json:"windows,omitempty"`
	// What a release that is marked security need not wait for.
	// +optional
	Security SecurityPolicy `json:"security,omitzero"`
	// The values that may lose their effect in an upgrade, each as PACKAGE:KEY or KEY, spelled as status.valuesCheck does.
	// An upgrade in which any other value would is refused.
	// +kubebuilder:validation:MaxItems=500
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=1024
	// +optional
	AcceptLostValues []string `json:"acceptLostValues,omitempty"`
	// Lets version name a release below the installed one.
	// +optional
	AllowDowngrade bool `json:"allowDowngrade,omitempty"`
	// The time that one package, its tests, or one restarted workload may take.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be above zero, such as 10m"
	// +optional
	Timeout Duration `json:"timeout,omitempty"`
	// Leaves out the charts' Helm tests.
	// +optional
	SkipTests bool `json:"skipTests,omitempty"`
	// Rollback, the default, undoes an upgrade that has failed. Halt leaves it in place.
	// A release that is marked irreversible is always left in place.
	// +optional
	OnFailure UpgradeFailurePolicy `json:"onFailure,omitempty"`
	// How long the upgraded pods are watched if the spec has no validation. A container that
	// restarts in that time fails the upgrade. The default is 2m, and 0s turns it off.
	// +optional
	WatchPeriod Duration `json:"watchPeriod,omitempty"`
}

// A SecurityPolicy hurries security releases.
type SecurityPolicy struct {
	// +optional
	SkipSoak bool `json:"skipSoak,omitempty"`
	// +optional
	SkipWindows bool `json:"skipWindows,omitempty"`
	// +optional
	SkipNotice bool `json:"skipNotice,omitempty"`
}

// A Window is a recurring stretch of time.
type Window struct {
	// When it opens: the five fields of cron, such as "0 2 * * SAT".
	// +kubebuilder:validation:MaxLength=200
	// +kubebuilder:validation:Pattern=`^\s*([^\s=]+\s+){4}[^\s=]+\s*$`
	Schedule string `json:"schedule"`
	// How long it stays open.
	Duration Duration `json:"duration"`
	// An IANA name such as Europe/Berlin. The default is UTC.
	// +kubebuilder:validation:MaxLength=100
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
}

// A DeletionPolicy says what becomes of a product when its Installation is deleted.
//
// +kubebuilder:validation:Enum=Keep;Uninstall
type DeletionPolicy string

// The deletion policies.
const (
	DeletionKeep      DeletionPolicy = "Keep"
	DeletionUninstall DeletionPolicy = "Uninstall"
)
