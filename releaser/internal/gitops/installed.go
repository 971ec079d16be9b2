package gitops

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/gitops/pin"
)

// exactVersion splits one version into what is written before it, and itself.
var exactVersion = regexp.MustCompile(`^(=?v?)(\d+\.\d+\.\d+(?:[-+_][\w.+-]+)?)$`)

// bare returns a chart's version as Helm compares it, or "" for a range. A registry's tags have _ for +.
func bare(text string) string {
	if parts := exactVersion.FindStringSubmatch(text); parts != nil {
		return strings.ReplaceAll(parts[2], "_", "+")
	}
	return ""
}

// ids returns every release that the channel knows, described or not.
func (pr product) ids() (ids []feed.ID) {
	for _, r := range pr.channel.Releases {
		ids = append(ids, r.ID)
	}
	return append(ids, pr.channel.Older...)
}

// tagOf returns the tag of a release that is named by its tag or its version, or "".
func (pr product) tagOf(name string) string { return pr.lookUp(name).Tag }

func (pr product) lookUp(name string) feed.ID {
	for _, id := range pr.ids() {
		if id.Tag == name || id.Version.String() == strings.TrimPrefix(name, "v") {
			return id
		}
	}
	return feed.ID{}
}

// application returns the release whose images and manifests a release has. That of a chart release is another.
func (pr product) application(id feed.ID) feed.ID {
	if r := pr.channel.Find(id.Tag); r != nil && r.Application != "" {
		return feed.ID{Tag: r.Application, Version: r.Version.Application()}
	}
	return id
}

// installed returns the release that all pins are at. If they fit several, the files of those are the same, and the highest good one counts.
func (pr product) installed(pins []pin.Pin, from string) (feed.ID, error) {
	given := pr.lookUp(from)
	if from != "" && given.Tag == "" {
		return given, fault.Invalid("--from names %s, which the channel does not have\nCheck the tag, and --channel.", from)
	}
	common := pr.ids()
	var problems []error
	var places []string
	for _, p := range pins {
		fitting, err := pr.releasesAt(p, given)
		problems = append(problems, err)
		common = slices.DeleteFunc(common, func(id feed.ID) bool { return !slices.Contains(fitting, id) })
		if len(fitting) > 0 {
			places = append(places, fmt.Sprintf("%s is at %s", p, fitting[0].Tag))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return feed.ID{}, err
	}
	if len(common) == 0 {
		return feed.ID{}, fault.Refused("the files are at different releases of %s\n  %s\nBring one cluster's files to one release. Follow each cluster apart, with its own --name.",
			pr.name, strings.Join(places, "\n  "))
	}
	good := slices.IndexFunc(common, func(id feed.ID) bool { return cmp.Or(pr.channel.Find(id.Tag), &feed.Release{}).Withdrawn == nil })
	return common[max(good, 0)], nil
}

// releasesAt returns the releases that a pin's version and digest fit.
func (pr product) releasesAt(p pin.Pin, given feed.ID) ([]feed.ID, error) {
	byVersion := slices.DeleteFunc(pr.ids(), func(id feed.ID) bool { return !pr.hasVersion(p, id) })
	byDigest := slices.DeleteFunc(pr.ids(), func(id feed.ID) bool { return !slices.Contains(pr.digests(p, id), p.Digest.Text) })
	if len(byVersion) == 0 && !isExact(p) && p.Digest.Text == "" {
		return nil, pr.notExact(p)
	}
	if len(byVersion) > 0 && p.Digest.Text != "" {
		both := slices.DeleteFunc(slices.Clone(byVersion), func(id feed.ID) bool { return pr.channel.Find(id.Tag) != nil && !slices.Contains(byDigest, id) })
		if len(both) == 0 {
			return nil, fault.Refused("%s has a digest that the feed does not give for %s\nFind out which of the two is meant, and correct the other.", p, p.Version())
		}
		return both, nil
	}
	switch {
	case len(byVersion) > 0:
		return byVersion, nil
	case len(byDigest) > 0 && !isExact(p):
		return byDigest, nil
	case given.Tag != "":
		return []feed.ID{given}, nil
	}
	return nil, fault.Invalid("%s is at %s, which is in no release that the channel describes\nCheck --channel. If it is from before the feed, name its release with --from TAG.",
		p, cmp.Or(p.Version(), p.Digest.Text))
}

var numbered = regexp.MustCompile(`^[\w%/+.-]*\d+\.\d+[\w%+.-]*$`)

func isExact(p pin.Pin) bool {
	if p.Kind == pin.Chart {
		return bare(p.Version()) != ""
	}
	return numbered.MatchString(p.Version())
}

func (pr product) notExact(p pin.Pin) error {
	switch text := p.Version(); {
	case text == "":
		return fault.Invalid("%s names no version, so it takes whatever is newest\n%s", p, pr.pinAdvice(p, "*"))
	case strings.Contains(text, "$") || strings.Contains(text, "{{"):
		return fault.Invalid("%s takes its version from the variable %s\nWrite the version that runs now in its place.", p, text)
	}
	return fault.Invalid("%s has %q, which is not one version\n%s", p, p.Version(), pr.pinAdvice(p, p.Version()))
}

// pinAdvice says how to get from a range, which the cluster resolves without the feed, to one version.
func (pr product) pinAdvice(p pin.Pin, versions string) string {
	const advice = "Write the version that runs now"
	constraint, err := semver.NewConstraint(versions)
	if p.Kind != pin.Chart || err != nil {
		return advice + "."
	}
	newest, bound := "", ""
	for _, r := range pr.channel.Releases {
		c := cmp.Or(pr.chart(p, &r), &feed.Package{})
		if v, err := semver.NewVersion(c.Version); err != nil || !constraint.Check(v) {
			continue
		}
		newest = " The newest that fits is " + c.Version + "."
		if bound = fmt.Sprintf(" Then give --range '%s'.", versions); bare(c.Version) != r.Version.String() {
			bound = " Then give --range, which goes by the release's version: that chart is in " + r.Tag + "."
		}
		break
	}
	if versions == "*" {
		bound = ""
	}
	return advice + ", which `flux get helmreleases -A` or `argocd app get` shows." + newest + bound
}

func (pr product) hasVersion(p pin.Pin, id feed.ID) bool {
	switch text := p.Version(); {
	case text == "":
		return false
	case p.Kind == pin.Image:
		return slices.Contains(imageTags(pr.application(id)), text)
	case p.Kind == pin.Source:
		tag, _ := url.PathUnescape(text)
		return tag == pr.application(id).Tag
	}
	if r := pr.channel.Find(id.Tag); r != nil {
		c := pr.chart(p, r)
		return c != nil && bare(c.Version) != "" && bare(c.Version) == bare(p.Version())
	}
	// The feed has no charts for an older release. Its version is the chart's only if that is the project's habit.
	for _, r := range slices.Backward(pr.channel.Releases) {
		if c := pr.chart(p, &r); c != nil {
			return bare(c.Version) == r.Version.String() && bare(p.Version()) == id.Version.String()
		}
	}
	return false
}

// imageTags returns the ways in which an image's tag can spell a release.
func imageTags(id feed.ID) []string {
	plain := strings.NewReplacer("+", "_")
	return []string{plain.Replace(id.Tag), plain.Replace(id.Version.String()), "v" + plain.Replace(id.Version.String())}
}

// digests returns those that a pin may have at a release. That of its own repository is first.
func (pr product) digests(p pin.Pin, id feed.ID) (digests []string) {
	r := pr.channel.Find(id.Tag)
	if r == nil {
		return nil
	}
	if p.Kind == pin.Image {
		if image := pr.imageOf(p, r); image != nil {
			digests = append(digests, image.Digest)
		}
		return digests
	}
	for _, location := range cmp.Or(pr.chart(p, r), &feed.Package{}).Locations {
		switch _, digest, _ := strings.Cut(location, "@"); {
		case !strings.HasPrefix(location, ociScheme) || digest == "":
		case pr.serves(p.Repository, location):
			digests = slices.Insert(digests, 0, digest)
		default:
			digests = append(digests, digest)
		}
	}
	return digests
}

// imageOf also looks in the application's release of a chart release.
func (pr product) imageOf(p pin.Pin, r *feed.Release) *feed.Image {
	return cmp.Or(pr.image(p, r), pr.image(p, cmp.Or(pr.channel.Find(r.Application), r)))
}
