package access_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/access"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/fault"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// oneSecret is a cache that holds slipway/login.
type oneSecret struct {
	client.Reader
	key, content string
}

func (s oneSecret) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	if key.String() != "slipway/login" {
		return apierrors.NewNotFound(corev1.Resource("secrets"), key.Name)
	}
	object.(*corev1.Secret).Data = map[string][]byte{s.key: []byte(s.content)}
	return nil
}

func secrets(key, content string) access.Secrets {
	return access.Secrets{Reader: oneSecret{key: key, content: content}, Namespace: "slipway"}
}

func newKey() (crypto.Signer, string) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	return key, string(must(envelope.MarshalKey(key.Public())))
}

// refused requires no error if want is empty. No message may hold the tests' password.
func refused(t *testing.T, what string, err error, want string) {
	t.Helper()
	text := fmt.Sprint(err)
	if (want != "") != errors.Is(err, fault.ErrInvalid) || want == "" && err != nil || !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
		t.Errorf("%s: got %v, want %q", what, err, want)
	}
}

func TestAllowedFeeds(t *testing.T) {
	_, key := newKey()
	feeds := access.Feeds{Allowed: []string{"https://acme.test/tern", "http://mirror.test/"}, PlainHTTP: []string{"mirror.test"}}
	for address, want := range map[string]string{
		"https://acme.test/tern/feed.json":                "",
		"https://ACME.test/tern/":                         "",
		"http://mirror.test/gull/feed.json":               "",
		"https://acme.test/tern-fork/feed.json":           "allowedFeeds",
		"https://acme.test/tern/../gull/feed.json":        "allowedFeeds",
		"https://acme.test/tern/%2e%2e/gull/feed.json":    "allowedFeeds",
		"https://acme.test.other.test/tern/feed.json":     "allowedFeeds",
		"https://acme.test:8443/tern/feed.json":           "allowedFeeds",
		"https://acme.test:hunter2@other.test/tern/feeds": "allowedFeeds",
		"http://acme.test/tern/feed.json":                 "without TLS",
		"feed.json":                                       "not a URL",
	} {
		_, err := feeds.Open(t.Context(), v1alpha1.Feed{URL: address, PublicKeys: []string{key}})
		refused(t, address, err, want)
	}
}

func TestAllowedKeys(t *testing.T) {
	signer, allowed := newKey()
	_, other := newKey()
	feeds := access.Feeds{AllowedKeys: []crypto.PublicKey{signer.Public()}}
	for what, test := range map[string]struct {
		keys []string
		want string
	}{
		"allowed":            {[]string{allowed}, ""},
		"beside another":     {[]string{allowed, other}, "may not trust feed.publicKeys[1]"},
		"two in one text":    {[]string{allowed + other}, "allowedKeys"},
		"folded into a line": {[]string{strings.ReplaceAll(allowed, "\n", " ")}, "as a block"},
	} {
		_, err := feeds.Open(t.Context(), v1alpha1.Feed{URL: "https://acme.test/", PublicKeys: test.keys})
		refused(t, what, err, test.want)
	}
}

func TestPrivateCAsAndProxies(t *testing.T) {
	signer, key := newKey()
	data := must(feed.New("tern", "stable").Sign(time.Now(), time.Hour, signer))
	handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) })
	server, proxy := httptest.NewUnstartedServer(handler), httptest.NewServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	defer proxy.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	read := func(feeds *access.Feeds, address, bundle string) error {
		opened, err := feeds.Open(t.Context(), v1alpha1.Feed{URL: address, PublicKeys: []string{key}, CABundle: bundle})
		if err == nil {
			_, err = opened.Fetch(t.Context(), feed.Trust{Keys: opened.Keys, Now: time.Now()})
		}
		return err
	}
	newCache := func() *source.Cache { return &source.Cache{Now: time.Now} }

	shared := &access.Feeds{Cache: newCache()}
	refused(t, "the spec's CA", read(shared, server.URL, string(ca)), "")
	if err := read(shared, server.URL, ""); !strings.Contains(fmt.Sprint(err), "certificate") {
		t.Errorf("another spec, with no CA: %v", err)
	}
	refused(t, "not a CA", read(shared, server.URL, "LS0tLS1CRUdJTg=="), "holds no certificate")
	refused(t, "the operator's CA", read(&access.Feeds{Cache: newCache(), CABundle: ca}, server.URL, ""), "")
	proxied := &access.Feeds{Cache: newCache(), PlainHTTP: []string{"acme.test"}, Proxy: http.ProxyURL(must(url.Parse(proxy.URL)))}
	refused(t, "through a proxy", read(proxied, "http://acme.test/", ""), "")
}

func TestRegistryLogins(t *testing.T) {
	_, key := newKey()
	spec := v1alpha1.Feed{URL: "https://acme.test/", PublicKeys: []string{key}, RegistrySecretName: "login"}
	feeds := access.Feeds{Secrets: secrets(corev1.DockerConfigJsonKey, `{"auths": {"https://registry.test/v2/": {"username": "ada", "password": "hunter2"}}}`)}
	keychain := must(feeds.Open(t.Context(), spec)).Client.Registry.Keychain
	for host, want := range map[string]authn.AuthConfig{"registry.test": {Username: "ada", Password: "hunter2"}, "other.test": {}} {
		if got := must(must(keychain.Resolve(must(name.NewRegistry(host)))).Authorization()); *got != want {
			t.Errorf("%s gets %+v", host, got)
		}
	}
	feeds.Secrets = secrets(corev1.DockerConfigJsonKey, "hunter2")
	_, err := feeds.Open(t.Context(), spec)
	refused(t, "not JSON", err, "does not hold Docker credentials")
}

func TestKubeconfigs(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(file, []byte("hunter2"), 0o600); err != nil {
		t.Fatal(err)
	}
	kubeconfig := func(cluster, user, spare string) string {
		return fmt.Sprintf(`
current-context: it
contexts: [{name: it, context: {cluster: it, user: it}}]
clusters: [{name: it, cluster: {server: "https://member.test", %s}}]
users: [{name: it, user: {%s}}, {name: spare, user: {%s}}]`, cluster, user, spare)
	}
	const exec = "exec: {command: login, apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never}"
	for what, test := range map[string]struct {
		kubeconfig  string
		exec, files bool
		want        string
	}{
		"a token":            {kubeconfig: kubeconfig("", "token: hunter2", "")},
		"a program":          {kubeconfig: kubeconfig("", exec, ""), files: true, want: "runs a program"},
		"an unused program":  {kubeconfig: kubeconfig("", "token: hunter2", exec), want: "runs a program"},
		"a provider":         {kubeconfig: kubeconfig("", "auth-provider: {name: oidc}", ""), want: "runs a program"},
		"an allowed program": {kubeconfig: kubeconfig("", exec, ""), exec: true},
		"a token's file":     {kubeconfig: kubeconfig("", "tokenFile: "+file, ""), exec: true, want: "reads a file"},
		"a key's file":       {kubeconfig: kubeconfig("", "client-key: "+file, ""), want: "reads a file"},
		"a CA's file":        {kubeconfig: kubeconfig("certificate-authority: "+file, "", ""), want: "reads a file"},
		"an allowed file":    {kubeconfig: kubeconfig("", "tokenFile: "+file, ""), files: true},
		"a password alone":   {kubeconfig: "hunter2", want: "does not hold a kubeconfig"},
		"empty":              {want: "the kubeconfig in Secret login"},
	} {
		clusters := access.Clusters{Secrets: secrets("value", test.kubeconfig), Own: &rest.Config{Host: "https://own.test"}, AllowExec: test.exec, AllowFiles: test.files}
		config, err := clusters.Open(t.Context(), &v1alpha1.InstallationSpec{Kubeconfig: &v1alpha1.SecretKey{SecretName: "login"}})
		if refused(t, what, err, test.want); err == nil && config.Host != "https://member.test" {
			t.Errorf("%s: the cluster is %s", what, config.Host)
		}
	}

	clusters := access.Clusters{Secrets: secrets("value", kubeconfig("", "", "")), Own: &rest.Config{}, DefaultServiceAccount: "installer"}
	for want, spec := range map[string]v1alpha1.InstallationSpec{
		"system:serviceaccount:slipway:installer": {},
		"system:serviceaccount:slipway:tenant":    {ServiceAccountName: "tenant"},
		"":                                        {Kubeconfig: &v1alpha1.SecretKey{SecretName: "login"}},
	} {
		if got := must(clusters.Open(t.Context(), &spec)).Impersonate.UserName; got != want || clusters.Own.Impersonate.UserName != "" {
			t.Errorf("it impersonates %q, want %q", got, want)
		}
	}
	for want, ref := range map[string]v1alpha1.SecretKey{"no Secret other in namespace slipway": {SecretName: "other"}, `one of ["value"]`: {SecretName: "login", Key: "config"}} {
		_, err := clusters.Open(t.Context(), &v1alpha1.InstallationSpec{Kubeconfig: &ref})
		refused(t, fmt.Sprint(ref), err, want)
	}
}
