package versioncheck

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/version"
)

// A Node is one kubelet's version.
type Node struct {
	Name string `json:"name"`
	// IP is the internal address, else the external one.
	IP      string             `json:"ip,omitempty"`
	Version string             `json:"version"`
	Status  v1alpha1.Freshness `json:"status"`
	// Skew says how the version breaks the skew policy, if it does.
	Skew             string `json:"skew,omitempty"`
	OSImage          string `json:"osImage,omitempty"`
	ContainerRuntime string `json:"containerRuntime,omitempty"`
}

// checkNodes keeps a few fields of each node, so that only some pages are in memory at once.
func (c *Cluster) checkNodes(ctx context.Context, r *Report, latest version.Version, pageSize int64) error {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return c.client.CoreV1().Nodes().List(ctx, o)
	})
	pages.PageSize, pages.PageBufferSize = pageSize, 1
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		node := item.(*corev1.Node)
		info := node.Status.NodeInfo
		kubelet := httpx.Excerpt(info.KubeletVersion)
		r.Nodes = append(r.Nodes, Node{
			Name: node.Name, IP: cmp.Or(address(node, corev1.NodeInternalIP), address(node, corev1.NodeExternalIP)),
			Version: kubelet, Status: judge(kubelet, latest), Skew: skew(kubelet, r.ControlPlane.Version),
			OSImage: httpx.Excerpt(info.OSImage), ContainerRuntime: httpx.Excerpt(info.ContainerRuntimeVersion),
		})
		return nil
	})
	switch {
	case apierrors.IsForbidden(err):
		r.warnf("nodes are left out: this account may not list them")
	case err != nil:
		return fmt.Errorf("listing the nodes: %w\nCheck that `kubectl get nodes` works.", err)
	}
	r.Kubelets = countVersions(r.Nodes)
	return nil
}

func address(node *corev1.Node, kind corev1.NodeAddressType) string {
	for _, a := range node.Status.Addresses {
		if a.Type == kind {
			return httpx.Excerpt(a.Address)
		}
	}
	return ""
}

func countVersions(nodes []Node) []v1alpha1.KubeletVersion {
	var counts []v1alpha1.KubeletVersion
	index := map[string]int{}
	for _, n := range nodes {
		if _, seen := index[n.Version]; !seen {
			index[n.Version] = len(counts)
			counts = append(counts, v1alpha1.KubeletVersion{Version: n.Version, Status: n.Status, Skew: n.Skew})
		}
		counts[index[n.Version]].Nodes++
	}
	slices.SortFunc(counts, func(a, b v1alpha1.KubeletVersion) int {
		x, _ := parseVersion(a.Version)
		y, _ := parseVersion(b.Version)
		return cmp.Or(x.Compare(y), cmp.Compare(a.Version, b.Version))
	})
	return counts
}
