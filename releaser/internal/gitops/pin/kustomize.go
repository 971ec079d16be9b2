package pin

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

func isKustomization(fileName string, doc node) bool {
	if apiVersion := doc.get("apiVersion").text(); apiVersion != "" {
		return strings.HasPrefix(apiVersion, "kustomize.config.k8s.io/")
	}
	return slices.Contains([]string{"kustomization.yaml", "kustomization.yml", "Kustomization"}, fileName)
}

func kustomizationPins(doc node) (pins []Pin) {
	for _, chart := range doc.get("helmCharts").items() {
		name := chart.get("name").text()
		p := Pin{File: doc.file.Name, Line: chart.Line, Object: "chart " + name}
		p.setChart(chart.get("repo").text(), name)
		p.setVersion(chart.get("version"))
		p.Releases = []Release{{Object: p.Object, Name: chart.get("releaseName").text(), Values: kustomizeValues(chart),
			Namespace: cmp.Or(chart.get("namespace").text(), doc.get("namespace").text())}}
		pins = append(pins, p)
	}
	for _, image := range doc.get("images").items() {
		name := image.get("name").text()
		p := Pin{Kind: Image, File: doc.file.Name, Line: image.Line, Object: "image " + name,
			Name: name, Repository: cmp.Or(image.get("newName").text(), name)}
		p.setVersion(image.get("newTag"))
		p.setVersion(image.get("digest"))
		if p.Version()+p.Digest.Text != "" { // otherwise it only renames
			pins = append(pins, p)
		}
	}
	for _, resource := range slices.Concat(doc.get("resources").items(), doc.get("components").items(), doc.get("bases").items()) {
		if p, ok := sourcePin(resource); ok {
			pins = append(pins, p)
		}
	}
	return pins
}

func kustomizeValues(chart node) (all []Values) {
	file := func(n node) []Values {
		switch name := n.text(); {
		case name == "":
			return nil
		case strings.Contains(name, "://"):
			return []Values{{Unread: valuesAtURL}}
		}
		return []Values{{File: n.beside(n.text())}}
	}
	main, inline := file(chart.get("valuesFile")), chart.get("valuesInline").values("valuesInline")
	switch mode := chart.get("valuesMerge").text(); {
	case mode == "replace" && inline != nil:
		all = inline
	case mode == "merge":
		all = slices.Concat(inline, main)
	default:
		all = slices.Concat(main, inline)
	}
	for _, more := range chart.get("additionalValuesFiles").items() {
		all = append(all, file(more)...)
	}
	return all
}

var (
	assetURL = regexp.MustCompile(`^(https?://.+?)/releases/(?:download/(.+)|latest/download)/([^/?#]+)$`)
	gitURL   = regexp.MustCompile(`^(https?://)?([\w-]+[.:][\w.:-]+/[^/]+/[^/?]+?)(?:\.git)?(?:/[^?]*)?\?(?:.*&)?(?:ref|version)=([^&]+)`)
)

// sourcePin reads the URL of a release's asset, or of a remote base.
func sourcePin(resource node) (Pin, bool) {
	address := resource.field()
	p := Pin{Kind: Source, File: resource.file.Name, Line: resource.Line}
	if at := assetURL.FindStringSubmatchIndex(address.Text); at != nil {
		p.Repository, p.Asset = address.Text[:at[3]], address.part(at[6], at[7])
		p.Object = "asset " + p.Asset.Text
		if at[4] >= 0 {
			p.Versions = []Field{address.part(at[4], at[5])}
		}
		return p, true
	}
	at := gitURL.FindStringSubmatchIndex(address.Text)
	if at == nil {
		return p, false
	}
	p.Repository, p.Object = cmp.Or(address.Text[:at[4]], "https://")+address.Text[at[4]:at[5]], "remote base"
	p.Versions = []Field{address.part(at[6], at[7])}
	return p, true
}
