package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A survey is one reading of a repository, and the configuration that grows from it.
type survey struct {
	Request
	tree                  *tree
	owner, repositoryName string

	programs []*program
	symbols  []symbol
	released []releasedImage

	// draft loads at every moment: see [survey.admit].
	draft    config.Config
	comments map[string]string // by key path
	notes    []Note
	skipped  []Skipped
}

func (s *survey) notef(file, format string, args ...any) {
	if note := (Note{file, fmt.Sprintf(format, args...)}); !slices.Contains(s.notes, note) {
		s.notes = append(s.notes, note)
	}
}

// read notes a file that cannot be read. That is no reason to write nothing.
func (s *survey) read(file string) (text string, ok bool) {
	text, err := s.tree.text(file, MaxFileSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.notef(file, "could not be read: %s", cause(err))
	}
	return text, err == nil
}

func (s *survey) readYAML(file string, into any) bool {
	text, ok := s.read(file)
	if !ok {
		return false
	}
	err := yaml.Unmarshal([]byte(text), into)
	if err != nil {
		s.notef(file, "could not be read: %s", strings.TrimSuffix(cause(err)+". "+textfile.YAMLFix([]byte(text), err, ""), ". "))
	}
	return err == nil
}

// describe fills the draft. Later steps build on what earlier ones have learnt.
func (s *survey) describe(ctx context.Context) error {
	tags, err := s.Checkout.DatedTags(ctx)
	if err != nil {
		return err
	}
	s.owner, s.repositoryName, _ = strings.Cut(s.Repository, "/")
	s.draft = config.Config{Version: 1, Project: cmp.Or(label(s.repositoryName), "project"), GitHub: s.Repository}
	s.comments = map[string]string{
		"dist":      "Where Slipway builds. The usual folder, dist, is taken.",
		"channels":  "As the existing tags are spelled. The first is the default.",
		"tags":      "The existing tags skip numbers.",
		"notes":     "Each release needs a section here, under a heading that names its tag.",
		"downloads": "Release assets. Each platform is one more compilation.",
		"charts":    "Each release installs, upgrades and rolls back these on kind before it publishes anything.",
	}
	if _, err := s.parse(&s.draft); err != nil {
		return err
	}
	if s.occupied(config.DefaultDist) {
		s.draft.Dist = unused("slipway-dist", s.occupied)
	}
	highest := s.planTags(tags)
	s.findPrograms()
	goreleaser := s.readReleaser()
	dockerfiles := s.readDockerfiles()
	s.readMakefiles()
	s.namePrograms()
	charts := s.findCharts()
	s.planImages(dockerfiles, charts)
	if goreleaser != nil && len(goreleaser.builds) > 0 {
		goreleaser.convertArchives()
	} else {
		s.planDownloads()
	}
	s.planCharts(charts, highest)
	s.planSite(ctx)
	s.noteUnusedPrograms()
	if len(s.draft.Downloads)+len(s.draft.Images)+len(s.draft.Charts.Packages) == 0 {
		s.notef("", "no program, image or chart was found, so a release will hold its notes and nothing else")
	}
	return ctx.Err()
}

func (s *survey) parse(c *config.Config) (*config.Config, error) {
	data, err := render(c, "", nil)
	if err != nil {
		return nil, err
	}
	return config.Parse(config.FileName, data, s.Repository)
}

// loaded returns the draft with its defaults.
func (s *survey) loaded() *config.Config {
	c, _ := s.parse(&s.draft) // admit lets nothing in that does not load
	return c
}

var errorPlace = regexp.MustCompile(`^` + config.FileName + `:\d+: `)

func (s *survey) sampleVars() config.Vars {
	return config.Vars{Project: s.draft.Project, Tag: "v1.0.0", Version: "1.0.0", ChartVersion: "1.0.0", Channel: "stable", Commit: strings.Repeat("0", 40)}
}

// admit makes a change to the draft if it still loads and can be built afterwards, and otherwise says what was left out.
func (s *survey) admit(source string, change func(*config.Config)) bool {
	changed := s.draft // changes only append and assign, so they leave the original as it is
	change(&changed)
	loaded, err := s.parse(&changed)
	if err == nil {
		_, err = build.Plan(loaded, s.sampleVars())
	}
	if err != nil {
		s.notef(source, "gave a setting that is left out: %s", errorPlace.ReplaceAllString(cause(err), ""))
		return false
	}
	s.draft = changed
	return true
}

func (s *survey) hasBinary(name string) bool {
	return slices.ContainsFunc(s.draft.Binaries, func(b config.Binary) bool { return b.Name == name })
}

// addBinaries adds the named programs that c lacks.
func (s *survey) addBinaries(c *config.Config, names []string) {
	for _, p := range s.programs {
		if slices.Contains(names, p.binary.Name) && !s.hasBinary(p.binary.Name) {
			s.stamp(p)
			c.Binaries = append(c.Binaries, p.binary)
		}
	}
}

func (s *survey) addDownload(source string, download config.Download) {
	s.admit(source, func(c *config.Config) {
		s.addBinaries(c, download.Binaries)
		c.Downloads = append(c.Downloads, download)
	})
}

func (s *survey) addImage(source string, image config.Image, comment string) bool {
	var names []string
	for _, binary := range image.Binaries {
		names = append(names, binary.Name)
	}
	at := fmt.Sprintf("images[%d]", len(s.draft.Images))
	s.comments[at], s.comments[at+".user"] = comment, ""
	if image.User == "0" {
		s.comments[at+".user"] = "Root, as in the Dockerfile. Without this line the user is 65532."
	}
	return s.admit(source, func(c *config.Config) {
		s.addBinaries(c, names)
		c.Images = append(c.Images, image)
	})
}

func (s *survey) addPackage(pkg config.Package, comment string) bool {
	s.comments[fmt.Sprintf("charts.packages[%d].version", len(s.draft.Charts.Packages))] = comment
	return s.admit(pkg.Path, func(c *config.Config) { c.Charts.Packages = append(c.Charts.Packages, pkg) })
}

// planSite carries on the Helm repository that the pages branch already has, at its address.
func (s *survey) planSite(ctx context.Context) {
	onPages := func(file string) (string, bool) {
		for _, ref := range []string{"refs/remotes/origin/gh-pages", git.BranchPrefix + "gh-pages"} {
			if data, err := s.Checkout.ReadFile(ctx, ref, file, chart.MaxIndexSize); err == nil {
				return strings.TrimSpace(string(data)), true
			}
		}
		return "", false
	}
	if origin, _ := s.Checkout.Origin(); origin.URL == "" || strings.Contains(origin.URL, "github.com") {
		host := strings.ToLower(s.owner) + ".github.io"
		address := strings.TrimSuffix(host+"/"+s.repositoryName, "/"+host)
		if domain, _ := onPages("CNAME"); domain != "" {
			address = domain
		}
		s.comments["pages"] = "Where the branch gh-pages is served. It gets the signed feed of releases."
		s.admit("gh-pages", func(c *config.Config) { c.Pages.URL = "https://" + address })
	}
	if len(s.draft.Charts.Packages) == 0 {
		return
	}
	s.admit("gh-pages", func(c *config.Config) {
		c.Charts.OCI, c.Charts.Index = []string{s.registry() + "/charts"}, &config.Index{Path: "charts"}
		for _, folder := range []string{".", "charts", "helm"} {
			if _, found := onPages(path.Join(folder, "index.yaml")); found {
				c.Charts.Index.Path = config.Template(folder)
				s.comments["charts.index"] = "The Helm repository that gh-pages has. Its entries stay."
				return
			}
		}
	})
}
