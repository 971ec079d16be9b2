package publisher

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/version"
)

func TestWhoTakesAReleaseAndWhatTheyAreTold(t *testing.T) {
	cfg, err := config.Parse(config.FileName, []byte(`project: gull
channels: [{name: stable, tag: "v{semver}"}, {name: edge, tag: "edge-{semver}"}]
charts: {tag: "chart-v{semver}", packages: [{name: gull, path: chart}]}
publishers:
  - {name: plain, check: [a], run: [b]}
  - {name: stable, check: [a], run: [b], channels: [stable], prereleases: true, chartReleases: true}
`), "acme/gull")
	if err != nil {
		t.Fatal(err)
	}
	scheme, _ := cfg.Scheme()
	f, tags := feed.New("gull", "stable"), map[string]version.Tag{}
	for _, name := range []string{"v1.0.1", "v1.1.0", "v1.2.0-rc.1", "v1.3.0", "edge-2.0.0", "chart-v5.0.0"} {
		tagged, err := scheme.Parse(name)
		if err != nil {
			t.Fatal(err)
		}
		if scheme.IsChart(name) {
			tagged = version.Tag{Name: name, Channel: "stable", Version: tags["v1.1.0"].Version.WithChart(tagged.Version), Application: "v1.1.0"}
		}
		tags[name] = tagged
		f.Add(tagged.Channel, feed.Release{ID: feed.ID{Tag: name, Version: tagged.Version}})
	}
	f.Channels["stable"].Find("v1.3.0").Withdrawn = &feed.Withdrawal{Reason: "bad"}
	for name, want := range map[string][]string{
		"v1.1.0":       {"[plain stable]", "IS_HEAD=true", "PRERELEASE=false", "CHART_RELEASE=false", "WITHDRAWN=false"},
		"v1.0.1":       {"[plain stable]", "IS_HEAD=false", "HEAD_TAG=v1.1.0"},
		"v1.2.0-rc.1":  {"[stable]", "IS_HEAD=false", "PRERELEASE=true"},
		"v1.3.0":       {"[plain stable]", "IS_HEAD=false", "HEAD_TAG=v1.1.0", "WITHDRAWN=true", "REASON=bad"},
		"edge-2.0.0":   {"[plain]", "IS_HEAD=true", "CHANNEL=edge"},
		"chart-v5.0.0": {"[stable]", "IS_HEAD=true", "CHART_RELEASE=true", "VERSION=5.0.0 "},
	} {
		tagged := tags[name]
		var takers []string
		for _, p := range cfg.PublishersOf(tagged) {
			takers = append(takers, p.Name)
		}
		seal := &record.Seal{Record: &record.Record{Tag: name, Channel: tagged.Channel, Version: tagged.Version}}
		j := &job{standing: standingOf(f, tagged), in: target.Input{Tag: tagged, Seal: seal}}
		got := fmt.Sprint(takers, j.releaseVariables())
		for _, part := range want {
			if !strings.Contains(got, part) {
				t.Errorf("%s: %q is missing from %s", name, part, got)
			}
		}
	}
}
