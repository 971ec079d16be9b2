package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/scaffold/pipeline"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A survey is one reading of a repository, and the configuration that grows from it.
type survey struct {
	Request
	tree                          *tree
	owner, repositoryName, branch string

	programs []*program
	// sampleTag is the tag of the release that the pipeline is read for.
	sampleTag string
	pipeline  *pipeline.Pipeline
	charts    []*foundChart
	site      site
	// rendered are the YAML assets that the release writes.
	rendered []pipeline.Asset
	// bareTags says that a chart spells an image's tag 1.2.3 for v1.2.3.
	bareTags bool
	// visibility is nil until GitHub has been asked.
	visibility func() (public bool, err error)

	// draft loads at every moment: see [survey.admit].
	draft    config.Config
	comments map[string]string // by key path
	notes    []Note
	skipped  []Skipped
	guesses  []Guess
	// signatureSettings are the steps that wait for the choice of the signer.
	signatureSettings []pipeline.Other
}

// isPublic asks only once.
func (s *survey) isPublic(ctx context.Context) (bool, error) {
	if s.visibility == nil {
		s.visibility = sync.OnceValues(func() (bool, error) { return s.IsPublic(ctx) })
	}
	return s.visibility()
}

// guess marks a key of the draft. The key is "" for a setting that was left out.
func (s *survey) guess(key, format string, args ...any) {
	if guess := (Guess{key, fmt.Sprintf(format, args...)}); key != "" && key[0] != '.' && guess.Reason != "" && !slices.Contains(s.guesses, guess) {
		s.guesses = append(s.guesses, guess)
		s.comments[key] = strings.TrimSpace(s.comments[key] + "\nGUESS: " + guess.Reason + ".")
	}
}

func (s *survey) skip(file, key, reason string) {
	if entry := (Skipped{file, key, reason}); !slices.Contains(s.skipped, entry) {
		s.skipped = append(s.skipped, entry)
	}
}

func (s *survey) notef(file, format string, args ...any) {
	if note := (Note{file, fmt.Sprintf(format, args...)}); !slices.Contains(s.notes, note) {
		s.notes = append(s.notes, note)
	}
}

// read notes a file that cannot be read. That is no reason to write nothing.
func (s *survey) read(file string) (text string, ok bool) {
	text, err := s.tree.text(file, maxRecipeSize)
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
		"downloads": "Release assets. Each platform is one more compilation.",
		"charts":    "Each release installs, upgrades and rolls back these on kind before it publishes anything.",
	}
	if _, err := s.parse(&s.draft); err != nil {
		return err
	}
	if s.occupied(config.DefaultDist) {
		s.draft.Dist = unused("slipway-dist", s.occupied)
	}
	highest, newest := s.planTags(tags)
	s.readPipeline(newest)
	s.readSite(ctx)
	s.findPrograms()
	learn(s.programsOf(s.pipeline.GoBuilds))
	goreleaser := s.readReleaser()
	if s.draft.Notes.From == "" && (goreleaser == nil || !goreleaser.writesNotes()) {
		s.planNotes(newest)
	}
	for _, export := range s.pipeline.Exports {
		if d := s.readDockerfile(*export); d != nil {
			learn(d.builds)
		}
	}
	s.namePrograms()
	s.charts = s.findCharts(ctx)
	images := s.findImages()
	s.planImages(images, highest)
	s.planCharts(ctx, s.charts, tags, highest)
	if goreleaser != nil && len(goreleaser.builds) > 0 {
		goreleaser.convertArchives()
		goreleaser.convertPackages()
	} else if len(s.pipeline.Workflows) == 0 {
		s.planDownloads()
	}
	s.planKrew()
	s.planAssets()
	s.planManifests(ctx)
	s.planSnapshot(images)
	s.planSite()
	s.planSigning(ctx)
	s.planSignatureSettings()
	for i, binary := range s.draft.Binaries {
		p := s.programs[slices.IndexFunc(s.programs, func(p *program) bool { return p.binary.Name == binary.Name })]
		for _, reason := range p.guesses {
			s.guess(fmt.Sprintf("binaries[%d]", i), "%s", reason)
		}
	}
	s.noteUnusedPrograms()
	if len(s.draft.Downloads)+len(s.draft.Images)+len(s.draft.Charts.Packages)+len(s.draft.Manifests) == 0 {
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
	return config.Vars{Project: s.draft.Project, Tag: cmp.Or(s.sampleTag, "v"+pipeline.Version),
		Version: pipeline.Version, ChartVersion: pipeline.Version, Channel: "stable", Commit: strings.Repeat("0", 40)}
}

// planned returns the draft with its defaults, and what its templates see once the images are built.
func (s *survey) planned() (*config.Config, config.Vars, error) {
	cfg, vars := s.loaded(), s.sampleVars()
	planned, err := build.Plan(cfg, vars)
	if err == nil {
		vars.Images = planned.Images
	}
	return cfg, vars, err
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

// addDownload returns the download's key, or "" if it is left out. So does addImage.
func (s *survey) addDownload(source string, download config.Download) (at string) {
	if !s.admit(source, func(c *config.Config) {
		s.addBinaries(c, download.Binaries)
		c.Downloads = append(c.Downloads, download)
	}) {
		return ""
	}
	return fmt.Sprintf("downloads[%d]", len(s.draft.Downloads)-1)
}

func (s *survey) addImage(source string, image config.Image, comment string) (at string) {
	var names []string
	for _, binary := range image.Binaries {
		names = append(names, binary.Name)
	}
	if !s.admit(source, func(c *config.Config) {
		s.addBinaries(c, names)
		c.Images = append(c.Images, image)
	}) {
		return ""
	}
	at = fmt.Sprintf("images[%d]", len(s.draft.Images)-1)
	if s.comments[at] = comment; image.User == "0" {
		s.comments[at+".user"] = "Root, as in the Dockerfile. Without this line the user is 65532."
	}
	return at
}

// addHook returns the key of the hook with these words, which may have marks, or "" if it is left out.
func (s *survey) addHook(source string, words []string) (at string) {
	var hook config.Command
	for _, word := range words {
		hook.Run = append(hook.Run, restore(s.marked(word)))
	}
	if i := slices.IndexFunc(s.draft.Hooks.Before, func(h config.Command) bool { return slices.Equal(h.Run, hook.Run) }); i >= 0 {
		return fmt.Sprintf("hooks.before[%d]", i)
	}
	if !s.admit(source, func(c *config.Config) { c.Hooks.Before = append(c.Hooks.Before, hook) }) {
		return ""
	}
	return fmt.Sprintf("hooks.before[%d]", len(s.draft.Hooks.Before)-1)
}
