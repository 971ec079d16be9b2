package dryrun

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/git"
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

// readPackages reads each formula and manifest of the channel as it was committed or proposed.
func (r *dryRun) readPackages(ctx context.Context, into map[string][]byte, channel string) error {
	for _, p := range packagemanager.Packages(r.Config) {
		if p.Channel != channel {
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
