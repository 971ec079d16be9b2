package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/inject"
	"github.com/slipway/slipway/releaser/internal/cluster/manifest"
	"github.com/slipway/slipway/releaser/internal/fault"
)

var errNoInjector = errors.New("the injector is not installed")

func isInjectorConfig(o manifest.Object) bool {
	return manifest.Kind(o) == "InjectorConfig.slipway.dev"
}

func isInjector(o manifest.Object) bool {
	return manifest.Kind(o) == "MutatingWebhookConfiguration.admissionregistration.k8s.io" && o.GetName() == inject.Name
}

// configsAmong returns the InjectorConfigs that have to be live before the
// other objects. Those that come with the injector itself cannot be.
func configsAmong(objects []manifest.Object) []manifest.Object {
	if slices.ContainsFunc(objects, isInjector) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(objects), func(o manifest.Object) bool { return !isInjectorConfig(o) })
}

func (c *cluster) injectorConfigs() dynamic.ResourceInterface {
	return c.dynamic.Resource(v1alpha1.GroupVersion.WithResource("injectorconfigs"))
}

// injectorPatience is how long an injector is waited for that is not needed, or should be there already.
func (s *session) injectorPatience() time.Duration { return min(15*time.Second, s.Timeout/4) }

// checkInjector refuses a package with an InjectorConfig that nothing would apply. Going back is never refused.
func (p *preflight) checkInjector(ctx context.Context, planned step, c change, r rendering) error {
	objects := slices.Concat(r.objects, r.hooks)
	switch {
	case c.action == ActionKeep || !slices.ContainsFunc(objects, isInjectorConfig) || planned.backward:
		return nil
	case slices.ContainsFunc(objects, isInjector):
		p.voice.warnf("package %s holds both the injector and an InjectorConfig, so its first pods are not patched; make the injector a package that it needs", c.name)
		return nil
	case p.injectorChanges: // it is asked when its turn is over
		return nil
	}
	var last error
	_ = wait.PollUntilContextTimeout(ctx, pollInterval, p.injectorPatience(), true, func(context.Context) (bool, error) {
		_, last = p.askInjector(ctx)
		return last == nil || errors.Is(last, errNoInjector), nil
	})
	switch {
	case errors.Is(last, errNoInjector):
		return fault.Refused("it has an InjectorConfig, but %w\nInstall the charts slipway-crds and slipway-injector first; in the gate, with a setup command. If the product has them as packages, list them in its needs.", last)
	case last != nil:
		return fmt.Errorf("it has an InjectorConfig, but %w\nMend the injector, and run the command again.", last)
	}
	return nil
}

// askInjector has the API server call the injector, which proves the Service,
// the certificate and the caBundle too. It returns the injector's namespace.
func (c *cluster) askInjector(ctx context.Context) (namespace string, err error) {
	hooks, err := c.client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, inject.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", errNoInjector
	}
	if err != nil {
		return "", fmt.Errorf("the injector cannot be looked up: %w", err)
	}
	namespace = hooks.Annotations[inject.AnnotationNamespace]
	probe := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"jsonPatch": "[]"}}}
	probe.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("InjectorConfig"))
	probe.SetGenerateName("slipway-probe-")
	probe.SetLabels(map[string]string{inject.LabelProbe: "true"})
	switch _, err := c.injectorConfigs().Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); {
	case isAnswer(err):
		return namespace, nil
	case err != nil:
		return "", fmt.Errorf("the injector cannot be asked: %w", err)
	}
	return "", fmt.Errorf("the injector does not answer; see deployment %s/%s", namespace, inject.Name)
}

func isAnswer(err error) bool { return err != nil && strings.Contains(err.Error(), inject.ProbeAnswer) }

// askInjectorForPod returns nil if a pod in namespace would reach the injector.
func (c *cluster) askInjectorForPod(ctx context.Context, namespace string) error {
	probe := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "slipway-probe-", Labels: map[string]string{inject.LabelProbe: "true"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "probe"}}},
	}
	// The injector refuses the probe before quotas and pod security see it. Without the injector, their warnings are noise.
	err := c.client.CoreV1().RESTClient().Post().Namespace(namespace).Resource("pods").Param("dryRun", metav1.DryRunAll).
		WarningHandler(&voice{}).Body(probe).Do(ctx).Error()
	switch {
	case isAnswer(err):
		return nil
	case err != nil:
		return fmt.Errorf("a pod in namespace %s does not get as far as the injector: %w", namespace, err)
	}
	return fmt.Errorf("the injector is not called for pods in namespace %s", namespace)
}

// behind returns nil once each of the injector's ready pods applies the configs as they are now.
func (c *cluster) behind(ctx context.Context, namespace string, names []string) error {
	pods, err := c.client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: inject.ReplicaSelector})
	if err != nil {
		return err
	}
	for _, name := range names {
		config, err := c.injectorConfig(ctx, name)
		if err != nil {
			return err
		}
		if err := notLive(config, pods.Items); err != nil {
			return err
		}
	}
	return nil
}
