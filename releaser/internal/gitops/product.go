package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/gitops/pin"
)

const ociScheme = airgap.Scheme

// A product is a project's channel. It says which pins are the project's.
type product struct {
	name    string
	channel *feed.Channel
	feedURL string
	copies  []string
}

// findPins returns the project's pins, and describes those that only look like them.
func (pr product) findPins(ctx context.Context, files tree, paths []string) (own []pin.Pin, ignored []string, err error) {
	parsed, err := load(ctx, files, paths)
	if err != nil {
		return nil, nil, err
	}
	var others []pin.Pin
	var patched []string
	var problems []error
	for _, p := range pin.Find(parsed) {
		switch isOwn := pr.owns(p); {
		case isOwn && p.PatchedAt != "":
			others = append(others, p)
			patched = append(patched, fmt.Sprintf("%s has a version that the patch at %s replaces", p, p.PatchedAt))
		case isOwn && p.Encrypted:
			problems = append(problems, fault.Invalid("%s is encrypted with SOPS, which would refuse it after an edit\nMove its secrets to a Secret.", p))
		case isOwn && p.OverriddenAt != "":
			problems = append(problems, fault.Invalid("%s gets its version from the patch at %s\nWrite that as a strategic merge patch, in a file of its own, under the object's name.", p, p.OverriddenAt))
		case isOwn:
			own = append(own, p)
		case !pr.hasNamesake(p):
			others = append(others, p)
		case p.Unresolved != "":
			problems = append(problems, fault.Invalid("%s may install %s, but %s", p, pr.name, p.Unresolved))
		default:
			others = append(others, p)
			ignored = append(ignored, fmt.Sprintf("%s takes %s from %s, which the feed does not name", p, p.Name, source.Display(cmp.Or(p.Repository, "its own folder"))))
		}
	}
	if err := errors.Join(append(problems, checkShared(own, others))...); err != nil || len(own) > 0 {
		return own, append(ignored, patched...), err
	}
	if len(ignored) > 0 {
		return nil, nil, fault.Invalid("%s\nIf that is a copy of the project's repository, say so with --repository.", strings.Join(ignored, "; "))
	}
	return nil, nil, fault.Invalid("nothing in %s installs %s\nName its HelmRelease with the source that it refers to, or its Application, Chart.yaml or kustomization. With an overlay, name its base too.",
		strings.Join(paths, ", "), pr.name)
}

// checkShared refuses a version that another project's pin has too, by an alias.
func checkShared(own, others []pin.Pin) error {
	for _, p := range own {
		for _, other := range others {
			if len(p.Versions) > 0 && slices.ContainsFunc(other.Versions, p.Versions[0].Is) {
				return fault.Refused("%s shares its version with %s, which is not the project's\nGive each a version of its own.", p, other.Object)
			}
		}
	}
	return nil
}

func (pr product) owns(p pin.Pin) bool {
	return p.Repository != "" && slices.ContainsFunc(pr.channel.Releases, func(r feed.Release) bool {
		switch p.Kind {
		case pin.Chart:
			return pr.chart(p, &r) != nil
		case pin.Image:
			return pr.image(p, &r) != nil
		}
		page, _, _ := strings.Cut(r.Notes, "/releases/tag/")
		return canonical(page) == canonical(p.Repository)
	})
}

func (pr product) hasNamesake(p pin.Pin) bool {
	return slices.ContainsFunc(pr.channel.Releases, func(r feed.Release) bool {
		if p.Kind == pin.Image {
			return pr.image(pin.Pin{Repository: p.Name}, &r) != nil
		}
		return slices.ContainsFunc(r.Charts(), func(c feed.Package) bool { return c.Chart == p.Name })
	})
}

// chart returns the chart of a release that the pin's repository has, or nil.
func (pr product) chart(p pin.Pin, r *feed.Release) *feed.Package {
	for _, c := range r.Charts() {
		if c.Chart != p.Name {
			continue
		}
		served := slices.ContainsFunc(c.Locations, func(at string) bool { return pr.serves(p.Repository, at) })
		if !c.Unlisted && (served || pr.isCopy(p.Repository)) || pr.isBundled(p.Repository, airgap.Location.Chart, c.Chart) {
			return &c
		}
	}
	return nil
}

// serves reports whether a chart's location is in a repository.
func (pr product) serves(repository, location string) bool {
	if strings.HasPrefix(location, ociScheme) {
		name, _, _ := strings.Cut(location, "@")
		return strings.HasPrefix(repository, ociScheme) && canonical(name) == canonical(repository)
	}
	base, err := url.Parse(pr.feedURL)
	if err == nil {
		base, err = base.Parse(location)
	}
	return err == nil && !strings.HasPrefix(repository, ociScheme) && path.Dir(canonical(base.String())) == canonical(repository)
}

// image returns the image of a release that the pin names, or nil.
func (pr product) image(p pin.Pin, r *feed.Release) *feed.Image {
	for i, image := range r.Images {
		if slices.ContainsFunc(image.Locations, func(at string) bool {
			return canonical(at) == canonical(p.Repository) || pr.isBundled(p.Repository, airgap.Location.Image, at) ||
				pr.isCopy(p.Repository) && path.Base(at) == path.Base(p.Repository)
		}) {
			return &r.Images[i]
		}
	}
	return nil
}

func (pr product) isCopy(repository string) bool { return pr.copyOf(repository) != "" }

// copyOf returns the one of the copies that a repository is in, or "".
func (pr product) copyOf(repository string) string {
	for _, prefix := range pr.copies {
		if strings.HasPrefix(canonical(repository)+"/", canonical(prefix)+"/") {
			return prefix
		}
	}
	return ""
}

// isBundled reports whether a repository is where a bundle has put a chart or an image, beside a feed in a registry.
func (pr product) isBundled(repository string, place func(airgap.Location, string) string, name string) bool {
	at, err := airgap.ParseLocation(canonical(pr.feedURL))
	return err == nil && strings.HasPrefix(pr.feedURL, ociScheme) && canonical(place(at, name)) == canonical(repository)
}

// canonical returns HOST/PATH, alike for the spellings of one address.
func canonical(address string) string {
	if !strings.Contains(address, "://") {
		if host, _, nested := strings.Cut(address, "/"); !nested || !strings.ContainsAny(host, ".:") && host != "localhost" {
			address = "docker.io/" + address
		}
		address = ociScheme + address
	}
	u, err := url.Parse(strings.ToLower(address))
	if err != nil {
		return address
	}
	host := strings.TrimSuffix(u.Host, ":443")
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		host = "docker.io"
	}
	return host + strings.TrimRight(u.Path, "/")
}

// packages returns the names of the packages that the pins install.
func (pr product) packages(pins []pin.Pin) (names []string) {
	for _, r := range pr.channel.Releases {
		for _, c := range r.Packages {
			if !slices.Contains(names, c.Name) && slices.ContainsFunc(pins, func(p pin.Pin) bool { return p.Kind == pin.Chart && p.Name == c.Chart }) {
				names = append(names, c.Name)
			}
		}
	}
	return names
}
