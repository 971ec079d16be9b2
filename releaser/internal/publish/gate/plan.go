package gate

import (
	"cmp"
	"crypto"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/record"
)

// DefaultTimeout bounds each package's install, and its Helm tests, if the configuration does not.
const DefaultTimeout = 5 * time.Minute

// A run is one gate on one candidate. Everything that can be wrong with its
// input is found while preparing it, before a minute goes into a cluster.
type run struct {
	Gate
	candidate Candidate
	cfg       *config.Config
	evidence  string
	timeout   time.Duration

	kinds    []*v1alpha4.Cluster // one for each node image
	images   []candidateImage
	setup    []command
	packages []Package                  // none if they are not to be installed
	settings map[string]engine.Settings // by package
	suites   []suite                    // without the skipped ones

	manifests []manifestTest // none if they are not to be applied

	// These are set once it is known that there will be a cluster.
	temp       string // holds the throw-away feed
	feedKey    crypto.PublicKey
	rehearsals []*rehearsal
	unreadable []string // the repositories that were taken as new

	skipped  map[string]string // reasons, by check
	tries    map[string]int    // of the checks that passed
	upgrades []record.Check
	applied  []record.Check // what became of the manifests
	unlisted []string       // the images that were named as missing from images.txt
	report   record.Gate
}

func (g Gate) prepare(c Candidate) (*run, error) {
	cfg := c.Config
	if err := g.Check(cfg); err != nil {
		return nil, err
	}
	if err := g.CheckUpgrades(c.upgrades()); err != nil {
		return nil, err
	}
	r := &run{
		Gate: g, candidate: c, cfg: cfg, evidence: filepath.Join(c.Dist, "gate"), timeout: cmp.Or(time.Duration(cfg.Gate.Timeout), DefaultTimeout),
		skipped: g.skips(cfg, len(c.Packages)), tries: map[string]int{}, report: record.Gate{Cluster: config.ClusterNone},
	}
	if err := r.planCommands(c); err != nil {
		return nil, err
	}
	if !needsCluster(cfg, r.skipped, len(c.Packages)) {
		return r, nil
	}
	var err error
	if r.images, err = describeImages(c.Images); err != nil {
		return nil, err
	}
	if cfg.Gate.Cluster == config.ClusterKind {
		if r.kinds, err = kindConfigs(cfg, c.Source, lookUp(g.Env, "SLIPWAY_KIND_IMAGE"), r.images); err != nil {
			return nil, err
		}
	}
	if err := r.planManifests(); err != nil {
		return nil, err
	}
	return r, r.planPackages(c)
}

// skips returns why each check will not run: the user's reason, or else the configuration's.
func (g Gate) skips(cfg *config.Config, packages int) map[string]string {
	skipped := map[string]string{}
	if packages > 0 {
		if cfg.Gate.Cluster == config.ClusterNone {
			skipped[CheckInstall] = "gate.cluster is none"
		}
		if skipped[CheckInstall] != "" || g.Skip[CheckInstall] != "" {
			skipped[CheckHelmTests] = "the packages were not installed"
		}
		if cfg.Gate.HelmTests != nil && !*cfg.Gate.HelmTests {
			skipped[CheckHelmTests] = "gate.helmTests is false"
		}
	}
	maps.Copy(skipped, g.Skip)
	g.leaveToOthers(cfg, skipped)
	if len(cfg.Manifests) > 0 {
		skipped[CheckManifests] = cmp.Or(skipped[CheckManifests], g.whyNoManifests(cfg, skipped[CheckInstall]))
	}
	return skipped
}

func needsCluster(cfg *config.Config, skipped map[string]string, packages int) bool {
	installs := packages > 0 && skipped[CheckInstall] == "" || len(cfg.Manifests) > 0 && skipped[CheckManifests] == ""
	return cfg.Gate.Cluster != config.ClusterNone && installs || suitesNeedCluster(cfg, skipped)
}

func suitesNeedCluster(cfg *config.Config, skipped map[string]string) bool {
	needs := func(s config.Suite) bool { return !s.OwnCluster && skipped[s.Name] == "" }
	return cfg.Gate.Cluster != config.ClusterNone && slices.ContainsFunc(cfg.Gate.Suites, needs)
}

func (r *run) planCommands(c Candidate) error {
	dist, err := filepath.Abs(c.Dist)
	if err != nil {
		return err
	}
	env := slices.Concat(r.Env, []string{"SLIPWAY_TAG=" + c.tag(), "SLIPWAY_DIST=" + dist})
	for i, spec := range r.cfg.Gate.Setup {
		cmd, err := newCommand(c, fmt.Sprintf("gate.setup[%d]", i), spec, env)
		if err != nil {
			return err
		}
		r.setup = append(r.setup, cmd)
	}
	for i, spec := range r.cfg.Gate.Suites {
		if r.skipped[spec.Name] != "" {
			continue
		}
		cmd, err := newCommand(c, fmt.Sprintf("gate.suites[%d]", i), spec.Command, env)
		if err != nil {
			return err
		}
		r.suites = append(r.suites, suite{
			command: cmd, name: spec.Name, retries: spec.Retries, timeout: time.Duration(spec.Timeout),
			onCluster: r.cfg.Gate.Cluster != config.ClusterNone && !spec.OwnCluster,
		})
	}
	return nil
}

func (r *run) planPackages(c Candidate) (err error) {
	if r.skipped[CheckInstall] != "" {
		return nil
	}
	var names []string
	for _, p := range c.Packages {
		for _, need := range p.Needs {
			if !slices.Contains(names, need) {
				return fmt.Errorf("package %s needs %s, which does not come before it", p.Name, need)
			}
		}
		names = append(names, p.Name)
	}
	r.packages = c.Packages
	r.settings, err = r.settingsOf(c.Vars, names)
	return err
}

// settingsOf returns gate.values for these packages, as a release with vars sees them.
func (r *run) settingsOf(vars config.Vars, packages []string) (map[string]engine.Settings, error) {
	settings := map[string]engine.Settings{}
	for _, name := range packages {
		values, err := vars.ExpandValues(r.cfg.Gate.Values[name])
		if err != nil {
			return nil, r.cfg.Errorf("gate.values."+name, "%w", err)
		}
		if len(values) > 0 {
			settings[name] = engine.Settings{Values: values}
		}
	}
	return settings, nil
}

// finish lists the checks in the configuration's order.
func (r *run) finish() record.Gate {
	if r.tries[CheckInstall] > 0 {
		r.skipped[CheckHelmTests] = cmp.Or(r.skipped[CheckHelmTests], "the charts have no tests")
	}
	r.skipped[CheckUpgrade] = cmp.Or(r.skipped[CheckUpgrade], r.whyNoUpgrade())
	r.report.Checks = []record.Check{}
	for _, name := range Names(r.cfg) {
		switch tries, reason := r.tries[name], r.skipped[name]; {
		case !r.has(r.cfg, name):
		case tries > 0:
			r.report.Checks = append(r.report.Checks, record.Check{Name: name, Result: record.Passed, Tries: tries})
		case reason != "":
			r.logf("skipped %s: %s", name, reason)
			r.report.Checks = append(r.report.Checks, record.Check{Name: name, Result: record.Skipped, Reason: reason})
		case name == CheckUpgrade:
			r.report.Checks = append(r.report.Checks, r.upgrades...)
		case name == CheckManifests:
			r.report.Checks = append(r.report.Checks, r.manifestChecks()...)
		}
	}
	return r.report
}

// whyNoUpgrade is empty if a rehearsal was tried, and for a first release, which has none to skip.
func (r *run) whyNoUpgrade() string {
	switch {
	case len(r.upgrades) > 0 || len(r.candidate.Packages) == 0 || r.candidate.History.Previous == "" && len(r.candidate.upgrades().origins()) == 0:
		return ""
	case r.skipped[CheckInstall] != "":
		return "the packages were not installed"
	}
	return "gate.upgradeFrom is empty"
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
