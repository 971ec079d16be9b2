// Package prepare takes a tag to a sealed release: check, build, compare, gate,
// stage and seal. It also runs the build and the gate as separate CI jobs.
//
// Preparing makes nothing public, and any number of runs may do it at once.
// The seal is one atomic write that picks a winner.
package prepare

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/dist"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/version"
)

// A Request names a tag, and says how it is built and tested.
type Request struct {
	project.Source
	Tag string
	// Dist receives what is built.
	Dist string
	// Results are folders that `slipway build` and `slipway gate` have filled elsewhere.
	Results []string

	// Marks are added to those in the tag's message.
	Marks record.Marks
	// SkipGate holds the reason for each check of the gate that is not to run.
	SkipGate map[string]string
	// DryRun keeps the gate to this machine, and skips what the machine cannot build, test or get.
	DryRun bool
	// Offline keeps a dry run from fetching a node image or anything that was published.
	Offline bool
	// Platform, if set, is the one that a dry run builds for.
	Platform config.Platform
	// Untagged says that a dry run has made the tag up. Its version is a guess, so breaking changes do not stop it.
	Untagged bool

	Observe reconcile.Observer
	Output  io.Writer // gets what hooks and suites print
}

// A Workspace is a project and a request, with the dist folder that this run may build into.
type Workspace struct {
	Project *project.Project
	Request Request

	cleaned atomic.Bool
	written dist.Written
}

// Open opens the request's project. The caller must call [Workspace.Close].
func Open(ctx context.Context, step *reconcile.Step, clients project.Clients, req Request) (*Workspace, error) {
	p, err := project.Open(ctx, step, clients, req.Source, req.Tag)
	if err != nil {
		return nil, err
	}
	return &Workspace{Project: p, Request: req}, nil
}

// Close records what this run has written to dist, and closes the project. W may be nil.
func (w *Workspace) Close() {
	if w == nil {
		return
	}
	if w.cleaned.Load() {
		_ = dist.Record(w.Request.Dist, &w.written) // without the record, the next run moves the files aside
	}
	w.Project.Close()
}

func (w *Workspace) cleanDist(step *reconcile.Step) error {
	if w.cleaned.Load() {
		if err := dist.Record(w.Request.Dist, &w.written); err != nil {
			return err
		}
	}
	movedTo, err := dist.Clean(w.Request.Dist)
	if movedTo != "" {
		step.Warnf("an earlier run left files that are not recorded as Slipway's, so they were moved to %s; delete that if none is yours", movedTo)
	}
	w.cleaned.Store(err == nil)
	return err
}

// A revision is a commit, and the configuration that it is built with.
type revision struct {
	*Workspace
	tag    version.Tag
	commit git.ID
	cfg    *config.Config
	site   *pages.Site
	// repository is the name under which it is built. That of a rebuild is the record's.
	repository string
	// chartVersion is the record's in a rebuild, and otherwise empty.
	chartVersion string
	// noImageList is set in the rebuild of a release that was sealed without images.txt.
	noImageList bool
	// ownVersions holds the version of each package whose version is next, and currentVersions the one that it keeps if unchanged.
	ownVersions, currentVersions map[string]string
}

func (w *Workspace) openRevision(ctx context.Context, tagged version.Tag, commit git.ID) (revision, error) {
	p := w.Project
	cfg, err := p.ConfigAt(ctx, commit, tagged.Name)
	if err != nil {
		return revision{}, err
	}
	if p.Scheme.IsChart(tagged.Name) || tagged.Version.IsChart() {
		cfg = cfg.ForChartRelease()
	} else {
		cfg = cfg.ForApplicationRelease()
	}
	return revision{Workspace: w, tag: tagged, commit: commit, cfg: cfg, site: p.Site.WithIndex(cfg.Charts.Index), repository: p.Repository}, nil
}

func (r revision) sourceURL() string { return r.Project.ServerURL + "/" + r.repository }
