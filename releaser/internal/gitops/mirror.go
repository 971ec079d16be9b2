package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/policy"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/gitops/pin"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
)

// choose asks the policy until it names a release that the cluster can pull, or none.
func (p *plan) choose(ctx context.Context, in policy.Input) (policy.Decision, error) {
	in.Unmirrored = map[string]string{}
	copies := mirrors{source: p.Source, indexes: map[string]*chart.Index{}}
	for {
		decision, err := policy.Decide(in)
		if err != nil || decision.Next == nil || p.SkipCopyCheck {
			return decision, err
		}
		missing, err := copies.missing(ctx, move{product: p.product, from: p.installed, to: decision.Next}, p.pins)
		if err != nil || missing == "" {
			return decision, err
		}
		in.Unmirrored[decision.Next.Tag] = missing
	}
}

// mirrors asks the repositories that the files name, and the feed does not.
type mirrors struct {
	source  *source.Client
	indexes map[string]*chart.Index
}

// missing names the first chart or image of a move that its mirror does not have, or returns "".
func (ms mirrors) missing(ctx context.Context, m move, pins []pin.Pin) (string, error) {
	for _, p := range pins {
		edits, _ := m.edits(p) // the move itself reports a pin that cannot move
		if !slices.ContainsFunc(edits, func(e pin.Edit) bool { return e.New != e.Text }) || !m.isMirrored(p) {
			continue
		}
		// The digest selects, if there is one. Its edit is the last.
		wanted := edits[len(edits)-1].New
		if p.Kind == pin.Chart && p.Digest.Text == "" {
			wanted = m.chart(p, m.to).Version
		}
		what := fmt.Sprintf("%s to get %s %s", source.Display(p.Repository), p.Name, wanted)
		switch found, err := ms.has(ctx, m, p, wanted); {
		case errors.Is(err, source.ErrDigest):
			return "", fault.Refused("%s has %s %s, but %w\nCopy the project's chart there again.", source.Display(p.Repository), p.Name, wanted, err)
		case err != nil:
			return "", fmt.Errorf("looking for %s in %s: %w\nLog in with `docker login`, or in the URL of --repository. If only the cluster can reach it, add --skip-repository-check.",
				m.to.Tag, source.Display(p.Repository), err)
		case !found:
			return what, nil
		}
	}
	return "", nil
}

func (m move) isMirrored(p pin.Pin) bool {
	switch p.Kind {
	case pin.Chart:
		return !slices.ContainsFunc(m.chart(p, m.to).Locations, func(at string) bool { return m.serves(p.Repository, at) })
	case pin.Image:
		return !slices.ContainsFunc(m.imageOf(p, m.to).Locations, func(at string) bool { return canonical(at) == canonical(p.Repository) })
	}
	return false
}

// has looks a version or a digest up. Its error matches [source.ErrDigest] if a chart is there with other content.
// An image's content is not compared, since `docker pull` and `docker push` change its digest.
func (ms mirrors) has(ctx context.Context, m move, p pin.Pin, wanted string) (bool, error) {
	login := cmp.Or(m.copyOf(p.Repository), m.feedURL)
	if p.Kind == pin.Chart && !strings.HasPrefix(p.Repository, ociScheme) {
		return ms.lists(ctx, p.Repository, login, m.chart(p, m.to))
	}
	reference := ":" + strings.ReplaceAll(wanted, "+", "_")
	if p.Digest.Text != "" {
		reference = "@" + wanted
	}
	var layer string
	if p.Kind == pin.Chart {
		layer = m.chart(p, m.to).Digest
	}
	repository, _ := source.SplitLogin(p.Repository)
	return ms.source.InRegistry(ctx, strings.TrimPrefix(repository, ociScheme)+reference, login, layer)
}

func (ms mirrors) lists(ctx context.Context, repository, login string, c *feed.Package) (bool, error) {
	if ms.indexes[repository] == nil {
		data, err := ms.source.HelmIndex(ctx, repository, login, chart.MaxIndexSize)
		if err != nil {
			return false, err
		}
		if ms.indexes[repository], err = chart.ParseIndex("its index.yaml", data); err != nil {
			return false, err
		}
	}
	entry, found := ms.indexes[repository].Lookup(c.Chart, c.Version)
	if found && entry.Digest != "" && "sha256:"+entry.Digest != c.Digest {
		return false, source.ErrDigest
	}
	return found, nil
}
