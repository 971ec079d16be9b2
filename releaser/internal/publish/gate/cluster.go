package gate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/slipway/slipway/releaser/internal/manifest"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/container"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A testCluster is where the checks run.
type testCluster struct {
	config     *rest.Config
	client     kubernetes.Interface
	kubernetes string       // its version
	kind       *kindCluster // nil for an existing cluster
	env        []string     // points suites at it
	// watched are the namespaces whose pods are the gate's business. "" is all of them.
	watched []string

	// crds are those that the packages bring, and that were not there before.
	crds []string
	// used says that packages have been installed, and holds which release it has now.
	used  bool
	holds string
	// created holds the objects that manifests have added, in the order in which they came.
	created []manifest.Object
	// equipped holds the namespaces that a kind cluster had after setup.
	equipped []string
	// kept says that the evidence of a failure has been saved.
	kept bool
}

func connect(config *rest.Config) (*testCluster, error) {
	config.QPS, config.Burst = 100, 200
	config.WarningHandler = rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	version, err := client.Discovery().ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's version: %w", err)
	}
	return &testCluster{config: config, client: client, kubernetes: version.GitVersion, watched: []string{""}}, nil
}

// answers reports whether the API server is still up.
func (c *testCluster) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	return c.client.Discovery().RESTClient().Get().AbsPath("/livez").Do(ctx).Error() == nil
}

// onClusters runs the checks that need a cluster, on each one that the configuration asks for.
func (r *run) onClusters(ctx context.Context) error {
	e, err := r.findClusters(ctx)
	if absent, ok := errors.AsType[unavailable](err); ok && r.DryRun {
		r.goWithout(absent.reason)
		return nil
	}
	if err != nil {
		return err
	}
	if r.temp, err = os.MkdirTemp("", "slipway-gate-"); err != nil {
		return err
	}
	defer os.RemoveAll(r.temp)
	if err := r.writeFeed(ctx); err != nil {
		return err
	}
	if err := r.fetchManifests(ctx); err != nil {
		return err
	}
	r.report.Cluster = r.cfg.Gate.Cluster
	if r.cfg.Gate.Cluster == config.ClusterExisting {
		return r.onExisting(ctx)
	}
	for _, kind := range r.kinds {
		todo := r.newPass()
		for err = errUnclean; errors.Is(err, errUnclean); {
			err = r.onKind(ctx, e, kind, todo)
		}
		if err != nil && len(r.kinds) > 1 && ctx.Err() == nil {
			return fmt.Errorf("on %s: %w", nodeImages(kind), err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// An unavailable error says that this machine cannot give the gate a cluster.
type unavailable struct {
	error
	reason string // short, for the record
}

func (u unavailable) Unwrap() error { return u.error }

// findClusters returns the engine for kind. A dry run gets the node images
// itself, so that it can tell their absence from a cluster that fails.
func (r *run) findClusters(ctx context.Context) (containerEngine, error) {
	if r.cfg.Gate.Cluster == config.ClusterExisting {
		if r.DryRun {
			const reason = "a dry run writes to no existing cluster"
			return "", unavailable{errors.New(reason), reason}
		}
		return "", nil
	}
	e, err := findEngine(ctx, r.Env)
	if errors.Is(err, container.ErrNoEngine) {
		return "", unavailable{err, container.ErrNoEngine.Error()}
	}
	if err != nil || !r.DryRun {
		return e, err
	}
	for _, kind := range r.kinds {
		for image := range strings.SplitSeq(nodeImages(kind), ", ") {
			if err := r.ensureNodeImage(ctx, e, image); ctx.Err() != nil {
				return "", ctx.Err()
			} else if err != nil {
				return "", unavailable{err, err.Error()}
			}
		}
	}
	return e, nil
}

// goWithout skips every check that needs a cluster.
func (r *run) goWithout(reason string) {
	r.warnf("the gate will not run on a cluster: %s", reason)
	skip := map[string]string{}
	if len(r.packages) > 0 {
		skip[CheckInstall] = reason
	}
	if len(r.manifests) > 0 {
		skip[CheckManifests] = reason
	}
	for _, s := range r.suites {
		if s.onCluster {
			skip[s.name] = reason
		}
	}
	maps.Copy(skip, r.Skip)
	r.Skip = skip
	r.skipped = r.skips(r.cfg, len(r.candidate.Packages))
}

// onKind goes on with todo on a new cluster, and deletes that afterwards.
func (r *run) onKind(ctx context.Context, e containerEngine, kind *v1alpha4.Cluster, todo *pass) (err error) {
	c, err := r.Early.take(ctx, kind, func() { r.logf("waiting for the cluster to start") })
	if err != nil {
		return err
	}
	var k *kindCluster
	if c != nil {
		k = c.kind
	} else if k, err = newKindCluster(e); err != nil {
		return err
	}
	defer func() {
		r.logf("deleting cluster %s", k.name)
		if deleteErr := k.delete(); deleteErr != nil && errors.Is(err, errUnclean) {
			err = deleteErr
		} else {
			err = errors.Join(err, deleteErr)
		}
	}()
	if c != nil {
		r.logf("created cluster %s with %s from %s (begun earlier)", k.name, e, nodeImages(kind))
	} else {
		r.logf("creating cluster %s with %s from %s", k.name, e, nodeImages(kind))
		if c, err = k.start(ctx, kind); err != nil {
			return r.explainStart(ctx, k, err)
		}
	}
	c.env = k.env()
	r.noteCluster(kind, c.kubernetes)
	if err = r.equip(ctx, c, kind); err == nil {
		err = r.exercise(ctx, c, todo)
	}
	if errors.Is(err, errUnclean) && ctx.Err() == nil {
		r.logf("going on with a new cluster: %s", textfile.FirstLine(err.Error()))
		return err
	}
	return r.explain(ctx, c, err)
}

func (r *run) noteCluster(kind *v1alpha4.Cluster, kubernetes string) {
	for _, node := range kind.Nodes {
		r.report.NodeImages = appendNew(r.report.NodeImages, node.Image)
	}
	r.report.Kubernetes = appendNew(r.report.Kubernetes, kubernetes)
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// equip readies a new kind cluster for the packages.
func (r *run) equip(ctx context.Context, c *testCluster, kind *v1alpha4.Cluster) error {
	group, both := errgroup.WithContext(ctx)
	if len(r.images) > 0 {
		r.logf("copying the images to the nodes")
		group.Go(func() error { return mirrorImages(both, c.kind, r.images) })
	}
	// Without kind's pod network no DNS can start: the project brings one, perhaps as a package.
	if !kind.Networking.DisableDefaultCNI {
		r.logf("waiting for the cluster's DNS")
		group.Go(func() error { return awaitDNS(both, c.client) })
		group.Go(func() error { return awaitProxy(both, c.client) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := r.runSetup(ctx, c.env); err != nil {
		return err
	}
	_, err := r.surveyCRDs(ctx, c)
	if err == nil && len(r.manifests) > 0 {
		c.equipped, err = c.namespaceNames(ctx)
	}
	return err
}

// explain keeps the evidence of a failure on a running cluster, and makes sure
// that the candidate is not blamed for a cancellation or a dead cluster.
func (r *run) explain(ctx context.Context, c *testCluster, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case !c.answers(ctx):
		advice := "Check the cluster, and run the release again."
		if c.kind != nil {
			advice = r.keepNodeLogs(c.kind)
		}
		return fmt.Errorf("the cluster stopped answering: %s\n%s", err.Error(), advice)
	}
	if keepErr := r.keepEvidence(ctx, c); keepErr != nil {
		return fmt.Errorf("%w\nOnly some events and logs could be kept in %s: %s", err, r.evidence, keepErr.Error())
	}
	return fmt.Errorf("%w\nEvents, pod descriptions and logs are in %s.", err, r.evidence)
}

func (r *run) explainStart(ctx context.Context, k *kindCluster, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("creating the kind cluster: %w\n%s", err, r.keepNodeLogs(k))
}
