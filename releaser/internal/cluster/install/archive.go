package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// ErrLibrary is wrapped by the error for a chart that exists only for others to depend on.
var ErrLibrary = errors.New("a library chart cannot be installed")

// A Release is a chart under the name that it has in a cluster.
type Release struct {
	// Name defaults to the chart's name.
	Name      string
	Namespace string
	// Archive is the path of the packaged chart.
	Archive string
	// Values override the chart's own.
	Values map[string]any
}

// An Engine installs chart archives as `helm install` does, with no feed and no
// state; a [Product] can then adopt them. Errors that are the judgement of
// package health are of type *health.Failure.
type Engine struct {
	Config *rest.Config
	// Timeout bounds one call, with all of its hooks and waits.
	Timeout time.Duration
	// Notify, if set, hears what is being waited for.
	Notify func(string)
}

// Install makes r's namespace if need be, installs r and waits until it is
// healthy. It returns r with its name filled in. A release that fails is left
// as it is, for the caller to inspect.
func (e Engine) Install(ctx context.Context, r Release) (Release, error) {
	chart, err := loader.LoadFile(r.Archive)
	if err != nil {
		return r, fmt.Errorf("loading %s: %w", r.Archive, err)
	}
	if r.Name == "" {
		r.Name = chart.Name()
	}
	if chart.Metadata.Type == "library" {
		return r, fmt.Errorf("%s: %w", chart.Name(), ErrLibrary)
	}
	return r, e.withHelm(ctx, r.Namespace, func(ctx context.Context, helm *action.Configuration, client kubernetes.Interface) error {
		if err := ensureNamespace(ctx, client, r.Namespace); err != nil {
			return err
		}
		install := action.NewInstall(helm)
		install.ReleaseName, install.Namespace = r.Name, r.Namespace
		install.Wait, install.Timeout = true, e.Timeout
		// RunWithContext would return on cancellation and leave Helm writing in the background.
		_, err := install.Run(chart, r.Values)
		return err
	})
}

// Test runs the Helm tests of an installed release and returns how many it has.
func (e Engine) Test(ctx context.Context, r Release) (tests int, err error) {
	err = e.withHelm(ctx, r.Namespace, func(_ context.Context, helm *action.Configuration, _ kubernetes.Interface) error {
		test := action.NewReleaseTesting(helm)
		test.Namespace, test.Timeout = r.Namespace, e.Timeout
		tested, err := test.Run(r.Name)
		if tested != nil {
			tests = countTests(tested)
		}
		return err
	})
	return tests, err
}

// countTests leaves out what only supports a test, such as its ConfigMap.
func countTests(r *release.Release) (n int) {
	for _, hook := range r.Hooks {
		if slices.Contains(hook.Events, release.HookTest) && (hook.Kind == "Pod" || hook.Kind == "Job") {
			n++
		}
	}
	return n
}

func (e Engine) withHelm(ctx context.Context, namespace string, work func(context.Context, *action.Configuration, kubernetes.Interface) error) error {
	c, err := connect(context.WithoutCancel(ctx), e.Config, &voice{notify: e.Notify})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	helm, waits := c.helm(ctx, namespace)
	return waits.explain(work(ctx, helm, c.client))
}

// ensureNamespace asks first, since a user may be allowed to work in a namespace
// but not to make one. In a new one it waits for the default service account,
// without which a chart's bare Pods are rejected.
func ensureNamespace(ctx context.Context, client kubernetes.Interface, name string) error {
	_, err := client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err == nil || apierrors.IsForbidden(err) {
		return nil
	}
	if apierrors.IsNotFound(err) {
		// The label is the one that `helm install --create-namespace` sets.
		namespace := corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}}}
		_, err = client.CoreV1().Namespaces().Create(ctx, &namespace, metav1.CreateOptions{})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("making namespace %s: %w", name, err)
	}
	var missing error
	err = wait.PollUntilContextTimeout(ctx, pollInterval, requestTimeout, true, func(ctx context.Context) (bool, error) {
		_, missing = client.CoreV1().ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
		return missing == nil, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for namespace %s: %w", name, errors.Join(err, missing))
	}
	return nil
}
