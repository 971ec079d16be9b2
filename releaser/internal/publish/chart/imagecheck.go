package chart

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	helm "helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/imageref"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

const (
	haValuesFile = "values-ha.yaml"
	// maxFlaws is how many wrong references one error lists.
	maxFlaws    = 10
	allowAdvice = "If it is meant, list it in the package's allowImages."
)

var otherValuesFile = regexp.MustCompile(`^values-[^/]*\.ya?ml$`)

// An ImageError refuses one image reference of a chart.
type ImageError struct {
	Reference string // as allowImages would list it
	err       error
}

func (e *ImageError) Error() string { return e.err.Error() }

func (e *ImageError) Unwrap() error { return e.err }

// A valueSet is one way to configure a chart.
type valueSet struct {
	name   string // for messages
	values map[string]any
	// forTests holds the texts of values that no user gets, which may name other images.
	forTests []string
	// repositories holds the texts of values that may name another registry or repository, but no other release.
	repositories []string
	file         string // where the values are, if users install with them
	// optional says that the values may be a fragment or a sample, which need not render.
	optional bool
	upgrade  bool
}

// An imageCheck holds the rendered references of one package to the release's images.
type imageCheck struct {
	chart      *tree
	vars       config.Vars
	images     releaseImages
	namesakes  []string
	lintValues map[string]any
	// found holds the references of each manifest, by its text. Most are the same with all values.
	found    map[string][]reference
	reported map[string]bool // by reference
	problems []error
}

// checkImages renders the chart as users and its tests configure it. It refuses
// a reference to an image of the release that is broken, or is another release's,
// and any other image that is malformed or that packaging changes by accident.
func (a *assembly) checkImages(ctx context.Context, t, view *tree, lintValues map[string]any) error {
	if a.partial || a.LintOnly || t.meta.Type == "library" {
		return nil
	}
	sets, err := a.valueSets(t, lintValues)
	if err != nil {
		return err
	}
	kube, err := kubeVersion(t)
	if err != nil {
		return err
	}
	check := imageCheck{
		chart: t, vars: a.vars, images: a.releaseImages(a.vars), namesakes: a.namesakes, lintValues: lintValues,
		found: map[string][]reference{}, reported: map[string]bool{},
	}
	for _, set := range sets {
		r := renderer{release: cmp.Or(t.pkg.ReleaseName, t.meta.Name), namespace: "default", kubernetes: kube.Version, upgrade: set.upgrade}
		out, err := r.render(ctx, view, set.values)
		// The lintValues come second, since they could hide what the chart gives without them.
		if err != nil && len(lintValues) > 0 {
			set.name += " and lintValues"
			set.values = loader.MergeMaps(lintValues, set.values)
			out, err = r.render(ctx, view, set.values)
			set.forTests = append(set.forTests, scalars(lintValues)...)
		}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil:
			check.manifests(ctx, out.files, trial{valueSet: set, renderer: r, unmet: len(out.unmet) > 0})
		case set.upgrade: // it may rely on what it looks up in the cluster
		case set.optional:
		case out.lookedUp && len(set.forTests) > 0:
			a.warn("the images of chart %s are not checked with %s, since it looks up objects and does not render without a cluster: %v", t.meta.Name, set.name, err)
		case len(out.unmet) > 0:
			a.warn("the images of chart %s are not checked with %s, since it needs more to render (%s); give that as the package's lintValues",
				t.meta.Name, set.name, oneLine(out.unmet[0]))
		default:
			return fault.Invalid("chart %s does not render with %s: %w\n"+
				"Correct the chart or those values. If it needs values that they leave out, give them as the package's lintValues.", t.meta.Name, set.name, err)
		}
	}
	check.manifests(ctx, t.crds(), trial{valueSet: valueSet{name: "any values"}})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return errors.Join(check.problems[:min(len(check.problems), maxFlaws)]...)
}

// valueSets reads the files from the source, since .helmignore often excludes them.
func (a *assembly) valueSets(t *tree, lintValues map[string]any) ([]valueSet, error) {
	sets := []valueSet{{name: "the default values"}}
	if t.mentions(".IsUpgrade") || t.mentions(".IsInstall") {
		sets = append(sets, valueSet{name: "the default values, in an upgrade", upgrade: true})
	}
	if len(lintValues) > 0 {
		sets = append(sets, valueSet{name: "lintValues", values: lintValues, forTests: scalars(lintValues)})
	}
	folder, err := fs.Sub(a.source.root.FS(), t.dir)
	if err != nil {
		return nil, err
	}
	for _, pattern := range []string{haValuesFile, "ci/*-values.yaml"} {
		names, _ := fs.Glob(folder, pattern) // it fails only for a bad pattern
		for _, name := range names {
			data, err := a.source.readFile(t.path(name))
			if err != nil {
				return nil, err
			}
			values, err := loader.LoadValues(bytes.NewReader(textfile.TrimBOM(data)))
			if err != nil {
				return nil, badYAML(t.path(name), data, err)
			}
			set := valueSet{name: t.path(name), values: values}
			if name == haValuesFile {
				set.file = set.name
			} else {
				set.forTests = scalars(values)
			}
			if len(values) > 0 {
				sets = append(sets, set)
			}
		}
	}
	return append(sets, t.packagedValueSets()...), nil
}

// packagedValueSets returns the other values files that users find in the archive.
func (t *tree) packagedValueSets() (sets []valueSet) {
	for _, name := range slices.Sorted(maps.Keys(t.files)) {
		if !otherValuesFile.MatchString(name) || name == haValuesFile {
			continue
		}
		values, err := loader.LoadValues(bytes.NewReader(textfile.TrimBOM(t.files[name])))
		if err == nil && len(values) > 0 {
			sets = append(sets, valueSet{name: t.path(name), file: t.path(name), values: values, repositories: scalars(values), optional: true})
		}
	}
	return sets
}

// mentions reports whether a template of the chart or of a subchart holds text.
func (t *tree) mentions(text string) bool {
	for c := range t.all() {
		for name, data := range c.files {
			if strings.HasPrefix(name, "templates/") && bytes.Contains(data, []byte(text)) {
				return true
			}
		}
	}
	return false
}

// crds returns the files that Helm installs as they are, named as rendered ones are.
func (t *tree) crds() map[string]string {
	found := map[string]string{}
	for name, data := range t.files {
		if strings.HasPrefix(name, "crds/") && slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name)) {
			found[t.meta.Name+"/"+name] = string(data)
		}
	}
	for _, sub := range t.subs {
		for name, text := range sub.crds() {
			found[t.meta.Name+"/charts/"+name] = text
		}
	}
	return found
}

func (c *imageCheck) references(manifest string) []reference {
	if _, known := c.found[manifest]; !known {
		c.found[manifest] = findReferences(manifest, c.images.needles())
	}
	return c.found[manifest]
}

func (c *imageCheck) manifests(ctx context.Context, files map[string]string, run trial) {
	run.variants = map[string]map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if isNotes(name) {
			continue
		}
		file, pkg := c.chart.locate(name)
		for _, ref := range c.references(files[name]) {
			if c.reported[ref.Text] || strings.Contains(ref.Text, missingValue) || c.allows(pkg, ref) {
				continue
			}
			if err := c.judge(ctx, ref, pkg, &run); err != nil {
				c.reported[ref.Text] = true
				c.problems = append(c.problems, &ImageError{ref.Text, fault.Invalid("%s, with %s, names %w", file, run.name, err)})
			}
		}
	}
}

// allows reports whether the package that holds a reference, or the one that is checked, lists it.
func (c *imageCheck) allows(pkg *config.Package, ref reference) bool {
	return slices.ContainsFunc(slices.Concat(pkg.AllowImages, c.chart.pkg.AllowImages), func(allowed config.Template) bool {
		text, err := c.vars.Expand(allowed)
		return err == nil && text == ref.Text
	})
}

// judge returns an error that goes on from "names".
func (c *imageCheck) judge(ctx context.Context, ref reference, pkg *config.Package, run *trial) error {
	shown := strings.NewReplacer(unbuilt, "<digest>").Replace
	found := c.images.judge(ref)
	if ref.field {
		// The words of a field are judged too, and a flaw is reported for those.
		if found != nil && (ref.Text == imageref.Word.FindString(ref.Text) || standIn.MatchString(ref.Text)) {
			return nil
		}
		if err := c.judgeOther(ctx, ref, run); err != nil {
			return fmt.Errorf("the image %q, which %w", shown(ref.Text), err)
		}
		return nil
	}
	// A sample may have a stand-in such as <registry> for what comes before the slash.
	if found != nil && found.repository != "" && (found.chosenBy(run.repositories) || run.optional && strings.HasPrefix(ref.Text, "/")) {
		if !found.image.endsIn(ref.Repository) {
			return nil
		}
		found = found.image.judgeVersion(ref) // a mirror has the same tags
	}
	if found == nil || found.chosenBy(run.forTests) || found.stale && keepsImage(*pkg, c.vars, found.image) {
		return nil
	}
	if found.stale && run.file != "" && found.chosenBy(scalars(run.values)) {
		found.fix = "Remove the image's tag or digest from " + run.file + ", so that the release's, in values.yaml, applies."
	}
	if found.stale {
		found.fix += " " + allowAdvice
	}
	return errors.New(shown(fmt.Sprintf("image %s as %s, which %s\n%s", found.image.name, ref.Text, found.cause, found.fix)))
}

func isNotes(name string) bool { return strings.HasSuffix(name, "NOTES.txt") }

// locate returns the source of a rendered file, and the innermost package that holds it.
func (t *tree) locate(rendered string) (file string, pkg *config.Package) {
	_, file, _ = strings.Cut(rendered, "/")
	for pkg = t.pkg; ; {
		below, inSubchart := strings.CutPrefix(file, "charts/")
		name, rest, _ := strings.Cut(below, "/")
		if i := slices.IndexFunc(t.meta.Dependencies, func(d *helm.Dependency) bool { return d.Alias == name }); i >= 0 {
			name = t.meta.Dependencies[i].Name
		}
		i := slices.IndexFunc(t.subs, func(sub *tree) bool { return sub.meta.Name == name })
		if !inSubchart || i < 0 {
			return t.path(file), pkg
		}
		t, file = t.subs[i], rest
		pkg = cmp.Or(t.pkg, pkg)
	}
}

// keepsImage reports whether a package has a life of its own, in which it chooses the image's version too.
func keepsImage(pkg config.Package, vars config.Vars, image releaseImage) bool {
	return pkg.Version == config.Keep && !slices.ContainsFunc(Written(pkg, vars), func(text string) bool {
		return strings.Contains(text, image.Digest) || text == image.Tag || strings.HasSuffix(text, ":"+image.Tag)
	})
}

// Written returns the texts that packaging writes into a package's values.
func Written(pkg config.Package, vars config.Vars) (texts []string) {
	templates := slices.Collect(maps.Values(pkg.Replace))
	for _, value := range pkg.Values {
		templates = append(templates, value.Text)
	}
	for _, t := range templates {
		text, _ := vars.Expand(t) // packaging reports one that fails
		texts = append(texts, text)
	}
	return texts
}

// scalars lists the single values at any depth, as text. A text with several words adds each of them.
func scalars(values any) (texts []string) {
	switch values := values.(type) {
	case map[string]any:
		return scalars(slices.Collect(maps.Values(values)))
	case []any:
		for _, item := range values {
			texts = append(texts, scalars(item)...)
		}
		return texts
	}
	return imageref.Word.FindAllString(fmt.Sprint(values), -1)
}
