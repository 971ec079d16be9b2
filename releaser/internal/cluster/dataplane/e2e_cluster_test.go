//go:build e2e

package dataplane

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/slipway/slipway/tools/testbed"
)

// A cluster has a real API server and real workload controllers. The tests
// play the injector and the kubelet: a pod becomes ready, unless it has the
// proxy of v3 or the image "broken", which crash.
type cluster struct {
	*testbed.ControlPlane
	// injected holds the sidecar's image by namespace.
	injected sync.Map
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{ControlPlane: testbed.StartControlPlane(t)}
	programs := must(filepath.Glob(filepath.Join(os.Getenv("SLIPWAY_TESTBED_CACHE"), "kubernetes-*/bin/kube-controller-manager")))
	if len(programs) == 0 {
		t.Fatal("the testbed has no kube-controller-manager")
	}
	manager := testbed.Command(t, programs[len(programs)-1], "--kubeconfig="+c.Kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=500", "--controllers=deployment,replicaset,statefulset,daemonset,disruption,serviceaccount")
	if err := manager.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = manager.Wait() })
	must(c.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}, metav1.CreateOptions{}))
	c.startInjector(t)
	c.startKubelet(t)
	return c
}

func (c *cluster) startInjector(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if review.Request.Resource.Resource == "deployments" {
			review.Response.Allowed, review.Response.Result = false, &metav1.Status{Message: "change freeze"}
		} else if image, _ := c.injected.Load(review.Request.Namespace); image != "" {
			review.Response.PatchType = new(admissionv1.PatchTypeJSONPatch)
			review.Response.Patch = fmt.Appendf(nil, `[{"op":"add","path":"/spec/initContainers","value":[{"name":"proxy","image":%q,"restartPolicy":"Always"}]}]`, image)
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(server.Close)
	hook := func(resource string, operation registrationv1.OperationType, label string) registrationv1.MutatingWebhook {
		return registrationv1.MutatingWebhook{
			Name: resource + ".tern.test", SideEffects: new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
			ClientConfig:   registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
			ObjectSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: label, Operator: "Exists"}}},
			Rules: []registrationv1.RuleWithOperations{{Operations: []registrationv1.OperationType{operation},
				Rule: registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"v1"}, Resources: []string{resource}}}},
		}
	}
	must(c.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(t.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "tern"},
		Webhooks:   []registrationv1.MutatingWebhook{hook("pods", registrationv1.Create, "app"), hook("deployments", registrationv1.Update, "frozen")},
	}, metav1.CreateOptions{}))
}

func (c *cluster) startKubelet(t *testing.T) {
	run := func(object any) {
		p := object.(*corev1.Pod).DeepCopy()
		if p.Status.Phase != corev1.PodPending || p.Labels["app"] == "" {
			return
		}
		ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(time.Now().Add(-time.Hour))}
		if p.Spec.Containers[0].Image == "broken" {
			ready.Status, p.Status.ContainerStatuses = corev1.ConditionFalse, []corev1.ContainerStatus{crashLoop("app")}
		} else if slices.ContainsFunc(p.Spec.InitContainers, func(c corev1.Container) bool { return c.Image == sidecar("3") }) {
			ready.Status, p.Status.InitContainerStatuses = corev1.ConditionFalse, []corev1.ContainerStatus{crashLoop("proxy")}
		}
		p.Status.Phase, p.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{ready}
		_, _ = c.Client.CoreV1().Pods(p.Namespace).UpdateStatus(t.Context(), p, metav1.UpdateOptions{}) // or at the next resync
	}
	factory := informers.NewSharedInformerFactory(c.Client, 2*time.Second)
	must(factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: run, UpdateFunc: func(_, object any) { run(object) }}))
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
}

// A shop is one test's namespace.
type shop struct {
	*cluster
	t         *testing.T
	namespace string
	// skew is how far the operator's clock has been put forward.
	skew time.Duration
}

func (c *cluster) newShop(t *testing.T, namespace string) *shop {
	s := &shop{cluster: c, t: t, namespace: namespace}
	s.inject(sidecar("1"))
	must(c.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{}))
	s.eventually("the injector is called", func() bool {
		p, err := c.Client.CoreV1().Pods(namespace).Create(t.Context(), barePod("probe"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err == nil && len(p.Spec.InitContainers) > 0
	})
	return s
}

func (s *shop) inject(image string) { s.injected.Store(s.namespace, image) }

func (s *shop) eventually(what string, holds func() bool) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		if holds() {
			return nil
		}
		return fmt.Errorf("never: %s\npods: %s", what, s.pods())
	})
}

func template(name string) (metav1.ObjectMeta, *metav1.LabelSelector, corev1.PodTemplateSpec) {
	app := map[string]string{"app": name}
	return metav1.ObjectMeta{Name: name}, &metav1.LabelSelector{MatchLabels: app}, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: app},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}, Tolerations: []corev1.Toleration{{Operator: "Exists"}}},
	}
}

func barePod(name string) *corev1.Pod {
	_, _, from := template(name)
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: from.Labels}, Spec: from.Spec}
}

func (s *shop) deployment(name string, replicas int32, edits ...func(*appsv1.Deployment)) {
	d := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: &replicas}}
	d.ObjectMeta, d.Spec.Selector, d.Spec.Template = template(name)
	for _, edit := range edits {
		edit(d)
	}
	must(s.Client.AppsV1().Deployments(s.namespace).Create(s.t.Context(), d, metav1.CreateOptions{}))
}

func (s *shop) statefulSet(name string, replicas int32, strategy appsv1.StatefulSetUpdateStrategy) {
	set := &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Replicas: &replicas, UpdateStrategy: strategy}}
	set.ObjectMeta, set.Spec.Selector, set.Spec.Template = template(name)
	must(s.Client.AppsV1().StatefulSets(s.namespace).Create(s.t.Context(), set, metav1.CreateOptions{}))
}

func (s *shop) daemonSet(name string, strategy appsv1.DaemonSetUpdateStrategyType) {
	set := &appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{UpdateStrategy: appsv1.DaemonSetUpdateStrategy{Type: strategy}}}
	set.ObjectMeta, set.Spec.Selector, set.Spec.Template = template(name)
	must(s.Client.AppsV1().DaemonSets(s.namespace).Create(s.t.Context(), set, metav1.CreateOptions{}))
}

func (s *shop) budget(name string, minAvailable int32) {
	b := &policyv1.PodDisruptionBudget{Spec: policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(minAvailable))}}
	b.ObjectMeta, b.Spec.Selector, _ = template(name)
	must(s.Client.PolicyV1().PodDisruptionBudgets(s.namespace).Create(s.t.Context(), b, metav1.CreateOptions{}))
}

// pods lists each pod as its app and its proxy's release, with ! if it is not ready.
func (s *shop) pods() string {
	var words []string
	for _, p := range must(s.Client.CoreV1().Pods(s.namespace).List(s.t.Context(), metav1.ListOptions{LabelSelector: "app"})).Items {
		word := p.Labels["app"] + ":"
		for _, c := range p.Spec.InitContainers {
			word += c.Image[len(c.Image)-1:]
		}
		if len(p.Status.Conditions) == 0 || p.Status.Conditions[0].Status != corev1.ConditionTrue {
			word += "!"
		}
		words = append(words, word)
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

// settle waits for exactly these pods, and for the controllers to have counted them.
func (s *shop) settle(pods string) {
	s.t.Helper()
	s.eventually("the pods are "+pods, func() bool {
		return s.pods() == pods && !slices.ContainsFunc(must(s.plane("v2").survey(s.t.Context())), func(w *workload) bool {
			return !w.healthy() && w.readyPods() == len(w.pods)
		})
	})
}

// plane is made anew for every call, as by an operator that has just started.
func (s *shop) plane(tag string) Plane {
	p := moveTo(tag)
	p.Client, p.Now, p.Timeout = s.Client, time.Now().Add(s.skew), 1000*time.Hour
	p.Spec.NamespaceSelector.MatchLabels = map[string]string{corev1.LabelMetadataName: s.namespace}
	return p
}

// advance calls Advance until the condition holds, and returns the last progress with all restarts.
func (s *shop) advance(tag string, rollback bool, until func(Progress) bool) (last Progress) {
	s.t.Helper()
	var restarted []string
	defer func() { s.t.Logf("to %s: restarted %q; %+v", tag, restarted, last) }()
	s.eventually("the move to "+tag+" gets that far", func() bool {
		p := s.plane(tag)
		p.Rollback = rollback
		last = must(p.Advance(s.t.Context()))
		for _, name := range last.Restarted {
			restarted = append(restarted, name[strings.Index(name, "/")+1:])
		}
		return until(last)
	})
	last.Restarted = restarted
	return last
}
