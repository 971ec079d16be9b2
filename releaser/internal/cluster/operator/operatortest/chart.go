package operatortest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/tools/testbed"
)

// A Package is a chart with a Deployment and a ConfigMap of its values, both named as the package is.
// Its values are image, replicas, and hold, which keeps the Deployment from becoming available.
type Package struct {
	Name     string
	Needs    []string
	Optional bool
	// Files are the chart's. PRODUCT in them stands for the project's name, and VERSION for the release's version.
	Files map[string]string
}

// NewPackage returns a healthy package, whose image is app:VERSION.
func NewPackage(name string, needs ...string) Package {
	return Package{Name: name, Needs: needs, Files: map[string]string{
		"Chart.yaml":  "apiVersion: v2\nname: PRODUCT-" + name + "\nversion: VERSION\nappVersion: vVERSION\n",
		"values.yaml": "image: app:VERSION\nreplicas: 1\n",
		"templates/deployment.yaml": strings.ReplaceAll(`
apiVersion: apps/v1
kind: Deployment
metadata:
  name: NAME
  annotations: { {{- if .Values.hold }}`+testbed.HoldAnnotation+`: "true"{{ end -}} }
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec: {containers: [{name: main, image: "{{ .Values.image }}"}]}
`, "NAME", name),
		"templates/values.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\ndata: {values: {{ toJson .Values | quote }}}\n",
	}}
}

// With returns the package with another file.
func (p Package) With(file, content string) Package {
	p.Files = maps.Clone(p.Files)
	p.Files[file] = content
	return p
}

// AddOn returns the package as an optional one.
func (p Package) AddOn() Package {
	p.Optional = true
	return p
}

// Crashing returns the package with a Deployment that misses its progress deadline.
func (p Package) Crashing() Package {
	return p.With("values.yaml", "image: crash:VERSION\nreplicas: 1\n")
}

// Held returns the package with a Deployment that waits until its [testbed.HoldAnnotation] is removed.
func (p Package) Held() Package {
	return p.With("values.yaml", p.Files["values.yaml"]+"hold: true\n")
}

func (p Package) archive(t testing.TB, product, v string) []byte {
	var buffer bytes.Buffer
	zipped := gzip.NewWriter(&buffer)
	archive := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(p.Files)) {
		content := strings.NewReplacer("PRODUCT", product, "VERSION", v).Replace(p.Files[name])
		check(t, archive.WriteHeader(&tar.Header{Name: product + "-" + p.Name + "/" + name, Mode: 0o644, Size: int64(len(content))}))
		_, err := archive.Write([]byte(content))
		check(t, err)
	}
	check(t, errors.Join(archive.Close(), zipped.Close()))
	return buffer.Bytes()
}
