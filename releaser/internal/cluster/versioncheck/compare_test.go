package versioncheck

import (
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/version"
)

func TestJudgeReadsDistributionsVersions(t *testing.T) {
	for want, all := range map[v1alpha1.Freshness][]string{
		v1alpha1.FreshnessUpToDate: {
			"v1.34.1", "v1.34.1-gke.2392000", "v1.34.1-eks-3025e55", "v1.34.1+k3s1", "v1.34.1-rc1+k3s1", "v1.34.1+rke2r1", "v1.34.1+f67aeb3",
			"v1.34.10", "v1.35.0-alpha.1", "v1.100.0", "v2.0.0",
		},
		v1alpha1.FreshnessNeedsUpdate: {
			"v1.34.0", "v1.33.5-gke.2392000", "v1.34.0-eks-3025e55", "v1.9.99+k3s1", "v1.19.7+rke2r1", "v1.27.6+f67aeb3", "v1.34.1-rc.0+894a78b",
		},
		v1alpha1.FreshnessUnknown: {"", "unknown", "v1"},
	} {
		for _, reported := range all {
			if got := judge(reported, version.MustParse("1.34.1")); got != want {
				t.Errorf("%q against v1.34.1 is %q, want %q", reported, got, want)
			}
		}
	}
}

func TestSkewPolicy(t *testing.T) {
	for _, c := range [][3]string{
		{"v1.34.9", "v1.34.1-gke.1", ""},
		{"v1.31.0", "v1.34.1", ""},
		{"v1.30.14-eks-1", "v1.34.1", "4 minor versions behind the control plane, and 3 are allowed"},
		{"v1.35.0", "v1.34.1", "newer than the control plane"},
		{"v1.25.0", "v1.28.0", ""},
		{"v1.24.0", "v1.26.0", ""},
		{"v1.24.0", "v1.27.0", "3 minor versions behind the control plane, and 2 are allowed"},
		{"", "v1.34.1", ""},
	} {
		if got := skew(c[0], c[1]); got != c[2] {
			t.Errorf("kubelet %s under %s: got %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestFindingsKeepTheirKeysAsNodesChange(t *testing.T) {
	result := func(nodes int32) []Finding {
		return Findings(v1alpha1.VersionResult{
			Latest: "v1.34.1", ControlPlane: v1alpha1.ControlPlaneVersion{Version: "v1.34.1", Status: v1alpha1.FreshnessUpToDate},
			Kubelets: []v1alpha1.KubeletVersion{{Version: "v1.33.0", Nodes: nodes, Status: v1alpha1.FreshnessNeedsUpdate}},
			Products: []v1alpha1.ProductVersion{{Name: "tern", Available: "v2\x1b[2J\n"}},
		})
	}
	one, many := result(1), result(7)
	if one[0].Key != many[0].Key || many[0].Text != "7 nodes are behind Kubernetes v1.34.1" || strings.ContainsAny(Sentence(one), "\x1b\n") {
		t.Errorf("got %q and %q", one, many)
	}
}
