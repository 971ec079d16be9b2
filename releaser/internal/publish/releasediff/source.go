package releasediff

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/releaser/internal/diff/chartdiff"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/textfile"
	"github.com/slipway/slipway/releaser/version"
)

// describeSource describes the release that a source tree would give.
func (r *reader) describeSource(ctx context.Context, tag version.Tag, source Source) (*release, error) {
	cfg := source.Config
	outline, err := build.NewOutline(cfg, source.Vars)
	if err != nil {
		return nil, err
	}
	rel := &release{tag: tag, commit: source.Vars.Commit, source: &source, isRecorded: true, cfg: cfg, vars: source.Vars}
	rel.signer = signer{key: source.Key, isKeyless: cfg.Sign.Keyless != nil}
	rel.signatureRepository = cfg.Sign.Repository
	files := func(name string) ([]byte, error) {
		return textfile.ReadFile(filepath.Join(source.Dir, name), config.MaxSize)
	}
	for _, name := range slices.Concat(outline.Assets, outline.SealAssets) {
		a := asset{name: name, at: "downloads"}
		if i := slices.Index(outline.Manifests, name); i >= 0 {
			a.at, a.isManifest = fmt.Sprintf("manifests[%d]", i), true
		}
		rel.assets = append(rel.assets, a)
	}
	if source.Built != nil {
		for _, a := range source.Built.Assets {
			if a.Kind == build.KindAdded {
				rel.assets = append(rel.assets, asset{name: a.Name, at: "hooks.after"})
				rel.addSignaturesOf(build.KindAdded, a.Name)
			}
		}
	}
	if hasImageList(source) && !slices.ContainsFunc(rel.assets, func(a asset) bool { return strings.EqualFold(a.name, build.ImageListName) }) {
		rel.assets = append(rel.assets, asset{name: build.ImageListName, at: "images"})
		rel.addSignaturesOf(build.KindImageList, build.ImageListName)
	}
	addOutlinedPrograms(rel.assets, outline, files)
	for i := range cfg.Images {
		if !r.chartsAlone {
			rel.images = append(rel.images, r.sourceImages(ctx, source, i, outline, files)...)
		}
	}
	vars := source.Vars
	vars.Images = outline.Images
	for i := range cfg.Charts.Packages {
		rel.charts = append(rel.charts, r.sourceChart(ctx, source, i, vars))
	}
	if name := cfg.Charts.Umbrella; name != "" {
		rel.charts = append(rel.charts, chartInfo{name: name, version: vars.ChartVersion, isUmbrella: true})
	}
	for i := range rel.charts {
		rel.addSignaturesOf(build.KindChart, rel.charts[i].file())
		rel.charts[i].locations, err = chartLocations(cfg, tag.Channel, rel.charts[i].name)
		rel.charts[i].locations = append(rel.charts[i].locations, onGitHub)
	}
	return rel, err
}

// hasImageList reports whether the release gets images.txt. Before the build, a chart or a manifest is taken to name an image.
func hasImageList(source Source) bool {
	if source.Built != nil {
		return slices.ContainsFunc(source.Built.Assets, func(a build.Asset) bool { return a.Kind == build.KindImageList })
	}
	return len(source.Config.Images)+len(source.Config.Charts.Packages)+len(source.Config.Manifests) > 0
}

// sourceImages describes image i in each of its repositories.
func (r *reader) sourceImages(ctx context.Context, source Source, i int, outline *build.Outline, files readFile) (all []imageInfo) {
	img := source.Config.Images[i]
	info := imageInfo{at: fmt.Sprintf("images[%d]", i), tags: []string{outline.ImageTags[img.Name]}, floating: img.Floating, hasOwnVersion: img.Version != ""}
	subject := "the settings of image " + img.Name
	outlined := outline.Members[img.Name]
	switch {
	case source.Built != nil && !source.Built.Images[i].StandIn:
		r.read(ctx, subject, func() (err error) {
			info.members, err = builtMembers(source.Built.Images[i].Index)
			return err
		})
	case img.Dockerfile != "":
		r.report.Skip(subject, "they are known only once its Dockerfile is built")
		for _, o := range outlined {
			info.members = append(info.members, member{platform: canonical(string(o.Settings.Platform))})
		}
	case img.Prebuilt != nil:
		r.report.Skip("the platforms and settings of image "+img.Name, "something else builds it")
	default:
		r.read(ctx, subject, func() (err error) {
			info.members, err = r.previewMembers(ctx, img.Base, outlined)
			return err
		})
	}
	if img.Dockerfile == "" {
		addMemberPrograms(info.members, outlined, files)
	}
	for i := range info.members {
		info.members[i].hasCmd = len(img.Cmd) > 0
	}
	for _, repository := range img.Repositories {
		info.repository = r.repositoryName(repository)
		all = append(all, info)
	}
	return all
}

// builtMembers leaves out the sizes, which are compared between published releases alone.
func builtMembers(index v1.ImageIndex) (members []member, err error) {
	images, err := imagesIn(index)
	if err != nil {
		return nil, err
	}
	for _, img := range images {
		m, err := describeMember(img)
		if err != nil {
			return nil, err
		}
		m.size = 0
		members = append(members, m)
	}
	return members, nil
}

// sourceChart packages chart i, unless it is unchanged or built. One that cannot be packaged has no name.
func (r *reader) sourceChart(ctx context.Context, source Source, i int, vars config.Vars) chartInfo {
	p, pkg := r.project, source.Config.Charts.Packages[i]
	info := chartInfo{pkg: pkg.Name, isUnlisted: pkg.Unlisted, dir: strings.TrimPrefix(pkg.Path, "./")}
	info.options = chartdiff.Options{ReleaseName: pkg.ReleaseName, Namespace: pkg.Namespace}
	if same, isUnchanged := r.unchanged[pkg.Name]; isUnchanged {
		info.name = same.Name
		return info
	}
	packager := chart.Packager{LintOnly: true, Transport: p.InputWeb, PlainHTTP: source.Config.PlainHTTP, Registry: p.InputRegistry}.For(source.Config)
	r.read(ctx, "the chart of package "+pkg.Name, func() error {
		// Helm takes only plain maps for maps.
		values, err := json.Marshal(pkg.LintValues)
		if err := cmp.Or(err, json.Unmarshal(values, &info.options.Values)); err != nil {
			return err
		}
		var packaged chart.Chart
		if source.Built != nil {
			packaged = source.Built.Charts[i].Chart
		} else if packaged, err = packager.Package(ctx, source.Dir, filepath.Join(p.Temp, fmt.Sprint("diff-chart-", i)), pkg, vars); err != nil {
			return err
		}
		archive, err := os.ReadFile(packaged.Path)
		if err != nil {
			return err
		}
		return info.load(archive)
	})
	return info
}
