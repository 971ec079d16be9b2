//go:build e2e

package gate

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/tools/testbed"
)

// injectSidecars adds a container to each pod that has the label inject.
func injectSidecars(t *testing.T, c *testCluster) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		must(0, json.NewDecoder(r.Body).Decode(&review))
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op": "add", "path": "/spec/containers/-", "value": {"name": "sidecar", "image": "sidecar:1"}}]`)}
		must(0, json.NewEncoder(w).Encode(review))
	}))
	t.Cleanup(server.Close)
	must(c.client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(t.Context(), &registration.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "inject"},
		Webhooks: []registration.MutatingWebhook{{
			Name: "inject.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registration.SideEffectClassNone),
			ClientConfig:   registration.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
			ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"inject": "yes"}},
			Rules: []registration.RuleWithOperations{{Operations: []registration.OperationType{registration.Create},
				Rule: registration.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}}}},
		}},
	}, metav1.CreateOptions{}))
}

func TestImagesThatRanAndAreNotListedAreNamed(t *testing.T) {
	c, ctx := must(connect(testbed.StartControlPlane(t).Config)), t.Context()
	injectSidecars(t, c)
	for _, namespace := range []string{"default", "kube-system"} {
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
		must(c.client.CoreV1().ServiceAccounts(namespace).Create(ctx, account, metav1.CreateOptions{}))
	}
	spec := func(image string) corev1.PodSpec {
		return corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: image}}}
	}
	start := func(namespace, image string, meta metav1.ObjectMeta) *corev1.Pod {
		meta.GenerateName = "pod-"
		return must(c.client.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{ObjectMeta: meta, Spec: spec(image)}, metav1.CreateOptions{}))
	}
	injected := metav1.ObjectMeta{Labels: map[string]string{"inject": "yes"}}
	for len(start("default", "setup:1", injected).Spec.Containers) == 1 {
		time.Sleep(50 * time.Millisecond) // until the API server knows the webhook
	}

	var named []string
	r := &run{candidate: Candidate{Dist: t.TempDir()}, Gate: Gate{Warn: func(line string) { named = append(named, strings.Fields(line)[3]) }}}
	must(0, os.Mkdir(filepath.Join(r.candidate.Dist, "assets"), 0o755))
	must(0, os.WriteFile(filepath.Join(r.candidate.Dist, "assets", "images.txt"), []byte("docker.io/library/listed:1\n"), 0o644))
	must(0, r.checkImageList(ctx, c, false, func() error {
		start("default", "listed:1", metav1.ObjectMeta{})
		start("default", "hook:1", metav1.ObjectMeta{})
		start("kube-system", "agent:1", metav1.ObjectMeta{})
		start("kube-system", "coredns:1", metav1.ObjectMeta{Labels: map[string]string{"k8s-app": "kube-dns"}})
		return nil
	}))
	equal(t, named, []string{"agent:1,", "hook:1,"})

	named = nil
	ownedBy := func(apiVersion, kind string) metav1.ObjectMeta {
		return metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: "db", UID: "1", Controller: new(true)}}}
	}
	must(0, r.checkImageList(ctx, c, true, func() error {
		start("default", "suite:1", injected)
		set := &appsv1.StatefulSet{ObjectMeta: ownedBy("example.com/v1", "Database"), Spec: appsv1.StatefulSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: injected.Labels}, Template: corev1.PodTemplateSpec{ObjectMeta: injected, Spec: spec("operated:1")}}}
		set.Name = "db"
		must(c.client.AppsV1().StatefulSets("default").Create(ctx, set, metav1.CreateOptions{}))
		start("default", "operated:1", ownedBy("apps/v1", "StatefulSet"))
		return nil
	}))
	equal(t, named, []string{"operated:1,", "sidecar:1,"})
}
