package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/manifest"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// A manifestTest applies one manifest, after those that it needs, to a cluster that lacks the product.
type manifestTest struct {
	name string
	// files are the manifest and those that it needs, in the order in which they are applied.
	files     []config.Manifest
	candidate []manifest.Object
	// earlier holds the releases that are applied first, oldest first. It is empty for a fresh install.
	earlier []earlierManifest
}

type earlierManifest struct {
	tag     string
	objects []manifest.Object
	images  []candidateImage
}

// whyNoManifests returns the configuration's reason to apply no manifest, given the reason to install no package.
func (g Gate) whyNoManifests(cfg *config.Config, noInstall string) string {
	var reasons []string
	for _, m := range cfg.Manifests {
		reasons = append(reasons, m.SkipGate)
	}
	switch {
	case cfg.Gate.Cluster == config.ClusterNone:
		return "gate.cluster is none"
	case noInstall != "":
		return noInstall
	case g.alone() && len(cfg.Charts.Packages) > 0:
		return "another job has it"
	case !slices.Contains(reasons, ""):
		return strings.Join(distinct(reasons), "; ")
	}
	return ""
}

// planManifests reads the candidate's. One that another needs is tested with that.
// The first of the rest is tested last, since suites run on it.
func (r *run) planManifests() error {
	if r.skipped[CheckManifests] != "" {
		return nil
	}
	for _, m := range r.cfg.Manifests {
		needsIt := func(other config.Manifest) bool { return other.SkipGate == "" && slices.Contains(other.Needs, m.Name) }
		if m.SkipGate != "" || slices.ContainsFunc(r.cfg.Manifests, needsIt) {
			continue
		}
		test := manifestTest{files: withNeeds(r.cfg.Manifests, m)}
		for _, file := range test.files {
			var err error
			if test.name, err = r.candidate.Vars.Expand(file.Name); err != nil {
				return err
			}
			content, err := os.ReadFile(filepath.Join(r.candidate.Dist, "assets", test.name))
			if err != nil {
				return err
			}
			objects, err := manifest.Parse(string(content))
			if err != nil {
				return fmt.Errorf("reading %s: %w", test.name, err)
			}
			test.candidate = append(test.candidate, objects...)
		}
		// Suites want something that runs.
		at := 0
		if last := len(r.manifests) - 1; last >= 0 && m.CRDs != config.CRDsOnly && r.manifests[last].isCRDsOnly() {
			at = last + 1
		}
		r.manifests = slices.Insert(r.manifests, at, test)
	}
	if r.alone() && len(r.manifests) > 0 {
		r.manifests = r.manifests[len(r.manifests)-1:]
	}
	return nil
}

func (t manifestTest) isCRDsOnly() bool { return t.files[len(t.files)-1].CRDs == config.CRDsOnly }

// withNeeds returns m after all that it needs. A manifest needs only earlier ones.
func withNeeds(all []config.Manifest, m config.Manifest) []config.Manifest {
	files := []config.Manifest{m}
	for _, other := range slices.Backward(all) {
		if slices.ContainsFunc(files, func(file config.Manifest) bool { return slices.Contains(file.Needs, other.Name) }) {
			files = slices.Insert(files, 0, other)
		}
	}
	return files
}

// fetchManifests adds, after each fresh install, the upgrades to it. The one from the first origin comes last.
func (r *run) fetchManifests(ctx context.Context) error {
	origins := r.candidate.upgrades().origins()
	for i, tag := range origins { // a chart release has no manifests, so their users are on its application's
		if release := r.candidate.History.Channel.Find(tag); release != nil && release.Application != "" {
			origins[i] = release.Application
		}
	}
	origins = distinct(origins)
	var tests []manifestTest
	for _, fresh := range r.manifests {
		tests = append(tests, fresh)
		for _, tag := range slices.Backward(origins) {
			upgrade := fresh
			var reason string
			var err error
			if upgrade.earlier, reason, err = r.earlierManifests(ctx, fresh, tag); err != nil {
				return err
			}
			if reason == "" {
				tests = append(tests, upgrade)
				continue
			}
			r.skipManifestUpgrade(fresh.name, tag, reason)
		}
	}
	if r.manifests = tests; r.alone() && len(tests) > 0 {
		r.manifests = tests[len(tests)-1:]
	}
	return nil
}

// earlierManifests fetches the releases that lead from tag to the candidate, or returns the reason to go without.
func (r *run) earlierManifests(ctx context.Context, test manifestTest, tag string) (earlier []earlierManifest, reason string, _ error) {
	if reason := r.Skip[CheckUpgrade]; reason != "" {
		return nil, reason, nil
	}
	releases, err := r.candidate.upgrades().route(tag)
	switch {
	case errors.As(err, new(absent)):
		return nil, err.Error(), nil
	case err != nil:
		return nil, "", err
	case r.Offline:
		return nil, "--offline is set", nil
	}
	for _, release := range applicationsOf(r.candidate.History.Channel, releases) {
		r.logf("fetching %s of %s", test.name, release.Tag)
		fetched, err := r.fetchManifest(ctx, test, release)
		if err != nil {
			reason, err := r.outage(ctx, tag, err)
			return nil, reason, err
		}
		earlier = append(earlier, fetched)
	}
	return earlier, "", nil
}

// applicationsOf puts in the place of each chart release on a route the release that has its manifests.
func applicationsOf(channel *feed.Channel, route []feed.Release) (releases []feed.Release) {
	for _, release := range route {
		if release.Version.IsChart() {
			id := feed.ID{Tag: release.Application, Version: release.Version.Application()}
			release = *cmp.Or(channel.Find(id.Tag), &feed.Release{ID: id})
		}
		releases = append(releases, release)
	}
	return slices.CompactFunc(releases, func(a, b feed.Release) bool { return a.Tag == b.Tag })
}

// fetchManifest passes over a need that the release lacks, since its objects may have been in the manifest itself then.
func (r *run) fetchManifest(ctx context.Context, test manifestTest, release feed.Release) (fetched earlierManifest, err error) {
	h := r.candidate.History
	vars := h.Vars(release.ID)
	fetched.tag = release.Tag
	for i, file := range test.files {
		name, err := vars.Expand(file.Name)
		if err != nil {
			return fetched, err
		}
		content, err := retry.Value(ctx, h.Retry, func() ([]byte, error) { return h.Asset(ctx, release.Tag, name) })
		if err != nil {
			return fetched, err
		}
		if content == nil && i == len(test.files)-1 {
			return fetched, absent{fmt.Errorf("%s has no asset %s", release.Tag, name)}
		}
		objects, err := manifest.Parse(string(content))
		if err != nil {
			return fetched, fault.Refused("%s is no manifest: %w", name, err)
		}
		fetched.objects = append(fetched.objects, objects...)
	}
	manifest.SortForApply(fetched.objects) // another tool's users may have had to apply it twice
	var tags []string
	for _, image := range manifest.ContainerImages(fetched.objects...) {
		ref := parseReference(image)
		if slices.ContainsFunc(r.images, func(m candidateImage) bool { return slices.Contains(m.repositories, ref.repository) }) {
			tags = append(tags, ref.tag)
		}
	}
	fetched.images, err = r.fetchImages(ctx, release, vars, tags)
	return fetched, err
}

// checkManifests runs the tests that are left. The last one's objects stay in the cluster.
func (r *run) checkManifests(ctx context.Context, c *testCluster, todo *pass) error {
	for len(todo.manifests) > 0 {
		test, wasUsed := todo.manifests[0], c.used
		if err := r.vacate(ctx, c); err != nil {
			return err
		}
		c.used = true
		upgrading, err := r.testManifest(ctx, c, test)
		if err != nil && !upgrading && wasUsed && c.kind != nil && ctx.Err() == nil {
			return fmt.Errorf("%w: %s did not install on it", errUnclean, test.name)
		}
		if err != nil {
			return err
		}
		todo.manifests = todo.manifests[1:]
	}
	return nil
}

// testManifest also reports whether it got as far as an upgrade.
func (r *run) testManifest(ctx context.Context, c *testCluster, test manifestTest) (upgrading bool, err error) {
	to := r.candidate.tag()
	if len(test.earlier) == 0 {
		r.logf("applying %s", test.name)
		_, err := auditPods(ctx, c.client, c.watched, r.images, func(ctx context.Context) error {
			if err := r.checkImageList(ctx, c, false, func() error { return r.apply(ctx, c, test.candidate) }); err != nil {
				return fault.Refused("%s did not install: %w", test.name, err)
			}
			return nil
		})
		if err == nil {
			r.noteManifests(record.Check{Name: CheckManifests, Result: record.Passed, Tries: 1})
		}
		return false, err
	}
	from := test.earlier[0].tag
	for _, release := range test.earlier {
		if c.kind == nil || len(release.images) == 0 {
			continue
		}
		r.logf("copying the images of %s to the nodes", release.tag)
		if err := mirrorImages(ctx, c.kind, release.images); err != nil {
			reason, err := r.outage(ctx, from, err)
			if err != nil {
				return false, err
			}
			r.skipManifestUpgrade(test.name, from, reason)
			test.earlier = nil // suites may be waiting for the candidate
			return r.testManifest(ctx, c, test)
		}
	}
	for _, release := range test.earlier {
		r.logf("applying %s of %s", test.name, release.tag)
		if err := r.apply(ctx, c, release.objects); err != nil {
			return false, fault.Refused("%s of %s, which the upgrade starts from, did not install: %w\nIf that release is broken, withdraw it. %s", test.name, release.tag, err, skipHint)
		}
	}
	r.logf("upgrading %s from %s", test.name, from)
	if err := r.apply(ctx, c, test.candidate); err != nil {
		return true, fault.Refused("%s of %s cannot be upgraded to %s: %w\n%s", test.name, from, to, err, skipHint)
	}
	r.noteManifests(record.Check{Name: CheckManifests, Result: record.Passed, Tries: 1, From: from})
	return true, nil
}

func (r *run) skipManifestUpgrade(name, from, reason string) {
	r.warnf("the upgrade of %s from %s was not rehearsed: %s", name, from, reason)
	r.noteManifests(record.Check{Name: CheckManifests, Result: record.Skipped, From: from, Reason: name + ": " + reason})
}

func (r *run) noteManifests(check record.Check) {
	if !slices.Contains(r.applied, check) {
		r.applied = append(r.applied, check)
	}
}

// manifestChecks returns what passed, and then what was skipped.
func (r *run) manifestChecks() []record.Check {
	checks := slices.Clone(r.applied)
	slices.SortStableFunc(checks, func(a, b record.Check) int { return strings.Compare(string(a.Result), string(b.Result)) })
	for _, m := range r.cfg.Manifests {
		if name, _ := r.candidate.Vars.Expand(m.Name); m.SkipGate != "" { // the build has expanded it
			checks = append(checks, record.Check{Name: CheckManifests, Result: record.Skipped, Reason: name + ": " + m.SkipGate})
		}
	}
	return checks
}
