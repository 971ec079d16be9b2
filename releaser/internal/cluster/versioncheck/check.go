// Package versioncheck compares a cluster with the latest release of
// Kubernetes, and the products that Slipway installed with their feeds.
//
// It only informs. What it asks an endpoint depends on that endpoint's answers
// alone, never on the cluster, and a failed read never counts as up to date.
// The kubectl plugin links this package, so it must not import Helm or
// controller-runtime. docs/version-check.md has the details.
package versioncheck

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/httpx"
)

// A Cluster is a connection to an API server.
type Cluster struct {
	// Address holds no credentials.
	Address string

	client  kubernetes.Interface
	dynamic dynamic.Interface
}

// Connect makes no request.
func Connect(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // requests go one at a time, and pages should not wait
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	objects, err := dynamic.NewForConfig(config)
	return &Cluster{Address: source.Display(config.Host), client: client, dynamic: objects}, err
}

// Version returns the API server's version as it reports it.
func (c *Cluster) Version(ctx context.Context) (string, error) {
	var info apiversion.Info
	data, err := c.client.Discovery().RESTClient().Get().AbsPath("/version").Do(ctx).Raw()
	if err == nil {
		err = json.Unmarshal(data, &info)
	}
	if err != nil {
		return "", fmt.Errorf("asking %s for its version: %w\nCheck that `kubectl version` reaches the cluster.", c.Address, err)
	}
	return httpx.Excerpt(info.GitVersion), nil
}

// Options say what [Cluster.Check] looks at.
type Options struct {
	// Endpoint's transport also carries the requests for the products' feeds.
	Endpoint Endpoint
	Channel  string
	// PageSize is the number of nodes in one request. Zero asks for all at once.
	PageSize int64
	// Namespace, if set, is the only one in which products count.
	Namespace string
	// ReadState looks for products in their state Secrets, and not only in Installations.
	ReadState bool
	// ReadFiles allows a product's feed to be a file on this machine.
	ReadFiles bool
	// OpenFeed, if set, gives the reader for an Installation's feed, with its spec's logins and CAs.
	OpenFeed func(context.Context, v1alpha1.Feed) (*source.Client, error)
}

// A Report is the result of one check.
type Report struct {
	Endpoint string `json:"endpoint"`
	// Status is that of the whole. What the user may not read does not count.
	Status v1alpha1.Freshness `json:"status"`
	v1alpha1.VersionResult
	Nodes []Node `json:"nodes"`
	// FeedSequence is that of the endpoint, if it is a signed feed.
	FeedSequence int64 `json:"-"`

	incomplete bool
}

// DefaultPageSize is kubectl's.
const DefaultPageSize = 500

// Check compares the cluster with what is published at the time now. It fails
// if the latest version or the cluster's own cannot be learnt.
func (c *Cluster) Check(ctx context.Context, o Options, now time.Time) (*Report, error) {
	running, err := c.Version(ctx)
	if err != nil {
		return nil, err
	}
	o.Endpoint.Trust.Now = now
	answer, err := o.Endpoint.Ask(ctx)
	if err != nil {
		return nil, err
	}
	latest, err := answer.Latest(o.Channel)
	if err != nil {
		return nil, err
	}
	r := &Report{Endpoint: answer.address, Nodes: []Node{}}
	r.Latest, r.Warnings = latest.Tag, answer.Warnings
	r.ControlPlane = v1alpha1.ControlPlaneVersion{Address: c.Address, Version: running, Status: judge(running, latest.Version)}
	if answer.Feed != nil {
		r.FeedSequence = answer.Feed.Sequence
	}
	if v, ok := parseVersion(running); ok {
		r.LatestPatch = answer.latestPatch(o.Channel, v).Tag
		if v.Major() != latest.Version.Major() {
			r.warnf("%s does not look like a version of Kubernetes; check that %s is the right endpoint", r.Latest, r.Endpoint)
		}
	}
	if err := c.checkNodes(ctx, r, latest.Version, o.PageSize); err != nil {
		return nil, err
	}
	c.checkProducts(ctx, r, o, now)
	r.Status = r.overall()
	return r, ctx.Err()
}

func (r *Report) warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, httpx.Excerpt(fmt.Sprintf(format, args...)))
}

func (r *Report) overall() v1alpha1.Freshness {
	all := []v1alpha1.Freshness{r.ControlPlane.Status}
	for _, k := range r.Kubelets {
		all = append(all, k.Status)
	}
	for _, p := range r.Products {
		all = append(all, p.Status)
	}
	switch {
	case len(Findings(r.VersionResult)) > 0:
		return v1alpha1.FreshnessNeedsUpdate
	case r.incomplete || slices.Contains(all, v1alpha1.FreshnessUnknown):
		return v1alpha1.FreshnessUnknown
	}
	return v1alpha1.FreshnessUpToDate
}

// Summary is the report in one line.
func (r *Report) Summary() string {
	switch r.Status {
	case v1alpha1.FreshnessNeedsUpdate:
		return Sentence(Findings(r.VersionResult))
	case v1alpha1.FreshnessUnknown:
		return "nothing is known to be outdated, but not everything could be judged"
	}
	return "up to date; the latest version is " + r.Latest
}
