package chart

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/lint"
	"helm.sh/helm/v3/pkg/lint/support"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// lintMinor is the Kubernetes 1.x that charts are rendered for if their kubeVersion
// allows it: that of the linked client, whose APIs Helm offers as capabilities.
const lintMinor = 37

// lint runs Helm's linter on the chart as it will be published.
func (a *assembly) lint(t, view *tree, overrides config.Values) error {
	kube, err := kubeVersion(t)
	if err != nil {
		return err
	}
	values, err := copyValues(overrides)
	if err != nil {
		return err
	}
	// The linter reads only folders.
	dir, err := os.MkdirTemp("", "slipway-lint-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := view.flatten().write(dir); err != nil {
		return fmt.Errorf("linting %s: %w", t.dir, err)
	}
	return a.report(t, dir, lint.AllWithKubeVersion(dir, values, "default", kube).Messages)
}

// lintView returns a copy of the chart that gives the linter nothing to fetch, and
// no reason to pass over a file.
func (p Packager) lintView(t *tree) (*tree, error) {
	view := &tree{meta: t.meta, files: files{}}
	for name, data := range t.files {
		if name != ignoreFile {
			view.files[name] = data
		}
	}
	var values map[string]any
	err := t.decode(valuesFile, &values)
	if err == nil && len(t.files[schemaFile]) > 0 {
		view.files[schemaFile], err = p.offlineSchema(t.path(schemaFile), textfile.TrimBOM(t.files[schemaFile]))
	}
	if err != nil {
		return nil, err
	}
	for _, sub := range t.subs {
		if sub, err = p.lintView(sub); err != nil {
			return nil, err
		}
		view.subs = append(view.subs, sub)
	}
	return view, nil
}

func (f files) write(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, data := range f {
		if err := errors.Join(root.MkdirAll(filepath.Dir(name), 0o700), root.WriteFile(name, data, 0o600)); err != nil {
			return err
		}
	}
	return nil
}

// report logs the linter's warnings and returns its errors.
func (a *assembly) report(t *tree, dir string, messages []support.Message) error {
	var problems []string
	for _, m := range messages {
		if a.partial && needsDownloads(m, dir) {
			continue
		}
		where := t.dir
		if m.Path != dir && m.Path != "" {
			where = t.path(m.Path)
		}
		cause := oneLine(strings.ReplaceAll(m.Err.Error(), dir, t.dir))
		switch {
		case m.Severity == support.WarningSev:
			a.warn("%s: %s", where, cause)
		// The rule for templates repeats what the rule for values has found.
		case m.Severity == support.ErrorSev && !repeatsSchemaError(m, problems):
			problems = append(problems, where+": "+cause)
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return fault.Invalid("chart %s does not lint: %s\nMend the chart. If it needs values that values.yaml leaves out, give them as the package's lintValues.", t.meta.Name, strings.Join(problems, "; "))
}

// needsDownloads reports whether a missing subchart could be the cause of m.
func needsDownloads(m support.Message, dir string) bool {
	if m.Path == dir {
		return m.Severity == support.WarningSev
	}
	return strings.HasPrefix(m.Path, "templates/") && !strings.HasPrefix(m.Err.Error(), "parse error")
}

func repeatsSchemaError(m support.Message, earlier []string) bool {
	return strings.HasPrefix(m.Err.Error(), "values don't meet") &&
		slices.ContainsFunc(earlier, func(problem string) bool { return strings.Contains(problem, valuesFile+": ") })
}

// copyValues gives values the types that Helm expects, in maps that it may change.
func copyValues(values config.Values) (map[string]any, error) {
	data, err := yaml.Marshal(values)
	if err != nil {
		return nil, err
	}
	return chartutil.ReadValues(data)
}

// PlainValues returns values of the configuration as the plain maps that Helm takes.
func PlainValues(values config.Values) (map[string]any, error) { return copyValues(values) }

var versionInRange = regexp.MustCompile(`\d+\.\d+(\.\d+)?`)

// kubeVersion picks a Kubernetes version that the charts support. Helm's own default
// is 1.20, which sends most templates down their oldest branches.
func kubeVersion(charts ...*tree) (*chartutil.KubeVersion, error) {
	var candidates []string
	for minor := lintMinor; minor >= 0; minor-- {
		candidates = append(candidates, fmt.Sprintf("1.%d.0", minor), fmt.Sprintf("1.%d.99", minor))
	}
	var ranges []*semver.Constraints
	for _, t := range charts {
		if t.meta.KubeVersion == "" {
			continue
		}
		supported, err := semver.NewConstraint(t.meta.KubeVersion)
		if err != nil {
			return nil, fault.Invalid("%s: kubeVersion %q is not a range\nWrite one such as \">=1.30.0-0\".", t.path(chartFile), t.meta.KubeVersion)
		}
		ranges = append(ranges, supported)
		candidates = append(candidates, versionInRange.FindAllString(t.meta.KubeVersion, -1)...)
	}
	for _, text := range candidates {
		v, err := semver.NewVersion(text)
		if err == nil && !slices.ContainsFunc(ranges, func(supported *semver.Constraints) bool { return !supported.Check(v) }) {
			return chartutil.ParseKubeVersion(v.String())
		}
	}
	return chartutil.ParseKubeVersion(candidates[0])
}
