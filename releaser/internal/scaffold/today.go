package scaffold

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/workflow"
	"github.com/slipway/slipway/releaser/internal/scaffold/pipeline"
	"github.com/slipway/slipway/releaser/version"
)

// readPipeline follows the project's CI through a release that is spelled like the newest.
func (s *survey) readPipeline(newest version.Tag) {
	prefix := "v"
	if m := numberedTag.FindStringSubmatch(newest.Name); m != nil {
		prefix = m[1]
	}
	s.sampleTag = prefix + pipeline.Version
	s.pipeline = pipeline.Read(pipeline.Repository{Name: s.Repository, Branch: s.branch, Tag: s.sampleTag, Files: s.tree.files, Read: s.read})
	for _, other := range s.pipeline.Others {
		switch {
		case other.Trigger != pipeline.OnRelease && !slices.Contains(s.pipeline.Workflows, other.File) || other.Step == pipeline.GoReleaser:
		case isSignatureSetting(other):
			s.signatureSettings = append(s.signatureSettings, other)
		case other.Step != pipeline.GeneratedNotes:
			s.skip(other.File, shown.Replace(s.marked(other.Step)), other.What)
		default:
			s.draft.Notes.From = config.NotesFromGitHub
		}
	}
	for _, file := range s.pipeline.Workflows {
		s.notef(file, "publishes today; once what is not carried over has another place, turn it off before the first release with Slipway")
	}
}

var publicKeyFile = regexp.MustCompile(`(?i)(^|/)cosign[^/]*\.pub$`)

// planSigning keeps the way in which the project signs. One that does not sign is keyless if it is public.
func (s *survey) planSigning(ctx context.Context) {
	all := slices.DeleteFunc(slices.Clone(s.pipeline.Signatures), func(sig pipeline.Signature) bool { return sig.Trigger == pipeline.ByHand })
	keyless := slices.IndexFunc(all, func(sig pipeline.Signature) bool { return sig.Keyless })
	keys := slices.DeleteFunc(s.tree.named(publicKeyFile), func(name string) bool { return sideline.MatchString(name) })
	identity := "https://github.com/" + s.Repository + "/" + workflow.ReleaseFile
	switch {
	case keyless >= 0:
		s.notef(all[keyless].File, "signs keyless, and so will Slipway, but as %s; users who verify the signer must accept that identity too", identity)
	case len(all) > 0 || len(keys) > 0:
		s.notef("", "the project has a cosign key; put that one into COSIGN_PRIVATE_KEY, so that users' `cosign verify` keeps working")
		if slices.ContainsFunc(all, func(sig pipeline.Signature) bool { return sig.Logged }) {
			s.draft.Sign.TransparencyLog, s.comments["sign"] = new(true), "Signatures are entered in Rekor today, and `cosign verify` looks for them there."
		}
		return
	default:
		// Keyless signing puts the repository's name into a public log for good.
		if public, err := s.isPublic(ctx); err != nil {
			s.guess("sign.key", "whether the repository is public is not known (%s); if it is, see keyless signing", cause(err))
			s.draft.Sign.Key = s.loaded().Sign.Key
			return
		} else if !public {
			return
		}
	}
	s.comments["sign"] = "The release workflow signs with its own identity, on a tag or when it is started by hand."
	s.admit("signing", func(c *config.Config) {
		c.Sign.Keyless = &config.Keyless{}
		c.Sign.Trusted = []config.Trusted{{Identity: identity + "@refs/tags/*"}, {Identity: identity + "@refs/heads/" + s.branch}}
	})
}

// planSite carries on the places where charts are published, and the address of the pages branch.
func (s *survey) planSite() {
	if !s.draft.Installs() && !s.site.exists && len(s.pipeline.Workflows) > 0 {
		s.draft.Pages.None, s.comments["pages"] = true, "There is no gh-pages, and nothing for a cluster to install. Remove this to serve a feed of releases."
		return
	}
	if len(s.pipeline.Workflows) > 0 {
		s.notef("gh-pages", "also gets a signed feed of releases, which clusters can follow; pages: none writes no branch")
	}
	if origin, _ := s.Checkout.Origin(); origin.URL == "" || strings.Contains(origin.URL, "github.com") {
		host := strings.ToLower(s.owner) + ".github.io"
		s.comments["pages"] = "Where the branch gh-pages is served. It gets the signed feed of releases."
		s.admit("gh-pages", func(c *config.Config) {
			c.Pages.URL = "https://" + cmp.Or(s.site.domain, strings.TrimSuffix(host+"/"+s.repositoryName, "/"+host))
		})
	}
	if len(s.draft.Charts.Packages) == 0 {
		return
	}
	var registries []string
	var index *config.Index
	if s.site.index != nil {
		index, s.comments["charts.index"] = &config.Index{Path: config.Template(s.site.folder)}, "The Helm repository that gh-pages has. Its entries stay."
	}
	for _, step := range s.chartSteps() {
		switch registry := normalize(step.Registry); {
		case !known(registry):
			s.skip(step.File, "helm push", "its registry could not be read; add it under charts.oci")
		case registry != "" && !slices.Contains(registries, registry):
			registries = append(registries, registry)
		}
		if found := step.Index; found != nil {
			index = s.carryIndex(step.File, *found, index)
		}
	}
	if index == nil && len(registries) == 0 {
		registries, index = []string{s.registry() + "/charts"}, &config.Index{Path: "charts"}
		s.guess("charts.oci", "no workflow was found to publish the charts, and gh-pages has no index")
	}
	s.admit("the charts' repositories", func(c *config.Config) { c.Charts.OCI, c.Charts.Index = registries, index })
	for _, c := range s.charts {
		for _, registry := range registries {
			if len(s.charts) > 1 && s.comments["charts.oci"] == "" && !s.isPushed(c, registry) {
				s.guess("charts.oci", "every chart goes there, and nothing was found to push %s to %s", c.name, registry)
			}
		}
	}
}

// isPushed reports whether a helm push may be of this chart.
func (s *survey) isPushed(c *foundChart, registry string) bool {
	return slices.ContainsFunc(s.chartSteps(), func(step pipeline.Chart) bool {
		version, named := strings.CutPrefix(step.Archive, c.name+"-")
		named = named && strings.IndexAny(version, "0123456789v"+unknown) == 0
		return normalize(step.Registry) == registry && (named || strings.HasPrefix(step.Archive, unknown) && s.isPublished(c.dir))
	})
}

func (s *survey) carryIndex(file string, found pipeline.Index, onPages *config.Index) *config.Index {
	if found.Branch == "" && onPages != nil {
		return onPages
	} else if index := s.syncedIndex(found.URL); found.Branch == "" && index != nil {
		s.guess("charts.index", "a workflow syncs files to this bucket, and the index of %s is taken to be among them", file)
		return index
	} else if found.Branch == "" {
		s.skip(file, "helm repo index "+found.URL, "its place could not be read; set charts.index.bucket, or serve the branch at this address")
		s.guess("charts.index", "%s publishes an index to a place that is no branch", file)
		return &config.Index{Path: "charts"}
	}
	index := &config.Index{Path: config.Template(found.Folder)}
	if address := strings.TrimSuffix(strings.TrimRight(found.URL, "/"), "/"+found.Folder); known(address) && address != s.draft.Pages.URL {
		index.URL = address
	}
	if found.Branch != "gh-pages" {
		index.Branch = found.Branch
	}
	if !known(found.Repository) {
		s.guess("charts.index", "%s names a repository for it that could not be read", file)
	} else if found.Repository != "" && !strings.EqualFold(found.Repository, s.Repository) {
		owner, name, _ := strings.Cut(found.Repository, "/")
		index.GitHub, index.URL = found.Repository, cmp.Or(found.URL, "https://"+path.Join(strings.ToLower(owner)+".github.io", name))
		s.guess("charts.index.url", "the other repository's site may have a domain of its own")
	}
	return index
}

// syncedIndex returns the index in the bucket that the workflows sync to, if there is exactly one. Address is where users read it.
func (s *survey) syncedIndex(address string) *config.Index {
	var buckets []string
	for _, other := range s.pipeline.Others {
		_, to, _ := strings.Cut(other.Step, "sync ")
		if _, err := config.ParseBucketURL(to); err == nil && known(to) {
			buckets = append(buckets, strings.TrimRight(to, "/"))
		}
	}
	if buckets = slices.Compact(buckets); len(buckets) != 1 {
		return nil
	}
	index := &config.Index{Bucket: buckets[0]}
	if known(address) {
		index.URL = strings.TrimRight(address, "/")
	}
	for _, channel := range s.draft.Channels {
		if folder := "/" + channel.Name; strings.HasSuffix(index.Bucket, folder) && strings.HasSuffix(index.URL, folder) {
			return &config.Index{Bucket: strings.TrimSuffix(index.Bucket, folder), Path: "{{ .Channel }}", URL: strings.TrimSuffix(index.URL, folder)}
		}
	}
	return index
}

// chartSteps returns what CI does with charts. A Makefile's targets count if CI does nothing.
func (s *survey) chartSteps() []pipeline.Chart {
	steps := slices.DeleteFunc(slices.Clone(s.pipeline.Charts), func(c pipeline.Chart) bool { return c.Trigger == pipeline.ByHand })
	if len(steps) == 0 {
		return s.pipeline.Charts
	}
	return steps
}
