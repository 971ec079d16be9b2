package build

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/archive"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/gobuild"
	"github.com/slipway/slipway/releaser/internal/publish/sbom"
)

// Plan names the assets and image tags of a release, without I/O. It reports every
// problem at once, each with its place in the configuration.
func Plan(cfg *config.Config, vars config.Vars) (*Planned, error) {
	p := newPlan(cfg, vars)
	if err := p.err(); err != nil {
		return nil, err
	}
	planned := &Planned{Assets: p.names.sorted(), Manifests: p.manifests, ImageTags: map[string]string{}, Images: p.placeholderImages()}
	for _, img := range p.images {
		planned.ImageTags[img.Name] = img.spec.Tag
	}
	return planned, nil
}

// A plan is the configuration with its templates expanded. What could not be
// expanded is empty, and listed among the problems.
type plan struct {
	problems
	vars      config.Vars
	names     assetNames
	targets   []*target
	downloads []download
	images    []plannedImage
	manifests []string // the names of their assets
	// checksums names checksums.txt and its copy. SealAssets names the record, and the signatures of the planned assets.
	checksums, sealAssets []string
}

// A target is one binary on one platform. Downloads and images share it, and [Run]
// fills in the rest when it is linked.
type target struct {
	gobuild.Target
	name string
	at   string // its key path

	linked   *gobuild.Binary
	content  *archive.Shared
	licenses sbom.Licenses
}

func (t *target) entry(name string) archive.Entry {
	return archive.Entry{Name: name, Mode: 0o755, Shared: t.content, Origin: "binary " + t.name}
}

// A selection is one item of a list of files.
type selection struct {
	archive.Selection
	at string
}

func newPlan(cfg *config.Config, vars config.Vars) *plan {
	p := &plan{problems: problems{cfg: cfg}, vars: vars, names: newAssetNames()}
	for i := range cfg.Downloads {
		p.planDownload(i)
	}
	for i := range cfg.Images {
		p.planImage(i)
	}
	p.planManifests()
	p.planSignatures()
	built := vars
	built.Images = p.placeholderImages()
	p.hooks("hooks.before", cfg.Hooks.Before, vars)
	p.hooks("hooks.after", cfg.Hooks.After, built)
	// Each chart adds an archive, whose name is not known yet. The last is images.txt.
	withSignatures := func(kind Kind) int { return 1 + len(SignatureNames(cfg, kind, "")) }
	if count := len(p.names) + withSignatures(KindChart)*len(cfg.Charts.Packages) + withSignatures(KindImageList); count > MaxAssets {
		p.reject("downloads", "the release would have %d assets, and GitHub takes %d\nList fewer downloads or platforms.", count, MaxAssets)
	}
	return p
}

func (p *plan) placeholderImages() map[string]config.ImageRef {
	refs := map[string]config.ImageRef{}
	for _, img := range p.images {
		refs[img.Name] = config.ImageRef{Repository: img.PullAs, Tag: img.spec.Tag, Digest: "sha256:" + strings.Repeat("0", 64)}
	}
	return refs
}

// target returns the one build of the binary called name for platform. Its
// templates see the platform as it was first spelled.
func (p *plan) target(at, name string, platform config.Platform) *target {
	for _, t := range p.targets {
		if t.name == name && samePlatform(t.Platform, platform) {
			return t
		}
	}
	i := slices.IndexFunc(p.cfg.Binaries, func(b config.Binary) bool { return b.Name == name })
	if i < 0 {
		p.reject(at, "there is no binary %q\nList it under binaries.", name)
		return &target{name: name}
	}
	t := p.planTarget(i, platform)
	p.targets = append(p.targets, t)
	return t
}

func (p *plan) planTarget(i int, platform config.Platform) *target {
	binary, at, vars := p.cfg.Binaries[i], item("binaries", i), p.vars.On(platform)
	if binary.LDFlags == nil {
		binary.LDFlags = []config.Template{"-s", "-w"}
	}
	t := &target{name: binary.Name, at: at, Target: gobuild.Target{
		Main: cmp.Or(path.Join(binary.Dir, binary.Main), "."), Platform: platform, Tags: binary.Tags,
		Stamps:  p.pairs(at+".stamp", binary.Stamp, vars),
		Env:     p.pairs(at+".env", binary.Env, vars),
		LDFlags: p.list(at+".ldflags", binary.LDFlags, vars),
		// A template that does not apply to this platform leaves an empty flag.
		Flags: slices.DeleteFunc(p.list(at+".flags", binary.Flags, vars), func(flag string) bool { return flag == "" }),
	}}
	p.add(at, t.Validate())
	return t
}

func (p *plan) selections(at string, files []config.File, vars config.Vars) []selection {
	var out []selection
	for i, file := range files {
		s := selection{at: item(at, i)}
		s.Src, s.Dst, s.Mode = p.text(s.at+".src", file.Src, vars), p.text(s.at+".dst", file.Dst, vars), fs.FileMode(file.Mode)
		// A template may leave a file out on some platforms.
		if s.Src != "" && p.add(s.at, s.Validate()) {
			out = append(out, s)
		}
	}
	return out
}

// problems collects faults of the configuration. One that shows on every platform is kept once.
type problems struct {
	cfg  *config.Config
	errs []error
}

func (p *problems) err() error { return errors.Join(p.errs...) }

// add notes err at a key path, and reports whether there was none.
func (p *problems) add(at string, err error) bool {
	if several, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range several.Unwrap() {
			p.add(at, one)
		}
	} else if err != nil {
		p.reject(at, "%w", err)
	}
	return err == nil
}

func (p *problems) reject(at, format string, args ...any) {
	err := p.cfg.Errorf(at, format, args...)
	if !slices.ContainsFunc(p.errs, func(known error) bool { return known.Error() == err.Error() }) {
		p.errs = append(p.errs, err)
	}
}

func (p *problems) text(at string, t config.Template, vars config.Vars) string {
	text, err := vars.Expand(t)
	p.add(at, err)
	return text
}

func (p *problems) list(at string, list []config.Template, vars config.Vars) []string {
	var out []string
	for i, t := range list {
		out = append(out, p.text(item(at, i), t, vars))
	}
	return out
}

// pairs returns name=value, sorted by name.
func (p *problems) pairs(at string, pairs map[string]config.Template, vars config.Vars) []string {
	var out []string
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		if name == "" || strings.Contains(name, "=") {
			p.reject(at, "%q is not a name\nWrite name: value, with no equals sign in the name.", name)
		}
		out = append(out, name+"="+p.text(at+"."+name, pairs[name], vars))
	}
	return out
}

func item(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }
