package release

import (
	"context"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/marker"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/target"
	"github.com/slipway/slipway/releaser/internal/publish/target/announcement"
	"github.com/slipway/slipway/releaser/internal/publish/target/attestation"
	"github.com/slipway/slipway/releaser/internal/publish/target/downstream"
	"github.com/slipway/slipway/releaser/internal/publish/target/githubrelease"
	"github.com/slipway/slipway/releaser/internal/publish/target/packagemanager"
	"github.com/slipway/slipway/releaser/internal/publish/target/pagesbranch"
	"github.com/slipway/slipway/releaser/internal/publish/target/pointers"
	"github.com/slipway/slipway/releaser/internal/publish/target/registry"
	"github.com/slipway/slipway/releaser/internal/publish/target/website"
)

// targets returns the places that a release goes, in order. Each appears only after all that it points to.
func targets(p *project.Project, req Request) target.List {
	api, site := p.GitHub.API, websiteTarget(p)
	list := target.List{
		// If GitHub refuses the attestation, nothing is public yet.
		&attestation.Target{API: api, Repository: p.Repository, Enabled: p.Trusted.Sign.GitHubAttestations, Attester: p.Attester},
		&registry.Target{
			Client: p.Registry, Inputs: p.InputRegistry, Trust: p.Trust, Signer: p.Signer, Private: p.Trusted.PrivateRegistries,
			ServerURL: p.ServerURL, ConfigFile: p.ConfigFile, Builder: p.Builder, Invocation: p.Invocation,
			SignatureRepository: p.Trusted.Sign.Repository,
			ProjectIsPrivate: func(ctx context.Context) (bool, error) {
				described, err := api.Repository(ctx, p.Repository)
				return described.Private, err
			},
		},
		&githubrelease.Target{API: api, Repository: p.Repository, SourceURL: p.SourceURL(), Seals: p.Seals, Temp: p.Temp},
		&pagesbranch.Target{Site: p.Site, Sign: p.SignFeed, Archives: p.Archives(0), GitHub: api, SourceURL: p.SourceURL(), Served: p.Served, Now: p.Now},
		&githubrelease.Notice{API: api, Repository: p.Repository, SourceURL: p.SourceURL(), Feed: p.Site.Feed},
	}
	if p.Scheme.IsChart(req.Tag) { // the website and the announcements speak of the application
		return append(list, pointersTarget(p), RepairTarget(p), publishersTarget(p, req))
	}
	list = append(append(list, pointersTarget(p), site), packageTargets(p)...)
	return append(list, &website.Live{Website: site, Web: p.Live}, RepairTarget(p), announcementTarget(p, req), publishersTarget(p, req))
}

func pointersTarget(p *project.Project) *pointers.Target {
	t := &pointers.Target{
		Registry: p.Registry, GitHub: p.GitHub.API, Repository: p.Repository, Feed: p.Site.Feed,
		Images: p.Trusted.Images, Scheme: p.Scheme, Tags: p.Tags(), VersionTag: p.ImageTag,
	}
	if p.Trusted.Pages.None {
		t.Recorded = p.Site.Recorded
	}
	return t
}

// RepairTarget returns the target that restores the Helm index. Renewing the feed runs it too.
func RepairTarget(p *project.Project) *pagesbranch.Repair {
	return &pagesbranch.Repair{Site: p.Site, Archives: p.Archives(pagesbranch.RepairRequests), Now: p.Now}
}

func announcementTarget(p *project.Project, req Request) *announcement.Target {
	return &announcement.Target{
		Outlets: p.Outlets, Config: p.Trusted.Announce, Markers: markers(p), SourceURL: p.SourceURL(), Now: p.Now,
		Repeat: req.Reannounce, SkipCheck: req.UntilSeal,
	}
}

func websiteTarget(p *project.Project) *website.Target {
	t := &website.Target{
		Site: website.Site{Config: p.Trusted, Scheme: p.Scheme, Scratch: p.Scratch, Markers: markers(p), Now: p.Now},
		Feed: p.Site.Feed,
	}
	if settings := p.Trusted.Website; settings != nil && p.Website.API != nil {
		t.Connect = connector(project.Access{Forge: p.Website, App: p.WebsiteApp}, settings.Destination())
	}
	return t
}

func packageTargets(p *project.Project) (list target.List) {
	for _, each := range packagemanager.Packages(p.Trusted) {
		list = append(list, &packagemanager.Target{
			Package: each, Config: p.Trusted, GitHub: p.GitHub.API, Scheme: p.Scheme, SourceURL: p.SourceURL(), Feed: p.Site.Feed, Record: p.RecordWithDownloads,
			Connect: connector(p.Packages[each.Manager], each.Destination), Scratch: p.Scratch, Env: p.Env, Now: p.Now,
		})
	}
	return list
}

func connector(access project.Access, to config.Destination) downstream.Connector {
	return func(ctx context.Context) (*github.Client, func(string) git.Remote, error) {
		if to.App == "" || access.App == nil {
			return access.API, access.Remote, nil
		}
		as, err := access.App(ctx, github.Grant{App: to.App, Repository: to.GitHub, PullRequests: to.PullRequest})
		return as.API, as.Remote, err
	}
}

func markers(p *project.Project) marker.Store {
	return marker.Store{Scratch: p.Scratch, Remote: p.Origin()}
}
