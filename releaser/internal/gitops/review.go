package gitops

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/values"
	"github.com/slipway/slipway/releaser/internal/diff"
	"github.com/slipway/slipway/releaser/internal/diff/chartdiff"
	"github.com/slipway/slipway/releaser/internal/diff/valueuse"
	"github.com/slipway/slipway/releaser/internal/gitops/pin"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A Review is what `slipway diff` finds for one Helm release, with the values in the files. It holds none of them.
type Review struct {
	File   string `json:"file"`
	Object string `json:"object"`
	diff.Comparison
}

// review fails if a new chart cannot be fetched, or is not what the feed names. All else that it cannot read is a gap.
func (m move) review(ctx context.Context, pins []pin.Pin, repository string) (reviews []Review, err error) {
	for _, p := range pins {
		if p.Kind != pin.Chart {
			continue
		}
		old, next := m.installedChart(p), m.chart(p, m.to)
		if old != nil && old.Digest == next.Digest {
			continue
		}
		nextArchive, err := m.charts.get(ctx, next)
		if err != nil {
			return nil, err
		}
		to, toErr := chartdiff.Load(nextArchive)
		from, fromErr := m.loadInstalled(ctx, p)
		if len(p.Releases) == 0 {
			p.Releases = []pin.Release{{Object: p.Object, Values: []pin.Values{{Unread: "its HelmRelease, which is not in the files"}}}}
		}
		for _, release := range p.Releases {
			var report diff.Report
			if err := cmp.Or(fromErr, toErr); err != nil {
				report.Skip("chart "+p.Name, "%v", err)
			} else {
				set := m.readValues(ctx, release, repository, &report)
				compare(ctx, from, to, chartdiff.Options{ReleaseName: release.Name, Namespace: release.Namespace, Values: set}, &report)
			}
			reviews = append(reviews, Review{p.File, release.Object, diff.Comparison{From: m.from.Tag, To: m.to.Tag, Report: report.Sorted()}})
		}
	}
	return reviews, ctx.Err()
}

func (m move) loadInstalled(ctx context.Context, p pin.Pin) (*chartdiff.Chart, error) {
	c := m.installedChart(p)
	if c == nil {
		return nil, errors.New("the feed does not describe " + m.from.Tag)
	}
	archive, err := m.charts.get(ctx, c)
	if err != nil {
		return nil, err
	}
	return chartdiff.Load(archive)
}

// readValues merges the sources that can be read, and reports the others. A parser's error is left out, since it may quote a value.
func (m move) readValues(ctx context.Context, release pin.Release, repository string, report *diff.Report) map[string]any {
	merged := map[string]any{}
	for _, v := range release.Values {
		subject, data, err := "the values in "+cmp.Or(v.Unread, v.File, release.Object), v.Inline, error(nil)
		elsewhere := v.Repository != "" && repository != "" && !namesRepository(v.Repository, repository)
		switch {
		case v.Unread != "":
			report.Skip(subject, "they were not read")
			continue
		case v.File != "" && (elsewhere || !fs.ValidPath(v.File)):
			report.Skip(subject, "the file is outside this repository")
			continue
		case v.Set != "": // it may name one item of a list that is there already
			data, err = json.Marshal(merged)
		case v.File != "":
			if data, err = m.files.read(ctx, v.File); err == nil {
				data, err = textfile.Decode(v.File, data)
			}
		}
		layer, parseErr := engine.ParseValues([][]byte{data}, []string{v.Set})
		switch {
		case errors.Is(err, fs.ErrNotExist) && v.Optional:
		case errors.Is(err, fs.ErrNotExist):
			report.Skip(subject, "there is no such file")
		case err != nil || parseErr != nil || layer["sops"] != nil:
			report.Skip(subject, "they cannot be read as Helm values")
		case v.Key != "":
			own, _ := layer[v.Key].(map[string]any)
			merged = values.Merge(merged, own)
			if global, ok := layer["global"]; ok {
				merged = values.Merge(merged, map[string]any{"global": global})
			}
		default:
			merged = values.Merge(merged, layer)
		}
	}
	return merged
}

// namesRepository reports whether a git URL, by HTTPS or SSH, is that of owner/name.
func namesRepository(address, repository string) bool {
	address = strings.TrimSuffix(strings.TrimRight(strings.ToLower(address), "/"), ".git")
	return strings.HasSuffix(strings.ReplaceAll(address, ":", "/"), "/"+strings.ToLower(repository))
}

// placeholder stands for each string of the user's.
const placeholder = "hidden"

// compare adds what changes for a release with these values. A chart may encode a value into a name or
// an error, so the real values only decide what is found. The words come from a comparison with placeholders.
func compare(ctx context.Context, from, to *chartdiff.Chart, options chartdiff.Options, report *diff.Report) {
	set, allRead := options.Values, len(report.NotCompared) == 0
	on := chartdiff.Target{ReleaseName: cmp.Or(options.ReleaseName, to.Name()), Namespace: cmp.Or(options.Namespace, to.Name())}
	lost, err := chartdiff.LostValues(ctx, chartdiff.Release{Chart: from, Values: set, On: on}, chartdiff.Release{Chart: to, Values: set, On: on})
	if err != nil {
		report.Skip("the effect of your values", "a chart cannot be rendered with them")
	}
	for _, key := range lost {
		report.Add(diff.Breaking, diff.ID("value-removed", from.Name(), key), diff.Position{}, "You set %s, which no longer has an effect.", key)
	}
	found, _ := chartdiff.Compare(ctx, from, to, options) // it fails only with the context
	public := found
	if len(set) > 0 {
		options.Values, _ = mask(set).(map[string]any)
		public, _ = chartdiff.Compare(ctx, from, to, options)
	}
	keys := keysOf(set, nil)
	for _, f := range found.Findings {
		if concerns(f, from.Name(), keys, allRead) {
			report.Findings = append(report.Findings, inPublicWords(f, found, public))
		}
	}
	for _, gap := range found.NotCompared {
		if !slices.Contains(public.NotCompared, gap) {
			gap = diff.Gap{Subject: "a part of chart " + from.Name(), Reason: "it cannot be rendered with your values"}
		}
		report.NotCompared = append(report.NotCompared, gap)
	}
}

// inPublicWords returns the finding of public that stands for one of found. Its id differs if a value names the object.
func inPublicWords(f diff.Finding, found, public diff.Report) diff.Finding {
	rule, _, _ := strings.Cut(f.ID, ":")
	index := func(r diff.Report, id string) int {
		return slices.IndexFunc(r.Findings, func(other diff.Finding) bool { return other.ID == id })
	}
	i := index(public, f.ID)
	if i < 0 {
		i = slices.IndexFunc(public.Findings, func(p diff.Finding) bool {
			return strings.HasPrefix(p.ID, rule+":") && p.Position == f.Position && index(found, p.ID) < 0
		})
	}
	if i >= 0 {
		f.ID, f.Message = public.Findings[i].ID, public.Findings[i].Message
		return f
	}
	f.ID = diff.ID(rule, placeholder, f.Place())
	f.Message = "With your values there is a finding of the kind " + rule + ". Its text may quote them: compare `helm template` of both versions."
	return f
}

// concerns reports whether a finding matters to a user who sets these keys, and no others if allRead.
func concerns(f diff.Finding, chart string, keys []string, allRead bool) bool {
	rule, key, _ := strings.Cut(f.ID, ":"+chart+":")
	isSet := slices.ContainsFunc(keys, func(set string) bool {
		return strings.HasPrefix(set+".", key+".") || strings.HasPrefix(key, set+".")
	})
	switch rule {
	case "value-added", "chart-version-lower":
		return false
	case "value-removed", "value-type":
		return isSet || !allRead
	case "default-changed":
		return !slices.Contains(keys, key)
	}
	return true
}

func keysOf(set map[string]any, at valueuse.Path) (keys []string) {
	for key, value := range set {
		if inner, ok := value.(map[string]any); ok {
			keys = append(keys, keysOf(inner, at.With(key))...)
		} else {
			keys = append(keys, at.With(key).String())
		}
	}
	return keys
}

// mask keeps the shape of values, their switches, and whether each is empty.
func mask(value any) any {
	switch value := value.(type) {
	case map[string]any:
		masked := map[string]any{}
		for key, inner := range value {
			masked[key] = mask(inner)
		}
		return masked
	case []any:
		masked := []any{}
		for _, inner := range value {
			masked = append(masked, mask(inner))
		}
		return masked
	case nil, bool:
		return value
	case string:
		return placeholder[:min(len(value), 1)*len(placeholder)]
	}
	if value == float64(0) || value == int64(0) {
		return value
	}
	return int64(1)
}
