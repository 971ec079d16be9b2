package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v3/pkg/kube"
	"helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/inject"
	"github.com/slipway/slipway/releaser/internal/cluster/manifest"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// An activator makes a package's InjectorConfigs live before any of its pods
// exists. Helm would write them last, as it does every kind that it does not know.
//
// It works from inside Helm's client, when Helm has recorded the revision: so
// whatever undoes that revision also takes the configs back.
type activator struct {
	*session
	place    state.Place
	backward bool
	// foreseen are the configs of the revision, for its first hook, which Helm runs before it shows them.
	foreseen []manifest.Object
	// dropped names the configs that the revision no longer has. Helm would delete them after it has made new pods.
	dropped []string
	gaveUp  bool
}

// expect tells the activator the objects of the revision that Helm is about to write, and the one that it starts from.
func (a *activator) expect(objects []manifest.Object, from *release.Release) {
	a.foreseen = configsAmong(objects)
	if from == nil {
		return
	}
	before, _ := recordedObjects(from) // if they cannot be read, Helm says so
	for _, old := range configsAmong(before) {
		stays := slices.ContainsFunc(objects, func(o manifest.Object) bool { return isInjectorConfig(o) && o.GetName() == old.GetName() })
		if !stays {
			a.dropped = append(a.dropped, old.GetName())
		}
	}
}

func (a *activator) drop(ctx context.Context) error {
	for _, name := range a.dropped {
		live, err := a.injectorConfigs().Get(ctx, name, metav1.GetOptions{})
		if err == nil && helmOwner(live) == a.place && live.GetAnnotations()[kube.ResourcePolicyAnno] != kube.KeepPolicy {
			err = a.injectorConfigs().Delete(ctx, name, metav1.DeleteOptions{})
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting InjectorConfig %s: %w", name, err)
		}
	}
	a.dropped = nil
	return nil
}

func objectsOf(resources kube.ResourceList) (objects []manifest.Object) {
	for _, info := range resources {
		objects = append(objects, object(info))
	}
	return objects
}

// beforeCreate returns what Helm still has to create.
func (a *activator) beforeCreate(ctx context.Context, resources kube.ResourceList) (kube.ResourceList, error) {
	objects := objectsOf(resources)
	switch configs := configsAmong(objects); {
	case len(configs) > 0:
		return except(resources, isInjectorConfig), a.activate(ctx, configs)
	case slices.ContainsFunc(objects, isHook):
		return resources, a.activate(ctx, a.foreseen)
	}
	return resources, nil
}

// activate writes configs, and waits until a new pod gets them. A step that goes
// back does not wait long, and goes on regardless: the injector may be what is broken.
func (a *activator) activate(ctx context.Context, configs []manifest.Object) error {
	if err := a.drop(ctx); err != nil || len(configs) == 0 {
		return err
	}
	a.foreseen = nil
	var names []string
	for _, config := range configs {
		if err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return a.writeConfig(ctx, config) }); err != nil {
			return fmt.Errorf("%s: %w", manifest.Name(config), err)
		}
		names = append(names, config.GetName())
	}
	optedIn, err := a.optIn(ctx, a.place.Namespace)
	if err == nil && a.Namespace != a.place.Namespace {
		_, err = a.optIn(ctx, a.Namespace)
	}
	if err != nil {
		return err
	}
	switch {
	case !a.backward:
		return a.awaitLive(ctx, names, optedIn)
	case a.gaveUp:
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, a.injectorPatience())
	defer cancel()
	if err := a.awaitLive(ctx, names, optedIn); err != nil {
		a.gaveUp = true
		a.voice.warnf("new pods of Helm release %s may lack their patches: %v", a.place, err)
	}
	return nil
}

// writeConfig sets a config's spec. Helm then finds nothing to patch but metadata.
func (a *activator) writeConfig(ctx context.Context, config manifest.Object) error {
	config = config.DeepCopy()
	config.SetNamespace("")
	if !isHook(config) {
		setHelmOwner(config, a.place)
	}
	live, err := a.injectorConfigs().Get(ctx, config.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = a.injectorConfigs().Create(ctx, config, metav1.CreateOptions{})
		return err
	}
	if err != nil {
		return err
	}
	if owner := helmOwner(live); owner != a.place && owner != helmOwner(config) {
		return fault.Refused("it exists, and is not part of Helm release %s\nDelete it, or give the chart's another name.", a.place)
	}
	live.Object["spec"] = config.Object["spec"]
	manifest.AddMetadata(live, config.GetLabels(), config.GetAnnotations())
	_, err = a.injectorConfigs().Update(ctx, live, metav1.UpdateOptions{})
	return err
}

// optIn labels a namespace, unless someone has decided already, and reports whether it has opted in.
func (c *cluster) optIn(ctx context.Context, name string) (bool, error) {
	namespace, err := c.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err == nil && undecided(namespace) {
		c.voice.say("namespace %s: opting in to injection", name)
		patch := fmt.Sprintf(`{"metadata": {"labels": {%q: %q}}}`, v1alpha1.LabelInject, v1alpha1.InjectEnabled)
		namespace, err = c.client.CoreV1().Namespaces().Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	}
	if err != nil {
		return false, fmt.Errorf("opting namespace %s in to injection: %w", name, err)
	}
	return inject.OptedIn(name, namespace.Labels), nil
}

func undecided(namespace metav1.Object) bool {
	_, decided := namespace.GetLabels()[v1alpha1.LabelInject]
	return !decided && namespace.GetName() != metav1.NamespaceSystem
}

func (a *activator) awaitLive(ctx context.Context, names []string, optedIn bool) error {
	err := a.until(ctx, func() error {
		namespace, err := a.askInjector(ctx)
		if err != nil {
			return err
		}
		return a.behind(ctx, namespace, names)
	})
	if err != nil || !optedIn {
		return err
	}
	// The API server learns of the label from a cache. Another webhook may never let the probe through, so this is no reason to fail.
	limited, cancel := context.WithTimeout(ctx, a.injectorPatience())
	defer cancel()
	if err := a.until(limited, func() error { return a.askInjectorForPod(limited, a.place.Namespace) }); err != nil && ctx.Err() == nil {
		a.voice.warnf("%v", err)
	}
	return ctx.Err()
}

// until polls for unmet to return nil, and gives up at a refusal. What takes more than a moment is reported.
func (c *cluster) until(ctx context.Context, unmet func() error) error {
	const quietLooks = int(2 * time.Second / pollInterval)
	var last error
	looks := 0
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) {
		now := unmet()
		if now == nil || errors.Is(now, fault.ErrRefused) {
			return true, now
		}
		if looks++; ctx.Err() == nil {
			if last = now; looks == quietLooks {
				c.voice.waiting("InjectorConfigs to go live: " + now.Error())
			}
		}
		return false, nil
	})
	if errors.Is(err, context.DeadlineExceeded) && last != nil {
		return fmt.Errorf("timed out: %w", last)
	}
	return err
}

func (c *cluster) injectorConfig(ctx context.Context, name string) (*v1alpha1.InjectorConfig, error) {
	live, err := c.injectorConfigs().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	var config v1alpha1.InjectorConfig
	return &config, runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &config)
}

// notLive says why not every replica applies a config. A pod that is not ready gets no
// requests, and loads all configs before it is. An invalid config is a refusal.
func notLive(config *v1alpha1.InjectorConfig, replicas []corev1.Pod) error {
	switch ready := meta.FindStatusCondition(config.Status.Conditions, v1alpha1.ConditionReady); {
	case ready == nil || ready.ObservedGeneration < config.Generation:
		return fmt.Errorf("the injector has not loaded InjectorConfig %s", config.Name)
	case ready.Status != metav1.ConditionTrue:
		return fault.Refused("InjectorConfig %s is invalid: %s", config.Name, ready.Message)
	}
	for _, pod := range replicas {
		if isReady(&pod) && !slices.Contains(config.Status.Replicas, v1alpha1.InjectorReplica{Name: pod.Name, ObservedGeneration: config.Generation}) {
			return fmt.Errorf("the injector's pod %s/%s has not loaded InjectorConfig %s", pod.Namespace, pod.Name, config.Name)
		}
	}
	return nil
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
