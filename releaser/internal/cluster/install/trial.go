package install

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"github.com/slipway/slipway/releaser/internal/cluster/manifest"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// A trial sends a package's objects to the API server as dry runs. Helm's own
// client makes the patches, so they are the very requests of the real run.
type trial struct {
	*cluster
	place  state.Place
	before []manifest.Object
	// crds are new or changed in this step, so the server cannot judge their kinds yet.
	crds   []manifest.Object
	mapper meta.RESTMapper
	helm   *kube.Client
	// status is that of the last write by helm, whose errors are only text.
	status int
}

func (c *cluster) newTrial(place state.Place, before, crds []manifest.Object) *trial {
	t := &trial{cluster: c, place: place, before: before, crds: crds, mapper: restmapper.NewDeferredDiscoveryRESTMapper(c.discovery)}
	config := intercept(c.config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		switch r.Method {
		case http.MethodGet:
			return next.RoundTrip(r)
		case http.MethodDelete: // takes its options from the body, and would ignore the query
			return nil, errors.New("a dry run deletes nothing")
		}
		response, err := next.RoundTrip(withQuery(r, "dryRun", metav1.DryRunAll))
		if err == nil {
			t.status = response.StatusCode
		}
		return response, err
	})
	t.helm = kube.New(clusterAccess{config, place.Namespace, c.discovery})
	return t
}

// resource returns the client for o's kind, or nil if o has been judged without the server.
func (t *trial) resource(o manifest.Object) (dynamic.NamespaceableResourceInterface, bool, error) {
	if crd := manifest.Defining(t.crds, o); crd != nil {
		if err := manifest.Validate(crd, o); err != nil {
			return nil, false, fault.Refused("%s: %w", manifest.Name(o), err)
		}
		return nil, false, nil
	}
	mapping, err := t.mapper.RESTMapping(o.GroupVersionKind().GroupKind(), o.GroupVersionKind().Version)
	if meta.IsNoMatchError(err) {
		return nil, false, fault.Refused("%s: the cluster has no kind %s in %s\nInstall its CRD first.", manifest.Name(o), o.GetKind(), o.GetAPIVersion())
	}
	if err != nil {
		return nil, false, err
	}
	return t.dynamic.Resource(mapping.Resource), mapping.Scope.Name() == meta.RESTScopeNameNamespace, nil
}

func (t *trial) object(ctx context.Context, o manifest.Object) error {
	kind, namespaced, err := t.resource(o)
	if kind == nil {
		return err
	}
	namespace := ""
	if namespaced {
		namespace = o.GetNamespace()
	}
	if o.GetName() == "" {
		return fault.Refused("a %s has no name", o.GetKind())
	}
	live, err := kind.Namespace(namespace).Get(ctx, o.GetName(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return t.create(ctx, kind, namespace, o)
	case err != nil:
		return fmt.Errorf("reading %s: %w", manifest.Name(o), err)
	case manifest.Owner(live) != "":
		return fault.Refused("%s belongs to %s\nUpgrade the product there.", manifest.Name(o), manifest.Owner(live))
	}
	i := slices.IndexFunc(t.before, func(old manifest.Object) bool { return manifest.Key(old) == manifest.Key(o) })
	if i >= 0 {
		return t.patch(t.before[i], o)
	}
	if helmOwner(live) != t.place {
		fix := "Delete it, or mark it"
		if precious(o) {
			fix = "To keep its data, mark it"
		}
		return fault.Refused("%s exists, and is not part of Helm release %s\n%s as that release's with the annotations %s=%s and %s=%s.",
			manifest.Name(o), t.place, fix, helmName, t.place.ReleaseName, helmNamespace, t.place.Namespace)
	}
	return t.patch(o, o)
}

// hook holds only invalid content against a hook, whose surroundings are not there yet.
func (t *trial) hook(ctx context.Context, o manifest.Object) error {
	kind, namespaced, err := t.resource(o)
	if kind == nil {
		return err
	}
	return t.validate(ctx, kind, namespaced, o)
}

func (t *trial) create(ctx context.Context, kind dynamic.NamespaceableResourceInterface, namespace string, o manifest.Object) error {
	_, err := kind.Namespace(namespace).Create(ctx, o.DeepCopy(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if apierrors.IsNotFound(err) { // its namespace, which is yet to be made
		return t.validate(ctx, kind, namespace != "", o)
	}
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return t.judge(o, int(status.Status().Code), err)
	}
	return t.judge(o, 0, err)
}

// validate has the server check o's content alone, in a namespace that always exists.
func (t *trial) validate(ctx context.Context, kind dynamic.NamespaceableResourceInterface, namespaced bool, o manifest.Object) error {
	moved := o.DeepCopy()
	moved.SetNamespace("")
	if namespaced {
		moved.SetNamespace(metav1.NamespaceDefault)
	}
	_, err := kind.Namespace(moved.GetNamespace()).Create(ctx, moved, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)) && !strings.Contains(err.Error(), "denied") && !strings.Contains(err.Error(), "already allocated") {
		return t.judge(o, http.StatusBadRequest, err)
	}
	return nil
}

func (t *trial) patch(old, o manifest.Object) error {
	old = old.DeepCopy()
	old.SetAPIVersion(o.GetAPIVersion())
	text, err := manifest.Format(old, o)
	if err != nil {
		return err
	}
	pair, err := t.helm.Build(strings.NewReader(text), false)
	if err != nil {
		return fault.Refused("%s: %s", manifest.Name(o), brief(o, err))
	}
	t.status = 0
	_, err = t.helm.Update([]*resource.Info{pair[0]}, []*resource.Info{pair[1]}, false)
	return t.judge(o, t.status, err)
}

// judge tells an object's fault from the cluster's, and from what a dry run cannot know.
func (t *trial) judge(o manifest.Object, status int, err error) error {
	if err == nil {
		return nil
	}
	says := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(err.Error(), text) })
	}
	switch {
	case status == http.StatusForbidden && says("not found", "was found"):
		return nil // such as a service account that the chart brings
	case says("failed calling webhook", "does not support dry run"):
		// The upgrade may be what mends that webhook.
		t.voice.warnf("%s could not be checked: %s", manifest.Name(o), brief(o, err))
		return nil
	case status/100 == 4 && status != http.StatusTooManyRequests && status != http.StatusConflict:
		return fault.Refused("%s: %s", manifest.Name(o), brief(o, err))
	}
	return fmt.Errorf("%s: %s", manifest.Name(o), brief(o, err))
}

// brief shortens the server's message, which may quote the whole object. Of a Secret it quotes nothing.
func brief(o manifest.Object, err error) string {
	const half = 300
	text := strings.TrimPrefix(err.Error(), fmt.Sprintf("cannot patch %q with kind %s: ", o.GetName(), o.GetKind()))
	if start, _, quotes := strings.Cut(text, "Invalid value"); quotes && manifest.Kind(o) == "Secret" {
		return start + "Invalid value"
	}
	if len(text) > 2*half {
		return strings.ToValidUTF8(text[:half]+" ... "+text[len(text)-half:], "")
	}
	return text
}
