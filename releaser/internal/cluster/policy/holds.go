package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
)

// timeLayout spells times in messages.
const timeLayout = "2006-01-02 15:04 MST"

// path returns the way up to target, unless there is none or it has been tried in vain.
func (d *decider) path(target *feed.Release) ([]feed.Release, *hold) {
	move := feed.Move{To: target.Tag, Kubernetes: d.Kubernetes, Packages: d.Packages}
	if d.Installed.Tag != "" {
		move.From = &d.Installed.Version
	}
	path, err := d.Channel.Path(move)
	if err != nil {
		return nil, holdf(v1alpha1.ReasonNoPath, "%s cannot be installed: %v", target.Tag, err)
	}
	if i := slices.IndexFunc(path, func(r feed.Release) bool { return d.Registry.Lacks(r.Tag) }); i >= 0 {
		return nil, holdf(v1alpha1.ReasonWaitingForBundle, "%s waits for a bundle that brings %s to %s", target.Tag, path[i].Tag, d.Registry.Location)
	}
	if len(path) > 0 && d.Unmirrored[path[0].Tag] != "" {
		return nil, d.mirror(&path[0])
	}
	for _, tag := range d.Failed {
		failed := d.Channel.Find(tag)
		onPath := slices.ContainsFunc(path, func(r feed.Release) bool { return r.Tag == tag })
		// The cause may be in the cluster, so a failure must not start a march through ever older releases.
		outdone := slices.Contains(d.candidates, failed) && above(failed.ID, target.ID) && !target.Time.After(failed.Time)
		if onPath || outdone && !d.chosen(target) {
			return nil, failedBefore(tag)
		}
	}
	return path, nil
}

func failedBefore(tag string) *hold {
	return &hold{reason: v1alpha1.ReasonFailedBefore, message: tag + " has failed here", failed: tag}
}

// chosen reports whether a person has named r.
func (d *decider) chosen(r *feed.Release) bool { return r == d.pinned || r == d.approved }

// upgrade returns what keeps the cluster from setting out on path now.
func (d *decider) upgrade(target *feed.Release, path []feed.Release) *hold {
	if held := cmp.Or(d.mode(target), d.marks(target), d.major(target)); held != nil {
		return held
	}
	var hurry v1alpha1.SecurityPolicy
	if d.bringsSecurityFix(target) {
		hurry = d.Spec.Upgrade.Security
	}
	for i := range path {
		if held := d.rollout(&path[i]); held != nil && !d.chosen(target) {
			return held
		}
		if held := d.soak(&path[i]); held != nil && target != d.pinned && !hurry.SkipSoak && !d.replacesWithdrawn(target) {
			return held
		}
	}
	if held := d.notice(target, path, hurry); held != nil || hurry.SkipWindows {
		return held
	}
	return d.window(target)
}

// downgrade returns what keeps the cluster from going back now.
// Only a person, by version, allowDowngrade and approved, asks to go back across an irreversible release.
func (d *decider) downgrade(back *feed.Release) *hold {
	asked := back == d.pinned && d.Spec.Upgrade.AllowDowngrade && d.Spec.Upgrade.Approved == back.Tag
	if r := d.Channel.IrreversibleBetween(back.Version, d.Installed.Version); r != nil && !asked {
		return holdf(v1alpha1.ReasonNoPath, "There is no way back to %s, because %s is marked irreversible", back.Tag, r.Tag)
	}
	if _, err := d.Channel.Path(feed.Move{To: back.Tag, Kubernetes: d.Kubernetes, Packages: d.Packages}); err != nil {
		return holdf(v1alpha1.ReasonNoPath, "%s cannot be installed: %v", back.Tag, err)
	}
	if slices.Contains(d.Failed, back.Tag) {
		return failedBefore(back.Tag)
	}
	return cmp.Or(d.mirror(back), d.mode(back), d.window(back))
}

func (d *decider) mirror(r *feed.Release) *hold {
	if missing := d.Unmirrored[r.Tag]; missing != "" {
		return holdf(ReasonWaitingForMirror, "%s waits for %s", r.Tag, missing)
	}
	return nil
}

func (d *decider) mode(r *feed.Release) *hold {
	switch mode := d.Spec.Upgrade.Mode; {
	case mode == v1alpha1.ModeAuto || r == d.pinned || mode == v1alpha1.ModeApprove && r == d.approved:
		return nil
	case mode == v1alpha1.ModeApprove:
		return d.approval(r, r.Tag+" waits for approval")
	}
	return holdf(v1alpha1.ReasonNotifyOnly, "%s is available, and the mode is Notify", r.Tag)
}

func (d *decider) approval(r *feed.Release, why string) *hold {
	held := holdf(v1alpha1.ReasonWaitingForApproval, "%s: set %s.upgrade.approved to %s", why, cmp.Or(d.SpecPath, "spec"), r.Tag)
	if name := d.Spec.Upgrade.Approved; name != "" && d.approved == nil && !d.Channel.Has(name) {
		held.message += " (the channel has no " + name + ")"
	}
	return held
}

// marks holds an upgrade that brings an irreversible or a breaking release which no person has approved.
func (d *decider) marks(target *feed.Release) *hold {
	if r := d.unapproved(target, func(r feed.Release) bool { return r.Irreversible }); r == target {
		return d.approval(target, target.Tag+" is marked irreversible, and cannot be rolled back")
	} else if r != nil {
		return d.approval(target, target.Tag+" has the irreversible changes of "+r.Tag+", and cannot be rolled back")
	}
	if r := d.unapproved(target, func(r feed.Release) bool { return r.Breaking }); r == target {
		return d.approval(target, target.Tag+" is marked breaking")
	} else if r != nil {
		return d.approval(target, target.Tag+" has the breaking changes of "+r.Tag)
	}
	return nil
}

// unapproved returns the highest marked release that target brings, and that no approval or pin covers.
// It looks at the releases that target passes over too, withdrawn or not, since target holds their changes.
func (d *decider) unapproved(target *feed.Release, marked func(feed.Release) bool) *feed.Release {
	for i, r := range d.Channel.Releases {
		covered := target == d.pinned || d.approved != nil && !above(r.ID, d.approved.ID)
		if marked(r) && d.brings(target, r) && !covered {
			return &d.Channel.Releases[i]
		}
	}
	return nil
}

// brings reports whether upgrading to target brings the changes of r.
func (d *decider) brings(target *feed.Release, r feed.Release) bool {
	return above(r.ID, d.Installed) && !above(r.ID, target.ID)
}

// bringsSecurityFix reports whether target is a security release, or the next good one after one that is withdrawn.
func (d *decider) bringsSecurityFix(target *feed.Release) bool {
	return target.Security || slices.ContainsFunc(d.Channel.Releases, func(r feed.Release) bool {
		return r.Security && r.Withdrawn != nil && d.brings(target, r) && d.nextGood(r.ID) == target
	})
}

// replacesWithdrawn reports whether target is the nearest way off a withdrawn release.
func (d *decider) replacesWithdrawn(target *feed.Release) bool {
	return d.withdrawn != nil && d.retreat() == nil && d.nextGood(d.Installed) == target
}

func (d *decider) nextGood(after feed.ID) *feed.Release {
	for _, r := range slices.Backward(d.candidates) {
		if above(r.ID, after) && !slices.Contains(d.Failed, r.Tag) {
			return r
		}
	}
	return nil
}

// rollout holds a chart release as long as the application's release that it would bring.
func (d *decider) rollout(r *feed.Release) *hold {
	if application := d.Channel.Find(r.Application); application != nil && application.Application == "" && above(application.ID, d.Installed) {
		if held := d.rollout(application); held != nil {
			return held
		}
	}
	place := Place(d.Identity, r.Tag)
	if r.Rollout == nil || place < *r.Rollout {
		return nil
	}
	return holdf(v1alpha1.ReasonWaitingForRollout, "%s is rolled out to %d%% of clusters, and reaches this one at %d%%", r.Tag, *r.Rollout, place+1)
}

func (d *decider) soak(r *feed.Release) *hold {
	soak := d.Spec.Upgrade.Soak.Or(0)
	end := r.Time.Add(soak)
	if soak == 0 || !d.Now.Before(end) {
		return nil
	}
	return holdf(v1alpha1.ReasonSoaking, "%s soaks until %s", r.Tag, end.UTC().Format(timeLayout)).till(end)
}

func (d *decider) window(r *feed.Release) *hold {
	opens := d.windows.opens(d.Now)
	if !opens.After(d.Now) {
		return nil
	}
	return holdf(v1alpha1.ReasonWaitingForWindow, "%s waits for the window that opens %s", r.Tag, opens.Format(timeLayout)).till(opens)
}

func (h *hold) till(t time.Time) *hold {
	h.until = t
	return h
}
