package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// An Installation's conditions besides those of kstatus.
const (
	// ConditionFeedReady says that the feed was read and accepted.
	ConditionFeedReady = "FeedReady"
	// ConditionUpToDate says that the spec allows no higher release. If one is, its reason says what it waits for.
	ConditionUpToDate = "UpToDate"
	// ConditionWithdrawn is present only while the installed release is withdrawn.
	ConditionWithdrawn = "Withdrawn"
	// ConditionDataPlaneCurrent says that every opted-in pod runs the installed release's images.
	ConditionDataPlaneCurrent = "DataPlaneCurrent"
	// ConditionDrifted is present only while live objects or values differ from the release and the spec.
	ConditionDrifted = "Drifted"
	// ConditionLostValues is present only while the next upgrade would be refused because values would lose their effect.
	ConditionLostValues = "LostValues"
)

// The reasons of Ready, Reconciling and Stalled. Reconciling's may also be a [Phase].
const (
	ReasonHealthy   = "Healthy"
	ReasonUnhealthy = "Unhealthy"
	// ReasonSettingsPending goes with Ready=True: the product is healthy, but the spec's packages and values may not be applied now.
	ReasonSettingsPending = "SettingsPending"
	// ReasonDrifted says that someone else has changed a package's chart, values or objects.
	ReasonDrifted = "Drifted"
	// ReasonChartReplaced is the reason of the condition Drifted if Helm has put another chart version in a package's place.
	ReasonChartReplaced = "ChartReplaced"
	ReasonNotInstalled  = "NotInstalled"
	ReasonProgressing   = "Progressing"
	ReasonRetrying      = "Retrying"
	// ReasonUnreachable goes with Ready=Unknown.
	ReasonUnreachable = "Unreachable"
	ReasonInvalidSpec = "InvalidSpec"
	// ReasonConflict says that another Installation manages the product.
	ReasonConflict = "Conflict"
	// ReasonClusterChanged says that the kubeconfig of a Fleet's Installation leads to another cluster than before.
	ReasonClusterChanged = "ClusterChanged"
	// ReasonRefused says that the checks before a change failed, so that nothing was changed.
	ReasonRefused = "Refused"
	// ReasonFailed says that a change failed and was undone.
	ReasonFailed         = "Failed"
	ReasonRollbackFailed = "RollbackFailed"
	// ReasonHalted says that an upgrade failed and was left in place.
	ReasonHalted = "Halted"
	// ReasonRecordsMissing says that the product's objects exist, and Helm's records of them do not.
	ReasonRecordsMissing = "RecordsMissing"
	// ReasonUnlistedValues says that an adopted package has values which the spec would drop.
	ReasonUnlistedValues = "UnlistedValues"
	// ReasonLostValues says that values would lose their effect in an upgrade. It is also the reason of the condition LostValues.
	ReasonLostValues = "LostValues"
)

// The reasons of UpToDate.
const (
	ReasonNewest             = "Newest"
	ReasonUpgrading          = "Upgrading"
	ReasonNotifyOnly         = "NotifyOnly"
	ReasonWaitingForApproval = "WaitingForApproval"
	ReasonSoaking            = "Soaking"
	ReasonWaitingForRollout  = "WaitingForRollout"
	ReasonWaitingForWindow   = "WaitingForWindow"
	ReasonWaitingForBundle   = "WaitingForBundle"
	ReasonFailedBefore       = "FailedBefore"
	ReasonNoPath             = "NoPath"
	ReasonAhead              = "Ahead"
	ReasonSuspended          = "Suspended"
)

// The reasons of FeedReady.
const (
	ReasonVerified        = "Verified"
	ReasonExpiryAccepted  = "ExpiryAccepted"
	ReasonFeedUnavailable = "FeedUnavailable"
	ReasonFeedUntrusted   = "FeedUntrusted"
	ReasonFeedExpired     = "FeedExpired"
	ReasonFeedStale       = "FeedStale"
	ReasonFeedInvalid     = "FeedInvalid"
)

// The reasons of Withdrawn and DataPlaneCurrent.
const (
	ReasonWithdrawn = "Withdrawn"
	ReasonCurrent   = "Current"
	ReasonBehind    = "Behind"
)

// An InstallationStatus says what runs, what is under way and what has happened.
type InstallationStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The value of the annotation slipway.dev/refresh that was last acted on.
	// +optional
	ObservedRefresh string `json:"observedRefresh,omitempty"`
	// The value that the annotation slipway.dev/retry had when the product was last read.
	// +optional
	ObservedRetry *string `json:"observedRetry,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// The most important of the conditions, in one line.
	// +optional
	Summary string `json:"summary,omitempty"`

	// The UID of the namespace kube-system, by which a Fleet's Installation knows its cluster.
	// +optional
	ClusterUID string `json:"clusterUID,omitempty"`
	// A digest of the API server's address, which stands in for clusterUID where that may not be read.
	// +optional
	ServerDigest string `json:"serverDigest,omitempty"`

	// The feed's project.
	// +optional
	Product string `json:"product,omitempty"`
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// +optional
	Channel string `json:"channel,omitempty"`
	// The installed release. It changes when an upgrade has passed its validation.
	// +optional
	Tag string `json:"tag,omitempty"`
	// +optional
	Version string `json:"version,omitempty"`
	// The highest release that the spec allows, if it is above the installed one.
	// +optional
	Available string `json:"available,omitempty"`
	// The highest sequence number of the feed that has been seen.
	// +optional
	FeedSequence int64 `json:"feedSequence,omitempty"`

	// +optional
	Packages []PackageStatus `json:"packages,omitempty"`
	// A digest of the packages' settings as they were last applied.
	// +optional
	AppliedSettings string `json:"appliedSettings,omitempty"`
	// The images that new pods should run. They change as soon as the control plane has.
	// +optional
	Images []Image `json:"images,omitempty"`
	// +optional
	DataPlane *DataPlaneStatus `json:"dataPlane,omitempty"`

	// The first 50 objects and values that differ from the release and the spec.
	// +optional
	Drift []Drift `json:"drift,omitempty"`
	// What the upgrade that waits for approval would do.
	// +optional
	Preview *Preview `json:"preview,omitempty"`
	// Which values would lose their effect in the upgrade that waits. It is absent if no package has values.
	// +optional
	ValuesCheck *ValuesCheck `json:"valuesCheck,omitempty"`

	// What is under way. It shows the record in the product's state.
	// +optional
	Operation *Operation `json:"operation,omitempty"`
	// The releases that have failed here.
	// +optional
	Failures []Failure `json:"failures,omitempty"`
	// The last 20 operations, newest first.
	// +optional
	History []Outcome `json:"history,omitempty"`
	// What is owed to the receivers of spec.notifications.
	// +optional
	Notifications *NotificationStatus `json:"notifications,omitempty"`
}

// A PackageStatus describes an installed package.
type PackageStatus struct {
	Name        string `json:"name"`
	ReleaseName string `json:"releaseName"`
	Namespace   string `json:"namespace"`
	// The chart's version.
	Version string `json:"version"`
	Healthy bool   `json:"healthy"`
	// The spec has asked for it, so it is uninstalled when the spec no longer does.
	// +optional
	Managed bool `json:"managed,omitempty"`
	// The spec has given its values, so they are reset when the spec no longer does.
	// +optional
	ManagedValues bool `json:"managedValues,omitempty"`
	// The same for ha.
	// +optional
	ManagedHA bool `json:"managedHA,omitempty"`
}

// A Drift is one way in which a package differs from the release and the spec.
type Drift struct {
	Package string `json:"package"`
	// A live object, such as "deployment tern/core". It is empty if the package's values differ.
	// +optional
	Object string `json:"object,omitempty"`
	// The object has been deleted.
	// +optional
	Missing bool `json:"missing,omitempty"`
	// The first 20 paths that differ, in the object or in the values.
	// +optional
	Fields []string `json:"fields,omitempty"`
}

// A Preview is the dry run of an upgrade that waits for approval.
type Preview struct {
	// The release to approve.
	Tag string `json:"tag"`
	// A digest of the installed release, the target and the spec. The dry run is repeated when they give another.
	Inputs string      `json:"inputs"`
	Time   metav1.Time `json:"time"`
	// A unified diff from the live objects, without the values of Secrets and of valuesFrom.
	// +optional
	Diff string `json:"diff,omitempty"`
	// The diff was cut at 32 KiB, or the hooks at 50.
	// +optional
	Truncated bool `json:"truncated,omitempty"`
	// The hooks that would run.
	// +optional
	Hooks []string `json:"hooks,omitempty"`
	// Why the dry run failed.
	// +optional
	Error string `json:"error,omitempty"`
}

// A ValuesCheck is the check of the packages' values against an upgrade that waits.
type ValuesCheck struct {
	// The release that the upgrade leads to.
	Tag string `json:"tag"`
	// A digest of the installed packages, the target and the settings. The check is repeated when they give another.
	Inputs string      `json:"inputs"`
	Time   metav1.Time `json:"time"`
	// The first 100 values that would lose their effect, and that upgrade.acceptLostValues does not name.
	// +optional
	Lost []LostValue `json:"lost,omitempty"`
	// Why the check could not be made.
	// +optional
	Error string `json:"error,omitempty"`
}

// A LostValue is one that has an effect on the installed chart, and none on a later one.
type LostValue struct {
	Package string `json:"package"`
	// The value's key, spelled as for helm --set.
	Key string `json:"key"`
	// The first release on the path in which it has no effect.
	Tag string `json:"tag"`
}

// An Image is a container image of a release.
type Image struct {
	// The image's name in the feed.
	Name string `json:"name"`
	// The repositories that hold it. The first is the one to pull from.
	Repositories []string `json:"repositories"`
	Digest       string   `json:"digest"`
}

// An Action is a kind of operation.
type Action string

// The actions.
const (
	ActionInstall Action = "Install"
	// ActionAdopt takes over what Helm or the command line installed.
	ActionAdopt Action = "Adopt"
	// ActionConfigure changes values, or adds and removes packages.
	ActionConfigure Action = "Configure"
	ActionUpgrade   Action = "Upgrade"
	// ActionDowngrade leaves a withdrawn release, or follows allowDowngrade.
	ActionDowngrade Action = "Downgrade"
	// ActionRepair restores objects and values that have drifted.
	ActionRepair Action = "Repair"
)

// A Phase is how far an operation has come.
type Phase string

// The phases. An upgrade passes through the first three, and after a failure through the last two.
const (
	PhaseControlPlane         Phase = "ControlPlane"
	PhaseDataPlane            Phase = "DataPlane"
	PhaseValidation           Phase = "Validation"
	PhaseControlPlaneRollback Phase = "ControlPlaneRollback"
	PhaseDataPlaneRollback    Phase = "DataPlaneRollback"
)

// An Operation is a change under way.
type Operation struct {
	// Tells this operation from any other.
	ID     string `json:"id"`
	Action Action `json:"action"`
	Phase  Phase  `json:"phase"`
	// The tag before. It is empty for an install.
	// +optional
	From         string      `json:"from,omitempty"`
	To           string      `json:"to"`
	Started      metav1.Time `json:"started"`
	PhaseStarted metav1.Time `json:"phaseStarted"`
	// The Job that guards it, if it changes the operator itself.
	// +optional
	Watchdog string `json:"watchdog,omitempty"`
	// When the operator last worked on it without an error. The watchdog reads it.
	// +optional
	Heartbeat metav1.Time `json:"heartbeat,omitzero"`
	// A digest of the spec and the retry annotation that it began with.
	Attempt string `json:"attempt"`
	// +optional
	FromImages []Image `json:"fromImages,omitempty"`
	// +optional
	ToImages []Image `json:"toImages,omitempty"`
	// +optional
	Validation *ValidationStatus `json:"validation,omitempty"`
	// Since when a package has been unhealthy during the validation.
	// +optional
	UnhealthySince metav1.Time `json:"unhealthySince,omitzero"`
	// Why it is being rolled back.
	// +optional
	Failure string `json:"failure,omitempty"`
}

// A Failure is a release, a change of settings or a repair that has failed or was rolled back.
type Failure struct {
	Action Action      `json:"action"`
	Tag    string      `json:"tag"`
	Time   metav1.Time `json:"time"`
	Reason string      `json:"reason"`
	// A digest of the spec and the retry annotation. It is tried again once they give another.
	Attempt string `json:"attempt"`
	// A person has rolled it back. It is tried again only when the retry annotation changes.
	// +optional
	Manual bool `json:"manual,omitempty"`
	// The value of the retry annotation when a person rolled it back.
	// +optional
	Retry string `json:"retry,omitempty"`
}

// A Result is how an operation ended.
type Result string

// The results.
const (
	ResultSucceeded  Result = "Succeeded"
	ResultRolledBack Result = "RolledBack"
	// ResultHalted says that it failed and was left in place.
	ResultHalted Result = "Halted"
	// ResultFailed says that a repair, or a return to a lower release, ended with a package that is not well.
	ResultFailed Result = "Failed"
	// ResultRollbackFailed is in the history of earlier operators: the earlier release did not come back, so the new one stayed.
	ResultRollbackFailed Result = "RollbackFailed"
)

// An Outcome is an operation that has ended.
type Outcome struct {
	Action Action `json:"action"`
	// +optional
	From     string      `json:"from,omitempty"`
	To       string      `json:"to"`
	Result   Result      `json:"result"`
	Started  metav1.Time `json:"started"`
	Finished metav1.Time `json:"finished"`
	// +optional
	Message string `json:"message,omitempty"`
	// What a rollback did not bring back, a sentence each.
	// +optional
	Differences []string `json:"differences,omitempty"`
}
