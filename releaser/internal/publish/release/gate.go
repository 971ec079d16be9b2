package release

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/gate"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/version"
)

// checkGate finds out before the build whether this machine can build and test.
func (r *run) checkGate(ctx context.Context) error {
	g := gate.Gate{Env: r.Env, Skip: r.SkipGate, DryRun: r.EngineOptional}
	switch {
	case len(r.Results) > 0:
		return g.Check(r.cfg)
	case r.EngineOptional:
		return g.Available(ctx, r.cfg)
	}
	return errors.Join(g.Available(ctx, r.cfg), build.CheckEngines(ctx, r.cfg, r.Env))
}

// startCluster lets the cluster of a job, or with none of the whole gate, start
// ahead of it. Stop deletes a cluster that the gate did not get to use.
func (r *run) startCluster(ctx context.Context, c *candidate, job string) (stop func()) {
	c.early = gate.Gate{Env: r.Env, Job: job, Skip: r.SkipGate, Offline: r.Offline}.StartEarly(ctx, r.cfg, c.source.dir)
	return func() {
		if err := c.early.Close(); err != nil {
			r.Observe(flow.Event{Step: "gate", Kind: flow.Warning, Text: err.Error()})
		}
	}
}

func (r *run) gate(ctx context.Context, t *flow.Task, c *candidate, built *artifacts) (tested record.Gate, err error) {
	if built.results != nil {
		tested, err = r.takeGate(ctx, t, c, built)
	} else {
		tested, err = r.runGate(ctx, t, r.gateFor(t, ""), c, built)
	}
	for _, name := range standIns(built.Result) {
		tested.Checks = append(tested.Checks, record.Check{Name: "image " + name, Result: string(gate.Skipped),
			Reason: "no engine could build it, so an empty one stands in, and its digest and those of charts that name it are not final"})
	}
	return tested, err
}

// gateFor returns the gate of one job, or with none the whole.
func (r *run) gateFor(t *flow.Task, job string) gate.Gate {
	return gate.Gate{
		Env: r.Env, Job: job, Skip: r.SkipGate, DryRun: r.EngineOptional, Offline: r.Offline, Now: r.Now,
		Log: t.Log, Warn: func(line string) { t.Warnf("%s", line) }, Output: r.Output,
	}
}

func (r *run) runGate(ctx context.Context, t *flow.Task, g gate.Gate, c *candidate, built *artifacts) (record.Gate, error) {
	if names := standIns(built.Result); len(names) > 0 {
		g.Skip = map[string]string{}
		for _, check := range gate.Required(r.cfg) {
			g.Skip[check] = "image " + names[0] + " was not built"
		}
		maps.Copy(g.Skip, r.SkipGate)
	}
	g.Early = c.early
	report, err := g.Run(ctx, r.gateCandidate(t, c, built))
	if err != nil {
		return record.Gate{}, err
	}
	tested := record.Gate{Cluster: report.Cluster, NodeImages: report.NodeImages, Kubernetes: report.Kubernetes}
	for _, check := range report.Checks {
		tested.Checks = append(tested.Checks, record.Check{Name: check.Name, Result: string(check.Result), Reason: check.Reason, Tries: check.Tries, From: check.From})
	}
	sayTested(t, tested)
	return tested, built.unchanged()
}

func sayTested(t *flow.Task, tested record.Gate) {
	for _, check := range tested.Checks {
		if check.From != "" {
			check.Name += " from " + check.From
		}
		t.Did("%s %s", check.Name, check.Result)
	}
	if len(tested.Checks) == 0 {
		t.Did("nothing to test")
	}
}

func (r *run) gateCandidate(t *flow.Task, c *candidate, built *artifacts) gate.Candidate {
	subject := gate.Candidate{Config: r.cfg, Vars: built.Vars, Source: built.source.dir, Dist: r.Dist, History: r.history(t, c)}
	for _, m := range built.Images {
		names := slices.Compact(slices.Sorted(slices.Values(append([]string{m.PullAs}, m.Repositories...))))
		subject.Images = append(subject.Images, gate.Image{Name: m.Name, Repositories: names, Tag: m.Tag, Index: m.Index})
	}
	for _, packaged := range built.Charts {
		if packaged.Umbrella {
			continue
		}
		pkg := packaged.Package
		subject.Packages = append(subject.Packages,
			gate.Package{Name: pkg.Name, ReleaseName: pkg.ReleaseName, Namespace: pkg.Namespace, Archive: packaged.Path, Needs: pkg.Needs, Optional: pkg.Optional})
	}
	// No version name resolves to what is pushed here, and only what passes is signed.
	subject.Push = func(ctx context.Context, image gate.Image) error {
		i := slices.IndexFunc(built.Images, func(m build.Image) bool { return m.Name == image.Name })
		for _, repository := range built.Images[i].Repositories {
			if err := r.policy(t).Do(ctx, func() error { return r.Registry.Push(ctx, repository, image.Index) }); err != nil {
				return err
			}
		}
		return nil
	}
	return subject
}

// history reads from the real registries even in a dry run, whose own are empty.
func (r *run) history(t *flow.Task, c *candidate) gate.History {
	channel := c.tag.Tag.Channel
	h := gate.History{
		Previous: c.previous, Channel: c.published, Registry: r.InputRegistry, Web: r.InputWeb, Retry: r.policy(t),
		Vars: func(id feed.ID) config.Vars {
			return Vars(r.cfg, version.Tag{Name: id.Tag, Channel: channel, Version: id.Version}, string(r.refs.Tag(id.Tag).Peeled), time.Time{})
		},
		Listed: func(ctx context.Context, pkg feed.Package) ([]byte, string, error) {
			return r.site.Listed(ctx, channel, pkg)
		},
		ReadFile: r.readAtTag,
	}
	if r.EngineOptional {
		h.Retry.Tries = min(h.Retry.Tries, 2) // a dry run may well have no network
	}
	return h
}

func (r *run) readAtTag(ctx context.Context, tag, path string) ([]byte, error) {
	ref := r.refs.Tag(tag)
	if ref.ID == "" {
		return nil, nil
	}
	if err := r.scratch.Fetch(ctx, r.origin(), ref.ID); err != nil {
		return nil, err
	}
	data, err := r.scratch.ReadFile(ctx, ref.Peeled, path, chart.MaxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// unchanged makes sure that what the suites leave in dist/ is what they were given.
func (a *artifacts) unchanged() error {
	for _, asset := range a.Assets {
		if digest, err := fileDigest(asset.Path); err != nil || digest != "sha256:"+asset.SHA256 {
			return fault.Refused("the gate changed or removed %s\nHave the suite work on a copy.", asset.Path)
		}
	}
	return nil
}

func fileDigest(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return fmt.Sprintf("sha256:%x", hash.Sum(nil)), err
}
