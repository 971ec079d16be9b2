// Package httpx is the one HTTP transport under Slipway's clients.
//
// It holds the rules that they share. Plain HTTP goes only to loopback and to
// hosts that the configuration allows. No request has a time limit, but every
// request must keep moving. Nothing is repeated here: an error that another try
// might cure is marked for package retry. No error shows a URL's credentials or query.
package httpx

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// The default time-outs.
const (
	DialTimeout   = 15 * time.Second
	HeaderTimeout = 2 * time.Minute
	IdleTimeout   = time.Minute
)

// Options configures [New]. The zero value is usable.
type Options struct {
	// UserAgent replaces that of every request. The default is "slipway".
	UserAgent string
	// Proxy is as in [http.Transport]. Nil means none; commands pass [http.ProxyFromEnvironment].
	Proxy func(*http.Request) (*url.URL, error)
	// PlainHTTP lists the hosts besides loopback that may be reached without
	// TLS. An entry without a port stands for every port.
	PlainHTTP []string
	// DialTimeout bounds connecting, and again the TLS handshake.
	DialTimeout time.Duration
	// HeaderTimeout bounds the wait for a reply once the request is sent.
	HeaderTimeout time.Duration
	// IdleTimeout bounds the time in which a body makes no progress, in either direction.
	IdleTimeout time.Duration
	// Base, if set, carries the requests instead of the network. Proxy and DialTimeout do not apply to it.
	Base http.RoundTripper
}

type transport struct{ Options }

// New returns a transport that keeps the package's rules. They hold for every
// hop of a redirect, since each is a request of its own.
func New(o Options) http.RoundTripper {
	o.UserAgent = cmp.Or(o.UserAgent, "slipway")
	o.DialTimeout = cmp.Or(o.DialTimeout, DialTimeout)
	o.HeaderTimeout = cmp.Or(o.HeaderTimeout, HeaderTimeout)
	o.IdleTimeout = cmp.Or(o.IdleTimeout, IdleTimeout)
	if o.Base == nil {
		o.Base = &http.Transport{
			Proxy:                  o.Proxy,
			DialContext:            (&net.Dialer{Timeout: o.DialTimeout}).DialContext,
			TLSHandshakeTimeout:    o.DialTimeout,
			ForceAttemptHTTP2:      true,
			MaxIdleConnsPerHost:    64,
			IdleConnTimeout:        90 * time.Second,
			MaxResponseHeaderBytes: 1 << 20,
			// Without pings, every retry would go down the same dead HTTP/2 connection.
			HTTP2: &http.HTTP2Config{SendPingTimeout: o.IdleTimeout / 2, PingTimeout: o.IdleTimeout},
		}
	}
	return &transport{o}
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := CheckURL(r.URL, t.PlainHTTP); err != nil {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, err
	}
	watched, dog := watch(r, t.HeaderTimeout, t.IdleTimeout)
	watched.Header.Set("User-Agent", t.UserAgent)
	response, err := t.Base.RoundTrip(watched)
	dog.answered()
	if err != nil {
		defer dog.cancel(nil)
		return nil, dog.explain(err)
	}
	response.Request = r
	response.Body = &download{response.Body, dog}
	return response, nil
}

// CheckURL refuses u unless it is HTTPS, or plain HTTP that [PlainAllowed] allows.
func CheckURL(u *url.URL, plainHTTP []string) error {
	switch {
	case u.Host == "" || u.Scheme != "https" && u.Scheme != "http":
		return fault.Invalid("%q is not an HTTP address\nWrite it as https://host/path.", Redact(u))
	case u.Scheme == "http" && !PlainAllowed(u.Host, plainHTTP):
		return fault.Invalid("%s would be reached without TLS\nUse https, or list %s under plainHTTP in the configuration.", Redact(u), u.Host)
	}
	return nil
}

// PlainAllowed reports whether host, which may have a port, is loopback or is
// listed. A private address or a name under .local is neither by itself.
func PlainAllowed(host string, plainHTTP []string) bool {
	name := (&url.URL{Host: host}).Hostname()
	if address, err := netip.ParseAddr(name); err == nil && address.IsLoopback() || strings.EqualFold(name, "localhost") {
		return true
	}
	return slices.ContainsFunc(plainHTTP, func(allowed string) bool {
		return strings.EqualFold(allowed, host) || strings.EqualFold(strings.Trim(allowed, "[]"), name)
	})
}
