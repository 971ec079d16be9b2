package versioncheck

import (
	"fmt"
	"strings"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/httpx"
)

// A Finding is one thing that an administrator should act on.
type Finding struct {
	// Key changes when there is a new version to tell of, and not as nodes come and go.
	Key  string
	Text string
}

// Findings lists what needs an update, the control plane first.
func Findings(r v1alpha1.VersionResult) []Finding {
	var found []Finding
	add := func(key, format string, args ...any) {
		found = append(found, Finding{key, httpx.Excerpt(fmt.Sprintf(format, args...))})
	}
	running := r.ControlPlane.Version
	outdated, skewed := CountNodes(r)
	switch {
	case r.ControlPlane.Status == v1alpha1.FreshnessNeedsUpdate:
		add("kubernetes "+r.Latest, "Kubernetes %s is available (the control plane runs %s)", r.Latest, running)
	case outdated > 0:
		add("kubernetes "+r.Latest, "%s behind Kubernetes %s", nodesAre(outdated), r.Latest)
	}
	if r.LatestPatch != r.Latest && Behind(running, r.LatestPatch) {
		add("kubernetes "+r.LatestPatch, "the patch %s is available", r.LatestPatch)
	}
	if skewed > 0 {
		add("skew "+running, "%s outside the skew policy", nodesAre(skewed))
	}
	for _, p := range r.Products {
		key := p.Namespace + "/" + p.Name
		if p.Withdrawn != "" {
			add(key+" withdrawn "+p.Tag, "%s %s is withdrawn", p.Name, p.Tag)
		}
		switch {
		case p.Available != "" && p.Security:
			add(key+" "+p.Available, "%s %s is available, with a security fix", p.Name, p.Available)
		case p.Available != "":
			add(key+" "+p.Available, "%s %s is available", p.Name, p.Available)
		}
	}
	return found
}

// Sentence joins findings into one line of bounded length.
func Sentence(findings []Finding) string {
	const most = 5
	var parts []string
	for _, f := range findings[:min(len(findings), most)] {
		parts = append(parts, f.Text)
	}
	if len(findings) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(findings)-most))
	}
	return strings.Join(parts, "; ")
}

// CountNodes returns how many nodes need an update, and how many are outside the skew policy.
func CountNodes(r v1alpha1.VersionResult) (outdated, skewed int32) {
	for _, k := range r.Kubelets {
		if k.Status == v1alpha1.FreshnessNeedsUpdate {
			outdated += k.Nodes
		}
		if k.Skew != "" {
			skewed += k.Nodes
		}
	}
	return outdated, skewed
}

func nodesAre(n int32) string {
	if n == 1 {
		return "1 node is"
	}
	return fmt.Sprintf("%d nodes are", n)
}
