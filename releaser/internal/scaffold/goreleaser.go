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
	"github.com/slipway/slipway/releaser/internal/scaffold/pipeline"
)

// releaserFile is what is read of GoReleaser's configuration. Each Rest takes the keys that are not.
type releaserFile struct {
	Version     string `yaml:"version"`
	ProjectName string `yaml:"project_name"`
	Env         texts  `yaml:"env"`
	Before      struct {
		Hooks []yaml.Node `yaml:"hooks"`
	} `yaml:"before"`
	Builds      []releaserBuild   `yaml:"builds"`
	Archives    []releaserArchive `yaml:"archives"`
	Dockers     []releaserDocker  `yaml:"dockers"`
	DockersV2   []releaserDocker  `yaml:"dockers_v2"`
	Kos         []releaserKo      `yaml:"kos"`
	Signs       []releaserSign    `yaml:"signs"`
	DockerSigns []releaserSign    `yaml:"docker_signs"`
	Brews       []releaserPackage `yaml:"brews"`
	Krews       []releaserPackage `yaml:"krews"`
	Checksum    struct {
		Name           string `yaml:"name_template"`
		Algorithm      string
		Disable, Split bool
	} `yaml:"checksum"`
	Changelog struct {
		Use, Disable string
		Filters      config.NotesFilters
	} `yaml:"changelog"`
	Release struct {
		Header, Footer yaml.Node
		ExtraFiles     []struct{ Glob string } `yaml:"extra_files"`
		Rest           rest                    `yaml:",inline"`
	} `yaml:"release"`
	Rest rest `yaml:",inline"`
}

type releaserSign struct {
	Cmd, Artifacts, Signature, Certificate string
	Args                                   []string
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

var moduleChore = regexp.MustCompile(`^go mod (tidy|download|verify)\b`)

// readReleaser takes the programs, hooks and images from GoReleaser's file. It
// returns nil if there is none that can be read.
func (s *survey) readReleaser() *releaser {
	files := s.tree.named(pipeline.ReleaserFile)
	if len(files) == 0 {
		return nil
	}
	r := &releaser{survey: s, file: files[0]}
	if !s.readYAML(r.file, &r.releaserFile) {
		return nil
	}
	r.ProjectName = cmp.Or(r.ProjectName, s.repositoryName)
	if text, err := s.tree.text("go.mod", maxFileSize); err == nil {
		r.modulePath = modfile.ModulePath([]byte(text))
	}
	r.skipRest("", r.Rest)
	r.convertChecksum()
	r.convertHooks()
	if len(r.Builds) == 0 {
		r.Builds = []releaserBuild{{}}
	}
	for i, build := range r.Builds {
		r.convertBuild(fmt.Sprintf("builds[%d]", i), build)
	}
	r.convertImages()
	r.convertRelease()
	r.convertSigns()
	return r
}

func (r *releaser) skipf(key, format string, args ...any) {
	r.skip(r.file, key, fmt.Sprintf(format, args...))
}

// skipRest lists the keys that were not read, with what takes their place.
func (r *releaser) skipRest(at string, keys rest) {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		reason := "Slipway has no such setting"
		switch key {
		case "id", "mod_timestamp", "no_unique_dist_dir", "builds_info", "allow_different_binary_count", "use", "dist", "prerelease", "draft", "snapshot", "docker_manifests":
			continue // Slipway reaches the same end unasked
		case "sboms", "sbom":
			reason = "Slipway writes SPDX SBOMs itself"
		case "announce":
			reason = "see announce, for email and Slack-compatible webhooks"
		case "hooks", "after":
			reason = "hooks.before and hooks.after run once for the whole build"
		case "nfpms", "homebrew_casks", "scoops", "scoop", "snapcrafts", "aurs", "nix", "winget", "chocolateys":
			reason = "of package managers, Slipway serves Homebrew formulae and krew"
		case "publishers", "uploads", "artifactories", "cloudsmiths", "furies", "gemfury", "blobs", "npms":
			reason = "give its command to an entry under publishers"
		case "build_flag_templates", "labels", "annotations", "build_args":
			reason = "Slipway sets the standard OCI labels; see the image's annotations and buildArgs"
		}
		r.skipf(strings.TrimPrefix(at+"."+key, "."), "%s", reason)
	}
}

func (r *releaser) convertRelease() {
	r.skipRest("release", r.Release.Rest)
	for _, extra := range r.Release.ExtraFiles {
		r.pipeline.Assets = append(r.pipeline.Assets, pipeline.Asset{Origin: r.origin(), Path: path.Clean(extra.Glob)})
	}
	notes := r.draft.Notes
	if r.Changelog.Use == "github-native" {
		notes.From = config.NotesFromGitHub
	} else {
		notes.From, notes.Filters = "", r.Changelog.Filters
	}
	frame := func(key string, node yaml.Node) config.Template {
		text, err := r.translate(node.Value, target{})
		if err != nil {
			r.skipf("release."+key, "%v", err)
		}
		return restore(text)
	}
	notes.Header, notes.Footer = frame("header", r.Release.Header), frame("footer", r.Release.Footer)
	r.admit(r.file, func(c *config.Config) { c.Notes = notes })
}

// writesNotes reports whether today's release notes are GoReleaser's own.
func (r *releaser) writesNotes() bool {
	return r.Changelog.Disable != "true" && !slices.ContainsFunc(r.pipeline.Others, func(o pipeline.Other) bool { return o.Step == pipeline.NotesFile })
}

func (r *releaser) convertChecksum() {
	sums := r.Checksum
	name, err := r.translate(cmp.Or(sums.Name, "{{ .ProjectName }}_{{ .Version }}_checksums.txt"), target{})
	switch {
	case sums.Disable:
	case sums.Split || cmp.Or(sums.Algorithm, "sha256") != "sha256":
		r.skipf("checksum", "Slipway writes one file of SHA-256 checksums, checksums.txt")
	case err != nil:
		r.skipf("checksum", "%v", err)
	case !strings.EqualFold(name, "checksums.txt"):
		r.admit(r.file, func(c *config.Config) { c.Assets.ChecksumsCopy = restore(name) })
	}
}

func (r *releaser) convertSigns() {
	for i, sign := range slices.Concat(r.Signs, r.DockerSigns) {
		ofFiles, line := i < len(r.Signs), strings.Join(sign.Args, " ")
		if ofFiles && sign.Cmd != "cosign" {
			r.skipf("signs", "Slipway signs files with cosign alone")
		} else if ofFiles {
			switch {
			case strings.Contains(line, "-key") || sign.Signature == "${artifact}.sigstore.json":
			case cmp.Or(sign.Signature, "${artifact}.sig") == "${artifact}.sig" && sign.Certificate == "${artifact}.pem":
				r.signatureSettings = append(r.signatureSettings, pipeline.Other{Origin: r.origin(), Step: pipeline.Certificates})
			default:
				r.skipf("signs", "a keyless signature of a file is its .sigstore.json, and with assets.certificates its .sig and .pem")
			}
			kind := map[string]string{"all": config.SignAll, "archive": config.SignDownloads, "binary": config.SignDownloads, "sbom": config.SignSBOMs}[sign.Artifacts]
			if kind != "" && !r.draft.Assets.Signs(kind) {
				r.admit(r.file, func(c *config.Config) { c.Assets.Sign = append(c.Assets.Sign, kind) })
			}
		}
		if sign.Cmd == "cosign" || sign.Cmd == "" && !ofFiles {
			r.pipeline.Signatures = append(r.pipeline.Signatures, pipeline.Signature{Origin: r.origin(),
				Keyless: line != "" && !strings.Contains(line, "-key"), Logged: !strings.Contains(line, "tlog-upload=false")})
		}
	}
}

func (r *releaser) origin() pipeline.Origin {
	return pipeline.Origin{File: r.file, Trigger: pipeline.OnRelease}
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
			r.addHook(r.file, argv)
		}
	}
}

type releaserDocker struct {
	Dockerfile     string `yaml:"dockerfile"`
	ImageTemplates texts  `yaml:"image_templates"`
	Images         texts  `yaml:"images"`
	Tags           texts  `yaml:"tags"`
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
	Tags         texts  `yaml:"tags"`
	Base         string `yaml:"base_image"`
	Bare         bool   `yaml:"bare"`
	Rest         rest   `yaml:",inline"`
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
		docker.Platforms, docker.Tags = orDefault(docker.Platforms, "linux/amd64", "linux/arm64"), orDefault(docker.Tags, "{{ .Tag }}")
		r.convertDocker(fmt.Sprintf("dockers_v2[%d]", i), docker)
	}
	for i, ko := range r.Kos {
		at := fmt.Sprintf("kos[%d]", i)
		r.skipRest(at, ko.Rest)
		main := ko.Main
		if j := slices.IndexFunc(r.builds, func(b convertedBuild) bool { return b.id == ko.Build || ko.Build == "" }); j >= 0 {
			main = cmp.Or(main, r.builds[j].program.dir)
		}
		references := slices.Concat(ko.Repository, ko.Repositories)
		if !ko.Bare || len(references) == 0 { // ko adds to the name
			references = []string{unknown}
		}
		build := &pipeline.ImageBuild{Ko: &pipeline.GoBuild{Dir: ".", Package: main}, Base: ko.Base}
		r.push(at, build, references, orDefault(ko.Tags, "latest"), orDefault(ko.Platforms, "linux/amd64"))
	}
}

func (r *releaser) convertDocker(at string, docker releaserDocker) {
	// The Dockerfile itself tells which binaries and files it needs.
	maps.DeleteFunc(docker.Rest, func(key string, _ yaml.Node) bool {
		return slices.Contains([]string{"goos", "ids", "binaries", "extra_files"}, key)
	})
	list, _, _ := strings.Cut(at, "[")
	r.skipRest(list+"[]", docker.Rest)
	build := &pipeline.ImageBuild{Dockerfile: path.Clean(cmp.Or(docker.Dockerfile, "Dockerfile"))}
	r.push(at, build, docker.ImageTemplates, []string{""}, docker.Platforms)
	r.push(at, build, docker.Images, docker.Tags, docker.Platforms)
}

// platformSuffix ends the tag of one platform's image, which a manifest list joins under the rest of that tag.
var platformSuffix = regexp.MustCompile(`[-_](linux[-_])?(amd64|x86_64|arm64(v8)?|arm(32)?(v?\d)?|i?386|ppc64le|s390x|riscv64)$`)

// push adds an entry's images to those that the workflows push.
func (r *releaser) push(at string, build *pipeline.ImageBuild, images, tags, platforms []string) {
	for _, image := range images {
		for _, tag := range tags {
			reference := strings.TrimSuffix(image+":"+tag, ":")
			text, err := r.translate(reference, target{})
			if err != nil {
				r.skipf(at, "the image %s: %v", reference, err)
				text, _ = r.translate(tagPart.ReplaceAllString(reference, ":"+unknown), target{}) // the tag may be all that is at fault
			}
			if (text != "" || err != nil) && !strings.HasSuffix(text, ":") {
				text = platformSuffix.ReplaceAllString(cmp.Or(text, unknown+":"+unknown), "")
				r.pipeline.Pushes = append(r.pipeline.Pushes, pipeline.Push{Origin: r.origin(), Reference: text, Build: build, Platforms: platforms})
			}
		}
	}
}
