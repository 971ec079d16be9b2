package scaffold

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// A candidate is an image that the project seems to publish.
type candidate struct {
	config.Image
	source   string     // the file that says so
	programs []*program // the first is the one that it runs
	comment  string
	// wanted says that it needs no chart to vouch for it.
	wanted bool
	// bareTag says that its tags have been 1.2.3 for v1.2.3.
	bareTag bool
	// accept is called if the image goes into the configuration.
	accept func()
}

var (
	sideVariant   = regexp.MustCompile(`(?i)(^|[._-])(dev|devel|local|debug|test|tests|testing|e2e|ci|build|builder|base|lint|tools?|docs?|windows|tracing|dockerignore|j2|in|tm?pl|md)$`)
	genericFolder = regexp.MustCompile(`^(\.|build|docker|deploy|deployments?|images?|packag(e|ing)|containers?|cmd|src|release|goreleaser)$`)
	registryName  = regexp.MustCompile(`^[A-Za-z0-9]+([._-][A-Za-z0-9]+)*$`)
	koFile        = regexp.MustCompile(`^\.ko\.ya?ml$`)
)

func (s *survey) readDockerfiles() (found []*dockerfile) {
	for _, file := range s.tree.named(dockerfileName) {
		named := slices.ContainsFunc(s.released, func(r releasedImage) bool { return r.dockerfile == file })
		if !named && (!shipped(file) || strings.HasSuffix(file, ".go") || sideVariant.MatchString((&dockerfile{file: file}).variant())) {
			continue
		}
		if text, ok := s.read(file); ok {
			found = append(found, s.readDockerfile(file, text))
		}
	}
	// Of several files for one program, GoReleaser's is what users have now.
	rank := func(d *dockerfile) bool {
		return slices.ContainsFunc(s.released, func(r releasedImage) bool { return r.dockerfile == d.file })
	}
	slices.SortStableFunc(found, func(a, b *dockerfile) int { return before(rank(a), rank(b)) })
	return found
}

// planImages decides on the images, and points the charts' slots at them.
func (s *survey) planImages(dockerfiles []*dockerfile, charts []*foundChart) {
	var all []*candidate
	add := func(c *candidate) {
		if twin := slices.IndexFunc(all, c.duplicates); twin >= 0 {
			if c.source != all[twin].source && dockerfileName.MatchString(c.source) {
				s.notef(c.source, "is left out, as a variant of %s", all[twin].source)
			}
			return
		}
		all = append(all, c)
	}
	for _, d := range dockerfiles {
		add(s.fromDockerfile(d))
	}
	for _, r := range s.released {
		if r.program != nil {
			c := s.fromProgram(r.file, r.program)
			c.carryOn(r)
			add(c)
		}
	}
	// With ko or a script there is no Dockerfile, but a chart still names the image.
	for _, p := range s.programs {
		if (p.shipped() || p.described) && p.obstacle() == "" && !slices.ContainsFunc(all, func(c *candidate) bool { return slices.Contains(c.programs, p) }) {
			c := s.fromProgram(p.dir, p)
			c.wanted = p == s.principal() && len(s.tree.named(koFile)) > 0
			add(c)
		}
	}
	s.matchSlots(all, charts)
	for _, c := range all {
		s.settle(c)
	}
}

func (c *candidate) carryOn(r releasedImage) {
	c.wanted, c.Repositories, c.Platforms, c.bareTag = true, r.repositories, r.platforms, r.bareTag
}

func (c *candidate) duplicates(other *candidate) bool {
	return c.Name == other.Name || len(c.programs) > 0 && len(other.programs) > 0 && c.programs[0] == other.programs[0]
}

func (s *survey) settle(c *candidate) {
	if !c.wanted {
		if dockerfileName.MatchString(c.source) {
			s.notef(c.source, "is left out: it runs no Go program of this repository, and no chart names its image")
		}
		return
	}
	if len(c.Repositories) == 0 {
		name := c.Name
		if name == s.draft.Project && registryName.MatchString(s.repositoryName) {
			name = strings.ToLower(s.repositoryName)
		} else if !strings.Contains(squash(name), squash(s.draft.Project)) {
			name = s.draft.Project + "-" + name
		}
		c.Repositories = []string{s.registry() + "/" + name}
	}
	// With several channels, only the whole tag keeps their images apart.
	if channels := s.loaded().Channels; c.bareTag && len(channels) == 1 && channels[0].Tag == "v{semver}" {
		c.Tag = versionTemplate
	}
	if slices.Equal(c.Platforms, []config.Platform{"linux/amd64", "linux/arm64"}) {
		c.Platforms = nil
	}
	if c.accept != nil {
		c.accept()
	}
	if s.addImage(c.source, c.Image, c.comment) {
		for _, p := range c.programs {
			p.contained = true
		}
	}
}

func (s *survey) registry() string { return "ghcr.io/" + strings.ToLower(s.owner) }

func (s *survey) fromProgram(source string, p *program) *candidate {
	return &candidate{source: source, programs: []*program{p}, comment: "The program alone, on Slipway's built-in base.",
		Image: config.Image{Name: label(p.binary.Name), Binaries: []config.ImageBinary{{Name: p.binary.Name}}}}
}

func (s *survey) fromDockerfile(d *dockerfile) *candidate {
	a := s.assemble(d)
	c := &candidate{source: d.file, programs: a.programs, wanted: len(a.programs) > 0 || path.Dir(d.file) == "." && d.variant() == ""}
	if len(c.programs) == 0 {
		for _, build := range d.builds {
			c.programs, c.wanted = append(c.programs, build.program), true
		}
	}
	if a.obstacle == "" && !s.KeepDockerfiles {
		c.Image, c.accept = a.image, a.adopt
		c.comment = "From the last stage of " + d.file + ", on Slipway's built-in base."
	} else {
		c.Image, c.accept = a.asItIs(), a.warnOfInputs
		if a.obstacle != "" {
			c.comment = "A container engine builds this, because " + a.obstacle + "."
		}
	}
	c.Name = s.imageName(d, c.programs)
	if i := slices.IndexFunc(s.released, func(r releasedImage) bool { return r.dockerfile == d.file }); i >= 0 {
		c.carryOn(s.released[i])
	}
	return c
}

func (s *survey) imageName(d *dockerfile, programs []*program) string {
	folder := path.Base(path.Dir(d.file))
	switch variant := label(d.variant()); {
	case variant != "" && !strings.Contains(variant, "release"):
		return variant
	case !genericFolder.MatchString(folder):
		return cmp.Or(label(folder), s.draft.Project)
	case folder != "." && len(programs) > 0:
		return label(programs[0].binary.Name)
	}
	return s.draft.Project
}

// adopt makes up for what the built-in base lacks where it can, and says so where it cannot.
func (a *assembly) adopt() {
	lacks := a.packages
	if !bareBase.MatchString(a.from.base) || strings.Contains(a.from.base, ":debug") {
		lacks = append([]string{"a shell"}, lacks...)
	}
	if a.timeZones {
		for _, p := range a.programs {
			p.addTag("timetzdata")
		}
	}
	if len(lacks) > 0 {
		a.notef(a.from.file, "is restated on the built-in base, which lacks %s; to have a container engine build it as it is, remove %s and run `slipway init --keep-dockerfiles`",
			strings.Join(lacks, ", "), a.ConfigFile)
	}
}

// asItIs returns the image that has an engine build the Dockerfile.
func (a *assembly) asItIs() config.Image {
	image := config.Image{Dockerfile: a.from.file, Binaries: a.inputs, BuildArgs: map[string]config.Template{}}
	if a.from.context != "." {
		image.Context = a.from.context
	} else if len(a.inputs) > 0 {
		image.Files = a.inputFiles
	}
	for _, name := range a.from.arguments {
		if value := a.meaning(name); value != "" {
			image.BuildArgs[name] = value
		}
	}
	return image
}

func (a *assembly) warnOfInputs() {
	if len(a.missing) > 0 {
		a.notef(a.from.file, "copies %s, which is not in git; have hooks.before write it, or change the Dockerfile", strings.Join(a.missing, ", "))
	}
	for _, input := range a.inputs {
		if strings.Contains(input.Path, unknown) {
			a.notef(a.from.file, "copies %s from a path that varies; make it `COPY $TARGETPLATFORM/%[1]s`, and remove the binary's path from the image", input.Name)
		}
	}
}

// matchSlots gives each of the charts' image settings to the candidate that it names, if any.
func (s *survey) matchSlots(all []*candidate, charts []*foundChart) {
	for _, chart := range charts {
		for _, slot := range chart.slots {
			var best *candidate
			least := 0
			for _, c := range all {
				if score := s.likeness(c, chart, slot); score > least {
					best, least = c, score
				}
			}
			if best == nil {
				continue
			}
			slot.image, best.wanted = best.Name, true
			best.bareTag = best.bareTag || isBare(cmp.Or(slot.tag, chart.appVersion))
			// Users pull from where the chart points today. A slot that cannot be pointed elsewhere has to be served there.
			if repository := slot.repository(); repository != "" && !slices.Contains(best.Repositories, repository) && (len(best.Repositories) == 0 || !slot.whole()) {
				best.Repositories = append(best.Repositories, repository)
			}
			if !slot.whole() && slot.repository() == "" {
				s.notef(chart.valuesFile(), "spells out no registry under %s; check that it names the repository of image %s", slot.path, best.Name)
			}
		}
	}
}

// likeness says how surely a slot names the candidate's image: 0 if it does not.
func (s *survey) likeness(c *candidate, chart *foundChart, slot *slot) int {
	named, project := squash(path.Base(slot.name)), squash(s.draft.Project)
	// A bare name such as "controller" is anybody's, unless the rest of the reference is the project's.
	ours := !strings.Contains(slot.name, "/") && slot.registry == "" || strings.Contains(squash(slot.name), project) || strings.Contains(squash(slot.registry+slot.name), squash(s.owner))
	principal := len(c.programs) > 0 && c.programs[0] == s.principal() || c.Name == s.draft.Project
	own := func(name string) bool { return named == project+squash(name) || named == squash(name) && ours }
	switch {
	case slices.Contains(c.Repositories, slot.repository()):
		return 5
	case own(c.Name):
		return 4
	case len(c.programs) > 0 && own(c.programs[0].binary.Name):
		return 3
	case named == project && (principal || serverName.MatchString(c.Name)):
		return 2
	case principal && slot.path == "image" && squash(chart.name) == project && ours:
		return 1
	}
	return 0
}

var serverName = regexp.MustCompile(`^(controller|manager|operator|server)$`)
