package pin

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// argoPins reads an Application, or the template of an ApplicationSet.
func argoPins(o object) (pins []Pin) {
	spec := o.get("spec")
	switch {
	case o.group != "argoproj.io":
		return nil
	case o.kind == "ApplicationSet":
		spec = spec.get("template", "spec")
	case o.kind != "Application":
		return nil
	}
	sources := spec.get("sources").items()
	if len(sources) == 0 { // Argo CD ignores source beside sources
		sources = []node{spec.get("source")}
	}
	for _, source := range sources {
		address, chart := strings.TrimRight(source.get("repoURL").text(), "/"), source.get("chart").text()
		isOCI := strings.HasPrefix(address, "oci://")
		if chart == "" && !isOCI {
			continue
		}
		p := o.pin(source)
		p.setVersion(source.get("targetRevision"))
		switch {
		case isOCI && cmp.Or(chart, path.Base(address)) == path.Base(address):
			p.Name, p.Repository, p.IsTag = path.Base(address), address, true
		case strings.Contains(address, "://"):
			p.setChart(address, chart)
		default: // a registry, as a Helm repository
			p.setChart("oci://"+address, chart)
		}
		helm := source.get("helm")
		p.Releases = []Release{{Object: o.String(), Values: argoValues(helm, sources),
			Name: literal(cmp.Or(helm.get("releaseName").text(), o.name)), Namespace: literal(spec.get("destination", "namespace").text())}}
		pins = append(pins, p)
	}
	return pins
}

// literal returns "" for text that an ApplicationSet's generator fills in.
func literal(text string) string {
	if strings.Contains(text, "{{") {
		return ""
	}
	return text
}

func argoValues(helm node, sources []node) (all []Values) {
	for _, file := range helm.get("valueFiles").items() {
		ref, name, _ := strings.Cut(file.text(), "/")
		i := slices.IndexFunc(sources, func(source node) bool { return "$"+source.get("ref").text() == ref })
		switch {
		case strings.Contains(file.text(), "://"):
			all = append(all, Values{Unread: valuesAtURL})
		case i < 0:
			all = append(all, Values{Unread: file.text() + ", which is not in this repository"})
		default:
			all = append(all, Values{File: path.Clean(name), Repository: sources[i].get("repoURL").text()})
		}
	}
	if object := helm.get("valuesObject").values("valuesObject"); object != nil { // it replaces values
		all = append(all, object...)
	} else {
		all = append(all, helm.get("values").values("values")...)
	}
	for _, parameter := range helm.get("parameters").items() {
		value := parameter.get("value").text()
		if !strings.HasPrefix(value, "{") { // a list
			value = strings.ReplaceAll(strings.ReplaceAll(value, `\,`, ","), ",", `\,`)
		}
		all = append(all, Values{Set: parameter.get("name").text() + "=" + value})
	}
	for _, parameter := range helm.get("fileParameters").items() {
		all = append(all, Values{Unread: "the file parameter " + parameter.get("name").text()})
	}
	return all
}
