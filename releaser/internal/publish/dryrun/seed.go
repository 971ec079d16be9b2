package dryrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/notes"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/textfile"
	"github.com/slipway/slipway/releaser/version"
)

// patience is how long a real remote may stay silent before the dry run goes on without it.
const patience = 15 * time.Second

var errOffline = errors.New("--offline is set")

func (r *dryRun) mirror(repository string) (*git.Mirror, error) {
	if m := r.mirrors[repository]; m != nil {
		return m, nil
	}
	dir, err := r.box.GitHub.CreateRepo(repository)
	if err == nil {
		r.mirrors[repository], err = git.NewMirror(dir, r.real.Env)
	}
	return r.mirrors[repository], err
}

// copyRefs brings refs of a real repository into the sandbox. Refs that it lacks are left as they are.
// The first result says why it could not be read, which does not stop a dry run.
func (r *dryRun) copyRefs(ctx context.Context, from project.Forge, repository string, refs ...string) (unread, err error) {
	m, err := r.mirror(repository)
	if err != nil || r.Offline {
		return errOffline, err
	}
	real := from.Remote(repository)
	real.Stall = patience
	there, unread := r.scratch.ListRefs(ctx, real, refs...)
	for _, ref := range refs {
		if unread == nil && (ref == "HEAD" || there.ByName[ref].ID != "") {
			_, unread = m.CopyRef(ctx, real, ref)
		}
	}
	if unread != nil {
		unread = errors.New(textfile.FirstLine(unread.Error()))
	}
	return unread, ctx.Err()
}

func (r *dryRun) seedProject(ctx context.Context) error {
	checkout, name := r.request.Checkout, r.request.Tag
	m, err := r.mirror(r.request.Repository)
	if err != nil {
		return err
	}
	if err := m.Fill(ctx, checkout); err != nil {
		return err
	}
	tags, err := checkout.Tags(ctx)
	if err != nil {
		return err
	}
	if !slices.Contains(tags, name) {
		return r.tagWorkTree(ctx, m)
	}
	if !checkout.Shallow {
		return nil
	}
	// A CI checkout has neither the default branch nor, perhaps, the tag's signature.
	unread, err := r.copyRefs(ctx, r.real.GitHub, r.request.Repository, "HEAD", git.TagPrefix+name)
	if unread != nil {
		r.gapf("the remote's default branch and tag, of which this shallow clone knows little: %v", unread)
	}
	r.gapf("the tag's place in the sequence and on a branch, because the clone is shallow")
	r.request.Config = anywhere(r.Config)
	r.request.Config.Tags.AllowGaps = true
	return err
}

// followDefaultBranch sets the sandbox up for the shared settings that the
// release will read, which on an old branch are not those of the work tree.
func (r *dryRun) followDefaultBranch(ctx context.Context) error {
	if r.request.Config != nil {
		return nil
	}
	origin := git.Remote{URL: r.box.GitHub.RepoURL(r.request.Repository), Token: r.box.Token}
	snapshot, err := r.scratch.Snapshot(ctx, origin, git.BranchPrefix+r.mirrors[r.request.Repository].DefaultBranch)
	if err != nil {
		return err
	}
	// The check step reports a file that is missing or bad.
	if data, err := snapshot.ReadFile(ctx, r.request.ConfigFile, config.MaxSize); err == nil {
		if current, err := config.Parse(r.request.ConfigFile, data, r.request.Repository); err == nil {
			r.Config = r.Config.Under(current)
		}
	}
	return nil
}

// anywhere returns a copy of cfg whose channels accept any branch.
func anywhere(cfg *config.Config) *config.Config {
	relaxed := *cfg
	relaxed.Channels = slices.Clone(cfg.Channels)
	for i := range relaxed.Channels {
		relaxed.Channels[i].Branches = nil
	}
	return &relaxed
}

// tagWorkTree tags what the user sees now, in the sandbox alone. A clean work
// tree is its commit, so the digests are those of the release to come.
func (r *dryRun) tagWorkTree(ctx context.Context, m *git.Mirror) error {
	checkout := r.request.Checkout
	commit, err := m.CommitWorkTree(ctx, r.real.Now())
	if err != nil {
		return err
	}
	if commit != checkout.Head {
		r.gapf("the final digests, because the work tree has changes that are not committed")
	}
	r.gapf("the tag's signature and branch, because %s does not exist yet", r.request.Tag)
	cfg := anywhere(r.Config)
	cfg.Tags.AllowUnsigned, cfg.Tags.AllowGaps = true, cfg.Tags.AllowGaps || checkout.Shallow
	if missing := r.missingNotes(); missing != nil {
		r.gapf("the notes, which come from the commits here, while a real run would be refused: %s", textfile.FirstLine(missing.Error()))
		cfg.Notes.File, cfg.Notes.From = "", config.NotesFromCommits
	}
	r.request.Config, r.request.Untagged = cfg, true
	return errors.Join(m.SetRef(ctx, git.BranchPrefix+m.DefaultBranch, commit),
		m.SetTag(ctx, git.NewTag{Name: r.request.Tag, Commit: commit, Time: r.real.Now()}, nil))
}

func (r *dryRun) missingNotes() error {
	file := r.Config.Notes.File
	scheme, err := r.Config.Scheme()
	if err != nil || file == "" {
		return nil //nolint:nilerr // the check step reports a bad scheme
	}
	tagged, err := scheme.Parse(r.request.Tag)
	if err != nil {
		return nil //nolint:nilerr // and a bad tag
	}
	changelog, err := textfile.ReadFile(filepath.Join(r.request.Checkout.Root, file), notes.MaxChangelogSize)
	if err == nil {
		_, err = notes.Section(file, changelog, tagged, scheme)
	}
	return err
}

func (r *dryRun) seedPages(ctx context.Context) error {
	wanted := map[string][]string{r.Config.GitHub: {pages.FeedRef}}
	if !r.Config.Pages.None && r.Config.Pages.Bucket == "" {
		wanted[r.Config.Pages.GitHub] = append(wanted[r.Config.Pages.GitHub], git.BranchPrefix+r.Config.Pages.Branch)
	}
	if index := r.Config.Charts.Index; index != nil && index.Bucket == "" {
		wanted[index.GitHub] = slices.Compact(append(wanted[index.GitHub], git.BranchPrefix+index.Branch))
	}
	for _, repository := range slices.Sorted(maps.Keys(wanted)) {
		unread, err := r.copyRefs(ctx, r.real.GitHub, repository, wanted[repository]...)
		if err != nil {
			return err
		}
		if unread != nil {
			r.gapf("the present feed and index in %s: %v", repository, unread)
		}
	}
	return nil
}

// seedFeed signs the real feed's content with the throw-away key. A project
// with no feed gets one that takes its other tags as released.
func (r *dryRun) seedFeed(ctx context.Context) error {
	origin := r.clients.GitHub.Remote(r.request.Repository)
	stored, err := r.scratch.Snapshot(ctx, origin, pages.FeedRef)
	if err != nil {
		return err
	}
	unserved, err := stored.ReadFile(ctx, pages.UnservedFile, feed.MaxSize)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case r.Config.Pages.None:
		return r.seedUnserved(ctx, stored)
	}
	var from pages.Tree = stored
	if stored.Commit == "" {
		if from, err = r.tree(ctx, r.pagesLocation()); err != nil {
			return err
		}
	}
	var f *feed.Feed
	files := map[string]git.File{}
	data, err := from.ReadFile(ctx, pages.FeedFile, feed.MaxSize)
	if unserved != nil {
		files[pages.UnservedFile] = git.File{Remove: true}
		f, err = pages.ParseUnserved(unserved)
	} else if errors.Is(err, fs.ErrNotExist) {
		if err = r.trustPointers(ctx, from, files); err == nil {
			f, err = r.feedFromTags(ctx)
		}
	} else if err == nil {
		f, err = feed.ParseUnverified(data)
	}
	if err == nil {
		data, err = f.Sign(r.real.Now(), time.Duration(r.Config.Feed.ValidFor), r.key)
	}
	if err != nil {
		return fmt.Errorf("copying %s into the sandbox: %w", pages.FeedFile, err)
	}
	files[pages.FeedFile] = git.File{Data: data}
	return r.pushFeed(ctx, stored, files)
}

// seedUnserved leaves a feed's ref as it is, since it has no signature to replace.
func (r *dryRun) seedUnserved(ctx context.Context, stored *git.Snapshot) error {
	if stored.Commit != "" {
		return nil
	}
	f, err := r.feedFromTags(ctx)
	if err != nil {
		return err
	}
	data, err := pages.EncodeUnserved(f)
	if err != nil {
		return err
	}
	return r.pushFeed(ctx, stored, map[string]git.File{pages.UnservedFile: {Data: data}})
}

func (r *dryRun) pushFeed(ctx context.Context, stored *git.Snapshot, files map[string]git.File) error {
	commit, err := r.scratch.Commit(ctx, git.Change{Parent: stored, Files: files, Message: "Rehearse", Time: r.real.Now()})
	if err != nil {
		return err
	}
	return r.scratch.Push(ctx, r.clients.GitHub.Remote(r.request.Repository), git.Update{Ref: pages.FeedRef, Old: stored.Commit, New: commit})
}

// trustPointers adds to files what lets a shallow clone replace pointer files, which may name tags that it lacks.
func (r *dryRun) trustPointers(ctx context.Context, branch pages.Tree, files map[string]git.File) error {
	if !r.request.Checkout.Shallow {
		return nil
	}
	owned, err := pages.OwnPointers(ctx, r.Config, branch)
	if len(owned) > 0 {
		r.gapf("whether the pointer files on %s name this project's tags, because the clone is shallow", cmp.Or(r.Config.Pages.Branch, "the pages"))
	}
	maps.Copy(files, owned)
	return err
}

func (r *dryRun) feedFromTags(ctx context.Context) (*feed.Feed, error) {
	scheme, err := r.Config.Scheme()
	if err != nil {
		return nil, err
	}
	names, err := r.request.Checkout.Tags(ctx)
	return project.FeedOfTags(r.Config, slices.DeleteFunc(scheme.Tags(names), func(t version.Tag) bool { return t.Name == r.request.Tag })), err
}

func (r *dryRun) seedWebsite(ctx context.Context) error {
	site := r.Config.Website
	if site == nil {
		r.clients.Website = project.Forge{}
		return nil
	}
	if _, err := r.mirror(site.GitHub); err != nil || len(site.Edits) == 0 {
		return err
	}
	unread, err := r.seedDestination(ctx, r.real.Website, site.Destination())
	if unread != nil {
		r.gapf("the website %s: %v", site.GitHub, unread)
		r.clients.Website = project.Forge{}
	}
	if unread != nil || err != nil {
		return err
	}
	return r.seedFork(site.Destination())
}

// seedDestination is [dryRun.copyRefs] for the branch that a release changes. The project's default branch is there already.
func (r *dryRun) seedDestination(ctx context.Context, from project.Forge, to config.Destination) (unread, err error) {
	if to.Branch != "" {
		return r.copyRefs(ctx, from, to.GitHub, git.BranchPrefix+to.Branch)
	}
	if to.GitHub == r.request.Repository {
		return nil, nil
	}
	return r.copyRefs(ctx, from, to.GitHub, "HEAD")
}

func (r *dryRun) seedFork(to config.Destination) error {
	if to.Fork == "" || r.mirrors[to.Fork] != nil {
		return nil
	}
	_, err := r.mirror(to.Fork)
	return errors.Join(err, r.box.GitHub.Fork(to.GitHub, to.Fork))
}
