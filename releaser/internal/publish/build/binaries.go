package build

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/archive"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/gobuild"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/sbom"
)

// linkBinaries works on platforms side by side, and on the binaries of one in turn.
// Two go commands would each compile the packages that the cache still lacks.
func (r *run) linkBinaries(ctx context.Context) error {
	var platforms []config.Platform
	for _, t := range r.plan.targets {
		if platform := gobuild.Canonical(t.Platform); t.linked == nil && r.builds(platform) && !slices.Contains(platforms, platform) {
			platforms = append(platforms, platform)
		}
	}
	if len(platforms) == 0 {
		return nil
	}
	builder, err := gobuild.New(r.Source, r.Env)
	if err != nil {
		return err
	}
	var jobs []job
	for _, platform := range platforms {
		jobs = append(jobs, func(ctx context.Context) error { return r.linkPlatform(ctx, builder, platform) })
	}
	link := func() error { return runJobs(ctx, builder.ShareCores(len(platforms)), jobs...) }
	defer r.warnOfUnstamped()
	if r.WorkTree == nil {
		return link()
	}
	// Go asks git for the version, and would call it dirty for what the hooks have generated.
	return r.WorkTree.WhileClean(ctx, link)
}

func (r *run) linkPlatform(ctx context.Context, builder *gobuild.Builder, platform config.Platform) error {
	release := r.goTargets()
	for i, t := range r.plan.targets {
		if gobuild.Canonical(t.Platform) != platform {
			continue
		}
		end := reconcile.Span(ctx, fmt.Sprintf("link %s %s", t.name, t.Platform))
		linked, err := builder.Build(ctx, release[i], filepath.Join(r.Temp, "binary-"+strconv.Itoa(i)), release...)
		end()
		if err == nil {
			err = r.checkEmbedded(ctx, builder, release[i])
		}
		if err != nil {
			return r.locate(t.at, fmt.Errorf("%s for %s: %w", t.name, t.Platform, err))
		}
		t.linked, t.content = linked, archive.Share(linked.Path)
		r.log("binary %s for %s", t.name, t.Platform)
	}
	return nil
}

// warnOfUnstamped names once each binary that some of its stamps do not reach.
func (r *run) warnOfUnstamped() {
	warned := map[string]bool{}
	for _, t := range r.plan.targets {
		if r.Warn == nil || t.linked == nil || len(t.linked.Unstamped) == 0 || warned[t.name] {
			continue
		}
		warned[t.name] = true
		r.Warn("binary %s does not have %s, which only other binaries do; stamp the variable that it reads, or remove the stamp from it",
			t.name, strings.Join(t.linked.Unstamped, ", "))
	}
}

// goTargets returns the plan's targets, those of other shards too.
func (r *run) goTargets() []gobuild.Target {
	var targets []gobuild.Target
	for _, planned := range r.plan.targets {
		t := planned.Target
		if r.WorkTree != nil {
			t.Commit, t.Tag = r.Vars.Commit, r.Vars.Tag
		}
		targets = append(targets, t)
	}
	return targets
}

// goVersion lists the toolchains used. Modules may ask for different ones.
func (p *plan) goVersion() string {
	var versions []string
	for _, t := range p.targets {
		if t.linked.Info != nil {
			versions = append(versions, t.linked.Info.GoVersion)
		}
	}
	slices.Sort(versions)
	return strings.Join(slices.Compact(versions), ", ")
}

func describeBinaries(targets []*target) []sbom.Binary {
	var binaries []sbom.Binary
	for _, t := range targets {
		binaries = append(binaries, sbom.Binary{Name: t.name, SHA256: t.linked.SHA256, Info: t.linked.Info})
	}
	return binaries
}
