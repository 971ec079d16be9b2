package validate

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/secret"
)

const (
	defaultTimeout = 10 * time.Second
	maxTimeout     = time.Minute
	maxAnswer      = 8 << 20
)

// A server is an endpoint that is ready to be asked.
type server struct {
	// name stands for it in messages.
	name          string
	url           *url.URL
	transport     http.RoundTripper
	timeout       time.Duration
	proxied       bool
	authorization string
	// secrets are masked in whatever the server says.
	secrets []string
	close   func()
}

func (v Validator) connect(ctx context.Context, e v1alpha1.Endpoint) (*server, error) {
	s := &server{timeout: min(cmp.Or(e.Timeout.Or(0), defaultTimeout), maxTimeout), close: func() {}}
	if e.Service != nil {
		return s, s.throughProxy(v.Cluster, *e.Service)
	}
	address, err := url.Parse(e.URL)
	if err != nil || address.Host == "" || address.User != nil || address.Scheme != "http" && address.Scheme != "https" {
		return nil, fault.Invalid("its url is not an HTTP address without credentials\nWrite it as https://host/path, and put credentials in the Secret that secretName names.")
	}
	s.name, s.url, s.transport = httpx.Redact(address), address, cmp.Or(v.Transport, http.DefaultTransport)
	if e.SecretName != "" {
		data, err := v.Secret(ctx, e.SecretName)
		if err != nil {
			return nil, fmt.Errorf("reading Secret %s: %w", e.SecretName, err)
		}
		if !s.authorize(data) {
			return nil, fault.Invalid("Secret %s holds no credentials\nGive it the key token, or the keys username and password.", e.SecretName)
		}
	}
	if e.CABundle != "" {
		return s, s.trust(e.CABundle)
	}
	return s, nil
}

func (s *server) throughProxy(cluster *rest.Config, service v1alpha1.ServiceEndpoint) error {
	port := service.Port.String()
	s.name, s.proxied = fmt.Sprintf("service %s/%s:%s", service.Namespace, service.Name, port), true
	// The request carries the operator's credentials, so it must not leave the Service's part of the API.
	within, err := url.ParseRequestURI(cmp.Or(service.Path, "/"))
	if err != nil || slices.Contains(strings.Split(within.Path, "/"), "..") || port == "0" || port == "" || url.PathEscape(port) != port {
		return fault.Invalid("the port or path of %s is not valid\nGive a port's number or name, and a path such as /ready with no \"..\" in it.", s.name)
	}
	if s.transport, err = rest.TransportFor(cluster); err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	base, _, err := rest.DefaultServerUrlFor(cluster)
	if err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	target := cmp.Or(service.Scheme, "http") + ":" + service.Name + ":" + port
	base.Path = cmp.Or(base.Path, "/")
	s.url = base.JoinPath("api/v1/namespaces", service.Namespace, "services", target, "proxy", within.EscapedPath())
	s.url.RawQuery = within.RawQuery
	return nil
}

// authorize drops the line end that a Secret made from a file has.
func (s *server) authorize(data map[string][]byte) bool {
	value := func(key string) string { return strings.TrimRight(string(data[key]), "\r\n") }
	switch token, user, password := strings.TrimSpace(value("token")), value("username"), value("password"); {
	case token != "":
		s.authorization, s.secrets = "Bearer "+token, []string{token}
	case user != "" && password != "":
		pair := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
		s.authorization, s.secrets = "Basic "+pair, []string{pair, password}
	}
	return s.authorization != ""
}

func (s *server) trust(bundle string) error {
	base, ok := s.transport.(*http.Transport)
	if !ok {
		return fmt.Errorf("a transport of type %T cannot take a caBundle", s.transport)
	}
	own := base.Clone()
	own.TLSClientConfig = cmp.Or(own.TLSClientConfig, &tls.Config{})
	roots := own.TLSClientConfig.RootCAs
	if roots == nil {
		roots, _ = x509.SystemCertPool() // an image may have none
	}
	roots = cmp.Or(roots, x509.NewCertPool()).Clone()
	if !roots.AppendCertsFromPEM([]byte(bundle)) {
		return fault.Invalid("its caBundle holds no certificate\nGive PEM text that begins with -----BEGIN CERTIFICATE-----, not base64 of it.")
	}
	own.TLSClientConfig.RootCAs = roots
	s.transport, s.close = own, own.CloseIdleConnections
	return nil
}

// client follows no redirect: it would carry the credentials elsewhere, and a login page would pass a probe.
func (s *server) client() *http.Client {
	return &http.Client{Transport: s, Timeout: s.timeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// RoundTrip adds the credentials, bounds the answer, and keeps the API server's own answers from passing for the Service's.
func (s *server) RoundTrip(request *http.Request) (*http.Response, error) {
	if s.authorization != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", s.authorization)
	}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxAnswer)
	// The right to GET through the proxy is enough: Prometheus's client follows a forbidden POST with a GET.
	if !s.proxied || response.StatusCode < 400 || request.Method == http.MethodPost && response.StatusCode == http.StatusForbidden {
		return response, nil
	}
	body, err := io.ReadAll(response.Body)
	response.Body.Close()
	if err != nil {
		return nil, err
	}
	if status := new(metav1.Status); json.Unmarshal(body, status) == nil && status.Kind == "Status" {
		return nil, proxyError{status}
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// A proxyError is the API server's reason for not reaching a Service.
type proxyError struct{ status *metav1.Status }

func (e proxyError) Error() string { return e.status.Message }

// explain words the error of a request. It wraps nothing, since the cause may hold a secret.
func (s *server) explain(err error) error {
	if proxy, ok := errors.AsType[proxyError](err); ok && proxy.status.Code == http.StatusForbidden {
		return fault.Invalid("%s: %s\nAllow that account to get services/proxy in the Service's namespace.", s.name, s.quote(proxy.Error()))
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return fmt.Errorf("%s did not answer within %s", s.name, s.timeout)
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		return fmt.Errorf("the answer of %s is larger than %d MiB", s.name, maxAnswer>>20)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if errors.As(err, new(x509.UnknownAuthorityError)) && !s.proxied {
		return fault.Invalid("%s: %s\nPut the authority's certificate in caBundle.", s.name, s.quote(err.Error()))
	}
	return fmt.Errorf("%s: %s", s.name, s.quote(err.Error()))
}

// quote makes the server's words fit for a message.
func (s *server) quote(text string) string {
	for _, value := range s.secrets {
		text = strings.ReplaceAll(text, value, secret.Mask)
	}
	return httpx.Excerpt(text)
}
