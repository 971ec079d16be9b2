package release

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/flow"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/notes"
	"github.com/slipway/slipway/releaser/version"
)

// A source is a commit's content on disk, and what its templates see.
type source struct {
	dir  string
	vars config.Vars
}

func (r *run) export(ctx context.Context, tagged version.Tag, commit git.ID) (source, error) {
	when, err := r.scratch.CommitTime(ctx, commit)
	if err != nil {
		return source{}, err
	}
	dir, err := os.MkdirTemp(r.temp, "source-")
	if err != nil {
		return source{}, err
	}
	return source{dir, Vars(r.cfg, tagged, string(commit), when)}, r.scratch.Export(ctx, commit, dir)
}

// Vars returns what the templates of a release see before anything is built.
func Vars(cfg *config.Config, tagged version.Tag, commit string, when time.Time) config.Vars {
	// Outside the default channel a chart is a pre-release, so a plain `helm install` passes it over.
	chartVersion := tagged.Version.String()
	switch {
	case tagged.Channel == cfg.Channels[0].Name:
	case tagged.Version.Prerelease() == "":
		chartVersion += "-" + tagged.Channel
	default:
		chartVersion += "." + tagged.Channel
	}
	return config.Vars{Project: cfg.Project, Tag: tagged.Name, Version: tagged.Version.String(), Channel: tagged.Channel,
		Commit: commit, Time: when, ChartVersion: chartVersion}
}

// CheckSource compares the configuration with the project in dir, offline and
// without building. It returns the charts that it could read.
func CheckSource(ctx context.Context, cfg *config.Config, vars config.Vars, dir string, env []string, warn func(string, ...any)) ([]chart.Identity, error) {
	charts, err := checkCharts(cfg, vars, dir, warn)
	return charts, errors.Join(build.Check(ctx, cfg, vars, dir, env), err)
}

// checkProject is [CheckSource], but with results it starts no program: the compiling is done.
func (r *run) checkProject(ctx context.Context, t *flow.Task, from source) ([]chart.Identity, error) {
	if len(r.Results) > 0 {
		return checkCharts(r.cfg, from.vars, from.dir, t.Warnf)
	}
	return CheckSource(ctx, r.cfg, from.vars, from.dir, r.Env, t.Warnf)
}

func checkCharts(cfg *config.Config, vars config.Vars, dir string, warn func(string, ...any)) ([]chart.Identity, error) {
	planned, err := build.Plan(cfg, vars)
	if err != nil {
		return nil, err
	}
	var problems []error
	vars.Images = planned.Images
	var charts []chart.Identity
	for i, pkg := range cfg.Charts.Packages {
		identity, err := chart.Packager{Packages: cfg.Charts.Packages}.Check(dir, pkg, vars)
		switch {
		case err == nil:
			charts = append(charts, identity)
		case len(cfg.Hooks.Before) > 0:
			warn("package %s is not complete before the hooks have run: %v", pkg.Name, err)
		default:
			problems = append(problems, cfg.Errorf(fmt.Sprintf("charts.packages[%d]", i), "%w", err))
		}
	}
	if name := cfg.Charts.Umbrella; name != "" {
		if slices.ContainsFunc(charts, func(c chart.Identity) bool { return c.Name == name }) {
			problems = append(problems, cfg.Errorf("charts.umbrella", "a package's chart is named %s too\nGive the umbrella another name.", name))
		}
		charts = append(charts, chart.Identity{Name: name, Version: vars.ChartVersion})
	}
	return charts, errors.Join(problems...)
}

func (r *run) notes(ctx context.Context, tagged version.Tag, commit git.ID, previous string) (string, error) {
	file := r.cfg.Notes.File
	if file == "" {
		from := r.refs.Tag(previous).Peeled
		if err := r.scratch.Fetch(ctx, r.origin(), r.refs.Tag(previous).ID); err != nil {
			return "", err
		}
		commits, err := r.scratch.Log(ctx, from, commit)
		return fit(notes.FromCommits(commits), r.sourceURL()+"/commits/"+url.PathEscape(tagged.Name)), err
	}
	changelog, err := r.scratch.ReadFile(ctx, commit, file, notes.MaxChangelogSize)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fault.Refused("the commit of %s has no %s\nCommit the changelog before tagging, or set notes to {from: commits}.", tagged.Name, file)
	} else if err != nil {
		return "", err
	}
	section, err := notes.Section(file, changelog, tagged, r.scheme)
	whole, _ := url.JoinPath(r.sourceURL(), "blob", string(commit), file) // empty only drops the link
	return fit(section, whole), err
}

func fit(text, wholeURL string) string {
	return notes.Fit(text, github.MaxBody-len(draftMark), wholeURL)
}
