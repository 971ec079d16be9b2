// Package policy decides which release a cluster takes next, and when.
//
// [Decide] is a pure function of the spec, the feed, what is installed and the
// time. It takes the highest release that nothing holds back, and says what
// holds back the others.
package policy

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/version"
)

// ReasonWaitingForMirror is the reason for a release in [Input.Unmirrored].
const ReasonWaitingForMirror = "WaitingForMirror"

// An Input is all that a decision depends on.
type Input struct {
	Spec *v1alpha1.InstallationSpec
	// SpecPath is where people find Spec, for the advice in messages. The default is "spec".
	SpecPath string
	Channel  *feed.Channel
	// Registry is set if the feed is in one, which may lack some of its releases.
	Registry *airgap.Registry
	// Unmirrored says, by tag, what a mirror still lacks of a release.
	Unmirrored map[string]string
	// Installed has no tag if nothing is installed.
	Installed feed.ID
	// Packages and Kubernetes are as in [feed.Move].
	Packages   []string
	Kubernetes string
	// Failed holds the tags that may not be tried again.
	Failed []string
	// Identity places the cluster in each release's rollout. It never leaves the cluster.
	Identity string
	Notices  Notices
	Now      time.Time
}

// A Decision says what to do now, and what to tell people.
type Decision struct {
	// Next is the release to install now, if any. It is the first on the path to Target.
	Next   *feed.Release
	Target string
	// Available is the highest release above the installed one that the spec allows.
	Available string
	// Upcoming is the release that an upgrade will most likely lead to next: the one that is due,
	// else one that waits only for time to pass, else Available.
	Upcoming string
	// Reason is one of those of the condition UpToDate.
	Reason, Message string
	// Failed is the tag whose failure is the reason, if one is.
	Failed string
	// Until, if set, is when time alone may change the decision.
	Until time.Time
	// Withdrawn is set if the installed release is.
	Withdrawn *feed.Withdrawal
	// Approval is the release that a person should approve next, if any.
	Approval Approval
	// Announce lists the upgrades whose notice is to be sent, if it has not been.
	Announce []Announcement
}

// A hold keeps a release from being installed now.
type hold struct {
	reason, message string
	failed          string
	until           time.Time
	// tag is the release that is held. It is set in the holds of [decider.choose].
	tag string
	// announcement is set if the release waits for its notice.
	announcement *Announcement
}

func holdf(reason, format string, args ...any) *hold {
	return &hold{reason: reason, message: fmt.Sprintf(format, args...)}
}

type decider struct {
	Input
	versions *semver.Constraints // nil admits all final releases
	windows  windows
	approved *feed.Release
	pinned   *feed.Release
	// candidates are the good releases above the installed one that the spec allows, highest first.
	candidates []*feed.Release
	withdrawn  *feed.Withdrawal
	// wayOff is the tag that [decider.leaveWithdrawn] has freed from its notice.
	wayOff string
}

// Check returns what is wrong with the parts of a spec that [Decide] reads.
func Check(spec *v1alpha1.InstallationSpec) error {
	_, err := newDecider(Input{Spec: spec})
	return err
}

// Allows reports whether a spec that has passed [Check] lets a release be installed at all.
func Allows(spec *v1alpha1.InstallationSpec, channel *feed.Channel, tag string) bool {
	d, err := newDecider(Input{Spec: spec, Channel: channel})
	return err == nil && slices.Contains(d.candidates, channel.Find(tag))
}

// Decide returns the decision. Its only errors are those of [Check].
func Decide(in Input) (Decision, error) {
	d, err := newDecider(in)
	if err != nil {
		return Decision{}, err
	}
	var decision Decision
	if in.Installed.Tag == "" {
		decision = d.install()
	} else {
		decision = d.move()
	}
	if len(d.candidates) > 0 {
		decision.Available = d.candidates[0].Tag
		decision.Upcoming = cmp.Or(decision.Target, decision.Upcoming, decision.Available)
	}
	decision.Withdrawn = d.withdrawn
	return decision, nil
}

// Hold returns why the spec keeps a cluster from a release above its own, or nil if it lets the cluster go there.
// A release that is on the way to one that nothing holds is free too. For a first install only the range,
// the pin and a withdrawal count. The spec must have passed [Check].
func Hold(in Input, to feed.ID) *Decision {
	d, err := newDecider(in)
	if err != nil {
		return &Decision{Reason: v1alpha1.ReasonInvalidSpec, Message: err.Error()}
	}
	if held := d.holdOf(to); held != nil {
		return new(held.decision())
	}
	return nil
}

func (d *decider) holdOf(to feed.ID) *hold {
	switch r := d.Channel.Find(to.Tag); {
	case r == nil:
		return holdf(v1alpha1.ReasonNoPath, "The channel does not describe %s", to.Tag)
	case r.Withdrawn != nil:
		return holdf(v1alpha1.ReasonNoPath, "%s is withdrawn: %s", to.Tag, r.Withdrawn.Reason)
	}
	var lowest *hold
	for _, r := range d.candidates {
		if above(to, r.ID) {
			break
		}
		path, held := d.path(r)
		if held == nil && d.Installed.Tag != "" {
			held = d.upgrade(r, path)
		}
		if held == nil {
			return nil
		}
		lowest = held
	}
	switch {
	case lowest != nil:
		return lowest
	case d.Spec.Version != "":
		return holdf(v1alpha1.ReasonNoPath, "version names %s, not %s", d.Spec.Version, to.Tag)
	case d.versions != nil:
		return holdf(v1alpha1.ReasonNoPath, "%s is outside %q", to.Tag, d.Spec.VersionRange)
	}
	return holdf(v1alpha1.ReasonNoPath, "%s is a pre-release, and no range or approval names it", to.Tag)
}

func newDecider(in Input) (d *decider, err error) {
	d = &decider{Input: in}
	d.Channel = cmp.Or(in.Channel, &feed.Channel{})
	if text := in.Spec.VersionRange; text != "" {
		if d.versions, err = semver.NewConstraint(text); err != nil {
			return nil, fault.Invalid("versionRange %q is not a range of versions\nWrite one such as \">=2.0.0 <3.0.0\" or \"~2.4\".", text)
		}
		if _, isExact := exactVersion(text); !isExact && strings.Contains(text, "+chart.") {
			return nil, fault.Invalid("versionRange %q has a chart release as a bound, and a range goes by the application's version\n"+
				"Remove the part from +chart on, or name that release in version.", text)
		}
	}
	if d.windows, err = parseWindows(in.Spec.Upgrade.Windows); err != nil {
		return nil, err
	}
	d.approved, d.pinned = d.named(in.Spec.Upgrade.Approved), d.named(in.Spec.Version)
	if installed := d.Channel.Find(in.Installed.Tag); installed != nil {
		d.withdrawn = installed.Withdrawn
	}
	for i := range d.Channel.Releases {
		if r := &d.Channel.Releases[i]; d.allows(r) && (in.Installed.Tag == "" || above(r.ID, in.Installed)) {
			d.candidates = append(d.candidates, r)
		}
	}
	return d, nil
}

// named finds a release by its tag or its version.
func (d *decider) named(name string) *feed.Release {
	for i, r := range d.Channel.Releases {
		if r.Tag == name || r.Version.String() == strings.TrimPrefix(name, "v") {
			return &d.Channel.Releases[i]
		}
	}
	return nil
}

func (d *decider) allows(r *feed.Release) bool {
	switch {
	case r.Withdrawn != nil:
		return false
	case d.Spec.Version != "":
		return r == d.pinned
	case d.versions != nil:
		return d.inRange(r.ID)
	}
	return r.Version.Prerelease() == "" || r == d.approved
}

func (d *decider) inRange(id feed.ID) bool {
	v := id.Version
	// A range ignores build metadata, and so would let the chart releases of a pinned version in.
	if only, isExact := exactVersion(d.Spec.VersionRange); isExact {
		return v == only
	}
	admits := func(pre string) bool { return d.versions.Check(semver.New(v.Major(), v.Minor(), v.Patch(), pre, "")) }
	// The two differ for a pre-release of the charts, which needs a range that admits pre-releases.
	return d.versions == nil || admits(v.Application().Prerelease()) && admits(v.Prerelease())
}

// exactVersion reads a range of one version, such as 1.4.0 or =v1.4.0.
func exactVersion(versionRange string) (version.Version, bool) {
	v, err := version.Parse(strings.TrimLeft(strings.TrimSpace(versionRange), "= v"))
	return v, err == nil
}

func above(a, b feed.ID) bool { return a.Version.Compare(b.Version) > 0 }

// install prefers the approved release, then one that has soaked and been rolled out here, but waits for none.
func (d *decider) install() Decision {
	var usable []*feed.Release
	var first *hold
	for _, r := range d.candidates {
		if _, held := d.path(r); held == nil {
			usable = append(usable, r)
		} else if first == nil || held.reason == v1alpha1.ReasonFailedBefore && first.reason != held.reason {
			first = held
		}
	}
	if len(usable) == 0 {
		return cmp.Or(first, d.noCandidate()).decision()
	}
	i := slices.Index(usable, d.approved)
	if i < 0 || d.Spec.Upgrade.Mode == v1alpha1.ModeAuto {
		i = max(0, slices.IndexFunc(usable, func(r *feed.Release) bool { return d.rollout(r) == nil && d.soak(r) == nil }))
	}
	return take(usable[i], usable[i], "Installing")
}

// move goes up if it can, and down only if the feed or the spec says so.
func (d *decider) move() Decision {
	decision, holds := d.leaveWithdrawn(d.choose())
	due, first := d.schedule(holds)
	if first != nil && decision.Next == nil && d.retreat() == nil {
		// The upgrade that comes first matters most, and a higher release may wait for something else.
		if !strings.HasPrefix(decision.Message, first.message) {
			decision.Message = first.message + "; " + holds[0].message
		}
		decision.Reason, decision.Failed, decision.Upcoming = first.reason, "", first.tag
	}
	decision.Announce, decision.Approval = due, awaitedApproval(holds)
	return decision
}

// choose also returns what holds each release that it has passed over.
func (d *decider) choose() (Decision, []*hold) {
	var holds []*hold
	var atWindow, afterSoak string
	for _, r := range d.candidates {
		path, held := d.path(r)
		if held == nil {
			held = d.upgrade(r, path)
		}
		if held == nil {
			return take(&path[0], r, "Upgrading to"), holds
		}
		held.tag = r.Tag
		holds = append(holds, held)
		switch held.reason {
		case v1alpha1.ReasonWaitingForWindow:
			atWindow = cmp.Or(atWindow, r.Tag)
		case v1alpha1.ReasonSoaking:
			afterSoak = r.Tag
		}
	}
	if back := d.retreat(); back != nil {
		held := d.downgrade(back)
		if held == nil {
			return take(back, back, "Going back to"), holds
		}
		held.tag = back.Tag
		holds = slices.Insert(holds, 0, held)
	}
	if len(holds) == 0 {
		return d.noCandidate().decision(), nil
	}
	decision := explain(holds)
	decision.Upcoming = cmp.Or(atWindow, afterSoak)
	return decision, holds
}

func take(next, target *feed.Release, verb string) Decision {
	message := verb + " " + next.Tag
	if next.Tag != target.Tag {
		message += ", on the way to " + target.Tag
	}
	return Decision{Next: next, Target: target.Tag, Reason: v1alpha1.ReasonUpgrading, Message: message}
}

func (h *hold) decision() Decision {
	return Decision{Reason: h.reason, Message: h.message, Failed: h.failed, Until: h.until}
}

// explain reports the first hold, and before it the first that is about a release which may be installed in principle.
func explain(holds []*hold) Decision {
	decision := holds[0].decision()
	if i := slices.IndexFunc(holds, func(h *hold) bool {
		return !slices.Contains([]string{v1alpha1.ReasonWaitingForApproval, v1alpha1.ReasonNoPath, v1alpha1.ReasonNotifyOnly}, h.reason)
	}); i > 0 {
		decision = holds[i].decision()
		decision.Message += "; " + holds[0].message
	}
	for _, h := range holds {
		if !h.until.IsZero() && (decision.Until.IsZero() || h.until.Before(decision.Until)) {
			decision.Until = h.until
		}
	}
	return decision
}

// retreat returns the lower release that the spec or the feed names, if there is one.
func (d *decider) retreat() (back *feed.Release) {
	switch {
	case d.Spec.Version != "" && d.Spec.Upgrade.AllowDowngrade:
		back = d.pinned
	case d.withdrawn != nil:
		back = d.Channel.Find(d.withdrawn.RollbackTo)
	}
	if back == nil || !d.allows(back) || !above(d.Installed, back.ID) {
		return nil
	}
	return back
}

// noCandidate says why there is nothing to choose from.
func (d *decider) noCandidate() *hold {
	installed, head := d.Installed.Tag, d.Channel.Find(d.Channel.Head)
	switch pin := d.Spec.Version; {
	case pin != "" && (pin == installed || d.pinned != nil && d.pinned.Tag == installed):
		return holdf(v1alpha1.ReasonNewest, "%s is the version that the spec names", installed)
	case pin != "" && d.pinned == nil:
		return holdf(v1alpha1.ReasonNoPath, "The channel does not describe %s, which spec.version names", pin)
	case pin != "" && d.pinned.Withdrawn != nil:
		return holdf(v1alpha1.ReasonNoPath, "%s, which spec.version names, is withdrawn: %s", pin, d.pinned.Withdrawn.Reason)
	case pin != "":
		return holdf(v1alpha1.ReasonAhead, "%s is above %s, which spec.version names; set upgrade.allowDowngrade to go back", installed, pin)
	case installed == "" && d.versions != nil:
		return holdf(v1alpha1.ReasonNoPath, "No release of the channel is within %q", d.Spec.VersionRange)
	case installed == "":
		return holdf(v1alpha1.ReasonNoPath, "The channel has no final release that can be installed")
	case d.withdrawn != nil:
		return holdf(v1alpha1.ReasonNoPath, "The spec allows no release that can replace %s", installed)
	case !d.Channel.Has(installed) && head != nil && above(d.Installed, head.ID):
		return holdf(v1alpha1.ReasonAhead, "%s is above the channel's head, %s; check the feed and the channel", installed, head.Tag)
	case !d.inRange(d.Installed):
		return holdf(v1alpha1.ReasonAhead, "%s is outside %q, and no higher release is within it", installed, d.Spec.VersionRange)
	case head != nil && above(head.ID, d.Installed):
		return holdf(v1alpha1.ReasonNewest, "%s is the newest release within %q; the channel's head is %s", installed, d.Spec.VersionRange, head.Tag)
	}
	return holdf(v1alpha1.ReasonNewest, "%s is the newest release", installed)
}

// Barred returns the tags for [Input.Failed]: those that have failed in this attempt.
func Barred(failures []v1alpha1.Failure, attempt string) (tags []string) {
	for _, f := range failures {
		if f.Action != v1alpha1.ActionConfigure && f.Attempt == attempt {
			tags = append(tags, f.Tag)
		}
	}
	return tags
}

// Place returns where, from 0 to 99, a cluster stands in a release's rollout.
// It differs from release to release, so that no cluster is always among the first.
func Place(identity, tag string) int {
	sum := sha256.Sum256([]byte(identity + "\n" + tag))
	return int(binary.BigEndian.Uint64(sum[:]) % 100)
}
