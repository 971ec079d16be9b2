package dryrun

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/target/packagemanager"
)

// seedPackages copies each tap and krew index. An empty one takes the place of one that cannot be read.
func (r *dryRun) seedPackages(ctx context.Context) error {
	for _, p := range packagemanager.Packages(r.Config) {
		unread, err := r.seedDestination(ctx, r.real.Packages[p.Manager].Forge, p.Destination)
		if unread != nil && err == nil {
			r.gapf("what %s holds now: %v", p.GitHub, unread)
			err = r.startBranch(ctx, p)
		}
		if err == nil {
			err = r.seedFork(p.Destination)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *dryRun) startBranch(ctx context.Context, p packagemanager.Package) error {
	remote, ref := r.clients.GitHub.Remote(p.GitHub), git.BranchPrefix+cmp.Or(p.Branch, r.mirrors[p.GitHub].DefaultBranch, "main")
	there, err := r.scratch.Snapshot(ctx, remote, ref)
	if err != nil || there.Commit != "" {
		return err
	}
	commit, err := r.scratch.Commit(ctx, git.Change{Message: "Rehearse", Time: r.real.Now(), AllowEmpty: true})
	if err != nil {
		return err
	}
	return r.scratch.Push(ctx, remote, git.Update{Ref: ref, New: commit})
}

// reportNarrowedInstallers says what a build for one platform leaves out of the scripts, formulae and manifests.
func (r *dryRun) reportNarrowedInstallers(rec *record.Record) {
	if rec.Application != "" {
		return
	}
	if len(r.Config.InstallScript) > 0 {
		r.gapf("the install script's downloads for other platforms")
	}
	for _, p := range packagemanager.Packages(r.Config) {
		switch {
		case p.Channel != rec.Channel:
		case p.IsIn(rec):
			r.gapf("the other platforms of the %s package %s", p.Manager, p.Name)
		default:
			r.gapf("the %s package %s, which has no download for %s", p.Manager, p.Name, r.request.Platform)
		}
	}
}

// readPackages reads each formula and manifest of the channel as it was committed or proposed.
func (r *dryRun) readPackages(ctx context.Context, into map[string][]byte, rec *record.Record) error {
	for _, p := range packagemanager.Packages(r.Config) {
		if p.Channel != rec.Channel || r.request.Platform != "" && !p.IsIn(rec) {
			continue
		}
		repository, branch := p.GitHub, cmp.Or(p.Branch, r.mirrors[p.GitHub].DefaultBranch, "main")
		for _, pull := range r.box.GitHub.PullRequests(p.GitHub) {
			if strings.HasPrefix(pull.Head, p.BranchPrefix()) {
				repository, branch = cmp.Or(p.Fork, p.GitHub), pull.Head
			}
		}
		snapshot, err := r.scratch.Snapshot(ctx, r.clients.GitHub.Remote(repository), git.BranchPrefix+branch)
		if err != nil {
			return err
		}
		name, err := p.Locate(ctx, snapshot)
		if err != nil {
			return err
		}
		switch data, err := snapshot.ReadFile(ctx, name, packagemanager.MaxFileSize); {
		case err == nil:
			into[path.Join(p.Manager, path.Base(name))] = data
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
	}
	return nil
}
