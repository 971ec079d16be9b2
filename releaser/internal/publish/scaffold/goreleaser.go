package scaffold

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/mod/modfile"

	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// releaserFile is what is read of GoReleaser's configuration. Each Rest takes the keys that are not.
type releaserFile struct {
	Version     string `yaml:"version"`
	ProjectName string `yaml:"project_name"`
	Env         texts  `yaml:"env"`
	Before      struct {
		Hooks []yaml.Node `yaml:"hooks"`
	} `yaml:"before"`
	Builds    []releaserBuild   `yaml:"builds"`
	Archives  []releaserArchive `yaml:"archives"`
	Dockers   []releaserDocker  `yaml:"dockers"`
	DockersV2 []releaserDocker  `yaml:"dockers_v2"`
	Kos       []releaserKo      `yaml:"kos"`
	Rest      rest              `yaml:",inline"`
}

type rest = map[string]yaml.Node

// texts is a list that may be written as its one item.
type texts []string

func (t *texts) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*t = texts{node.Value}
		return nil
	}
	return node.Decode((*[]string)(t))
}

// A releaser is the conversion of one GoReleaser file.
type releaser struct {
	*survey
	releaserFile
	file, modulePath string
	builds           []convertedBuild
}

var (
	releaserName = regexp.MustCompile(`^(\.config/|\.)?goreleaser\.ya?ml$`)
	moduleChore  = regexp.MustCompile(`^go mod (tidy|download|verify)\b`)
)

// readReleaser takes the programs, hooks and images from GoReleaser's file. It
// returns nil if there is none that can be read.
func (s *survey) readReleaser() *releaser {
	files := s.tree.named(releaserName)
	if len(files) == 0 {
		return nil
	}
	r := &releaser{survey: s, file: files[0]}
	if !s.readYAML(r.file, &r.releaserFile) {
		return nil
	}
	r.ProjectName = cmp.Or(r.ProjectName, s.repositoryName)
	if text, err := s.tree.text("go.mod", MaxFileSize); err == nil {
		r.modulePath = modfile.ModulePath([]byte(text))
	}
	r.skipRest("", r.Rest)
	r.convertHooks()
	if len(r.Builds) == 0 {
		r.Builds = []releaserBuild{{}}
	}
	for i, build := range r.Builds {
		r.convertBuild(fmt.Sprintf("builds[%d]", i), build)
	}
	r.convertImages()
	return r
}

func (r *releaser) skipf(key, format string, args ...any) {
	if entry := (Skipped{r.file, key, fmt.Sprintf(format, args...)}); !slices.Contains(r.skipped, entry) {
		r.skipped = append(r.skipped, entry)
	}
}

// skipRest lists the keys that were not read, with what takes their place.
func (r *releaser) skipRest(at string, keys rest) {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		reason := "Slipway has no such setting"
		switch key {
		case "id", "mod_timestamp", "no_unique_dist_dir", "builds_info", "allow_different_binary_count", "use", "dist", "snapshot", "docker_manifests":
			continue // Slipway reaches the same end unasked
		case "checksum":
			reason = "every release has a signed checksums.txt, with SHA-256"
		case "signs", "docker_signs", "binary_signs":
			reason = "Slipway signs checksums.txt, images and charts with cosign; see sign"
		case "sboms", "sbom":
			reason = "Slipway writes SPDX SBOMs itself"
		case "changelog":
			reason = "notes come from a changelog file or from the commits, with no filters; see notes"
		case "release":
			reason = "Slipway writes the GitHub release itself; list extra files under downloads"
		case "announce":
			reason = "see announce, for email and Slack-compatible webhooks"
		case "hooks", "after":
			reason = "hooks.before and hooks.after run once for the whole build"
		case "nfpms", "brews", "homebrew_casks", "scoops", "scoop", "snapcrafts", "krews", "aurs", "nix", "winget", "chocolateys":
			reason = "Slipway does not publish to package managers"
		case "build_flag_templates", "labels", "annotations", "build_args":
			reason = "Slipway sets the standard OCI labels; see the image's annotations and buildArgs"
		}
		r.skipf(strings.TrimPrefix(at+"."+key, "."), "%s", reason)
	}
}

func (r *releaser) convertHooks() {
	for i, hook := range r.Before.Hooks {
		at := fmt.Sprintf("before.hooks[%d]", i)
		line, err := r.translate(hook.Value, target{})
		switch argv := words(line); {
		case moduleChore.MatchString(line): // the build downloads what it needs
		case err != nil:
			r.skipf(at, "%v", err)
		case len(argv) == 0:
			r.skipf(at, "only a hook that is one line of text is read")
		default:
			var command config.Command
			for _, word := range argv {
				command.Run = append(command.Run, restore(word))
			}
			r.admit(r.file, func(c *config.Config) { c.Hooks.Before = append(c.Hooks.Before, command) })
		}
	}
}

type releaserDocker struct {
	Dockerfile     string `yaml:"dockerfile"`
	ImageTemplates texts  `yaml:"image_templates"`
	Images         texts  `yaml:"images"`
	Platforms      texts  `yaml:"platforms"`
	Goarch         string `yaml:"goarch"`
	Goarm          string `yaml:"goarm"`
	Rest           rest   `yaml:",inline"`
}

type releaserKo struct {
	Build        string `yaml:"build"`
	Main         string `yaml:"main"`
	Repository   texts  `yaml:"repository"`
	Repositories texts  `yaml:"repositories"`
	Platforms    texts  `yaml:"platforms"`
	Bare         bool   `yaml:"bare"`
	Rest         rest   `yaml:",inline"`
}

// A releasedImage is an image of GoReleaser's, from a Dockerfile or else of one program.
type releasedImage struct {
	file, dockerfile string
	program          *program
	repositories     []string
	platforms        []config.Platform
	bareTag          bool // it is tagged 1.2.3 for v1.2.3
}

func (r *releaser) convertImages() {
	for i, docker := range r.Dockers {
		platform := target{"linux", cmp.Or(docker.Goarch, "amd64"), ""}
		if platform.arch == "arm" {
			platform.arm = cmp.Or(docker.Goarm, "6")
		}
		docker.Platforms = texts{string(platform.platform())}
		r.convertDocker(fmt.Sprintf("dockers[%d]", i), docker)
	}
	for i, docker := range r.DockersV2 {
		r.convertDocker(fmt.Sprintf("dockers_v2[%d]", i), docker)
	}
	for i, ko := range r.Kos {
		at := fmt.Sprintf("kos[%d]", i)
		r.skipRest(at, ko.Rest)
		image := releasedImage{file: r.file}
		if j := slices.IndexFunc(r.builds, func(b convertedBuild) bool { return b.id == ko.Build || ko.Build == "" }); j >= 0 {
			image.program = r.builds[j].program
		}
		if ko.Main != "" {
			image.program = r.programAt(".", ko.Main)
		}
		if image.program == nil {
			r.skipf(at, "its main package was not found")
			continue
		}
		if !ko.Bare {
			r.skipf(at+".bare", "ko adds to the repository's name, and Slipway does not; check the image's repositories")
		}
		r.extend(at, &image, slices.Concat(ko.Repository, ko.Repositories), ko.Platforms)
		r.released = append(r.released, image)
	}
}

// convertDocker makes one image of the entries that share a Dockerfile, which are usually its platforms.
func (r *releaser) convertDocker(at string, docker releaserDocker) {
	// The Dockerfile itself tells which binaries and files it needs.
	maps.DeleteFunc(docker.Rest, func(key string, _ yaml.Node) bool {
		return slices.Contains([]string{"goos", "ids", "binaries", "extra_files", "tags"}, key)
	})
	list, _, _ := strings.Cut(at, "[")
	r.skipRest(list+"[]", docker.Rest)
	file := path.Clean(cmp.Or(docker.Dockerfile, "Dockerfile"))
	if !r.tree.has(file) || !dockerfileName.MatchString(file) {
		r.skipf(at, "there is no Dockerfile at %s", file)
		return
	}
	r.skipf(list+"[] (tags)", "besides its version an image gets latest, the channel, X and X.Y, and no tag for each platform; see floating")
	i := slices.IndexFunc(r.released, func(image releasedImage) bool { return image.dockerfile == file })
	if i < 0 {
		i, r.released = len(r.released), append(r.released, releasedImage{file: r.file, dockerfile: file})
	}
	r.extend(at, &r.released[i], slices.Concat(docker.ImageTemplates, docker.Images), docker.Platforms)
}

var (
	tagPart     = regexp.MustCompile(`:[^/]*$`)
	versionPart = regexp.MustCompile(`\.(Major|Minor|Patch)\b`)
)

func (r *releaser) extend(at string, image *releasedImage, references, platforms []string) {
	for _, reference := range references {
		text, err := r.translate(versionPart.ReplaceAllString(reference, ".Commit"), target{}) // any text will do in a floating tag
		if err != nil {
			text, _ = r.translate(tagPart.ReplaceAllString(reference, ""), target{}) // the tag may be all that is at fault
		}
		image.bareTag = image.bareTag || strings.Contains(text, ":"+versionMark)
		if repository := qualify(tagPart.ReplaceAllString(text, "")); err != nil && text == "" {
			r.skipf(at, "the image %s: %v", reference, err)
		} else if repository != "" && !slices.Contains(image.repositories, repository) {
			image.repositories = append(image.repositories, repository)
		}
	}
	for _, platform := range platforms {
		if strings.HasPrefix(platform, "linux/") && !slices.Contains(image.platforms, config.Platform(platform)) {
			image.platforms = append(image.platforms, config.Platform(platform))
		}
	}
}
