package source

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/slipway/slipway/releaser/internal/oci"
)

// SplitLogin returns a feed's address without the login that is written in it, and that login, or nil.
func SplitLogin(address string) (string, *url.Userinfo) {
	u, err := url.Parse(address)
	if err != nil || u.User == nil {
		return address, nil
	}
	login := u.User
	u.User = nil
	return u.String(), login
}

// WithLogin is the reverse of [SplitLogin]. The result is for a request, and must not be stored or shown.
func WithLogin(address string, login *url.Userinfo) string {
	u, err := url.Parse(address)
	if err != nil || login == nil || u.Host == "" {
		return address
	}
	u.User = login
	return u.String()
}

// Origin returns the scheme, host and port of an address: the one place to which its login may be sent.
func Origin(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return ""
	}
	return origin(u)
}

func origin(u *url.URL) string {
	port := cmp.Or(u.Port(), map[string]string{"http": "80"}[u.Scheme], "443")
	return u.Scheme + "://" + strings.ToLower(u.Hostname()) + ":" + port
}

// locate is [parse], with the client's login unless the address has one.
func (c *Client) locate(address string) (*url.URL, error) {
	c.init()
	u, err := parse(address)
	if err == nil && u.Scheme != "file" {
		u.User = cmp.Or(u.User, c.Login)
	}
	return u, err
}

// A loginTransport sends the login of a feed's URL with each request to that origin, also after a redirect.
type loginTransport struct {
	next http.RoundTripper
	feed *url.URL
}

func (t loginTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if t.feed.User != nil && r.URL.User == nil && origin(r.URL) == origin(t.feed) {
		password, _ := t.feed.User.Password()
		r = r.Clone(r.Context())
		r.SetBasicAuth(t.feed.User.Username(), password)
	}
	return t.next.RoundTrip(r)
}

// A loginKeychain has the login of a feed's URL for the registry at that host, and asks the next keychain for any other.
type loginKeychain struct {
	next authn.Keychain
	feed *url.URL
}

func (k loginKeychain) Resolve(target authn.Resource) (authn.Authenticator, error) {
	if host, err := name.NewRegistry(k.feed.Host); err == nil && strings.EqualFold(host.RegistryStr(), target.RegistryStr()) {
		password, _ := k.feed.User.Password()
		return &authn.Basic{Username: k.feed.User.Username(), Password: password}, nil
	}
	if k.next == nil {
		return authn.Anonymous, nil
	}
	return k.next.Resolve(target)
}

// registry returns the client for the registries that a feed leads to.
func (c *Client) registry(feed *url.URL) *oci.Client {
	if feed.User == nil {
		return c.Registry
	}
	return &oci.Client{Transport: c.Registry.Transport, PlainHTTP: c.Registry.PlainHTTP, Keychain: loginKeychain{c.Registry.Keychain, feed}}
}
