package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/slipway/slipway/releaser/internal/cluster/inject"
)

// A certificate is served straight from its Secret. A mounted copy would lag
// behind the caBundle by a minute or more, at the first start and after a new CA.
type certificate struct {
	namespace string
	secrets   client.Reader
	// trusted is closed once the webhook configurations hold the CA.
	trusted chan struct{}
	last    atomic.Pointer[keyPair]
}

type keyPair struct {
	tls.Certificate
	resourceVersion string
}

func (c *certificate) key() client.ObjectKey {
	return client.ObjectKey{Namespace: c.namespace, Name: inject.Name}
}

// addTo has cert-controller make and renew the certificate, and keep the caBundles in step.
func (c *certificate) addTo(m manager.Manager, host, dir string) error {
	c.secrets = m.GetCache()
	// The rotator ends the process unless this file appears. It never reads it.
	if err := os.WriteFile(filepath.Join(dir, corev1.TLSCertKey), nil, 0o600); err != nil {
		return err
	}
	return rotator.AddRotator(m, &rotator.CertRotator{
		SecretKey: c.key(), CertDir: dir, IsReady: c.trusted, FieldOwner: inject.Name,
		CAName: inject.Name + "-ca", CAOrganization: "Slipway", DNSName: host,
		Webhooks: []rotator.WebhookInfo{{Name: inject.Name, Type: rotator.Mutating}, {Name: inject.Name, Type: rotator.Validating}},
	})
}

// current keeps to the last certificate while the Secret is gone or empty, since the caBundle does too.
func (c *certificate) current(ctx context.Context) (*tls.Certificate, error) {
	var secret corev1.Secret
	last := c.last.Load()
	err := c.secrets.Get(ctx, c.key(), &secret)
	if err == nil && (last == nil || last.resourceVersion != secret.ResourceVersion) {
		var pair tls.Certificate
		if pair, err = tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]); err == nil {
			last = &keyPair{pair, secret.ResourceVersion}
			c.last.Store(last)
		}
	}
	if last == nil {
		return nil, fmt.Errorf("reading the certificate in Secret %s: %w", c.key(), err)
	}
	return &last.Certificate, nil
}

func (c *certificate) ready(r *http.Request) error {
	select {
	case <-c.trusted:
		_, err := c.current(r.Context())
		return err
	default:
		return errors.New("the webhook configurations do not have the CA yet")
	}
}

// ownObjectsOnly narrows lists and watches to the injector's own Secret and webhook
// configurations, so that RBAC can name them. The rotator has no setting for that,
// and would otherwise have to read every Secret in the namespace.
type ownObjectsOnly struct{ next http.RoundTripper }

func (o ownObjectsOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	switch path.Base(r.URL.Path) {
	case "secrets", "mutatingwebhookconfigurations", "validatingwebhookconfigurations":
		r = r.Clone(r.Context())
		query := r.URL.Query()
		query.Set("fieldSelector", "metadata.name="+inject.Name)
		r.URL.RawQuery = query.Encode()
	}
	return o.next.RoundTrip(r)
}
