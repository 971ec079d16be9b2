package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chartutil"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/manifest"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// A preflight goes through steps without writing. The API server judges the
// first. Those after it are only rendered, as they start from a cluster that
// does not exist yet; each gets its full check when its turn comes.
type preflight struct {
	*session
	on stage
	// objects are each package's, as the changes so far leave them, and atStart as the present step finds them.
	objects, atStart map[string][]manifest.Object
	// changed says that something earlier has changed what a template may look up.
	changed bool
	// injectorChanges says that something earlier installs or upgrades the injector.
	injectorChanges bool
}

// A forecast is what the preflight found out about a change.
type forecast struct {
	rendering
	diff string
	// postponed says that the chart cannot be rendered before what precedes it is installed.
	postponed bool
}

func (s *session) stage() (stage, error) {
	apis, err := action.GetVersionSet(s.discovery)
	if err != nil {
		return stage{}, err
	}
	v, err := feed.KubernetesVersion(s.kubernetes)
	if err != nil {
		return stage{}, err
	}
	capabilities := chartutil.DefaultCapabilities.Copy()
	capabilities.APIVersions = apis
	capabilities.KubeVersion = chartutil.KubeVersion{Version: s.kubernetes, Major: fmt.Sprint(v.Major()), Minor: fmt.Sprint(v.Minor())}
	return stage{capabilities: capabilities, config: s.config}, nil
}

// check returns a forecast for each change of each step, or all problems of the first step that has any.
func (s *session) check(ctx context.Context, steps ...step) (forecasts [][]forecast, err error) {
	p := preflight{session: s, objects: map[string][]manifest.Object{}}
	if p.on, err = s.stage(); err != nil {
		return nil, err
	}
	for name, r := range s.running {
		if p.objects[name], err = recordedObjects(r); err != nil {
			return nil, err
		}
	}
	for n, planned := range steps {
		p.atStart = maps.Clone(p.objects)
		var problems []error
		row := make([]forecast, len(planned.changes))
		for i, c := range planned.changes {
			if row[i], err = p.checkChange(ctx, planned, c, n == 0); err != nil {
				problems = append(problems, fmt.Errorf("package %s: %w", c.name, err))
			}
		}
		if err := errors.Join(problems...); err != nil {
			if fault.ExitStatus(err) == fault.ExitFailed {
				return nil, fmt.Errorf("checking %s: %w", planned.id.Tag, err)
			}
			return nil, fmt.Errorf("%s %w: %w\nNothing of %[1]s was applied.", planned.id.Tag, ErrPreflight, err)
		}
		forecasts = append(forecasts, row)
	}
	return forecasts, nil
}

func (p *preflight) checkChange(ctx context.Context, planned step, c change, live bool) (f forecast, err error) {
	defer func() { p.changed = p.changed || c.action != ActionKeep }()
	if live && c.action == ActionInstall {
		if err := p.checkVacant(c); err != nil {
			return f, err
		}
	}
	f.rendering, err = p.foresee(c)
	if err != nil && c.chart != nil && p.archives[c.chart.Digest].looksUp && p.changed &&
		!errors.Is(err, fault.ErrInvalid) && !errors.Is(err, feed.ErrKubernetes) {
		p.voice.warnf("package %s reads the cluster, and is checked once what precedes it is there; for now: %v", c.name, err)
		return forecast{postponed: true}, nil
	}
	if err != nil {
		return f, refusal(err)
	}
	before := p.objects[c.name]
	p.objects[c.name] = f.all()
	if err := p.refuseMoves(c.name, f.objects); err != nil {
		return f, err
	}
	if p.DryRun {
		if f.diff, err = diff(before, f.all(), planned.backward); err != nil {
			return f, err
		}
	}
	if !live {
		p.on.crds = append(p.on.crds, onlyCRDs(f.all())...)
		return f, nil
	}
	if err := p.checkInjector(ctx, planned, c, f.rendering); err != nil {
		return f, err
	}
	p.injectorChanges = p.injectorChanges || c.action != ActionKeep && slices.ContainsFunc(f.objects, isInjector)
	return f, p.askServer(ctx, planned, c, before, f.rendering)
}

// checkVacant refuses to install over a release that is not the package's.
func (p *preflight) checkVacant(c change) error {
	h, err := p.history(c.want.Place)
	if err != nil {
		return err
	}
	running, _, err := p.before(h, c.want.Place)
	if err == nil && running != nil {
		return fault.Refused("Helm release %s exists, with chart %s\nUninstall it, or use another namespace.", c.want.Place, running.Chart.Name())
	}
	return err
}

// foresee returns the objects that a package will have.
func (p *preflight) foresee(c change) (r rendering, err error) {
	if c.chart != nil {
		if r, err = p.render(c, p.on); err != nil || c.action != ActionKeep {
			return r, err
		}
	}
	recorded := p.objects[c.name]
	switch c.action {
	case ActionUninstall:
		return r, nil
	case ActionRollback:
		if recorded, err = recordedObjects(p.histories[c.want.Place].at(c.want.Revision)); err == nil {
			recorded, err = p.inServedVersions(recorded)
		}
		if err != nil {
			return r, err
		}
	}
	// The record is used, since a second rendering may differ, as a generated certificate does.
	r.objects = slices.DeleteFunc(slices.Clone(recorded), func(o manifest.Object) bool {
		return slices.ContainsFunc(r.plainCRDs, func(crd manifest.Object) bool { return manifest.Key(crd) == manifest.Key(o) }) ||
			c.chart == nil && manifest.IsCRD(o)
	})
	return r, nil
}

func (p *preflight) askServer(ctx context.Context, planned step, c change, before []manifest.Object, r rendering) error {
	writer := p.crdWriter(planned, c.want.Place)
	writer.dryRun = []string{metav1.DryRunAll}
	changed, err := writer.write(ctx, r)
	p.on.crds = append(p.on.crds, changed...)
	if err != nil || c.action == ActionKeep {
		return err
	}
	t := p.newTrial(c.want.Place, before, p.on.crds)
	var problems []error
	for _, o := range r.objects {
		if !manifest.IsCRD(o) && (!planned.backward || !isVolume(o)) {
			problems = append(problems, t.object(ctx, o))
		}
	}
	for _, o := range r.hooks {
		problems = append(problems, t.hook(ctx, o))
	}
	return errors.Join(problems...)
}

// diff leaves out what the step will not delete, or will not take back.
func diff(before, after []manifest.Object, backward bool) (string, error) {
	stays := func(o manifest.Object) bool {
		remains := slices.ContainsFunc(after, func(other manifest.Object) bool { return manifest.Key(other) == manifest.Key(o) })
		return precious(o) && (backward || !remains)
	}
	return manifest.Diff(slices.DeleteFunc(slices.Clone(before), stays), slices.DeleteFunc(slices.Clone(after), stays))
}
