package feed_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/Masterminds/semver/v3"
	"pgregory.net/rapid"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/version"
)

// channelOf reads releases such as "1.2.0 required withdrawn by=1.2.1", separated by semicolons.
func channelOf(text string) *feed.Channel {
	f := feed.New("tern", "stable")
	for line := range strings.SplitSeq(text, ";") {
		words := strings.Fields(line)
		r := feed.Release{ID: id(words[0])}
		for _, word := range words[1:] {
			switch key, value, _ := strings.Cut(word, "="); key {
			case "required":
				r.Required = true
			case "withdrawn":
				r.Withdrawn = &feed.Withdrawal{Reason: "loses data"}
			case "by":
				r.Withdrawn.Replacement = "v" + value
			case "back":
				r.Withdrawn.RollbackTo = "v" + value
			case "from":
				r.UpgradeFrom = value
			case "kube":
				r.Kubernetes = value
			case "viz":
				r.Packages = []feed.Package{{Name: "viz", Optional: true, Kubernetes: value}}
			}
		}
		if slices.Contains(words, "older") {
			f.AddOlder("stable", r.ID)
		} else {
			f.Add("stable", r)
		}
	}
	return f.Channels["stable"]
}

func versions(path []feed.Release) string {
	var list []string
	for _, r := range path {
		list = append(list, r.Version.String())
	}
	return strings.Join(list, " ")
}

func TestPath(t *testing.T) {
	for name, test := range map[string]struct {
		releases, from, to, packages string
		want                         string // the path, or part of the error
		err                          error
	}{
		"fresh install":             {releases: "1.0.0 required; 1.1.0 from=>=1.0.0; 1.2.0-rc1", want: "1.1.0"},
		"up to date":                {releases: "1.0.0 kube=<1.20.0", from: "1.0.0"},
		"by tag":                    {releases: "1.1.0; 1.2.0-rc1", from: "1.0.0", to: "v1.2.0-rc1", want: "1.2.0-rc1"},
		"by version":                {releases: "1.1.0; 1.2.0", from: "1.0.0", to: "1.1.0", want: "1.1.0"},
		"required, then withdrawn":  {releases: "1.0.0; 1.1.0 required; 1.2.0 withdrawn; 1.3.0", from: "1.0.0", want: "1.1.0 1.3.0"},
		"older than the feed":       {releases: "0.9.0 older; 1.1.0 required; 1.2.0 required; 1.3.0", from: "0.3.0", want: "1.1.0 1.2.0 1.3.0"},
		"required already passed":   {releases: "1.1.0 required; 1.2.0; 1.3.0 required", from: "1.1.0", to: "1.2.0", want: "1.2.0"},
		"replacement":               {releases: "1.1.0 required withdrawn by=1.1.1; 1.1.1 withdrawn by=1.1.2; 1.1.2; 1.1.3; 1.2.0", from: "1.0.0", want: "1.1.2 1.2.0"},
		"on the replaced release":   {releases: "1.1.0 required withdrawn by=1.1.1; 1.1.1; 1.2.0", from: "1.1.0", want: "1.1.1 1.2.0"},
		"replacement is the target": {releases: "1.1.0 required withdrawn by=1.2.0; 1.2.0", from: "1.0.0", want: "1.2.0"},
		"replacement is higher":     {releases: "1.1.0 required withdrawn by=1.3.0; 1.2.0; 1.3.0", from: "1.0.0", to: "1.2.0", err: feed.ErrNoPath, want: "v1.3.0 is required in place of v1.1.0"},
		"no replacement":            {releases: "1.1.0 required withdrawn; 1.2.0", from: "1.0.0", err: feed.ErrNoPath, want: "no replacement"},
		"replacements in a circle":  {releases: "1.1.0 required withdrawn by=1.1.1; 1.1.1 withdrawn by=1.1.0; 1.2.0", from: "1.0.0", err: feed.ErrNoPath},

		"newest good patch":    {releases: "1.1.0; 1.1.1; 1.1.2 withdrawn; 1.1.3-rc1; 1.2.0 from=>=1.1.0", from: "1.0.0", want: "1.1.1 1.2.0"},
		"minor by minor":       {releases: "1.1.0; 1.1.4; 1.2.0 from=~1.1; 1.2.2 from=>=1.1; 1.3.0 from=>=1.2", from: "1.0.7", want: "1.1.4 1.2.2 1.3.0"},
		"no needless step":     {releases: "1.1.3; 1.2.5 from=>=1.1; 1.3.0 from=>=1.1", from: "1.0.0", want: "1.1.3 1.3.0"},
		"patches before steps": {releases: "1.1.3; 1.2.0; 1.2.5 from=>=1.1; 1.3.0 from=>=1.2", from: "1.0.0", want: "1.1.3 1.2.5 1.3.0"},
		"older patch if need":  {releases: "1.2.0; 1.2.4 from=>=1.2; 1.3.0 from=>=1.2.4", from: "1.0.0", want: "1.2.0 1.2.4 1.3.0"},
		"from a pre-release":   {releases: "1.2.0 from=>=1.1.0", from: "1.2.0-rc1", want: "1.2.0"},
		"nothing leads there":  {releases: "1.1.0 older; 1.2.0 from=>=1.1", from: "1.0.0", err: feed.ErrNoPath, want: `v1.2.0 upgrades only from ">=1.1"`},
		"unreadable range":     {releases: "1.2.0 from=soon", from: "1.0.0", err: feed.ErrMalformed},

		"head is ten minors below": {releases: "1.23.4", from: "1.33.0", err: feed.ErrDowngrade, want: "1.33.0 is installed, and v1.23.4 is lower"},
		"named downgrade":          {releases: "1.0.0 older; 1.1.0", from: "1.1.0", to: "v1.0.0", err: feed.ErrDowngrade},
		"off a withdrawn release":  {releases: "1.0.0; 1.1.0 withdrawn back=1.0.0; 1.1.1", from: "1.1.0", want: "1.1.1"},
		"back where the feed says": {releases: "1.0.0; 1.0.1; 1.1.0 withdrawn back=1.0.0", from: "1.1.0", want: "1.0.0 1.0.1"},
		"not further back":         {releases: "1.0.0; 1.0.1; 1.1.0 withdrawn back=1.0.1", from: "1.1.0", to: "1.0.0", err: feed.ErrDowngrade},
		"not back unless told":     {releases: "1.0.0; 1.1.0 withdrawn", from: "1.1.0", err: feed.ErrDowngrade},
		"withdrawn target":         {releases: "1.0.0; 1.1.0 withdrawn", to: "1.1.0", err: feed.ErrWithdrawn, want: "loses data"},
		"unknown target":           {releases: "1.0.0", to: "v1.0.1", err: feed.ErrNoRelease},
		"head from before":         {releases: "1.0.0; 2.0.0 older", from: "1.0.0", err: feed.ErrNoRelease, want: "by name only"},
		"no head":                  {releases: "1.0.0-rc1", err: feed.ErrNoRelease},

		"target needs a newer cluster":   {releases: "1.1.0 kube=>=1.31.0", err: feed.ErrKubernetes, want: `v1.1.0 needs ">=1.31.0"`},
		"required needs an older one":    {releases: "1.1.0 required kube=<1.30.0-0; 1.2.0", from: "1.0.0", err: feed.ErrKubernetes, want: "no upgrade may skip it"},
		"around a patch that cannot run": {releases: "1.1.0; 1.1.1 kube=<1.30.0; 1.2.0 from=>=1.1", from: "1.0.0", want: "1.1.0 1.2.0"},
		"add-on that is not wanted":      {releases: "1.1.0 viz=>=1.31.0", want: "1.1.0"},
		"add-on that is":                 {releases: "1.1.0 viz=>=1.31.0", packages: "viz", err: feed.ErrKubernetes, want: "viz of v1.1.0"},
	} {
		t.Run(name, func(t *testing.T) {
			move := feed.Move{To: test.to, Kubernetes: "v1.30.2", Packages: strings.Fields(test.packages)}
			if test.from != "" {
				move.From = new(version.MustParse(test.from))
			}
			path, err := channelOf(test.releases).Path(move)
			if !errors.Is(err, test.err) || err == nil && versions(path) != test.want || err != nil && !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %q, %v; want %q, %v", versions(path), err, test.want, test.err)
			}
		})
	}
	if _, err := (*feed.Channel)(nil).Path(feed.Move{To: "v1.0.0"}); !errors.Is(err, feed.ErrNoRelease) {
		t.Errorf("a channel that does not exist gives %v", err)
	}
}

func TestDistributionsAreTheirUpstreamVersion(t *testing.T) {
	for _, reported := range []string{"v1.30.0", "v1.30.0-gke.1245000", "v1.30.0-eks-e386d34", "v1.30.0+k3s1", "v1.30.0+rke2r1", "v1.30.0+6216ea1", "v1.30.0-rc.1+k3s1", "1.30+"} {
		for kube, fits := range map[string]bool{
			">=1.30.0": true, ">=1.30.0-0": true, "~1.30": true, "1.30.x": true, "<=1.30.0": true, "<1.31.0-0": true, "<1.20||>1.29": true,
			"<1.30.0": false, "<1.30.0-0": false, ">=1.30.1-0": false, ">1.30.0": false,
		} {
			_, err := channelOf("1.0.0 kube=" + kube).Path(feed.Move{Kubernetes: reported})
			if (err == nil) != fits {
				t.Errorf("%s in %s: %v", reported, kube, err)
			}
		}
	}
	for _, reported := range []string{"", "latest", "v1", "v1.30.0.1", "<html>", "v1.99999999999999999999.0"} {
		if v, err := feed.KubernetesVersion(reported); err == nil {
			t.Errorf("%q is read as %s", reported, v)
		}
	}
}

func anyVersion(t *rapid.T) string {
	return fmt.Sprintf("1.%d.%d", rapid.IntRange(0, 4).Draw(t, "minor"), rapid.IntRange(0, 2).Draw(t, "patch"))
}

func anyChannel(t *rapid.T) *feed.Channel {
	return channelOf(strings.Join(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string {
		line := anyVersion(t)
		for _, mark := range []string{"required", "withdrawn by=" + anyVersion(t), "kube=<1.30.0", "from=>=" + anyVersion(t), "from=>=" + anyVersion(t)} {
			if rapid.IntRange(0, 4).Draw(t, "mark") == 2 {
				line += " " + mark
			}
		}
		return line
	}), 1, 10).Draw(t, "releases"), ";"))
}

// allowed is the rule for a path, written without any search.
func allowed(c *feed.Channel, from version.Version, path []feed.Release) bool {
	at := from
	for _, r := range path {
		if r.Version.Compare(at) <= 0 || r.Withdrawn != nil || r.Kubernetes != "" ||
			r.UpgradeFrom != "" && !must(semver.NewConstraint(r.UpgradeFrom)).Check(semver.MustParse(at.String())) {
			return false
		}
		at = r.Version
	}
	crossed := func(r *feed.Release) bool { return r.Version.Compare(from) > 0 && r.Version.Compare(at) <= 0 }
	for _, r := range c.Releases {
		stop := &r
		for tries := 0; stop != nil && stop.Withdrawn != nil; tries++ {
			if stop = c.Find(stop.Withdrawn.Replacement); tries > len(c.Releases) {
				stop = nil
			}
		}
		switch {
		case !r.Required:
		case crossed(&r) && (stop == nil || stop.Version.Compare(at) > 0):
			return false
		case stop != nil && crossed(stop) && !slices.ContainsFunc(path, func(p feed.Release) bool { return p.Tag == stop.Tag }):
			return false
		}
	}
	return true
}

func TestAPathIsFoundExactlyWhenOneExists(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, from := anyChannel(t), version.MustParse(anyVersion(t))
		target := rapid.IntRange(0, len(c.Releases)-1).Draw(t, "target")
		if c.Releases[target].Version == from {
			return
		}
		move := feed.Move{From: &from, To: c.Releases[target].Tag, Kubernetes: "v1.30.2-eks-e386d34"}
		path, err := c.Path(move)
		if err == nil {
			if path[len(path)-1].Tag != move.To || !allowed(c, from, path) {
				t.Fatalf("the path %s breaks a rule", versions(path))
			}
			move.From = &path[0].Version
			if rest, err := c.Path(move); err != nil || versions(rest) != versions(path[1:]) {
				t.Fatalf("after the first step of %s come %s, %v", versions(path), versions(rest), err)
			}
			return
		}
		lower := c.Releases[target+1:]
		for subset := range 1 << len(lower) {
			var tried []feed.Release
			for i, r := range slices.Backward(lower) {
				if subset>>i&1 == 1 {
					tried = append(tried, r)
				}
			}
			if tried = append(tried, c.Releases[target]); allowed(c, from, tried) {
				t.Fatalf("%v, but %s would do", err, versions(tried))
			}
		}
	})
}
