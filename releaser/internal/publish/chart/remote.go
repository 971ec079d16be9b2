package chart

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

const (
	vendorHint   = "commit the chart's archive under charts/"
	maxRedirects = 10
)

// checkRepository refuses, without the network, a dependency that cannot be downloaded.
func (p Packager) checkRepository(n need) error {
	u, err := url.Parse(n.repository)
	switch {
	case n.repository == "":
		return fault.Invalid("it has no repository, and charts/ has no version in %s\nName its repository, or %s.", n.wanted(), vendorHint)
	case isRepositoryName(n.repository):
		return fault.Invalid("%s is a name from someone's `helm repo add`\nWrite the repository's URL, or commit the lock file, which has it.", n.repository)
	case err != nil || u.Host == "" || !slices.Contains([]string{"https", "http", "oci"}, u.Scheme):
		return fault.Invalid("its repository is not an https://, oci:// or file:// URL\nCorrect it, or %s.", vendorHint)
	case u.User != nil:
		return fault.Invalid("its repository's URL holds a login, which the chart would publish\nRemove the login, and %s.", vendorHint)
	}
	return p.checkTLS(u)
}

func (p Packager) checkTLS(u *url.URL) error {
	address, _ := netip.ParseAddr(u.Hostname())
	loopback := address.IsLoopback() || u.Hostname() == "localhost"
	if u.Scheme != "http" || loopback || slices.Contains(p.PlainHTTP, u.Host) || slices.Contains(p.PlainHTTP, u.Hostname()) {
		return nil
	}
	return fault.Invalid("%s would be read without TLS\nUse https://, or list the host under plainHTTP.", u.Host)
}

// withoutLogin returns a URL less what may be secret in it.
func withoutLogin(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.User == nil && u.RawQuery == "" {
		return address
	}
	u.User, u.RawQuery = nil, ""
	return u.String()
}

// A downloader fetches the dependencies of one package.
type downloader struct {
	Packager
	indexes map[string]*Index // by URL
}

// chart downloads the highest version that n accepts.
func (d *downloader) chart(ctx context.Context, n need) (*tree, error) {
	download := d.fromIndex
	if strings.HasPrefix(n.repository, "oci://") {
		download = d.fromRegistry
	}
	archive, err := retry.Value(ctx, d.Retry, func() ([]byte, error) { return download(ctx, n) })
	if err != nil {
		return nil, err
	}
	sub, err := unpack(strings.TrimSuffix(n.repository, "/")+"/"+n.name, archive, 0)
	if err != nil {
		return nil, err
	}
	if sub.meta.Name != n.name || !n.accepts(sub.meta.Version) {
		return nil, fault.Refused("%s served %s %s in place of %s\nTell the repository's owner, or %s.", n.repository, sub.meta.Name, sub.meta.Version, n.wanted(), vendorHint)
	}
	return sub, nil
}

func (d *downloader) fromRegistry(ctx context.Context, n need) ([]byte, error) {
	if d.Registry == nil {
		return nil, offline(n)
	}
	repository := strings.TrimSuffix(strings.TrimPrefix(n.repository, "oci://"), "/") + "/" + n.name
	version := strings.TrimLeft(n.wanted(), "= ")
	if !isExact(version) {
		tags, err := d.Registry.Tags(ctx, repository)
		if err != nil {
			return nil, err
		}
		var versions []string
		for _, tag := range slices.Sorted(slices.Values(tags)) {
			// Floating tags such as 1.2 name no version of their own.
			if version := strings.ReplaceAll(tag, "_", "+"); isExact(version) {
				versions = append(versions, version)
			}
		}
		var ok bool
		if version, ok = n.best(versions); !ok {
			return nil, noVersion(n)
		}
	}
	artifact, err := d.Registry.Image(ctx, repository+":"+Tag(version))
	if err != nil {
		return nil, err
	}
	return Archive(artifact)
}

func (d *downloader) fromIndex(ctx context.Context, n need) ([]byte, error) {
	if d.Transport == nil {
		return nil, offline(n)
	}
	base, err := url.Parse(n.repository)
	if err != nil {
		return nil, err
	}
	base = base.JoinPath("index.yaml")
	index, err := d.index(ctx, base)
	if err != nil {
		return nil, err
	}
	version, ok := n.best(index.downloadable(n.name))
	entry, _ := index.Lookup(n.name, version)
	if !ok || len(entry.URLs) == 0 {
		return nil, noVersion(n)
	}
	address, err := base.Parse(entry.URLs[0])
	if err != nil {
		return nil, fault.Invalid("%s has a malformed URL for version %s\nTell the repository's owner, or %s.", index.name, version, vendorHint)
	}
	archive, err := d.get(ctx, address, MaxChartSize)
	if err == nil && entry.Digest != "" && entry.Digest != sum(archive) {
		return nil, fault.Refused("%s is sha256:%s, but its index says sha256:%s\nTell the repository's owner, or %s.", withoutLogin(address.String()), sum(archive), entry.Digest, vendorHint)
	}
	return archive, err
}

func (d *downloader) index(ctx context.Context, address *url.URL) (*Index, error) {
	if index, ok := d.indexes[address.String()]; ok {
		return index, nil
	}
	data, err := d.get(ctx, address, MaxIndexSize)
	if err != nil {
		return nil, err
	}
	index, err := ParseIndex(withoutLogin(address.String()), data)
	if err == nil {
		d.indexes[address.String()] = index
	}
	return index, err
}

// downloadable lists the versions of a chart that have a URL.
func (x *Index) downloadable(name string) []string {
	var versions []string
	_, read := x.listings(name)
	for _, l := range read {
		if len(l.URLs) > 0 {
			versions = append(versions, l.Version)
		}
	}
	return versions
}

func (d *downloader) get(ctx context.Context, address *url.URL, limit int64) ([]byte, error) {
	if err := d.checkTLS(address); err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	// Some servers label an archive as gzip-encoded, and Go would then unpack it.
	if limit == MaxChartSize {
		request.Header.Set("Accept-Encoding", "identity")
	}
	name := withoutLogin(address.String())
	client := http.Client{Transport: d.Transport, CheckRedirect: d.checkRedirect}
	response, err := client.Do(request)
	if err != nil {
		return nil, passing(fmt.Errorf("reading %s: %w", name, errors.Unwrap(err)))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, statusError(name, response)
	}
	data, err := textfile.ReadAll(name, response.Body, limit)
	return data, passing(err)
}

func (d *downloader) checkRedirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) > maxRedirects {
		return fault.Invalid("it redirects more than %d times\nCheck the repository's URL.", maxRedirects)
	}
	return d.checkTLS(next.URL)
}

// passing marks a network error as worth another try.
func passing(err error) error {
	if errors.Is(err, fault.ErrInvalid) || errors.As(err, new(*tls.CertificateVerificationError)) {
		return err
	}
	return retry.Transient(err)
}

func statusError(name string, response *http.Response) error {
	if code := response.StatusCode; code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout {
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		return retry.After(time.Duration(seconds)*time.Second, fmt.Errorf("%s answered %s", name, response.Status))
	}
	return fault.Invalid("%s answered %s\nCheck the repository's URL. If it needs a login, %s.", name, response.Status, vendorHint)
}

func offline(n need) error {
	return fault.Invalid("it must be downloaded from %s, and this run is offline\nRun with the network, or %s.", n.repository, vendorHint)
}

func noVersion(n need) error {
	return fault.Invalid("%s has no version in %s\nCorrect the dependency's name or version, and run `helm dependency update`.", n.repository, n.wanted())
}
