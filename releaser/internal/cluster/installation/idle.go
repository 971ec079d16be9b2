package installation

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/policy"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// idle reconciles an Installation with no operation under way. It may begin one.
type idle struct{ *scope }

func (i idle) reconcile(ctx context.Context) error {
	// refused is whatever keeps an operation from beginning. The status is brought up to date all the same.
	refused := cmp.Or(i.desiredErr, policy.Check(&i.inst.Spec))
	if refused == nil {
		refused = i.settle(ctx)
	}
	if err := i.refuseMissingState(); err != nil {
		return cmp.Or(refused, err)
	}
	i.noteInstalled()
	refused = cmp.Or(refused, i.refuseMissingRecords())
	if refused == nil && i.catalog.verified() {
		refused = i.decide()
	}
	if refused == nil {
		refused = i.desired.refuseUnlisted(i.observed(), i.inst.Status.Packages)
	}
	drift, driftErr := i.readDrift(ctx)
	if refused == nil {
		if refused = i.beginDue(ctx, drift); i.inst.Status.Operation != nil {
			return refused
		}
		i.noteInstalled()
	}
	i.checkValues(ctx)
	i.preview(ctx)
	if i.observed().unhealthyReason() != "" {
		i.status.requeueWithin(pollUnhealthy)
	}
	return cmp.Or(refused, driftErr, i.syncDataPlane(ctx))
}

// settle brings the product's state in line with Helm's records, and ends what a command has left unfinished.
func (i idle) settle(ctx context.Context) error {
	found := i.observed()
	if !found.needsAdoption() || !i.catalog.verified() || i.inst.Spec.Suspend || found.withoutRecords() != nil {
		return nil
	}
	if err := found.busy(); err != nil {
		return err
	}
	_, err := i.adopt(ctx)
	return err
}

// refuseMissingState keeps a product that was installed from being taken for a new one, which would
// get the newest release whatever the mode, and the charts' defaults. The retry annotation overrides that.
func (i idle) refuseMissingState() error {
	status := &i.inst.Status
	retry := i.inst.Annotations[v1alpha1.AnnotationRetry]
	if status.Tag == "" || i.observed().Tag != "" || retry != lastRetry(i.inst) {
		return nil
	}
	status.ObservedRetry = &retry
	status.Drift, status.Preview, status.ValuesCheck = nil, nil, nil
	i.status.requeueWithin(pollUnhealthy)
	return &problem{v1alpha1.ReasonRecordsMissing, fmt.Errorf(
		"%s was installed, but its state is gone and nothing could be adopted from Helm\n"+
			"Restore the Secrets of namespace %s from a backup, or set the annotation %s to install afresh.",
		status.Tag, status.Namespace, v1alpha1.AnnotationRetry)}
}

// withoutRecords returns a package that Helm has forgotten, or nil. An open step accounts for its own.
func (o *observed) withoutRecords() *engine.PackageStatus {
	if o.Operation != nil {
		return nil
	}
	return o.findPackage(func(pkg engine.PackageStatus) bool { return pkg.Helm == engine.HelmMissing })
}

// refuseMissingRecords stalls in every mode and under every drift policy: someone may have removed the records on purpose.
func (i idle) refuseMissingRecords() error {
	pkg := i.observed().withoutRecords()
	if pkg == nil {
		return nil
	}
	return &problem{v1alpha1.ReasonRecordsMissing, fmt.Errorf(
		"package %s is installed, but Helm has no record of its release %s\nRestore the records from a backup, or run slipway repair.",
		pkg.Name, pkg.Place)}
}

// noteInstalled makes the status say what the cluster says, whoever has changed it.
func (i idle) noteInstalled() {
	status, found := &i.inst.Status, i.observed()
	if status.Tag == "" && found.Tag != "" {
		now := timestamp(i.Now())
		i.status.noteOutcome(v1alpha1.Outcome{
			Action: v1alpha1.ActionAdopt, To: found.Tag, Result: v1alpha1.ResultSucceeded, Started: now, Finished: now,
		})
	}
	moved := status.Tag != found.Tag
	if r := i.catalog.release(found.Tag); moved || found.halted() == nil && (r != nil || found.Tag == "") {
		status.Images = i.catalog.imagesOf(r)
	}
	if moved {
		status.AppliedSettings = "" // a rollback brings back earlier values
		status.ValuesCheck = nil
		clearFailure(status, v1alpha1.ActionUpgrade, found.Tag)
	}
	i.status.noteTag()
	if i.desired != nil {
		current := currentAttempt(i.inst, i.desired)
		if r := i.catalog.release(found.Tag); r != nil {
			i.desired.releaseDefaults(r, status.Packages)
		}
		importFailures(i.inst, i.desired.hideInFailures(found.Failed), current)
		noteHelmRollback(i.inst, found, i.catalog.release(found.Tag), timestamp(i.Now()))
		status.ObservedRetry = &current.retry
	}
}

// notices hold nothing while a failed upgrade has left the cluster on a release that is withdrawn.
func (i idle) notices() policy.Notices {
	if step := i.observed().halted(); step != nil && !step.Backward && i.catalog.withdrawal(step.Tag) != nil {
		return policy.Notices{}
	}
	return policy.NoticesOf(i.inst.Spec.Notifications, i.inst.Status.Notifications)
}

// decide asks package policy which release is next.
func (i idle) decide() error {
	status, found := &i.inst.Status, i.observed()
	status.Channel = cmp.Or(i.inst.Spec.Channel, found.Channel, i.catalog.DefaultChannel)
	channel := i.catalog.Channels[status.Channel]
	if channel == nil {
		names := slices.Sorted(maps.Keys(i.catalog.Channels))
		return fault.Invalid("%s has no channel %q\nChoose one of %q.", i.catalog.Project, status.Channel, names)
	}
	barred := currentAttempt(i.inst, i.desired).barredTags(status.Failures, i.catalog, channel, found.ID)
	decision, err := policy.Decide(policy.Input{
		Spec:       &i.inst.Spec,
		Channel:    channel,
		Registry:   i.catalog.Registry,
		Installed:  found.ID,
		Packages:   append(found.packageNames(), i.desired.names...),
		Kubernetes: i.cluster.version,
		Failed:     slices.Sorted(maps.Keys(barred)),
		Identity:   string(i.inst.UID),
		Notices:    i.notices(),
		Now:        i.Now(),
	})
	if err != nil {
		return err
	}
	if cause := barred[decision.Failed]; cause != decision.Failed {
		decision.Message = fmt.Sprintf("%s waits, since a person has rolled back %s", decision.Available, cause)
		decision.Failed = cause
	}
	i.status.findings.decision = &decision
	status.Available = decision.Available
	if !decision.Until.IsZero() {
		i.status.requeueWithin(decision.Until.Sub(i.Now()))
	}
	return nil
}
