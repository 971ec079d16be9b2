package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/kube"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/restmapper"

	"github.com/slipway/slipway/releaser/internal/cluster/health"
	"github.com/slipway/slipway/releaser/internal/cluster/manifest"
)

// An applier is Helm's client under the engine's rules: CRDs only move
// forward, InjectorConfigs come before pods, and nothing precious is deleted.
type applier struct {
	*waiter
	crds    crdWriter
	configs activator
	// undoing makes Helm record a rollback as done even if it is not healthy, for the
	// objects are back either way. The verdict is then in unhealthy.
	undoing   bool
	unhealthy error
	// deleteVolumes lets an uninstall delete them.
	deleteVolumes bool
	spared        kube.ResourceList
}

// precious reports whether deleting o would delete data. A namespace may hold volumes, and the state.
func precious(o manifest.Object) bool { return manifest.IsCRD(o) || isVolume(o) || isNamespace(o) }

func isVolume(o manifest.Object) bool {
	return manifest.Kind(o) == "PersistentVolumeClaim" || manifest.Kind(o) == "PersistentVolume"
}

func isHook(o manifest.Object) bool { return o.GetAnnotations()["helm.sh/hook"] != "" }

// lasts reports whether a hook outlives Helm's habit of deleting each before it
// is made again. A volume goes only if the chart asks for that in so many words.
func lasts(hook manifest.Object) bool {
	return precious(hook) && (!isVolume(hook) || hook.GetAnnotations()["helm.sh/hook-delete-policy"] == "")
}

func object(info *resource.Info) manifest.Object { return info.Object.(manifest.Object) }

func except(resources kube.ResourceList, reject func(manifest.Object) bool) kube.ResourceList {
	return resources.Filter(func(info *resource.Info) bool { return !reject(object(info)) })
}

// Build never validates, which the API server has done. Helm asks for no
// validation when it reads an old manifest, and then an object in a version
// that is no longer served is read in one that is.
func (a *applier) Build(reader io.Reader, validate bool) (kube.ResourceList, error) {
	text, err := io.ReadAll(reader)
	if err != nil {
		return nil, err
	}
	resources, err := a.Client.Build(strings.NewReader(string(text)), false)
	if err == nil || validate {
		return resources, err
	}
	objects, err := manifest.Parse(string(text))
	if err == nil {
		objects, err = a.crds.inServedVersions(objects)
	}
	if err != nil {
		return nil, err
	}
	served, err := manifest.Format(objects...)
	if err != nil {
		return nil, err
	}
	return a.Client.Build(strings.NewReader(served), false)
}

func (c *cluster) inServedVersions(objects []manifest.Object) (served []manifest.Object, err error) {
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(c.discovery)
	for _, o := range objects {
		kind := o.GroupVersionKind()
		mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
		if meta.IsNoMatchError(err) {
			mapping, err = mapper.RESTMapping(kind.GroupKind())
		}
		if meta.IsNoMatchError(err) {
			c.voice.warnf("the cluster no longer has the kind of %s, so it is passed over", manifest.Name(o))
			continue
		}
		if err != nil {
			return nil, err
		}
		o.SetGroupVersionKind(mapping.GroupVersionKind)
		served = append(served, o)
	}
	return served, nil
}

// Create replaces a hook that an interrupted or failed run left behind, which Helm would stumble over for good.
func (a *applier) Create(resources kube.ResourceList) (*kube.Result, error) {
	// A hook that was spared is used as it is.
	resources = resources.Filter(func(info *resource.Info) bool {
		if !isHook(object(info)) || !lasts(object(info)) {
			return true
		}
		_, err := resource.NewHelper(info.Client, info.Mapping).Get(info.Namespace, info.Name)
		return err != nil
	})
	resources, err := a.configs.beforeCreate(a.ctx, resources)
	if err != nil || len(resources) == 0 {
		return &kube.Result{}, err
	}
	result, err := a.Client.Create(resources)
	notHook := func(info *resource.Info) bool { return !isHook(object(info)) || lasts(object(info)) }
	if !apierrors.IsAlreadyExists(err) || slices.ContainsFunc(resources, notHook) {
		return result, err
	}
	if _, errs := a.Delete(resources); len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	if err := a.WaitForDelete(resources, 0); err != nil {
		return nil, err
	}
	return a.Client.Create(resources)
}

func (a *applier) Update(original, target kube.ResourceList, force bool) (*kube.Result, error) {
	// They were written before Helm began, but from another rendering, whose certificates differ.
	if _, err := a.crds.write(a.ctx, rendering{objects: objectsOf(target)}); err != nil {
		return &kube.Result{}, err
	}
	if err := a.configs.activate(a.ctx, configsAmong(objectsOf(target))); err != nil {
		return &kube.Result{}, err
	}
	target = except(target, manifest.IsCRD)
	var originals kube.ResourceList
	for _, info := range original {
		wanted := target.Get(info)
		switch {
		case wanted == nil && precious(object(info)):
		case wanted != nil && a.crds.Backward && isVolume(object(info)):
			originals.Append(wanted) // an empty patch, since a volume cannot shrink
		default:
			originals.Append(info)
		}
	}
	// An object may outlive the manifest that is left. Helm would then take all that
	// it holds for the chart's, and remove what controllers and users have added.
	originals = append(originals, target.Difference(original)...)
	if a.crds.Backward {
		if err := keepLiveVolumes(target); err != nil {
			return &kube.Result{}, err
		}
	}
	return a.Client.Update(originals, target, force)
}

// keepLiveVolumes replaces each volume that exists by what it is now.
func keepLiveVolumes(resources kube.ResourceList) error {
	for _, info := range resources {
		if isVolume(object(info)) {
			if err := info.Get(); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	return nil
}

// Delete is how Helm removes hooks.
func (a *applier) Delete(resources kube.ResourceList) (*kube.Result, []error) {
	return a.deleteExcept(resources, lasts)
}

func (a *applier) deleteExcept(resources kube.ResourceList, spare func(manifest.Object) bool) (*kube.Result, []error) {
	doomed := except(resources, spare)
	a.spared = resources.Difference(doomed)
	if len(doomed) == 0 {
		return &kube.Result{}, nil
	}
	return a.Client.Delete(doomed)
}

// DeleteWithPropagationPolicy is how Helm uninstalls.
func (a *applier) DeleteWithPropagationPolicy(resources kube.ResourceList, _ metav1.DeletionPropagation) (*kube.Result, []error) {
	return a.deleteExcept(resources, func(o manifest.Object) bool { return precious(o) && (!a.deleteVolumes || !isVolume(o)) })
}

func (a *applier) WaitForDelete(resources kube.ResourceList, timeout time.Duration) error {
	return a.waiter.WaitForDelete(resources.Difference(a.spared), timeout)
}

func (a *applier) Wait(resources kube.ResourceList, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(a.ctx, timeout)
	defer cancel()
	list := objects(resources)
	for _, o := range list {
		if o.GroupKind.String() == "StatefulSet.apps" {
			if err := a.unstick(ctx, o); err != nil && ctx.Err() == nil {
				return fmt.Errorf("%s: %w", o, err)
			}
		}
	}
	a.err = a.checker.Ready(ctx, list)
	if _, failed := errors.AsType[*health.Failure](a.err); failed && a.undoing {
		a.unhealthy, a.err = a.err, nil
	}
	return a.err
}

// unstick deletes the pods of a StatefulSet that are neither ready nor of its
// latest or last good revision. Kubernetes waits for them for ever, even after a rollback.
func (a *applier) unstick(ctx context.Context, o health.Object) error {
	client := a.checker.Client
	var set *appsv1.StatefulSet
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (_ bool, err error) {
		set, err = client.AppsV1().StatefulSets(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
		return err == nil && set.Status.ObservedGeneration >= set.Generation, nil
	})
	if err != nil || set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return err
	}
	pods, err := client.CoreV1().Pods(o.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector)})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		revision := pod.Labels[appsv1.StatefulSetRevisionLabel]
		good := revision == set.Status.UpdateRevision || revision == set.Status.CurrentRevision && !a.crds.Backward
		if metav1.IsControlledBy(&pod, set) && !isReady(&pod) && !good {
			err := client.CoreV1().Pods(o.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
			if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
				return err
			}
		}
	}
	return nil
}
