package source

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// MaxChartSize is the size of the largest chart archive that is fetched.
const MaxChartSize = 100 << 20

const ociScheme = airgap.Scheme

var (
	// ErrDigest matches the error for a chart that is not the one that the feed names.
	ErrDigest = errors.New("it is not the archive that the feed names")
	// ErrMissing matches the error for a chart that every location says it does not have.
	ErrMissing = errors.New("no location has the chart")
	// ErrLogin matches the error for a chart in a registry that wants a login.
	ErrLogin = errors.New("the registry wants a login")
)

// A Mirror holds under To what the feed locates under From. Both are prefixes
// of whole path segments: host/path in a registry, or a URL.
type Mirror struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// ParseMirror reads FROM=TO.
func ParseMirror(text string) (Mirror, error) {
	from, to, _ := strings.Cut(text, "=")
	if from == "" || to == "" {
		return Mirror{}, fault.Invalid("%q is not a mirror\nWrite FROM=TO, such as ghcr.io/acme=registry.example.com/acme.", Display(text))
	}
	return Mirror{From: from, To: to}, nil
}

func (m Mirror) apply(location string) (string, bool) {
	prefix := func(s string) string {
		if !strings.Contains(s, "://") {
			s = ociScheme + s
		}
		return strings.TrimRight(s, "/")
	}
	rest, ok := strings.CutPrefix(location, prefix(m.From))
	return prefix(m.To) + rest, ok && (rest == "" || rest[0] == '/' || rest[0] == '@')
}

// Chart returns a package's archive, which has the digest that the feed gives.
// It asks each location in turn, mirrors first, and only then tries again those
// that failed for a passing reason. Relative locations start at the feed's address.
// The given mirrors come after the client's own. A feed in a registry has its charts beside it, and no other location is asked.
func (c *Client) Chart(ctx context.Context, feedAddress string, pkg feed.Package, mirrors ...Mirror) ([]byte, error) {
	base, err := c.locate(feedAddress)
	if err != nil {
		return nil, err
	}
	if at, inRegistry := location(base); inRegistry {
		pkg.Locations = []string{ociScheme + at.Chart(pkg.Chart)}
	}
	places := resolve(base, pkg.Locations, slices.Concat(c.Mirrors, mirrors))
	problems := make([]error, len(places))
	archive, err := retry.Value(ctx, c.Retry, func() ([]byte, error) {
		for i, place := range places {
			if problems[i] != nil && !retry.IsTransient(problems[i]) {
				continue
			}
			var archive []byte
			if archive, problems[i] = c.chartAt(ctx, base, place, pkg.Digest); problems[i] == nil {
				return archive, nil
			}
		}
		if archive := c.chartInCopy(ctx, base, pkg); archive != nil {
			return archive, nil
		}
		return nil, errors.Join(append(problems, ErrMissing)...)
	})
	if err == nil || ctx.Err() != nil {
		return archive, ctx.Err()
	}
	return nil, unavailable(pkg, places, problems)
}

// CopyName returns the file beside a copy of the feed that holds a chart, or nothing if a location of the chart is relative to the feed.
func CopyName(pkg feed.Package) string {
	name := pkg.Chart + "-" + pkg.Version + ".tgz"
	if !fs.ValidPath(name) || strings.Contains(name, "/") || slices.ContainsFunc(pkg.Locations, func(at string) bool { return !strings.Contains(at, "://") }) {
		return ""
	}
	return name
}

// chartInCopy looks where `slipway feed serve` puts a chart. Most feeds are no such copy, so a failure says nothing.
func (c *Client) chartInCopy(ctx context.Context, base *url.URL, pkg feed.Package) []byte {
	name := CopyName(pkg)
	if _, inRegistry := location(base); name == "" || inRegistry {
		return nil
	}
	archive, _ := c.chartAt(ctx, base, base.ResolveReference(&url.URL{Path: name}).String(), pkg.Digest)
	return archive
}

// resolve makes a package's locations absolute, and puts their mirrors before them.
func resolve(base *url.URL, locations []string, mirrors []Mirror) []string {
	var mirrored, own []string
	for _, location := range locations {
		if !strings.HasPrefix(location, ociScheme) {
			u, err := base.Parse(location)
			// Only a feed that is a file itself may point at this machine's files.
			if err != nil || !slices.Contains([]string{"https", "http", base.Scheme}, u.Scheme) {
				continue
			}
			if origin(u) == origin(base) {
				u.User = nil // the transport adds the login, which would keep a mirror from matching
			}
			location = u.String()
		}
		own = append(own, location)
		for _, m := range mirrors {
			if place, ok := m.apply(location); ok {
				mirrored = append(mirrored, place)
			}
		}
	}
	return append(mirrored, own...)
}

func (c *Client) chartAt(ctx context.Context, base *url.URL, place, digest string) ([]byte, error) {
	archive, err := c.download(ctx, base, place, digest)
	switch have := fmt.Sprintf("sha256:%x", sha256.Sum256(archive)); {
	case err != nil:
		return nil, err
	case len(archive) > MaxChartSize:
		return nil, fmt.Errorf("%w: it is larger than the limit of %d MiB", ErrDigest, MaxChartSize>>20)
	case have != digest:
		return nil, fmt.Errorf("%w: its digest is %s", ErrDigest, have)
	}
	return archive, nil
}

func (c *Client) download(ctx context.Context, base *url.URL, place, digest string) ([]byte, error) {
	reference, inRegistry := strings.CutPrefix(place, ociScheme)
	if !inRegistry {
		u, err := url.Parse(place)
		if err != nil {
			return nil, errors.New("it is not a URL")
		}
		return c.read(ctx, base, u, MaxChartSize)
	}
	// The archive is a blob under its own digest. Asking for that and not for the
	// manifest also finds it where `helm push` made the copy, with a new manifest.
	repository, _, _ := strings.Cut(reference, "@")
	blob, err := c.registry(base).Blob(ctx, repository, digest)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	archive, err := io.ReadAll(io.LimitReader(blob, MaxChartSize+1))
	if err = oci.Classify(err); retry.IsTransient(err) {
		return nil, err
	}
	return archive, nil // any other error is about the digest, which the caller checks
}

// unavailable says what each place answered. The best hope decides the class:
// a place that may come back, then one that may let us in.
func unavailable(pkg feed.Package, places []string, problems []error) error {
	text := fmt.Sprintf("chart %s %s (%s) cannot be fetched", pkg.Chart, pkg.Version, pkg.Digest)
	if len(places) == 0 {
		return fault.Refused("%s: the feed gives no usable location\nAsk the project's maintainers to publish it.", text)
	}
	for i, problem := range problems {
		cause := textfile.FirstLine(problem.Error())
		text += fmt.Sprintf("\n  %s: %s", Display(places[i]), cause)
	}
	unsure := func(err error) bool { return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, oci.ErrNotFound) }
	switch all := errors.Join(problems...); {
	case !slices.ContainsFunc(problems, unsure):
		return fmt.Errorf("%s\n%w", text, hint{ErrMissing, "A new release may not have reached a mirror yet. Try again later, or name a copy with --mirror FROM=TO."})
	case retry.IsTransient(all):
	case errors.Is(all, oci.ErrExpired):
		return fault.Invalid("%s\nThe login has expired: an ECR password lasts 12 hours. Log in again, or name a copy with --mirror FROM=TO.", text)
	case errors.Is(all, oci.ErrDenied):
		return fault.Invalid("%s\n%w", text, hint{ErrLogin, "Log in to the registry (docker login), or name a copy with --mirror FROM=TO."})
	case errors.Is(all, ErrDigest):
		return fault.Refused("%s\n%w", text, hint{ErrDigest, "Nothing else is ever installed. Repair the mirror, or tell the project's maintainers."})
	case errors.Is(all, fault.ErrInvalid):
		return fault.Invalid("%s\nCorrect the mirror, or allow a host that has no TLS with --plain-http HOST.", text)
	}
	return fmt.Errorf("%s\nTry again, or name a copy with --mirror FROM=TO.", text)
}

// A hint is a fix that matches a sentinel.
type hint struct {
	sentinel error
	text     string
}

func (h hint) Error() string { return h.text }
func (h hint) Unwrap() error { return h.sentinel }
