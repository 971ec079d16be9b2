// Package access turns the references in a spec into the means to use them: a
// reader of the feed, and a connection to the cluster. It is where the
// operator's restrictions are applied, for Installations and Fleets alike.
package access

import (
	"bytes"
	"context"
	"crypto"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/docker/cli/cli/config/configfile"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// minInterval keeps a slip in a spec from flooding a feed's host.
const minInterval = time.Second

// Feeds opens the feeds that specs name. It must not be copied after its first use.
type Feeds struct {
	Secrets Secrets
	Cache   *source.Cache
	// Allowed, unless empty, lists the URLs at or below which a feed must be.
	Allowed []string
	// AllowedKeys, unless empty, are the only keys that a spec may name.
	AllowedKeys []crypto.PublicKey
	// CABundle is trusted besides the system's and the spec's.
	CABundle  []byte
	Proxy     func(*http.Request) (*url.URL, error)
	PlainHTTP []string

	transports sync.Map // by the digest of the spec's bundle, so that connections are reused
}

// A Feed is a reader, with the address and the keys to give it.
type Feed struct {
	source.Reader
	URL  string
	Keys []crypto.PublicKey
	// AcceptExpired is the spec's.
	AcceptExpired bool
}

// Fetch reads the feed at the spec's URL.
func (f Feed) Fetch(ctx context.Context, trust feed.Trust) (source.Fetched, error) {
	trust.AllowExpired = f.AcceptExpired
	return f.Reader.Fetch(ctx, f.URL, trust)
}

// Open makes no request to the feed's host. What it refuses is [fault.ErrInvalid].
func (f *Feeds) Open(ctx context.Context, spec v1alpha1.Feed) (Feed, error) {
	address, err := f.address(spec.URL)
	if err != nil {
		return Feed{}, err
	}
	keys, err := f.keys(spec.PublicKeys)
	if err != nil {
		return Feed{}, err
	}
	client, err := f.client(ctx, spec)
	if err != nil {
		return Feed{}, err
	}
	// Whoever lacks a login must not be served what another's has fetched, nor fail for another's.
	route := sha256.Sum256(fmt.Append(nil, spec.CABundle, client.Login, client.Registry.Keychain))
	return Feed{URL: address, Keys: keys, AcceptExpired: spec.AcceptExpired && airgap.IsAddress(address), Reader: source.Reader{
		Cache: f.Cache, Client: client, Interval: max(spec.Interval.Or(time.Hour), minInterval),
		Route: fmt.Sprintf("%x", route),
	}}, nil
}

func (f *Feeds) address(text string) (string, error) {
	address, err := source.Locate(text)
	if err != nil {
		return "", err
	}
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Host == "":
		return "", fault.Invalid("feed.url is not a URL\nWrite one such as https://acme.github.io/tern/feed.json.")
	case u.Scheme == "http" && !httpx.PlainAllowed(u.Host, f.PlainHTTP):
		return "", fault.Invalid("%s would be reached without TLS\nUse https, or list %s in the operator's plainHTTP.", httpx.Redact(u), u.Host)
	case len(f.Allowed) > 0 && !slices.ContainsFunc(f.Allowed, func(allowed string) bool { return within(u, allowed) }):
		return "", fault.Invalid("this operator may not use the feed %s\nUse one under %s, or add it to the operator's allowedFeeds.", httpx.Redact(u), strings.Join(f.Allowed, " or "))
	}
	return address, nil
}

// within compares whole path segments, after the dots that a server would resolve.
func within(u *url.URL, allowed string) bool {
	base, err := url.Parse(allowed)
	return err == nil && u.Scheme == base.Scheme && strings.EqualFold(u.Host, base.Host) &&
		strings.HasPrefix(path.Clean(u.Path)+"/", strings.TrimSuffix(base.Path, "/")+"/")
}

func (f *Feeds) keys(texts []string) (all []crypto.PublicKey, err error) {
	for i, text := range texts {
		keys, err := feed.ParseKeys([]byte(text))
		if err != nil {
			return nil, fault.Invalid("feed.publicKeys[%d]: %w\nPaste the project's cosign.pub as a block, with \"- |\", so that its lines stay apart.", i, err)
		}
		for _, key := range keys {
			same, canCompare := key.(interface{ Equal(crypto.PublicKey) bool })
			if len(f.AllowedKeys) > 0 && (!canCompare || !slices.ContainsFunc(f.AllowedKeys, same.Equal)) {
				return nil, fault.Invalid("this operator may not trust feed.publicKeys[%d]\nAdd the key to the operator's allowedKeys.", i)
			}
		}
		all = append(all, keys...)
	}
	return all, nil
}

func (f *Feeds) client(ctx context.Context, spec v1alpha1.Feed) (*source.Client, error) {
	transport, err := f.Transport(spec.CABundle)
	if err != nil {
		return nil, err
	}
	client := &source.Client{
		Transport: transport, PlainHTTP: f.PlainHTTP, Registry: &oci.Client{Transport: transport, PlainHTTP: f.PlainHTTP},
		Retry: retry.Policy{Tries: 3, First: 500 * time.Millisecond, Longest: 2 * time.Second, Patience: 30 * time.Second},
	}
	for _, text := range spec.Mirrors {
		mirror, err := source.ParseMirror(text)
		if err != nil {
			return nil, err
		}
		client.Mirrors = append(client.Mirrors, mirror)
	}
	if spec.LoginSecretName != "" {
		if client.Login, err = f.login(ctx, spec.LoginSecretName); err != nil {
			return nil, err
		}
	}
	if spec.RegistrySecretName != "" {
		client.Registry.Keychain, err = f.keychain(ctx, spec.RegistrySecretName)
	}
	return client, err
}

// Transport returns one that trusts bundle too, which may be empty. It sends nothing about the cluster.
func (f *Feeds) Transport(bundle string) (http.RoundTripper, error) {
	key := sha256.Sum256([]byte(bundle))
	if known, ok := f.transports.Load(key); ok {
		return known.(http.RoundTripper), nil
	}
	config, err := f.TLS(bundle)
	if err != nil {
		return nil, err
	}
	made, _ := f.transports.LoadOrStore(key, httpx.New(httpx.Options{PlainHTTP: f.PlainHTTP, Base: &http.Transport{
		Proxy: f.Proxy, TLSClientConfig: config, TLSHandshakeTimeout: httpx.DialTimeout, IdleConnTimeout: time.Minute,
	}}))
	return made.(http.RoundTripper), nil
}

// TLS returns a configuration that trusts the system's CAs, the operator's, and those in bundle.
func (f *Feeds) TLS(bundle string) (*tls.Config, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if len(f.CABundle) > 0 && !roots.AppendCertsFromPEM(f.CABundle) {
		return nil, fault.Invalid("the operator's caBundle holds no certificate\nGive one or more PEM certificates.")
	}
	if bundle != "" && !roots.AppendCertsFromPEM([]byte(bundle)) {
		return nil, fault.Invalid("feed.caBundle holds no certificate\nGive one or more PEM certificates, not encoded again in base64.")
	}
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, nil
}

func (f *Feeds) login(ctx context.Context, secretName string) (*url.Userinfo, error) {
	secret, err := f.Secrets.Get(ctx, secretName)
	if err != nil {
		return nil, err
	}
	// A file that an editor or echo wrote ends in a newline.
	username := strings.TrimRight(string(secret.Data[corev1.BasicAuthUsernameKey]), "\r\n")
	password := strings.TrimRight(string(secret.Data[corev1.BasicAuthPasswordKey]), "\r\n")
	if username == "" || password == "" {
		return nil, fault.Invalid("secret %s does not hold a login\nGive it the keys username and password. One made with kubectl create secret docker-registry goes in registrySecretName.", secretName)
	}
	return url.UserPassword(username, password), nil
}

func (f *Feeds) keychain(ctx context.Context, secretName string) (authn.Keychain, error) {
	data, err := f.Secrets.Key(ctx, v1alpha1.SecretKey{SecretName: secretName}, corev1.DockerConfigJsonKey)
	if err != nil {
		return nil, err
	}
	file := configfile.New("")
	if file.LoadFromReader(bytes.NewReader(data)) != nil { // its error may quote the content
		return nil, fault.Invalid("secret %s does not hold Docker credentials\nMake it with kubectl create secret docker-registry.", secretName)
	}
	logins := logins{}
	for server, login := range file.AuthConfigs {
		host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(server, "https://"), "http://"), "/")
		if registry, err := name.NewRegistry(host); err == nil {
			logins[registry.RegistryStr()] = authn.AuthConfig{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken}
		}
	}
	return logins, nil
}

// logins are credentials by registry. Unlike Docker's own keychain, they never run a credential helper.
type logins map[string]authn.AuthConfig

func (l logins) Resolve(target authn.Resource) (authn.Authenticator, error) {
	if login, ok := l[target.RegistryStr()]; ok {
		return authn.FromConfig(login), nil
	}
	return authn.Anonymous, nil
}
