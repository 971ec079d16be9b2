package engine

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/health"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/manifest"
)

// A packageWriter writes the objects of one package, for one of Helm's actions or for a repair.
type packageWriter struct {
	*instance
	applier applier
	crds    crdWriter
	pruner  pruner
	// earlier are the objects of every revision since the step began.
	earlier []manifest.Object
	// tolerant makes a package count as written though it is not healthy. The verdict is then in unhealthy.
	tolerant  bool
	unhealthy error
	// irreversible says that no undo will follow.
	irreversible bool
	// watchedLater says that the caller sees whether the pods stay ready.
	watchedLater bool

	mu sync.Mutex
	// activated are the plugin's objects that are in effect, and created the objects that did not exist.
	activated, created []manifest.Object
	// shrinking are the StatefulSets that get their retention policy when their pods have gone.
	shrinking []manifest.Object
}

// A direction is what the packages of a step have in common.
type direction struct {
	stepOptions
	release                feed.ID
	backward, irreversible bool
}

// entryOf returns the open or the just committed operation's entry for a package, or else one for a step that begins now.
func (in *instance) entryOf(h history, place state.Place) state.Entry {
	current := in.store.current()
	op := current.Operation
	if op == nil && current.Last != nil && current.Last.Stage == state.StagePruning {
		op = current.Last
	}
	if e := op.Entry(place); e != nil && h.progress(op, *e) != overtaken {
		return *e
	}
	e := state.Entry{Place: place, Latest: h.latest().Version}
	if running, _, _ := h.before(nil, place); running != nil {
		e.Revision = running.Version
	}
	return e
}

func (in *instance) newWriter(h history, place state.Place, d direction) (*packageWriter, error) {
	entry := in.entryOf(h, place)
	previous, err := readRevision(h.at(entry.Revision))
	if err != nil {
		return nil, err
	}
	earlier, err := h.since(entry).objects()
	if err != nil {
		return nil, err
	}
	own := in.ownership(place, d.take)
	w := &packageWriter{
		instance: in, earlier: earlier, tolerant: d.backward || d.repair, irreversible: d.irreversible,
		applier: newApplier(in.cluster, own, previous.objects, nil),
		pruner:  pruner{cluster: in.cluster, prunePolicy: prunePolicy{place: place}, note: in.note},
		crds: crdWriter{
			cluster: in.cluster, owners: crdOwners{in, own}, holdStorage: !d.backward && in.store.operation().Entry(place) != nil,
			Writer: manifest.Writer{Product: in.store.name, Version: d.release.Version, Backward: d.backward},
		},
	}
	w.applier.backward, w.applier.restoreSecrets = d.backward, d.repair
	return w, nil
}

func (in *instance) ownership(place state.Place, take bool) ownership {
	own := ownership{place: place, siblings: slices.Clone(in.adopting), take: take, productNamespace: in.store.namespace}
	for _, p := range recordedPackages(in.store.current()) {
		own.siblings = append(own.siblings, p.Place)
	}
	return own
}

// note records a difference in the open operation, or else passes it on.
func (in *instance) note(ctx context.Context, line string) error {
	if in.store.operation() == nil {
		return in.notifyOnly(ctx, line)
	}
	return in.store.noteDifference(ctx, line)
}

// setNext tells the writer the objects of the revision that it is about to write.
func (w *packageWriter) setNext(objects []manifest.Object) {
	w.applier.next = objects
	if w.irreversible {
		w.crds.rewritten = objects
	}
}

// write applies a revision's objects, and deletes the stateless ones that it no longer has.
func (w *packageWriter) write(ctx context.Context, objects []manifest.Object) error {
	w.setNext(objects)
	// CRDs were written before Helm began, but from another rendering, whose certificates differ.
	if _, err := w.crds.write(ctx, rendering{objects: objects}, false); err != nil {
		return err
	}
	if err := w.writeFirst(ctx); err != nil {
		return err
	}
	if err := w.applyAll(ctx, reject(objects, manifest.IsCRD)); err != nil {
		return err
	}
	_, err := w.pruner.prune(ctx, filter(w.subtract(w.earlier, objects), isStateless))
	return err
}

// writeFirst puts the plugin's objects into effect, unless they are already.
func (w *packageWriter) writeFirst(ctx context.Context) error {
	plugin := w.product.Plugin
	dropped := plugin.First(w.earlier)
	if w.applier.backward { // a webhook of the release that failed may refuse the writes that take it back
		dropped = append(dropped, filter(w.earlier, isAdmissionConfig)...)
	}
	if _, err := w.pruner.prune(ctx, w.subtract(dropped, w.applier.next)); err != nil {
		return err
	}
	first := plugin.First(w.applier.next)
	if slices.EqualFunc(first, w.activated, func(a, b manifest.Object) bool { return reflect.DeepEqual(a.Object["spec"], b.Object["spec"]) }) {
		return nil
	}
	w.activated = first
	if err := w.applyAll(ctx, first); err != nil {
		return err
	}
	return plugin.Activate(ctx, w.pluginPackage(w.applier.place, w.applier.backward), first)
}

// applyAll keeps the order of the kinds, and writes the objects of one kind at once.
func (w *packageWriter) applyAll(ctx context.Context, objects []manifest.Object) error {
	for len(objects) > 0 {
		n := 1
		for n < len(objects) && objects[n].GetKind() == objects[0].GetKind() {
			n++
		}
		var group errgroup.Group
		group.SetLimit(parallelRequests)
		for _, o := range objects[:n] {
			group.Go(func() error { return w.apply(ctx, o) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		objects = objects[n:]
	}
	return nil
}

func (w *packageWriter) apply(ctx context.Context, o manifest.Object) error {
	result, err := w.applier.apply(ctx, o, false)
	if errors.Is(err, fault.ErrRefused) {
		return err
	}
	if err != nil {
		return fmt.Errorf("applying %s: %w", manifest.Name(o), briefError{o, err})
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if result.before == nil {
		w.created = append(w.created, o)
	}
	if result.retainedClaims {
		w.shrinking = append(w.shrinking, o)
	}
	return nil
}

// wait returns when the objects are healthy. It takes at most the product's timeout.
func (w *packageWriter) wait(ctx context.Context, objects []manifest.Object) error {
	limited, cancel := context.WithTimeout(ctx, w.product.Timeout)
	defer cancel()
	for _, set := range filter(objects, isStatefulSet) {
		if err := w.deleteStuckPods(limited, set, w.applier.backward); err != nil && limited.Err() == nil {
			return fmt.Errorf("%s: %w", manifest.Name(set), err)
		}
	}
	await := w.checker().Ready
	if w.watchedLater && len(w.shrinking) == 0 {
		await = w.checker().RolledOut
	}
	err := await(limited, healthObjects(objects))
	if isUnhealthy(err) && w.tolerant {
		w.unhealthy = err
		return nil
	}
	if err != nil {
		return err
	}
	return w.applyAll(ctx, w.shrinking)
}

func isUnhealthy(err error) bool {
	_, failed := errors.AsType[*health.Failure](err)
	return failed
}
