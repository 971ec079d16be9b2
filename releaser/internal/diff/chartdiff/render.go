package chartdiff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/slipway/slipway/releaser/internal/manifest"
)

// A Target is the Helm release and the cluster that a chart is rendered for.
type Target struct {
	ReleaseName, Namespace string
	KubeVersion            string
	// APIVersions default to those that Kubernetes brings.
	APIVersions []string
	// Lookup answers the template function lookup. If it is nil, nothing is found.
	Lookup func(apiVersion, kind, namespace, name string) (map[string]any, error)

	isInstall bool
}

// An output is the text that a chart renders.
type output struct {
	// files are the templates and the files of crds/, without NOTES.txt.
	files map[string]string
	// refusals are the messages of required and fail. Rendering goes on past them.
	refusals []string
	// missedCluster says that a template looked for an object, and there was no cluster to ask.
	missedCluster bool
}

// render renders the chart. The seed stands for all that differs from one upgrade to the next.
func (c *Chart) render(ctx context.Context, values map[string]any, on Target, seed int) (out output, err error) {
	loaded := clone(c.loaded)
	if err := chartutil.ProcessDependencies(loaded, values); err != nil {
		return out, err
	}
	capabilities := common.DefaultCapabilities.Copy()
	kubeVersion, err := common.ParseKubeVersion(on.KubeVersion)
	if err != nil {
		return out, err
	}
	capabilities.KubeVersion = *kubeVersion
	if on.APIVersions != nil {
		capabilities.APIVersions = on.APIVersions
	}
	release := common.ReleaseOptions{Name: on.ReleaseName, Namespace: on.Namespace, Revision: 2 + seed, IsInstall: on.isInstall, IsUpgrade: !on.isInstall}
	// Helm's validation would fetch what a schema refers to.
	input, err := commonutil.ToRenderValuesWithSchemaValidation(loaded, values, release, capabilities, true)
	if err != nil {
		return out, err
	}
	functions := generator{seed}.functions()
	functions["fail"], functions["required"] = out.fail, out.required
	functions["lookup"] = func(_, _, _, _ string) map[string]any {
		out.missedCluster = true
		return map[string]any{}
	}
	if on.Lookup != nil {
		functions["lookup"] = on.Lookup
	}
	files, err := engine.Engine{CustomTemplateFuncs: functions}.RenderWithContext(ctx, loaded, input)
	if err != nil {
		return out, errors.New(oneLine(err.Error()))
	}
	for _, crd := range loaded.CRDObjects() {
		files[path.Clean(strings.ReplaceAll(crd.Filename, `\`, "/"))] = string(crd.File.Data)
	}
	out.files = map[string]string{}
	for name, text := range files {
		if path.Base(name) != "NOTES.txt" && strings.TrimSpace(text) != "" {
			out.files[fileName(name)] = text
		}
	}
	return out, nil
}

func (o *output) fail(message string) string {
	if message = oneLine(message); !slices.Contains(o.refusals, message) {
		o.refusals = append(o.refusals, message)
	}
	return ""
}

func (o *output) required(message string, value any) any {
	if value == nil || value == "" {
		o.fail(message)
		return Placeholder
	}
	return value
}

// oneLine cuts the middle out of a long message. Helm's errors begin with the template, and end with the cause.
func oneLine(text string) string {
	const most = 300
	line := []rune(strings.Join(strings.Fields(text), " "))
	if len(line) > most {
		return string(line[:most/2]) + " ... " + string(line[len(line)-most/2:])
	}
	return string(line)
}

// An object is a rendered object, and the file that it comes from.
type object struct {
	manifest.Object
	file string
}

// hook returns the events on which Helm runs the object, if it is a hook.
func (o object) hook() string { return o.GetAnnotations()["helm.sh/hook"] }

// isPlain reports whether the object comes from a crds/ folder, which Helm installs once and never touches again.
func (o object) isPlain() bool {
	rest := o.file
	for strings.HasPrefix(rest, "charts/") {
		rest = fileName(fileName(rest))
	}
	return strings.HasPrefix(rest, "crds/")
}

// isKept reports whether Helm leaves the object in the cluster when the chart drops it.
func (o object) isKept() bool {
	return o.isPlain() || o.hook() != "" || o.GetAnnotations()["helm.sh/resource-policy"] == "keep"
}

// A parser turns output into objects. It parses each text once, since most are the same under all values.
type parser struct {
	namespace string
	parsed    map[string][]manifest.Object
}

// objects returns the objects by their keys. One in the release's namespace has none, however it is written.
func (p parser) objects(out output) (map[string]object, error) {
	objects := map[string]object{}
	for _, file := range slices.Sorted(maps.Keys(out.files)) {
		parsed, known := p.parsed[out.files[file]]
		if !known {
			var err error
			if parsed, err = manifest.Parse(out.files[file]); err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			p.parsed[out.files[file]] = parsed
		}
		for _, o := range parsed {
			if o.GetNamespace() == p.namespace || manifest.IsClusterScoped(o) {
				o.SetNamespace("")
			}
			o.SetName(cmp.Or(o.GetName(), o.GetGenerateName()))
			objects[manifest.Key(o)] = object{o, file}
		}
	}
	return objects, nil
}
