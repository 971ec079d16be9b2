package versioncheck

import (
	"fmt"
	"regexp"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/version"
)

var (
	// upstreamPrerelease matches Kubernetes' own, and no distribution's suffix.
	upstreamPrerelease = regexp.MustCompile(`^[v\d.]+(-(?:alpha|beta|rc)\.\d+)`)
	// publishedTag matches what an endpoint may name: v1.34.1, 1.34.1 or stable-1.34.1.
	publishedTag = regexp.MustCompile(`^(?:[A-Za-z][A-Za-z_/-]{0,60})?(\d+\.\d+\.\d+(?:[-+][\w.+-]{1,60})?)$`)
)

// parseVersion returns the upstream version in one that a component reports.
func parseVersion(reported string) (version.Version, bool) {
	v, err := feed.KubernetesVersion(reported)
	if match := upstreamPrerelease.FindStringSubmatch(reported); err == nil && match != nil {
		v, err = version.Parse(v.String() + match[1])
	}
	return v, err == nil
}

func parseTag(tag string) (feed.ID, bool) {
	match := publishedTag.FindStringSubmatch(tag)
	if match == nil {
		return feed.ID{}, false
	}
	v, ok := parseVersion(match[1])
	return feed.ID{Tag: tag, Version: v}, ok
}

func judge(reported string, latest version.Version) v1alpha1.Freshness {
	switch v, ok := parseVersion(reported); {
	case !ok:
		return v1alpha1.FreshnessUnknown
	case v.Compare(latest) < 0:
		return v1alpha1.FreshnessNeedsUpdate
	}
	return v1alpha1.FreshnessUpToDate
}

// Behind reports whether the version that a component reports is known to be below a published one.
func Behind(reported, tag string) bool {
	published, ok := parseTag(tag)
	return ok && judge(reported, published.Version) == v1alpha1.FreshnessNeedsUpdate
}

// skew says how a kubelet breaks the version skew policy, which counts minor
// versions: none ahead of the API server, and three behind, or two before 1.25.
func skew(kubelet, apiServer string) string {
	k, knowKubelet := parseVersion(kubelet)
	a, knowServer := parseVersion(apiServer)
	if !knowKubelet || !knowServer || k.Major() != a.Major() {
		return ""
	}
	allowed := uint64(3)
	if k.Minor() < 25 {
		allowed = 2
	}
	switch {
	case k.Minor() > a.Minor():
		return "newer than the control plane"
	case a.Minor()-k.Minor() > allowed:
		return fmt.Sprintf("%d minor versions behind the control plane, and %d are allowed", a.Minor()-k.Minor(), allowed)
	}
	return ""
}
