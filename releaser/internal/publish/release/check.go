package release

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/gate"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/tag"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// A candidate is a tag that passed the check.
type candidate struct {
	// sealed is the tag's release if it has one. Nothing else is set then.
	sealed *shipment

	tag      tag.Checked
	source   source
	previous string
	notes    string
	marks    record.Marks
	// published is the tag's channel in the feed. It is nil before the channel's first release.
	published *feed.Channel
	// early is the gate's cluster, if that is starting already.
	early *gate.Early
}

// check finds every problem that can be found before a build, and writes nothing.
func (r *run) check(ctx context.Context, t *flow.Task) (*candidate, error) {
	return retry.Value(ctx, r.policy(t), func() (*candidate, error) {
		if err := r.openTrust(ctx); err != nil {
			return nil, err
		}
		signing := r.startSigning(ctx)
		if r.refs.ByName[record.RefPrefix+r.Tag].ID == "" {
			return r.checkNew(ctx, t, signing)
		}
		if err := signing(); err != nil {
			return nil, err
		}
		s, err := r.checkSealed(ctx)
		if err == nil && !s.withdrawn {
			err = s.checkUntold(ctx, t)
		}
		if err == nil && r.Marks != (record.Marks{}) && r.Marks != s.Record.Marks {
			t.Warnf("the marks that %s was sealed with stay as they are", r.Tag)
		}
		t.Did("%s is sealed already", r.Tag)
		return &candidate{sealed: s}, err
	})
}

// checkSealed leaves the tag's signer, number and branch alone. The record
// vouches for them, and they may have changed since without any fault.
func (r *run) checkSealed(ctx context.Context) (*shipment, error) {
	s, err := r.openSealed(ctx)
	if err != nil {
		return nil, err
	}
	f, err := r.site.Feed(ctx)
	if err != nil {
		return nil, err
	}
	listed := f.Channels[s.Channel].Find(r.Tag)
	if s.shipped = f.Sequence > 0 && f.Channels[s.Channel].Has(r.Tag); listed != nil && listed.Withdrawn != nil {
		s.withdrawn = true
		return s, nil
	}
	return s, flow.Conflicts([]flow.Finding{s.compareTag(r.refs)})
}

func (r *run) openSealed(ctx context.Context) (*shipment, error) {
	seal, err := r.seals().LoadIn(ctx, r.refs, r.Tag)
	if err != nil {
		return nil, err
	}
	if seal == nil {
		return nil, fault.Refused("%s has no record of %s\nSlipway has not sealed this tag; `slipway release %[2]s` does that.", r.Repository, r.Tag)
	}
	if err := r.scratch.Fetch(ctx, r.origin(), git.ID(seal.Commit)); err != nil {
		return nil, err
	}
	return r.newShipment(seal, nil), r.openCommit(ctx, git.ID(seal.Commit), r.Tag)
}

// overtaken returns the release if it has been sealed since this run began.
func (r *run) overtaken(ctx context.Context) *shipment {
	if r.refs.ByName[record.RefPrefix+r.Tag].ID != "" {
		return nil
	}
	seal, err := r.seals().Load(ctx, r.Tag)
	if err != nil || seal == nil || seal.TagObject != string(r.refs.Tag(r.Tag).ID) {
		return nil
	}
	r.Observe(flow.Event{Step: "seal", Kind: flow.Progress, Text: r.Tag + " is sealed after all; finishing that record"})
	return r.newShipment(seal, nil)
}

func (r *run) checkNew(ctx context.Context, t *flow.Task, signing func() error) (*candidate, error) {
	policy, err := r.tagPolicy(ctx)
	if err != nil {
		return nil, errors.Join(err, signing())
	}
	c := &candidate{}
	var tagErr error
	if c.tag, tagErr = policy.Check(ctx, r.tagOrigin(), r.Tag, r.Now()); c.tag.Commit == "" || c.tag.Tag.Channel == "" {
		return nil, errors.Join(tagErr, signing())
	}
	if err := r.openCommit(ctx, c.tag.Commit, r.Tag); err != nil {
		return nil, errors.Join(tagErr, signing(), err)
	}
	checks := []func() error{
		func() error { return r.checkSource(ctx, t, c) },
		func() error { return r.checkHistory(ctx, c, signing) },
		func() error { return r.checkGate(ctx) },
		func() (err error) { c.marks, err = r.marks(ctx, c.tag); return err },
		func() error { return r.checkGitHub(ctx) },
		func() error { return r.checkWebsite(ctx, c.tag.Tag.Channel) },
		func() error { return r.checkIdentity(ctx) },
		func() error { return r.checkAudiences(ctx, t, r.audiences(c.tag.Tag.Channel, c.tag.Tag.Version)) },
		func() error { return checkDist(r.Dist) },
	}
	problems := all(checks)
	if err := errors.Join(tagErr, signing(), problems); err != nil {
		return nil, err
	}
	t.Did("%s on channel %s", r.Tag, c.tag.Tag.Channel)
	if c.tag.Signer.Fingerprint != "" {
		t.Did("signed by %s", c.tag.Signer)
	}
	return c, nil
}

// all runs the checks side by side, and returns their problems in order.
func all(checks []func() error) error {
	problems := make([]error, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() { problems[i] = check() })
	}
	running.Wait()
	return errors.Join(problems...)
}

// checkSource also proves the right to push, since a chart's repository is known only from its name.
func (r *run) checkSource(ctx context.Context, t *flow.Task, c *candidate) (err error) {
	if c.source, err = r.export(ctx, c.tag.Tag, c.tag.Commit); err != nil {
		return err
	}
	charts, err := r.checkProject(ctx, t, c.source)
	var repositories []string
	for _, image := range r.cfg.Images {
		repositories = append(repositories, image.Repositories...)
	}
	for _, prefix := range r.cfg.Charts.OCI {
		for _, identity := range charts {
			repositories = append(repositories, prefix+"/"+identity.Name)
		}
	}
	var checks []func() error
	for _, repository := range slices.Compact(slices.Sorted(slices.Values(repositories))) {
		checks = append(checks, func() error { return r.Registry.CheckPush(ctx, repository) })
	}
	return errors.Join(err, all(checks))
}

// checkHistory reads the feed, makes sure that it can be signed again, and finds the notes.
func (r *run) checkHistory(ctx context.Context, c *candidate, signing func() error) error {
	f, feedErr := r.site.Feed(ctx)
	if signing() != nil {
		feedErr = nil // no feed verifies without its keys, and their fault is reported
	} else if feedErr == nil {
		previous, _ := f.Channels[c.tag.Tag.Channel].Previous(c.tag.Tag.Version)
		c.previous, c.published = previous.Tag, f.Channels[c.tag.Tag.Channel]
		_, feedErr = r.signFeed(f)
	}
	var err error
	c.notes, err = r.notes(ctx, c.tag.Tag, c.tag.Commit, c.previous)
	return errors.Join(feedErr, err)
}

func (r *run) checkGitHub(ctx context.Context) error {
	repositories := []string{r.Repository, r.cfg.Pages.GitHub}
	if index := r.cfg.Charts.Index; index != nil {
		repositories = append(repositories, index.GitHub)
	}
	for _, repository := range slices.Compact(repositories) {
		if described, err := r.GitHub.API.Repository(ctx, repository); err != nil {
			return err
		} else if described.ReadOnly {
			return fault.Invalid("GITHUB_TOKEN may not write to %s\nGive it write access to that repository's contents.", repository)
		}
	}
	published, found, err := r.GitHub.API.ReleaseByTag(ctx, r.Repository, r.Tag)
	if found {
		return fault.Refused("%s was published without Slipway\nA published version is never replaced. Release the next one.", published.URL)
	}
	return err
}
