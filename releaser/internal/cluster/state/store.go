package state

import (
	"bytes"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
)

const (
	// SecretType marks the Secrets that hold a state.
	SecretType = "slipway.dev/state"

	namePrefix = "slipway."
	dataKey    = "state.json"
)

// A Store is one product's Secret and Lease.
type Store struct {
	Client             kubernetes.Interface
	Namespace, Product string
}

func (s Store) name() string { return namePrefix + s.Product }

func (s Store) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: s.name(), Namespace: s.Namespace, Labels: map[string]string{"app.kubernetes.io/managed-by": "slipway"}}
}

// A Found is a state and the namespace that it is in.
type Found struct {
	Namespace string
	*State
}

// Find returns the states of a product in a namespace. An empty name matches all.
func Find(ctx context.Context, client kubernetes.Interface, namespace, product string) ([]Found, error) {
	match := fields.Set{"type": SecretType}
	if product != "" {
		match["metadata.name"] = Store{Product: product}.name()
	}
	list, err := client.CoreV1().Secrets(namespace).List(ctx, metav1.ListOptions{FieldSelector: match.String()})
	if err != nil {
		return nil, fmt.Errorf("looking for installed products: %w", err)
	}
	var found []Found
	for _, secret := range list.Items {
		s, err := decodeSecret(&secret)
		if err != nil {
			return nil, err
		}
		found = append(found, Found{secret.Namespace, s})
	}
	return found, nil
}

func decodeSecret(secret *corev1.Secret) (*State, error) {
	s, err := Decode(secret.Data[dataKey])
	if err != nil {
		return nil, fmt.Errorf("secret %s/%s: %w", secret.Namespace, secret.Name, err)
	}
	return s, nil
}

// Load returns the state, which is empty if there is no Secret.
func (s Store) Load(ctx context.Context) (*State, error) {
	_, current, err := s.get(ctx)
	return current, err
}

func (s Store) get(ctx context.Context) (*corev1.Secret, *State, error) {
	secret, err := s.Client.CoreV1().Secrets(s.Namespace).Get(ctx, s.name(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, &State{Format: Format, Product: s.Product}, nil
	}
	if err != nil {
		return nil, nil, fmt.Errorf("reading the state of %s: %w", s.Product, err)
	}
	current, err := decodeSecret(secret)
	return secret, current, err
}

// Update changes the stored state and returns it. It writes only if something
// differs, and calls change again if another writer came between.
func (s Store) Update(ctx context.Context, change func(*State) error) (updated *State, err error) {
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err = retry.OnError(retry.DefaultRetry, raced, func() error {
		secret, current, err := s.get(ctx)
		if err != nil {
			return err
		}
		if err := change(current); err != nil {
			return err
		}
		updated = current
		return s.put(ctx, secret, current)
	})
	return updated, err
}

func (s Store) put(ctx context.Context, secret *corev1.Secret, current *State) error {
	data, err := current.Encode()
	if err != nil {
		return err
	}
	secrets := s.Client.CoreV1().Secrets(s.Namespace)
	switch {
	case secret == nil:
		secret = &corev1.Secret{ObjectMeta: s.meta(), Type: SecretType, Data: map[string][]byte{dataKey: data}}
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	case !bytes.Equal(secret.Data[dataKey], data):
		secret.Data[dataKey] = data
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing the state of %s: %w", s.Product, err)
	}
	return nil
}

// Delete removes the state and the feed's login, if they are there.
func (s Store) Delete(ctx context.Context) error {
	if err := s.DeleteLogin(ctx); err != nil {
		return err
	}
	err := s.Client.CoreV1().Secrets(s.Namespace).Delete(ctx, s.name(), metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting the state of %s: %w", s.Product, err)
	}
	return nil
}
