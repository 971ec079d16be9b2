package scaffold

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// A releaserPackage is an entry of GoReleaser's brews or krews.
type releaserPackage struct {
	Name, Description, Homepage, Caveats, License, Install, Test, Directory, Folder string

	ExtraInstall           string `yaml:"extra_install"`
	ShortDescription       string `yaml:"short_description"`
	IDs                    texts
	Conflicts              texts
	Dependencies           []yaml.Node
	Repository, Tap, Index releaserRepository
	Rest                   rest `yaml:",inline"`
}

type releaserRepository struct {
	Owner, Name, Branch string
	Git                 struct{ URL string }
	PullRequest         struct {
		Enabled bool
		Base    struct{ Owner, Name, Branch string }
	} `yaml:"pull_request"`
}

func (r releaserRepository) destination() config.Destination {
	to, base := config.Destination{GitHub: r.Owner + "/" + r.Name, Branch: r.Branch}, r.PullRequest.Base
	if !r.PullRequest.Enabled {
		return to
	}
	owner := cmp.Or(base.Owner, r.Owner)
	proposed := config.Destination{GitHub: owner + "/" + cmp.Or(base.Name, r.Name), Branch: base.Branch, PullRequest: true}
	if !strings.EqualFold(owner, r.Owner) {
		proposed.Fork, proposed.PullRequest = to.GitHub, false
	}
	return proposed
}

// convertPackages needs the downloads.
func (r *releaser) convertPackages() {
	for i, p := range r.Brews {
		at := fmt.Sprintf("brews[%d]", i)
		formula := config.Formula{Directory: cmp.Or(p.Directory, p.Folder), License: r.fixed(at, p.License), Conflicts: p.Conflicts}
		formula.Install, formula.ExtraInstall, formula.Test = r.fixed(at, p.Install), r.fixed(at, p.ExtraInstall), r.fixed(at, p.Test)
		formula.Binaries = r.binariesOfArchives(p.IDs)
		for _, node := range p.Dependencies {
			var dependency struct{ Name, Type, OS string }
			if node.Decode(&dependency) != nil {
				dependency.Name = node.Value
			}
			if dependency.Type+dependency.OS == "" {
				formula.Dependencies = append(formula.Dependencies, dependency.Name)
			} else {
				r.skipf(at+".dependencies", "%s is needed only sometimes, and a formula's dependencies always are", dependency.Name)
			}
		}
		if strings.Contains(p.Caveats, "#{") {
			r.skipf(at+".caveats", "it holds Ruby in #{}, and a formula's caveats are plain text")
			p.Caveats = ""
		}
		var ok bool
		if formula.Destination, formula.Listing, ok = r.convertListing(at, p); ok {
			r.admitPackage(at, formula.Destination, func(c *config.Config) { c.Homebrew = append(c.Homebrew, formula) })
		}
	}
	for i, p := range r.Krews {
		at := fmt.Sprintf("krews[%d]", i)
		plugin := config.KrewPlugin{ShortDescription: oneLine(r.fixed(at, p.ShortDescription))}
		if binaries := r.binariesOfArchives(p.IDs); len(binaries) > 0 {
			plugin.Binary = binaries[0]
		}
		var ok bool
		if plugin.Destination, plugin.Listing, ok = r.convertListing(at, p); ok {
			r.admitPackage(at, plugin.Destination, func(c *config.Config) { c.Krew = append(c.Krew, plugin) })
		}
	}
}

func (r *releaser) convertListing(at string, p releaserPackage) (to config.Destination, listing config.Listing, ok bool) {
	from := cmp.Or(p.Repository, p.Tap, p.Index)
	if from.Owner, from.Name = r.fixed(at, from.Owner), r.fixed(at, from.Name); from.Owner == "" || from.Name == "" {
		r.skipf(at, "it names no repository on GitHub")
		return to, listing, false
	}
	if from.Git.URL != "" && !strings.Contains(strings.ToLower(from.Git.URL), "github") {
		r.skipf(at, "it is pushed to a git server other than GitHub")
		return to, listing, false
	}
	if skip := p.Rest["skip_upload"].Value; skip == "true" {
		r.skipf(at, "GoReleaser does not upload it")
		return to, listing, false
	}
	for _, key := range []string{"skip_upload", "commit_author", "commit_msg_template", "goarm", "goamd64"} {
		delete(p.Rest, key)
	}
	r.skipRest(at, p.Rest)
	listing = config.Listing{Name: cmp.Or(r.fixed(at, p.Name), r.ProjectName), Description: r.fixed(at, p.Description), Homepage: r.fixed(at, p.Homepage), Caveats: r.fixed(at, p.Caveats)}
	return from.destination(), listing, true
}

// admitPackage says how to hand over a file that is committed without a pull request.
func (r *releaser) admitPackage(at string, to config.Destination, change func(*config.Config)) {
	if r.admit(r.file+" "+at, change) && !to.PullRequest && to.Fork == "" {
		line := (&config.Config{GitHub: r.Repository}).GeneratedLine()
		r.notef(r.file, "%s: Slipway overwrites the file in %s once you put this line at its top: %s", at, to.GitHub, line)
	}
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

var projectNameAction = regexp.MustCompile(`\{\{-?\s*\.ProjectName\s*-?\}\}`)

// fixed returns "" for a template that depends on more than the project's name.
func (r *releaser) fixed(at, text string) string {
	if text = projectNameAction.ReplaceAllLiteralString(text, r.ProjectName); strings.Contains(text, "{{") {
		r.skipf(at, "%q is a template, and these settings are plain text", oneLine(text))
		return ""
	}
	return text
}

// binariesOfArchives returns nil if there are no ids.
func (r *releaser) binariesOfArchives(ids []string) (names []string) {
	for _, a := range r.Archives {
		for _, b := range r.builds {
			builds := slices.Concat(a.IDs, a.Builds)
			if slices.Contains(ids, a.Rest["id"].Value) && (len(builds) == 0 || slices.Contains(builds, b.id)) && !slices.Contains(names, b.program.binary.Name) {
				names = append(names, b.program.binary.Name)
			}
		}
	}
	return names
}

// krewTemplate is read by krew-release-bot. Its lines that are only a template action are no YAML.
const krewTemplate = ".krew.yaml"

var actionLine = regexp.MustCompile(`(?m)^\s*\{\{.*\}\}\s*$|\{\{.*?\}\}`)

// planKrew takes over the plugin that krew-release-bot sends to the default index.
func (s *survey) planKrew() {
	text, ok := s.read(krewTemplate)
	if !ok || len(s.draft.Krew) > 0 {
		return
	}
	var manifest struct {
		Metadata struct{ Name string }
		Spec     struct {
			Homepage, Description, Caveats string
			ShortDescription               string `yaml:"shortDescription"`
			Platforms                      []struct{ Bin string }
		}
	}
	if err := yaml.Unmarshal([]byte(actionLine.ReplaceAllString(text, "")), &manifest); err != nil {
		s.skip(krewTemplate, "spec", "it is no YAML without its template actions; see krew in the configuration")
		return
	}
	spec := manifest.Spec
	owner, _, _ := strings.Cut(s.Repository, "/")
	plugin := config.KrewPlugin{
		Destination:      config.Destination{GitHub: config.KrewIndex, Fork: owner + "/krew-index"},
		Listing:          config.Listing{Name: manifest.Metadata.Name, Description: spec.Description, Homepage: spec.Homepage, Caveats: spec.Caveats},
		ShortDescription: oneLine(spec.ShortDescription),
	}
	for _, platform := range spec.Platforms {
		if name := strings.TrimSuffix(path.Base(platform.Bin), ".exe"); s.hasBinary(name) {
			plugin.Binary = name
		}
	}
	if s.admit(krewTemplate, func(c *config.Config) { c.Krew = append(c.Krew, plugin) }) {
		s.guess("krew[0].fork", "the pull request needs a fork of "+config.KrewIndex)
	}
}
