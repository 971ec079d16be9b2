package gate

import (
	"context"
	"errors"
	"reflect"
	"strings"

	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// An Early is a kind cluster that starts while the candidate is being built.
// It only saves time: if it fails, or is not what the gate wants, the gate makes
// its own and reports what goes wrong with that. A nil Early is no cluster.
type Early struct {
	cancel context.CancelFunc
	done   chan struct{}

	// These may be read once done is closed. Whoever takes cluster must delete it.
	kind    *v1alpha4.Cluster
	cluster *kindCluster
	started *testCluster
}

// StartEarly begins to create the first cluster that [Gate.Run] will need, and
// returns at once. The caller must close the result, whatever became of the gate.
func (g Gate) StartEarly(ctx context.Context, cfg *config.Config, source string) *Early {
	packages := len(cfg.Charts.Packages)
	// A hook may write the kind configuration, or what that mounts.
	if cfg.Gate.Cluster != config.ClusterKind || !needsCluster(cfg, g.skips(cfg, packages), packages) ||
		cfg.Gate.Kind.Config != "" && len(cfg.Hooks.Before)+len(cfg.Hooks.After) > 0 {
		return nil
	}
	kinds, err := kindConfigs(cfg, source, lookUp(g.Env, "SLIPWAY_KIND_IMAGE"), nil)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	early := &Early{cancel: cancel, done: make(chan struct{}), kind: kinds[0]}
	g.Log = nil // its step has not begun
	go func() {
		defer close(early.done)
		early.started, _ = early.start(ctx, g)
	}()
	return early
}

func (e *Early) start(ctx context.Context, g Gate) (*testCluster, error) {
	engine, err := findEngine(ctx, g.Env)
	if err != nil {
		return nil, err
	}
	// kind would pull too, but could not be stopped while it does.
	for image := range strings.SplitSeq(nodeImages(e.kind), ", ") {
		if err := g.ensureNodeImage(ctx, engine, image); err != nil {
			return nil, err
		}
	}
	if e.cluster, err = newKindCluster(engine); err != nil {
		return nil, err
	}
	return e.cluster.start(ctx, e.kind.DeepCopy())
}

// take waits for the cluster, and hands it over if it is up and made from kind.
// Otherwise it deletes it, since two clusters may want the same ports.
func (e *Early) take(ctx context.Context, kind *v1alpha4.Cluster, sayWaiting func()) (*testCluster, error) {
	if e == nil {
		return nil, nil
	}
	select {
	case <-e.done:
	default:
		sayWaiting()
	}
	select {
	case <-e.done:
	case <-ctx.Done():
	}
	if ctx.Err() != nil || e.started == nil || !reflect.DeepEqual(e.kind, kind) || !e.started.answers(ctx) {
		return nil, errors.Join(ctx.Err(), e.Close())
	}
	started := e.started
	e.cluster, e.started = nil, nil
	return started, nil
}

// Close deletes the cluster unless a gate has taken it. It must not overlap with [Gate.Run].
func (e *Early) Close() error {
	if e == nil {
		return nil
	}
	e.cancel()
	<-e.done
	cluster := e.cluster
	if e.cluster, e.started = nil, nil; cluster == nil {
		return nil
	}
	return cluster.delete()
}
