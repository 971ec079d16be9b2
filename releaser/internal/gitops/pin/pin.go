// Package pin finds the places where a GitOps repository names a version: in the objects
// of Flux and Argo CD, in a Chart.yaml and in a kustomization. It rewrites those places,
// and keeps every other byte. It knows no feed, and reads no file by itself.
package pin

import (
	"fmt"
	"path"
	"strings"
)

// A Kind is what a pin selects.
type Kind int

// The kinds.
const (
	Chart  Kind = iota
	Image       // in a kustomization
	Source      // a release's asset or a git tag, by URL
)

// A Pin is one place that selects a version of something.
type Pin struct {
	Kind Kind
	// File and Line locate the version, or else the pin. Object says what holds it, such as "HelmRelease tern".
	File   string
	Line   int
	Object string
	// Name is the chart's. For an image it is the name that the kustomization replaces.
	Name string
	// Repository is the URL of a Helm repository, oci://HOST/PATH/CHART, an image's repository, or a project's page.
	Repository string
	// Unresolved says why Repository is empty, and on its next line what to do.
	Unresolved string
	// Versions all have the same text. There is none if the version is left open.
	Versions []Field
	// Digest and Asset, the name of a release's file, have no text if they are absent.
	Digest, Asset Field
	// IsTag says that the version is a tag in a registry, which has _ for +, and not a constraint.
	IsTag bool
	// Dependency is set in a Chart.yaml.
	Dependency bool
	// Encrypted says that SOPS has sealed the document, so that an edit would break it.
	Encrypted bool
	// OverriddenAt is the place of a patch that sets the version too, and is no pin itself.
	OverriddenAt string
	// PatchedAt is the place of the pin that replaces this one, which is in an overlay's base.
	PatchedAt string
	// Releases are the Helm releases that are made from a chart.
	Releases []Release
}

// A Release is a chart with one set of values.
type Release struct {
	Object, Name, Namespace string
	// Values are in the order in which they are merged.
	Values []Values
}

// Values are one source of a release's values. One of Inline, File, Set and Unread is set.
type Values struct {
	Inline []byte
	// File is a path from the repository's root. If Repository is set, it is a path in that one.
	File, Repository string
	// Key, if set, is where File has the chart's values. An Optional file may be absent.
	Key      string
	Optional bool
	// Set is an argument of helm --set.
	Set string
	// Unread names a source that is not in the files.
	Unread string
}

// valuesAtURL leaves the URL out, which may hold a login or a token.
const valuesAtURL = "a file at a URL"

// A Field is a scalar, or a part of one.
type Field struct {
	Text string

	scalar node
	offset int
}

// Is reports whether two fields are the same text of a file, as an anchor and its alias are.
func (f Field) Is(other Field) bool {
	return f.scalar.Node != nil && f.scalar.Node == other.scalar.Node && f.offset == other.offset
}

func (f Field) part(start, end int) Field {
	return Field{Text: f.Text[start:end], scalar: f.scalar, offset: f.offset + start}
}

// Version returns the text of the version, or "".
func (p Pin) Version() string {
	if len(p.Versions) == 0 {
		return ""
	}
	return p.Versions[0].Text
}

// String names the pin for a message.
func (p Pin) String() string { return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Object) }

// Find returns the pins of the files. Objects may refer to those of another file.
func Find(files []*File) []Pin {
	var pins []Pin
	var objects []object
	for _, file := range files {
		for _, doc := range file.roots() {
			switch name := path.Base(file.Name); {
			case isKustomization(name, doc):
				pins = append(pins, kustomizationPins(doc)...)
			case name == "Chart.yaml":
				pins = append(pins, dependencyPins(doc)...)
			case doc.get("kind").text() == "List":
				for _, item := range doc.get("items").items() {
					objects = append(objects, newObject(item))
				}
			default:
				objects = append(objects, newObject(doc))
			}
		}
	}
	pins = append(pins, fluxPins(objects)...)
	for _, o := range objects {
		pins = append(pins, argoPins(o)...)
	}
	for _, file := range files {
		for _, doc := range file.roots() {
			markOverridden(pins, doc, files)
		}
	}
	return pins
}

// An object is a Kubernetes object, or a patch for one.
type object struct {
	node
	group, kind, name, namespace string
}

func newObject(doc node) object {
	group, _, _ := strings.Cut(doc.get("apiVersion").text(), "/")
	return object{doc, group, doc.get("kind").text(), doc.get("metadata", "name").text(), doc.get("metadata", "namespace").text()}
}

func (o object) String() string { return o.kind + " " + o.name }

func (o object) pin(at node) Pin {
	return Pin{File: at.file.Name, Line: at.Line, Object: o.String(), Encrypted: o.get("sops", "mac").Node != nil}
}

// setVersion reads VERSION, DIGEST or VERSION@DIGEST.
func (p *Pin) setVersion(n node) {
	field := n.field()
	if field.Text == "" {
		return
	}
	p.Line = n.Line
	switch at := strings.Index(field.Text, "@sha256:"); {
	case strings.HasPrefix(field.Text, "sha256:"):
		p.Digest = field
	case at >= 0:
		p.Versions, p.Digest = []Field{field.part(0, at)}, field.part(at+1, len(field.Text))
	default:
		p.Versions = []Field{field}
	}
}

// setChart takes the address of a Helm repository, or of the registry path above the chart.
func (p *Pin) setChart(repository, name string) {
	p.Name, p.Repository = path.Base(name), strings.TrimRight(repository, "/")
	if strings.HasPrefix(repository, "oci://") {
		p.Repository += "/" + name
	}
}
