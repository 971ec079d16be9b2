package chart

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/slipway/slipway/releaser/internal/imageref"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// An ImageUse is an image reference that a chart renders, and the values that it is made of.
// The fields that end in Key are paths of values, or empty.
type ImageUse struct {
	Repository, Tag string // as the chart gives them now
	// RepositoryKey holds the whole repository, and nothing else.
	RepositoryKey string
	// TagKey ends the reference. It holds Name before the tag, if that is not empty.
	TagKey, Name string
	// TagPrefix is what the template puts before TagKey's value, such as v.
	TagPrefix string
	// TagTakesDigest says that TagKey's value may be tag@digest: no other text holds it or may follow it.
	TagTakesDigest bool
	// DigestKey takes the digest, and DigestPrefix is what the template puts before it.
	DigestKey, DigestPrefix string
	// FollowsAppVersion says that the tag is AppVersionPrefix and the appVersion, until TagKey is set.
	FollowsAppVersion bool
	AppVersionPrefix  string

	followed    bool // an unset value would come after the tag
	tagWasUnset bool // TagKey hides the unset values that are found after it
}

// FindImages tells which values make the image references of a chart, by rendering it with
// marked values. It renders the defaults, and then with every `enabled` switched on.
// Subcharts that would have to be downloaded are left out.
func (p Packager) FindImages(ctx context.Context, source string, pkg config.Package) ([]ImageUse, error) {
	root, err := os.OpenRoot(source)
	if err != nil {
		return nil, fmt.Errorf("opening the source: %w", err)
	}
	defer root.Close()
	a := assembly{Packager: p}
	a.source.root = root
	t, err := a.load(ctx, path.Clean(pkg.Path), &config.Package{Version: config.Keep, AppVersion: config.Keep})
	if err != nil {
		return nil, err
	}
	probe, err := newProbe(t, pkg.LintValues)
	if err != nil {
		return nil, err
	}
	uses, err := probe.uses(ctx)
	if err != nil || !probe.enableAll() {
		return uses, err
	}
	more, _ := probe.uses(ctx) // some options exclude each other
	for _, use := range more {
		if !slices.ContainsFunc(uses, func(u ImageUse) bool { return u.Repository == use.Repository && u.TagKey == use.TagKey }) {
			uses = append(uses, use)
		}
	}
	return uses, ctx.Err()
}

// A probe renders one chart with some of its values changed.
type probe struct {
	chart, view *tree
	renderer    renderer
	values      map[string]any
	leaves      []leaf
	found       map[string][]reference // by the manifest's text
}

// A leaf is a value that is a text, or is not set. Its mark is its place among the probe's leaves.
type leaf struct {
	path keyPath
	text string
	// absent says that values.yaml lacks the key.
	absent bool
}

// A mark is a version, so that a chart may compare it, and is valid in each part of a reference.
var markSyntax = regexp.MustCompile(`-?987\.654\.1(\d{5})`)

// appVersionLeaf stands for Chart.yaml's appVersion.
const appVersionLeaf = 99999

func mark(leaf int) string { return fmt.Sprintf("987.654.1%05d", leaf) }

func marked(text string, leaf int) string { return strings.TrimPrefix(text+"-"+mark(leaf), "-") }

func unmarked(text string) string { return markSyntax.ReplaceAllString(text, "") }

// lastMark returns the text before the mark that ends text, and that mark's leaf, or -1.
func lastMark(text string) (before string, leaf int) {
	all := markSyntax.FindAllStringSubmatchIndex(text, -1)
	if len(all) == 0 || all[len(all)-1][1] != len(text) {
		return text, -1
	}
	at := all[len(all)-1]
	_, _ = fmt.Sscanf(text[at[2]:at[3]], "%d", &leaf) // they are digits
	return text[:at[0]], leaf
}

func newProbe(t *tree, lintValues config.Values) (*probe, error) {
	view, viewErr := Packager{}.lintView(t)
	kube, kubeErr := kubeVersion(t)
	given, givenErr := copyValues(lintValues)
	own, ownErr := loader.LoadValues(bytes.NewReader(textfile.TrimBOM(t.files[valuesFile])))
	if err := cmp.Or(viewErr, kubeErr, givenErr, ownErr); err != nil {
		return nil, err
	}
	for c := range view.all() { // a mark fits no schema
		maps.DeleteFunc(c.files, func(name string, _ []byte) bool { return name == schemaFile || strings.HasPrefix(name, "crds/") })
	}
	p := &probe{chart: t, view: view, values: loader.MergeMaps(own, given), found: map[string][]reference{},
		renderer: renderer{release: t.meta.Name, namespace: "default", kubernetes: kube.Version}}
	p.collect(nil, own)
	return p, nil
}

func (p *probe) collect(at keyPath, value any) {
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			p.collect(at.with(key(name)), value[name])
		}
		for _, name := range []string{"digest", "tag"} {
			if _, set := value[name]; !set {
				p.leaves = append(p.leaves, leaf{path: at.with(key(name)), absent: true})
			}
		}
	case []any:
		for i, item := range value {
			p.collect(at.with(index(i)), item)
		}
	case string:
		p.leaves = append(p.leaves, leaf{path: at, text: value})
	case nil:
		p.leaves = append(p.leaves, leaf{path: at})
	}
}

// enableAll reports whether there was anything to switch on.
func (p *probe) enableAll() (changed bool) {
	var visit func(table map[string]any)
	visit = func(table map[string]any) {
		for name, value := range table {
			if inner, isTable := value.(map[string]any); isTable {
				visit(inner)
			} else if value == false && (name == "enabled" || name == "enable") {
				table[name], changed = true, true
			}
		}
	}
	visit(p.values)
	return changed
}

// withValue returns data with a value replaced, and shares the rest with it.
func withValue(data any, at keyPath, text string) any {
	if len(at) == 0 {
		return text
	}
	if list, _ := data.([]any); at[0].inList {
		if list = slices.Clone(list); at[0].index < len(list) {
			list[at[0].index] = withValue(list[at[0].index], at[1:], text)
		}
		return list
	}
	table := map[string]any{}
	if old, isTable := data.(map[string]any); isTable {
		maps.Copy(table, old)
	}
	table[at[0].key] = withValue(table[at[0].key], at[1:], text)
	return table
}

// render marks the leaves, with a suffix after each mark. It returns the images, and all that was rendered.
func (p *probe) render(ctx context.Context, leaves []int, suffix string) (images []reference, all string, err error) {
	values, view := any(p.values), p.view.clone()
	for _, i := range leaves {
		if i != appVersionLeaf {
			values = withValue(values, p.leaves[i].path, marked(p.leaves[i].text, i)+suffix)
		} else if err := view.set(chartFile, []setting{{path: keyPath{key("appVersion")}, text: marked(p.chart.meta.AppVersion, i)}}); err != nil {
			return nil, "", err
		}
	}
	table, _ := values.(map[string]any)
	out, err := p.renderer.render(ctx, view, table)
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(out.files)) {
		manifest := out.files[name]
		if _, known := p.found[manifest]; isNotes(name) {
			continue
		} else if !known {
			p.found[manifest] = findReferences(manifest, nil)
		}
		images = append(images, p.found[manifest]...)
		text.WriteString(manifest + "\n")
	}
	return images, text.String(), err
}

// markable returns the leaves, and those of more with whose marks the chart still renders.
func (p *probe) markable(ctx context.Context, leaves, more []int) []int {
	if _, _, err := p.render(ctx, slices.Concat(leaves, more), ""); err == nil {
		return slices.Concat(leaves, more)
	}
	if len(more) <= 1 || ctx.Err() != nil {
		return leaves
	}
	return p.markable(ctx, p.markable(ctx, leaves, more[:len(more)/2]), more[len(more)/2:])
}

// uses first marks the values whose text is in a reference, and then the unset values beside those.
func (p *probe) uses(ctx context.Context) ([]ImageUse, error) {
	plain, _, err := p.render(ctx, nil, "")
	if err != nil || len(plain) == 0 {
		return nil, err
	}
	candidates := []int{appVersionLeaf}
	for i, l := range p.leaves {
		if l.text != "" && slices.ContainsFunc(plain, func(ref reference) bool { return strings.Contains(ref.Text, l.text) }) {
			candidates = append(candidates, i)
		}
	}
	images, _, _ := p.render(ctx, p.markable(ctx, nil, candidates), "")
	// Only what reached a reference stays marked. The others may have switched parts off.
	set := slices.DeleteFunc(candidates, func(i int) bool { return !holdsMark(images, i) })
	if images, _, err = p.render(ctx, set, ""); err != nil {
		return nil, err
	}
	var uses []ImageUse
	var names, texts []string // of each use, its repository and all of it, with their marks
	for _, ref := range images {
		if use := p.describe(ref); use.Repository != "" && !slices.Contains(texts, ref.Text) {
			uses, names, texts = append(uses, use), append(names, ref.Repository), append(texts, ref.Text)
		}
	}
	p.tryUnset(ctx, set, uses, names)
	p.tryDigests(ctx, uses)
	return uses, nil
}

func holdsMark(images []reference, leaf int) bool {
	return slices.ContainsFunc(images, func(ref reference) bool { return strings.Contains(ref.Text, mark(leaf)) })
}

// describe reads a reference in which values that have a text are marked.
func (p *probe) describe(ref reference) ImageUse {
	use := ImageUse{Repository: unmarked(ref.Repository), Tag: unmarked(ref.Tag)}
	if _, i := lastMark(ref.Repository); i >= 0 && i != appVersionLeaf && p.leaves[i].text == use.Repository {
		use.RepositoryKey = p.leaves[i].path.String()
	}
	switch _, i := lastMark(ref.Tag); {
	case i == appVersionLeaf:
		use.FollowsAppVersion, use.AppVersionPrefix = true, strings.TrimSuffix(use.Tag, p.chart.meta.AppVersion)
	case i >= 0:
		use.TagKey, use.TagPrefix = p.leaves[i].path.String(), strings.TrimSuffix(use.Tag, p.leaves[i].text)
		if own := splitReference(p.leaves[i].text); own.HasTag {
			use.Name, use.TagPrefix = own.Repository, ""
		}
	}
	if before, i := lastMark(ref.Digest); i >= 0 && i != appVersionLeaf {
		if own := splitReference(p.leaves[i].text); !own.HasDigest {
			use.DigestKey, use.DigestPrefix = p.leaves[i].path.String(), strings.TrimSuffix(before, p.leaves[i].text)
		} else if use.TagKey = p.leaves[i].path.String(); own.Repository != use.Tag {
			use.Name = own.Repository
		}
	}
	return use
}

// tryUnset finds the unset values that give a tag or a digest.
func (p *probe) tryUnset(ctx context.Context, set []int, uses []ImageUse, names []string) {
	parent := func(i int) string { return p.leaves[i].path[:len(p.leaves[i].path)-1].String() }
	var unset []int
	for i, l := range p.leaves {
		if l.text == "" && slices.ContainsFunc(set, func(j int) bool { return j != appVersionLeaf && parent(j) == parent(i) }) &&
			(!l.absent || p.chart.readsUnset(l.path)) {
			unset = append(unset, i)
		}
	}
	unset = p.markable(ctx, set, unset)[len(set):]
	// One value may hide another, as a digest does a tag. So those that show are tried alone, and then left out.
	for len(unset) > 0 {
		images, _, _ := p.render(ctx, slices.Concat(set, unset), "")
		shown := slices.DeleteFunc(slices.Clone(unset), func(i int) bool { return !holdsMark(images, i) })
		if len(shown) == 0 {
			return
		}
		for _, i := range shown {
			images, _, _ := p.render(ctx, append(slices.Clone(set), i), "")
			for _, ref := range images {
				for j := range uses {
					if names[j] == ref.Repository && strings.HasSuffix(ref.Text, mark(i)) {
						uses[j].learn(ref, p.leaves[i].path.String())
					}
				}
			}
		}
		unset = slices.DeleteFunc(unset, func(i int) bool { return slices.Contains(shown, i) })
	}
}

// learn takes a reference that ends in the mark of an unset value.
func (u *ImageUse) learn(ref reference, key string) {
	switch before, _ := lastMark(ref.Tag); {
	case ref.HasDigest && u.DigestKey == "":
		u.DigestKey = key
		u.DigestPrefix, _ = lastMark(ref.Digest)
	case ref.HasDigest:
	case len(before) > 1: // it follows the tag, as a flavour does
		u.followed = true
	case !u.tagWasUnset:
		u.TagKey, u.Name, u.TagPrefix, u.tagWasUnset = key, "", before, true
	}
}

// tryDigests puts a digest after each tag, and looks where else that appears.
func (p *probe) tryDigests(ctx context.Context, uses []ImageUse) {
	takes := map[string]bool{}
	for i, l := range p.leaves {
		name := l.path.String()
		if !slices.ContainsFunc(uses, func(u ImageUse) bool { return u.TagKey == name }) {
			continue
		}
		if strings.Contains(l.text, "@") {
			takes[name] = true
			continue
		}
		_, all, err := p.render(ctx, []int{i}, "@"+unbuilt)
		takes[name] = err == nil && strings.Contains(all, mark(i)+"@"+unbuilt)
		for line := range strings.Lines(all) {
			for _, found := range imageref.Word.FindAllString(line, -1) {
				if before, after, holds := strings.Cut(found, mark(i)+"@"); holds && (!strings.Contains(before, ":") || after != unbuilt) {
					takes[name] = false
				}
			}
		}
	}
	for i := range uses {
		uses[i].TagTakesDigest = takes[uses[i].TagKey] && !uses[i].followed
	}
}
