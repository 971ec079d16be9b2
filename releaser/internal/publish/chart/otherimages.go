package chart

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// The errors for an image that is not the release's, and that follows a field of Chart.yaml which packaging sets.
var (
	ErrFollowsAppVersion = errors.New("takes its tag from the chart's appVersion")
	ErrFollowsVersion    = errors.New("takes its tag from the chart's version")
)

var (
	// standIn matches a pattern, a variable, or a word in capitals for users to replace.
	standIn = regexp.MustCompile(`[*?${<|]|^[^:]*[A-Z]{2}|[A-Z]{2}[^:]*$`)
	// emptyPart matches an image that lacks its registry, name, tag or digest.
	emptyPart = regexp.MustCompile(`^$|^[/:@]|[/:@]$|[/:][/:@]|%!s\(<nil>\)`)
)

// A trial is a chart as it renders with one set of values.
type trial struct {
	valueSet
	renderer renderer
	unmet    bool // a `required` or a `fail` went unheeded
	// variants holds the images that the chart gives after a change, by the change's name. Nil: it does not render.
	variants map[string]map[string]bool
}

// judgeOther takes an image in which [releaseImages.judge] finds no fault.
// Its error goes on from "which".
func (c *imageCheck) judgeOther(ctx context.Context, ref reference, run *trial) error {
	if !ref.Valid() {
		if !ref.container || c.waitsForUser(ctx, ref, run) {
			return nil
		}
		return fault.Invalid("is not an image reference\n" +
			"Correct the template or the package's values. If users must give a part of it, mark that as required in the template, or give it in lintValues.")
	}
	chosen := flaw{repository: ref.Repository}.chosenBy(slices.Concat(run.forTests, run.repositories))
	if chosen || c.images.include(ref.Repository) {
		return nil
	}
	if ref.container {
		if err := c.judgeJoining(ctx, ref, run); err != nil {
			return err
		}
	}
	return c.judgeStamps(ctx, ref, run)
}

// waitsForUser reports whether a malformed image only lacks what users give.
func (c *imageCheck) waitsForUser(ctx context.Context, ref reference, run *trial) bool {
	misprinted := strings.Contains(ref.Text, "%!")
	switch {
	case !misprinted && standIn.MatchString(ref.Text), run.optional:
		return true
	case !emptyPart.MatchString(ref.Text):
		return false
	case run.unmet, !misprinted && !strings.Contains(ref.Text, c.vars.Version):
		return true
	}
	return len(c.lintValues) > 0 && c.vanishes(ctx, ref, run, "lintValues", loader.MergeMaps(run.values, c.lintValues), nil)
}

// judgeJoining refuses a container's image that was meant to be one of the release's.
func (c *imageCheck) judgeJoining(ctx context.Context, ref reference, run *trial) error {
	for _, image := range c.images {
		fix := fmt.Sprintf("Make the package's values fit what the template joins, so that it gives %s:%s. %s", image.Repository, image.Tag, allowAdvice)
		switch {
		case ref.Text == image.Repository+image.Tag:
			return fault.Invalid("has no colon before the tag of image %s\n%s", image.name, fix)
		case ref.Tag == image.Tag && strings.Contains(ref.Tag, c.vars.Version) && strings.HasSuffix(image.Repository, "/"+ref.Repository):
			return fault.Invalid("lacks the start of the repository of image %s\n%s", image.name, fix)
		}
		moved := c.vars
		moved.Images = maps.Clone(moved.Images)
		moved.Images[image.name] = config.ImageRef{Repository: "moved.example/moved", Tag: image.Tag, Digest: image.Digest}
		move := func(t *tree) error {
			t.files[valuesFile] = t.original.values
			return t.editValues(*t.pkg, moved)
		}
		if strings.Contains(ref.Text, path.Base(image.Repository)) && c.vanishes(ctx, ref, run, "image "+image.name, run.values, move) {
			return fault.Invalid("is built from the repository of image %s, but is not an image of this release\n%s", image.name, fix)
		}
	}
	return nil
}

// judgeStamps refuses an image that changes with a version that the package sets only by default.
func (c *imageCheck) judgeStamps(ctx context.Context, ref reference, run *trial) error {
	if slices.ContainsFunc(c.namesakes, func(name string) bool { return strings.HasSuffix("/"+ref.Repository, "/"+name) }) {
		return nil // it is the project's own, and is built elsewhere
	}
	const fix = "%w, which the release sets, but is not an image of this release\n" +
		"Set %[2]s: keep in the package, or list the image under images. If it is built elsewhere for each release, write %[2]s: '%[3]s'."
	keepAppVersion := func(t *tree) error { return t.restore("appVersion", t.pkg.AppVersion, t.original.appVersion) }
	if c.chart.mentions(".AppVersion") && c.vanishes(ctx, ref, run, "appVersion", run.values, keepAppVersion) {
		return fmt.Errorf(fix, ErrFollowsAppVersion, "appVersion", "{{ .Tag }}")
	}
	keepVersion := func(t *tree) error { return t.restore("version", t.pkg.Version, t.original.version) }
	if strings.Contains(ref.Tag, c.vars.Version) && c.vanishes(ctx, ref, run, "version", run.values, keepVersion) {
		return fmt.Errorf(fix, ErrFollowsVersion, "version", "{{ .ChartVersion }}")
	}
	return nil
}

// restore gives a field of Chart.yaml its value from the source, unless the package says what it is to be.
func (t *tree) restore(field string, configured config.Template, original string) error {
	if configured != "" {
		return nil
	}
	return t.set(chartFile, []setting{{path: keyPath{key(field)}, text: original}})
}

// vanishes reports whether the chart renders without ref, given values and a change to each of its packages.
// It renders once for each name.
func (c *imageCheck) vanishes(ctx context.Context, ref reference, run *trial, name string, values map[string]any, change func(*tree) error) bool {
	if run.renderer == (renderer{}) {
		return false // a file in crds/, which nothing changes
	}
	images, known := run.variants[name]
	if !known {
		images = c.variant(ctx, run.renderer, values, change)
		run.variants[name] = images
	}
	return images != nil && !images[ref.Text]
}

func (c *imageCheck) variant(ctx context.Context, r renderer, values map[string]any, change func(*tree) error) map[string]bool {
	changed, err := c.chart.changed(change)
	if err != nil {
		return nil
	}
	view, err := Packager{}.lintView(changed)
	if err != nil {
		return nil
	}
	out, err := r.render(ctx, view, values)
	if err != nil {
		return nil
	}
	images := map[string]bool{}
	for _, text := range out.files {
		for _, ref := range c.references(text) {
			images[ref.Text] = true
		}
	}
	return images
}

// changed returns a copy of the chart in which change, if any, was applied to each package.
func (t *tree) changed(change func(*tree) error) (*tree, error) {
	c := t.clone()
	c.subs = nil
	for _, sub := range t.subs {
		sub, err := sub.changed(change)
		if err != nil {
			return nil, err
		}
		c.subs = append(c.subs, sub)
	}
	if c.pkg == nil || change == nil {
		return c, nil
	}
	return c, change(c)
}
