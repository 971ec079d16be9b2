package build

import (
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/archive"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/gobuild"
	"github.com/slipway/slipway/releaser/internal/publish/image"
)

// A Shard is the compiling for one platform: its binaries and its Dockerfiles.
// Platforms share no compiled package, so no other cut wastes less.
type Shard struct {
	Name       string // such as linux-amd64
	Platform   config.Platform
	Dockerfile bool // whether it needs an engine
}

// Shards lists the shards of a release, sorted. There is always one, though it may have nothing to do.
func Shards(cfg *config.Config, vars config.Vars) ([]Shard, error) {
	p := newPlan(cfg, vars)
	return p.shards(), p.err()
}

func (p *plan) shards() []Shard {
	needsEngine := map[config.Platform]bool{}
	for _, t := range p.targets {
		needsEngine[shortPlatform(t.Platform)] = false
	}
	for _, img := range p.images {
		for _, m := range img.members {
			if img.Dockerfile != "" {
				needsEngine[shortPlatform(m.settings.Platform)] = true
			}
		}
	}
	if len(needsEngine) == 0 {
		needsEngine["linux/amd64"] = false
	}
	var shards []Shard
	for platform, engine := range needsEngine {
		shards = append(shards, Shard{shardName(platform), platform, engine})
	}
	slices.SortFunc(shards, func(a, b Shard) int { return strings.Compare(a.Name, b.Name) })
	return shards
}

// shortPlatform spells p as engines do in TARGETPLATFORM.
func shortPlatform(p config.Platform) config.Platform {
	os, arch, _ := p.Split()
	if bare := config.Platform(os + "/" + arch); arch != "arm" && samePlatform(bare, p) {
		return bare
	}
	return gobuild.Canonical(p)
}

func shardName(p config.Platform) string {
	return strings.ReplaceAll(string(shortPlatform(p)), "/", "-")
}

// builds reports whether this run compiles for platform.
func (r *run) builds(platform config.Platform) bool {
	return r.shard == "" || r.shard == shardName(platform)
}

// RunShard runs the before hooks and compiles one shard. Dist receives binaries/,
// images/ and [ShardLicenses], for [Request.Shards].
func RunShard(ctx context.Context, req Request, name string) error {
	r := newRun(req)
	r.shard = name
	var known []string
	for _, s := range r.plan.shards() {
		known = append(known, s.Name)
	}
	if !slices.Contains(known, name) {
		return fault.Invalid("there is no shard %q\n%s", name, config.Suggest(name, known))
	}
	return r.runStages(ctx, r.runBeforeHooks, r.linkBinaries, r.readLicenses, r.runDockerfiles, r.writeShard, r.writeLicenses)
}

// RunBeforeHooks makes the source what the build left to the gate's suites.
func RunBeforeHooks(ctx context.Context, req Request) error {
	r := newRun(req)
	return r.runStages(ctx, r.runBeforeHooks)
}

func shardBinary(dir, name string) string { return filepath.Join(dir, "binaries", name) }
func imageLayout(dir, name string) string { return filepath.Join(dir, "images", name) }

// noteLayout notes the parts of an image's OCI layout as written.
func (r *run) noteLayout(name string) {
	for _, part := range []string{"oci-layout", "index.json", "blobs"} {
		r.Written.Note(filepath.Join(imageLayout(r.Dist, name), part))
	}
}

func (r *run) writeShard(context.Context) error {
	for _, t := range r.plan.targets {
		if t.linked == nil {
			continue
		}
		to := shardBinary(r.Dist, t.name)
		if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
			return err
		}
		f, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
		if err != nil {
			return err
		}
		err = errors.Join(copyEntry(f, t.entry(t.name)), f.Close())
		r.Written.Note(to)
		if err != nil {
			return err
		}
	}
	for _, img := range r.plan.images {
		for _, m := range img.members {
			if m.built == nil {
				continue
			}
			_, err := r.join(img, []*plannedMember{m}, imageLayout(r.Dist, img.Name))
			r.noteLayout(img.Name)
			if err != nil {
				return r.locate(img.at, err)
			}
		}
	}
	return nil
}

// takeShards marks as built what the request's shards hold.
func (r *run) takeShards(context.Context) error {
	if r.Shards == nil {
		return nil
	}
	lacks := func(shard, what string, err error) error {
		return fault.Refused("shard %s has no usable %s: %s\nBuild the shard again.", shard, what, err.Error())
	}
	for _, t := range r.plan.targets {
		shard := shardName(t.Platform)
		if err := t.take(shardBinary(r.Shards[shard], t.name)); err != nil {
			return lacks(shard, "binary "+t.name, err)
		}
	}
	for _, img := range r.plan.images {
		for _, m := range img.members {
			if img.Dockerfile == "" {
				continue
			}
			shard := shardName(m.settings.Platform)
			built, err := image.Open(imageLayout(r.Shards[shard], img.Name))
			if err != nil {
				return lacks(shard, "image "+img.Name, err)
			}
			m.built = built.Images[0]
		}
	}
	return nil
}

// take accepts a file that was linked elsewhere.
func (t *target) take(path string) (err error) {
	linked := &gobuild.Binary{Path: path}
	if linked.SHA256, err = fingerprint(path); err != nil {
		return err
	}
	if _, arch, _ := t.Platform.Split(); arch != "wasm" {
		if linked.Info, err = buildinfo.ReadFile(path); err != nil {
			return fmt.Errorf("reading its build information: %w", err)
		}
	}
	t.linked, t.content = linked, archive.Share(path)
	return nil
}
