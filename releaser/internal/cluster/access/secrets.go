package access

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// Secrets are those of the operator's namespace, the only ones that a spec can name.
type Secrets struct {
	Reader    client.Reader
	Namespace string
}

// Get returns a Secret. One that is missing is [fault.ErrInvalid].
func (s Secrets) Get(ctx context.Context, name string) (*corev1.Secret, error) {
	var secret corev1.Secret
	switch err := s.Reader.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: name}, &secret); {
	case apierrors.IsNotFound(err):
		return nil, fault.Invalid("there is no Secret %s in namespace %s\nCreate it there: the operator reads Secrets only from its own namespace.", name, s.Namespace)
	case err != nil:
		return nil, fmt.Errorf("reading Secret %s: %w", name, err)
	}
	return &secret, nil
}

// Key returns one entry of a Secret.
func (s Secrets) Key(ctx context.Context, ref v1alpha1.SecretKey, defaultKey string) ([]byte, error) {
	secret, err := s.Get(ctx, ref.SecretName)
	if err != nil {
		return nil, err
	}
	return Entry(secret, cmp.Or(ref.Key, defaultKey))
}

// Entry returns the data under a key, which must be there.
func Entry(secret *corev1.Secret, key string) ([]byte, error) {
	data, ok := secret.Data[key]
	if !ok {
		return nil, fault.Invalid("secret %s has no key %q\nAdd it, or name one of %q.", secret.Name, key, slices.Sorted(maps.Keys(secret.Data)))
	}
	return data, nil
}
