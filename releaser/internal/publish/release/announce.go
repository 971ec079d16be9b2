package release

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/announce"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/marker"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/version"
)

// audiences lists who hears of such a release, by the default branch's settings.
func (r *run) audiences(channel string, v version.Version) []announce.Audience {
	return r.Outlets.Audiences(r.cfg.Announce, channel, v.Prerelease() != "")
}

// owed leaves out those that were configured after the seal, so that running an old tag again tells them nothing.
func (s *shipment) owed() []announce.Audience {
	return slices.DeleteFunc(s.audiences(s.Channel, s.Record.Version), func(a announce.Audience) bool {
		return !s.Reannounce && !slices.Contains(s.Announce, a.Name)
	})
}

// checkAudiences lets no outage of a mail server hold up a release: it may be over by the last step.
func (r *run) checkAudiences(ctx context.Context, t *flow.Task, audiences []announce.Audience) error {
	if r.UntilSeal { // the run that ships has the credentials, and checks them
		return nil
	}
	var problems []error
	for _, a := range audiences {
		if err := a.Check(ctx); retry.IsTransient(err) {
			t.Warnf("%s cannot be checked now: %v", a.Name, err)
		} else {
			problems = append(problems, err)
		}
	}
	return errors.Join(problems...)
}

// checkUntold asks for no credential of an audience that has been told.
func (s *shipment) checkUntold(ctx context.Context, t *flow.Task) error {
	var untold []announce.Audience
	for _, a := range s.owed() {
		m, err := s.markerOf(ctx, a)
		if err != nil {
			return err
		}
		if m.State == "" || s.Reannounce {
			untold = append(untold, a)
		}
	}
	if s.Reannounce && len(untold) == 0 {
		t.Warnf("--reannounce has no effect: no entry under announce covers %s", s.Record.Tag)
	}
	return s.checkAudiences(ctx, t, untold)
}

func (s *shipment) markerOf(ctx context.Context, a announce.Audience) (*marker.Marker, error) {
	return s.markers().Read(ctx, announce.RefPrefix+a.Name+"/"+s.Record.Tag)
}

func announced(a announce.Audience, state marker.State) flow.Finding {
	finding := flow.Presence("announce", a.Name, state != "")
	if state == marker.Sending {
		finding.State, finding.Detail = flow.Waiting, "was begun and never confirmed; if it has not arrived, release again with --reannounce"
	}
	return finding
}

// announcements looks at the markers.
func (s *shipment) announcements() []flow.Look {
	var looks []flow.Look
	for _, a := range s.owed() {
		looks = append(looks, func(ctx context.Context) (flow.Plan, error) {
			m, err := s.markerOf(ctx, a)
			if err != nil {
				return flow.Plan{}, err
			}
			return flow.Planned(announced(a, m.State), nil), nil
		})
	}
	return looks
}

// announce tells each audience, whatever becomes of the others. Read is what the read-back found.
func (s *shipment) announce(ctx context.Context, t *flow.Task, read []flow.Finding) ([]flow.Finding, error) {
	if isWithdrawn(read) {
		t.Did("nothing, since %s has been withdrawn", s.Record.Tag)
		return read, nil
	}
	var problems []error
	for _, a := range s.owed() {
		n := &announcement{shipment: s, audience: a, task: t, claim: rand.Text()}
		state, err := n.make(ctx)
		if err != nil {
			problems = append(problems, fmt.Errorf("%s is released, but not announced by %s: %w", s.Record.Tag, a.Name, err))
		}
		read = append(read, announced(a, state))
	}
	return read, errors.Join(problems...)
}

// An announcement is one run's attempt to tell one audience.
type announcement struct {
	*shipment
	audience announce.Audience
	task     *flow.Task
	claim    string

	before  *marker.Note // the marker as this run first saw it
	claimed bool         // a push of the claim was tried, and so may have landed
}

// make sends at most once: only the run whose claim is in the marker sends, and
// it tries again, or gives the claim back, only while it is sure that nothing has arrived.
func (n *announcement) make(ctx context.Context) (marker.State, error) {
	var theirs marker.State
	err := n.policy(n.task).Do(ctx, func() error {
		m, err := n.markerOf(ctx, n.audience)
		if err != nil {
			return err
		}
		if n.before == nil {
			n.before = &m.Note
		}
		if repeat := n.Reannounce && m.Claim == n.before.Claim; m.State != "" && m.Claim != n.claim && !repeat {
			theirs = m.State
			return nil
		}
		return n.audience.Send(ctx, n.news(), func() error {
			if m.Claim == n.claim {
				return nil
			}
			n.claimed = true
			n.changed.Store(true)
			return m.Replace(ctx, n.note(marker.Sending))
		})
	})
	switch {
	case theirs != "":
		return theirs, nil
	case err == nil:
		n.task.Did("%s", n.audience.Name)
		n.conclude(ctx, n.note(marker.Sent), "was sent")
		return marker.Sent, nil
	case errors.Is(err, announce.ErrUnsure):
		return marker.Sending, fmt.Errorf("%w\nNo run sends it again by itself. If it has not arrived, release again with --reannounce.", err)
	case n.claimed:
		n.conclude(ctx, *n.before, "was not sent, and now needs --reannounce")
	}
	return "", err
}

func (n *announcement) note(state marker.State) marker.Note {
	return marker.Note{Tag: n.Record.Tag, State: state, Time: n.Now().UTC(), Claim: n.claim}
}

// conclude replaces this run's claim. If it cannot, the claim stays, which errs towards silence.
func (n *announcement) conclude(ctx context.Context, note marker.Note, outcome string) {
	err := n.policy(n.task).Do(ctx, func() error {
		m, err := n.markerOf(ctx, n.audience)
		if err != nil || m.Claim != n.claim || m.State != marker.Sending {
			return err
		}
		return m.Replace(ctx, note)
	})
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		n.task.Warnf("%s %s, but its marker may not say so: %s", n.audience.Name, outcome, cause)
	}
}

func (n *announcement) news() announce.News {
	rec := n.Record
	return announce.News{Project: rec.Project, Tag: rec.Tag, URL: n.releaseURL(rec.Tag), Files: n.sourceURL() + "/blob/" + url.PathEscape(rec.Tag) + "/",
		Notes: rec.Notes, Security: rec.Marks.Security, Breaking: rec.Marks.Breaking, ID: n.claim, Time: n.Now()}
}
