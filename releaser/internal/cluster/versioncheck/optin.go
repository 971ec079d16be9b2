package versioncheck

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// DefaultName is that of the VersionCheck which [Cluster.Enable] writes.
const DefaultName = "default"

// ErrNotInstalled says that the cluster does not know a kind.
var ErrNotInstalled = errors.New("the cluster lacks Slipway's CRDs")

func (c *Cluster) resource(plural string) dynamic.ResourceInterface {
	return c.dynamic.Resource(v1alpha1.GroupVersion.WithResource(plural))
}

func (c *Cluster) list(ctx context.Context, plural string, into runtime.Object) error {
	list, err := c.resource(plural).List(ctx, metav1.ListOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return ErrNotInstalled
	case err != nil:
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(list.UnstructuredContent(), into)
}

// Checks returns the cluster's VersionChecks. If there is none, nobody has chosen for or against them.
func (c *Cluster) Checks(ctx context.Context) ([]v1alpha1.VersionCheck, error) {
	var list v1alpha1.VersionCheckList
	err := c.list(ctx, "versionchecks", &list)
	return list.Items, err
}

// Settings are the fields of a VersionCheck's spec that [Cluster.Enable] changes. Nil leaves a field as it is.
type Settings struct {
	URL        *string   `json:"url,omitempty"`
	Channel    *string   `json:"channel,omitempty"`
	PublicKeys *[]string `json:"publicKeys,omitempty"`
	Schedule   *string   `json:"schedule,omitempty"`
	TimeZone   *string   `json:"timeZone,omitempty"`
	Jitter     *string   `json:"jitter,omitempty"`
}

// Enable creates or resumes the default VersionCheck, and returns it.
func (c *Cluster) Enable(ctx context.Context, s Settings) (*v1alpha1.VersionCheck, error) {
	return c.write(ctx, DefaultName, s, false)
}

// Disable suspends every VersionCheck. Where there is none it creates a
// suspended one, which records the choice.
func (c *Cluster) Disable(ctx context.Context) error {
	checks, err := c.Checks(ctx)
	switch {
	case errors.Is(err, ErrNotInstalled):
		return nil
	case err != nil:
		return explain(err)
	case len(checks) == 0:
		_, err = c.write(ctx, DefaultName, Settings{}, true)
	}
	for _, check := range checks {
		_, failed := c.write(ctx, check.Name, Settings{}, true)
		err = errors.Join(err, failed)
	}
	return err
}

func (c *Cluster) write(ctx context.Context, name string, s Settings, suspend bool) (*v1alpha1.VersionCheck, error) {
	type spec struct {
		Settings
		Suspend bool `json:"suspend"`
	}
	data, err := json.Marshal(struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     spec              `json:"spec"`
	}{metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "VersionCheck"}, metav1.ObjectMeta{Name: name}, spec{s, suspend}})
	var fresh unstructured.Unstructured
	if err := errors.Join(err, fresh.UnmarshalJSON(data)); err != nil {
		return nil, err
	}
	checks := c.resource("versionchecks")
	stored, err := checks.Create(ctx, &fresh, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		stored, err = checks.Patch(ctx, name, types.MergePatchType, data, metav1.PatchOptions{})
	}
	if err != nil {
		return nil, explain(err)
	}
	var check v1alpha1.VersionCheck
	return &check, runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &check)
}

func explain(err error) error {
	switch {
	case apierrors.IsNotFound(err):
		return fault.Invalid("%w, so nothing would run the check\nInstall Slipway's packages crds and operator first. A single `kubectl check-version` needs neither.", ErrNotInstalled)
	case apierrors.IsForbidden(err):
		return fault.Refused("%w\nAsk a cluster administrator to run this.", err)
	case apierrors.IsInvalid(err):
		return fault.Invalid("%w\nCorrect that setting.", err)
	}
	return fmt.Errorf("switching the version check: %w\nCheck that `kubectl get versionchecks` works.", err)
}
