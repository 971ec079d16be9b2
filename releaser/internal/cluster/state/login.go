package state

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
)

const (
	// LoginSecretType marks the Secret slipway.<product>.login, which holds the login that a command was given for the feed.
	LoginSecretType = "slipway.dev/feed-login"

	originKey = "origin"
)

func (s Store) loginName() string { return s.name() + ".login" }

// getLogin returns nil if there is no Secret of that name.
func (s Store) getLogin(ctx context.Context) (*corev1.Secret, error) {
	secret, err := s.Client.CoreV1().Secrets(s.Namespace).Get(ctx, s.loginName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the feed's login: %w", err)
	}
	return secret, nil
}

// WithLogin returns a feed's address with the stored login, if it has none and that one is for its host.
func (s Store) WithLogin(ctx context.Context, address string) (string, error) {
	if _, given := source.SplitLogin(address); given != nil {
		return address, nil
	}
	secret, err := s.getLogin(ctx)
	if secret == nil || string(secret.Data[originKey]) != source.Origin(address) {
		return address, err
	}
	login := url.UserPassword(string(secret.Data[corev1.BasicAuthUsernameKey]), string(secret.Data[corev1.BasicAuthPasswordKey]))
	return source.WithLogin(address, login), nil
}

// SaveLogin stores the login that is written in a feed's address, if there is one.
func (s Store) SaveLogin(ctx context.Context, address string) error {
	_, login := source.SplitLogin(address)
	if login == nil {
		return nil
	}
	password, _ := login.Password()
	data := map[string][]byte{
		originKey:                   []byte(source.Origin(address)),
		corev1.BasicAuthUsernameKey: []byte(login.Username()),
		corev1.BasicAuthPasswordKey: []byte(password),
	}
	secrets := s.Client.CoreV1().Secrets(s.Namespace)
	secret, err := s.getLogin(ctx)
	switch {
	case err != nil:
		return err
	case secret == nil:
		secret = &corev1.Secret{ObjectMeta: s.meta(), Type: LoginSecretType, Data: data}
		secret.Name = s.loginName()
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	case secret.Type != LoginSecretType:
		return fault.Refused("secret %s/%s is not Slipway's, so the feed's login cannot be kept there\nRename that Secret.", s.Namespace, secret.Name)
	case !maps.EqualFunc(secret.Data, data, bytes.Equal):
		secret.Data = data
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing the feed's login: %w", err)
	}
	return nil
}

// DeleteLogin removes the stored login, if there is one.
func (s Store) DeleteLogin(ctx context.Context) error {
	secret, err := s.getLogin(ctx)
	if secret == nil || secret.Type != LoginSecretType {
		return err
	}
	if err := s.Client.CoreV1().Secrets(s.Namespace).Delete(ctx, secret.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting the feed's login: %w", err)
	}
	return nil
}
