package gate

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/slipway/slipway/releaser/internal/cluster/health"
)

// startTimeout bounds the wait for a new cluster's network.
const startTimeout = 5 * time.Minute

// awaitDNS waits for a replica of CoreDNS, which in turn needs a ready node and a pod network.
// One answers as well as all, and the next may be a whole period of its probe behind.
func awaitDNS(ctx context.Context, client kubernetes.Interface) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// This ends the wait if the pods cannot start, and says why.
	rolledOut := make(chan error, 1)
	go func() { rolledOut <- awaitAddOn(ctx, client, "Deployment", "coredns") }()
	for {
		// The kind configuration may leave it out.
		live, err := client.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, "coredns", metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && live.Status.AvailableReplicas > 0 {
			return nil
		}
		select {
		case err := <-rolledOut:
			return err
		case <-time.After(pollInterval):
		}
	}
}

// awaitProxy waits for kube-proxy on every node. Until then a pod on a worker reaches no Service.
func awaitProxy(ctx context.Context, client kubernetes.Interface) error {
	if _, err := client.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, "kube-proxy", metav1.GetOptions{}); apierrors.IsNotFound(err) {
		return nil // the kind configuration leaves it out
	}
	return awaitAddOn(ctx, client, "DaemonSet", "kube-proxy")
}

func awaitAddOn(ctx context.Context, client kubernetes.Interface, kind, name string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	addOn := health.Object{GroupKind: schema.GroupKind{Group: "apps", Kind: kind}, Namespace: metav1.NamespaceSystem, Name: name}
	if err := (health.Checker{Client: client}).RolledOut(ctx, []health.Object{addOn}); err != nil {
		return fmt.Errorf("the cluster did not become ready: %w", err)
	}
	return nil
}
