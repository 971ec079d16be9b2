package bundle

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// PushOptions say where a bundle goes, and who is trusted.
type PushOptions struct {
	Registry *oci.Client
	Retry    retry.Policy
	// Prefix is REGISTRY/PREFIX.
	Prefix string
	Keys   []crypto.PublicKey
	// Digest, if set, is the one that [Create] returned.
	Digest string
	// DryRun stops before the first write.
	DryRun bool
	Now    time.Time
	// Log hears of progress, and Warn of what a person should know, perhaps concurrently. Both are required.
	Log, Warn func(string)
}

// Pushed is the result of [Push].
type Pushed struct {
	Summary
	// Feed is the address that clusters follow.
	Feed string `json:"feed"`
	// Writes counts the blobs, manifests and tags that were written.
	Writes int64 `json:"writes"`
	DryRun bool  `json:"dryRun,omitempty"`
}

type pusher struct {
	PushOptions
	*verified
	// known is the registry's list before the push.
	known  airgap.List
	writes atomic.Int64
}

// Push checks a bundle and what it needs of the registry, and then writes what the registry lacks.
// The feed comes last, so clusters see nothing of an interrupted push, and another call finishes it.
func Push(ctx context.Context, path string, o PushOptions) (Pushed, error) {
	if _, err := airgap.NewLocation(o.Prefix, "project"); err != nil {
		return Pushed{}, fault.Invalid("the registry is not given as REGISTRY/PREFIX\nWrite it in lower case, with no login or tag, such as registry.example.com/mirror.")
	}
	o.Log("checking " + path)
	a, err := openArchive(ctx, path)
	if err != nil {
		return Pushed{}, err
	}
	defer a.file.Close()
	if o.Digest != "" && o.Digest != a.digest.String() {
		return Pushed{}, fault.Refused("%s has the digest %s, not %s\nIt is another bundle, or was altered. Copy it again.", path, a.digest, o.Digest)
	}
	p := &pusher{PushOptions: o}
	signed, err := a.read(a.contents.Feed)
	if err != nil {
		return Pushed{}, err
	}
	if p.verified, err = verify(a, signed, o.Prefix, o.Keys); err != nil {
		return Pushed{}, err
	}
	missing, err := p.preflight(ctx)
	if err != nil {
		return Pushed{}, err
	}
	pushed := Pushed{Summary: summarize(p.feed, a.contents, a.digest), Feed: p.at.String(), DryRun: o.DryRun}
	p.warnOf(pushed.Summary)
	if o.DryRun {
		return pushed, nil
	}
	if err := p.fill(ctx, missing); err != nil {
		return Pushed{}, err
	}
	if err := p.writeFeed(ctx); err != nil {
		return Pushed{}, err
	}
	pushed.Writes = p.writes.Load()
	return pushed, nil
}

func (p *pusher) warnOf(s Summary) {
	if !p.Now.Before(p.feed.Expires) {
		p.Warn(fmt.Sprintf("the feed expired at %s; clusters refuse it unless they are set to accept that", p.feed.Expires.Format(time.RFC3339)))
	}
	var unchecked []string
	for _, m := range s.Images {
		if m.PinnedBy == PinnedByBundle && !isListed(p.known, m) {
			unchecked = append(unchecked, m.Reference)
		}
	}
	if len(unchecked) > 0 && p.Digest == "" {
		p.Warn("the feed's signature does not cover what these tags stand for: " + strings.Join(slices.Compact(unchecked), ", ") +
			"\nTo check them too, give --digest with the digest that `slipway bundle create` printed.")
	}
}

// readFeed returns no feed if the registry has none.
func (p *pusher) readFeed(ctx context.Context) (airgap.Contents, error) {
	return retry.Value(ctx, p.Retry, func() (airgap.Contents, error) {
		// Unlike a read, this tells a denial from a repository that does not exist yet.
		if _, found, err := p.Registry.Digest(ctx, p.at.Feed()); err != nil || !found {
			return airgap.Contents{}, err
		}
		return airgap.Read(ctx, p.Registry, p.at)
	})
}

// planFeed returns what the registry's feed should be, and whether it is anything else now.
func (p *pusher) planFeed(have airgap.Contents) (want airgap.Contents, differs bool, err error) {
	want = airgap.Contents{Feed: p.signed, List: have.List.Merge(p.list)}
	if have.Feed == nil {
		return want, true, nil
	}
	same, err := p.compareFeed(have.Feed)
	if same {
		want.Feed = have.Feed
	}
	return want, !same || !reflect.DeepEqual(want.List, have.List), err
}

// compareFeed refuses to replace a feed by one that does not follow it.
func (p *pusher) compareFeed(signed []byte) (same bool, err error) {
	have, err := feed.Verify(signed, feed.Trust{Keys: p.Keys, AllowExpired: true})
	if errors.Is(err, feed.ErrUntrusted) { // as it is once the project has changed its key
		have, err = feed.ParseUnverified(signed)
	}
	switch {
	case err != nil:
		return false, fault.Refused("%s: %w\nFind out who wrote it, or use another prefix.", p.at.Feed(), err)
	case have.Project != p.feed.Project:
		return false, fault.Refused("%s is the feed of %q\nUse another prefix.", p.at.Feed(), have.Project)
	case have.Sequence > p.feed.Sequence:
		return false, fault.Refused("%w: the bundle's has sequence %d, and %s has %d\nIf the registry lacks a release, make a bundle with the current feed.",
			feed.ErrStale, p.feed.Sequence, p.at, have.Sequence)
	case have.Sequence == p.feed.Sequence && (!reflect.DeepEqual(have.Channels, p.feed.Channels) || !have.Expires.Equal(p.feed.Expires)):
		return false, fault.Refused("%s has another feed with the same sequence, %d\nTell the project's maintainers.", p.at, have.Sequence)
	}
	return have.Sequence == p.feed.Sequence, p.checkSuccession(have)
}

// checkSuccession keeps out a key that the registry's feed has retired, and another project of the same name.
func (p *pusher) checkSuccession(have *feed.Feed) error {
	if len(have.Keys()) > 0 {
		if _, err := feed.Verify(p.signed, feed.Trust{Keys: have.Keys(), AllowExpired: true}); err == nil {
			return nil
		}
		return fault.Refused("the bundle's feed is not signed by the key of the one at %s, nor by a successor\nTell the project's maintainers.", p.at)
	}
	if len(p.feed.Successions) > len(have.Successions) {
		return nil
	}
	return fault.Refused("%s is signed by a key that was not given\nIf it is another project's, use another prefix. If this project has started anew, delete that tag.", p.at.Feed())
}

// writeFeed reads the feed again, since another push may have ended meanwhile.
func (p *pusher) writeFeed(ctx context.Context) error {
	return p.Retry.Do(ctx, func() error {
		have, err := p.readFeed(ctx)
		if err != nil {
			return err
		}
		want, differs, err := p.planFeed(have)
		if err != nil || !differs {
			return err
		}
		artifact, err := want.Artifact()
		if err != nil {
			return err
		}
		p.Log("writing " + p.at.Feed())
		return p.wrote(p.Registry.PushAs(ctx, p.at.Feed(), artifact))
	})
}

// wrote counts a write that has worked.
func (p *pusher) wrote(err error) error {
	if err == nil {
		p.writes.Add(1)
	}
	return err
}
