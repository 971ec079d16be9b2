package chart

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/retry"
)

const vendorHint = "commit the chart's archive under charts/"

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
	case u.Scheme == "oci":
		return nil
	}
	return httpx.CheckURL(u, p.PlainHTTP)
}

// withoutLogin returns a URL less what may be secret in it.
func withoutLogin(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.User == nil && u.RawQuery == "" {
		return address
	}
	return httpx.Redact(u)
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
	if errors.Is(err, httpx.ErrNotFound) || errors.Is(err, oci.ErrNotFound) {
		return nil, fault.Invalid("%w\nCheck the dependency's repository, name and version.", err)
	}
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
		versions, err := d.registryVersions(ctx, repository)
		if err != nil {
			return nil, err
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
	archive, err := Archive(artifact)
	return archive, oci.Classify(err)
}

func (d *downloader) registryVersions(ctx context.Context, repository string) ([]string, error) {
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
	return versions, nil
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
	archive, err := httpx.Get(ctx, verbatim{d.Transport}, address.String(), MaxChartSize)
	if err == nil && entry.Digest != "" && entry.Digest != sum(archive) {
		return nil, fault.Refused("%s is sha256:%s, but its index says sha256:%s\nTell the repository's owner, or %s.", httpx.Redact(address), sum(archive), entry.Digest, vendorHint)
	}
	return archive, err
}

func (d *downloader) index(ctx context.Context, address *url.URL) (*Index, error) {
	if index, ok := d.indexes[address.String()]; ok {
		return index, nil
	}
	data, err := httpx.Get(ctx, d.Transport, address.String(), MaxIndexSize)
	if err != nil {
		return nil, err
	}
	index, err := ParseIndex(httpx.Redact(address), data)
	if err == nil {
		d.indexes[address.String()] = index
	}
	return index, err
}

// downloadable lists the versions of a chart that have a URL.
func (x *Index) downloadable(name string) []string {
	var versions []string
	for _, entry := range x.listings(name) {
		if len(entryField[[]string](entry, "urls")) > 0 {
			versions = append(versions, versionOf(entry))
		}
	}
	return versions
}

// verbatim keeps Go from unpacking an archive that a server labels as gzip-encoded.
type verbatim struct{ http.RoundTripper }

func (v verbatim) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Accept-Encoding", "identity")
	return v.RoundTripper.RoundTrip(request)
}

func offline(n need) error {
	return fault.Invalid("it must be downloaded from %s, and this run is offline\nRun with the network, or %s.", n.repository, vendorHint)
}

func noVersion(n need) error {
	return fault.Invalid("%s has no version in %s\nCorrect the dependency's name or version, and run `helm dependency update`.", n.repository, n.wanted())
}
