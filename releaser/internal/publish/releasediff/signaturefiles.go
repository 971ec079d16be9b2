package releasediff

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/diff"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/record"
)

// addRecordedSignatures lists the files whose bytes a record holds among the release's assets.
func addRecordedSignatures(rel *release, rec *record.Record) {
	rel.signatureRepository = rec.Signatures.Repository
	for _, name := range slices.Sorted(maps.Keys((&record.Seal{Record: rec}).Files())) {
		ofHook := func(a record.Asset) bool {
			return a.Kind == string(build.KindAdded) && strings.HasPrefix(name, a.Name+".")
		}
		if name != record.FileName {
			rel.assets = append(rel.assets, asset{name: name, isFromHook: slices.ContainsFunc(rec.Assets, ofHook)})
		}
	}
}

// addSignaturesOf lists the files that the seal will add for an asset of a source tree.
func (r *release) addSignaturesOf(kind build.Kind, name string) {
	for _, signature := range build.SignatureNames(r.cfg, kind, name) {
		r.assets = append(r.assets, asset{name: signature, at: "assets"})
	}
}

// chartSignedBy returns the chart whose archive a file is named after, or nil.
func (r *release) chartSignedBy(name string) *chartInfo {
	if i := slices.IndexFunc(r.charts, func(c chartInfo) bool { return strings.HasPrefix(name, c.file()+".") }); i >= 0 {
		return &r.charts[i]
	}
	return nil
}

// wentWithItsChart reports whether a file signed a chart that the later release lacks. The comparison of charts judges that.
func (c *comparison) wentWithItsChart(was asset) bool {
	of := c.from.chartSignedBy(was.name)
	return of != nil && !slices.ContainsFunc(c.to.charts, func(is chartInfo) bool { return is.name == of.name })
}

// compareSignatureRepository needs both records, since another tool's release does not say where its signatures are.
func (c *comparison) compareSignatureRepository() {
	was, is := c.from.signatureRepository, c.to.signatureRepository
	if was == is || !c.from.isRecorded || !c.to.isRecorded {
		return
	}
	const beside = "the repositories of the images and charts"
	c.report.Add(diff.Breaking, diff.ID("signatures-moved", c.from.tag.Name), c.to.at("sign.repository"),
		"Signatures are in %s, and were in %s: policies and scripts that look there refuse the release.", cmp.Or(is, beside), cmp.Or(was, beside))
}
