package website

import (
	"context"
	"encoding/json"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/marker"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/target/downstream"
)

// RefPrefix and a channel make the name of the marker that says which head the website was last told of.
const RefPrefix = "refs/slipway/dispatched/"

// payload is the event's client_payload.
type payload struct {
	Project    string `json:"project"`
	Repository string `json:"repository"`
	Channel    string `json:"channel"`
	Tag        string `json:"tag"`
	Version    string `json:"version"`
}

// planDispatch sends first and marks second. Unlike a mail, a second event does
// no harm, while a lost one would leave the website behind for good.
func (s *Site) planDispatch(ctx context.Context) (reconcile.Plan, error) {
	if !s.Config.Website.Dispatches(s.Channel) {
		return reconcile.Plan{}, nil
	}
	told, err := s.Markers.Read(ctx, RefPrefix+s.Channel)
	if err != nil {
		return reconcile.Plan{}, err
	}
	channel, err := s.Releases(ctx)
	head := downstream.Head(channel)
	if tag := downstream.WithdrawnNamed(channel, told.Tag); err == nil && head.Tag == "" && tag != "" {
		stuck := reconcile.Finding{Surface: surface, Subject: "dispatch to " + s.Config.Website.GitHub, State: reconcile.Waiting, Detail: downstream.StuckOn(tag)}
		return reconcile.Planned(stuck, nil), nil
	}
	if err != nil || head.Tag == "" {
		return reconcile.Plan{}, err
	}
	finding := reconcile.Compare(surface, "dispatch to "+s.Config.Website.GitHub, told.Tag, head.Tag, reconcile.Stale)
	return reconcile.Planned(finding, func(ctx context.Context) error {
		sent, err := s.dispatch(ctx, head)
		if err != nil {
			return err
		}
		return told.Replace(ctx, marker.Note{Tag: sent.Tag, State: marker.Sent, Time: s.Now().UTC()})
	}), nil
}

// dispatch goes on until the last event names the head. A later release's run may have sent its own just before.
func (s *Site) dispatch(ctx context.Context, head feed.ID) (sent feed.ID, err error) {
	site := s.Config.Website
	for head.Tag != "" && head.Tag != sent.Tag {
		data, err := json.Marshal(payload{s.Config.Project, s.Config.GitHub, s.Channel, head.Tag, head.Version.String()})
		if err != nil {
			return sent, err
		}
		if err := s.GitHub.Dispatch(ctx, site.GitHub, site.Dispatch.Event, data); err != nil {
			return sent, err
		}
		s.Did("told " + site.GitHub + " of " + head.Tag)
		channel, err := s.Releases(ctx)
		if err != nil {
			return sent, err
		}
		sent, head = head, downstream.Head(channel)
	}
	return sent, nil
}
