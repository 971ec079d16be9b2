package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/version"
)

// SnapshotChannel is what the templates of a snapshot see as .Channel.
const SnapshotChannel = "snapshot"

// SnapshotWorkflow is the workflow whose identity signs snapshots, unless another is named.
const SnapshotWorkflow = ".github/workflows/slipway-snapshot.yml"

// Snapshot says which branches `slipway snapshot` pushes images from, and under which names.
type Snapshot struct {
	Branches []string `yaml:"branches"` // names, with * for a run of characters without a slash; default: the default branch
	// Version is what stamps see as .Version: a pre-release that holds the commit. The default is 0.0.0-snapshot.g<commit>.
	Version  Template   `yaml:"version"`
	Tag      Template   `yaml:"tag"`      // the commit's tag, which never moves; default: sha-<commit>
	Floating []Template `yaml:"floating"` // the tags that follow the branch; default: its name
	// Images lists those that are pushed. The default is all that are not prebuilt.
	Images []SnapshotImage `yaml:"images"`
	// Key is env://NAME, a file or a key in a service, and is not the key of releases. The default is
	// env://SLIPWAY_SNAPSHOT_KEY, unless there is an identity or releases are signed keyless.
	Key string `yaml:"key"`
	// Identity is the workflow that signs keyless, as in sign.trusted. The default is slipway-snapshot.yml on any branch.
	Identity string `yaml:"identity"`
}

// A SnapshotImage is one of the images, with the names that its snapshots get.
type SnapshotImage struct {
	Name         string     `yaml:"name"`
	Repositories []string   `yaml:"repositories"` // default: those of its releases
	Tag          Template   `yaml:"tag"`          // default: snapshot.tag
	Floating     []Template `yaml:"floating"`     // default: snapshot.floating
}

func (s *Snapshot) fillDefaults(releasesAreKeyless bool) {
	s.Version = cmp.Or(s.Version, "0.0.0-snapshot.g{{ .ShortCommit }}")
	s.Tag = cmp.Or(s.Tag, "sha-{{ .ShortCommit }}")
	if s.Floating == nil {
		s.Floating = []Template{"{{ .Branch }}"}
	}
	if s.Identity == "" && !releasesAreKeyless {
		s.Key = cmp.Or(s.Key, "env://SLIPWAY_SNAPSHOT_KEY")
	}
}

// BranchPatterns returns Branches, or else the default branch.
func (s *Snapshot) BranchPatterns(defaultBranch string) []string {
	if len(s.Branches) == 0 {
		return []string{defaultBranch}
	}
	return s.Branches
}

// Allows reports whether snapshots are made of a branch.
func (s *Snapshot) Allows(branch, defaultBranch string) bool {
	return slices.ContainsFunc(s.BranchPatterns(defaultBranch), func(pattern string) bool {
		matched, _ := path.Match(pattern, branch) // the patterns were checked
		return matched
	})
}

func (s *Snapshot) image(name string) (entry SnapshotImage, listed bool) {
	i := slices.IndexFunc(s.Images, func(m SnapshotImage) bool { return m.Name == name })
	if i >= 0 {
		entry = s.Images[i]
	}
	entry.Tag = cmp.Or(entry.Tag, s.Tag)
	if entry.Floating == nil {
		entry.Floating = s.Floating
	}
	return entry, i >= 0 || len(s.Images) == 0
}

// ForSnapshots returns the configuration that snapshots are built and signed with. It has the
// listed images in their snapshot repositories, what builds them, and no key or identity of
// a release. C must have a Snapshot. ServerURL is GitHub's address.
func (c *Config) ForSnapshots(serverURL string) *Config {
	narrowed := &Config{
		Version: c.Version, Project: c.Project, GitHub: c.GitHub, Formerly: c.Formerly, Dist: c.Dist, Channels: c.Channels,
		Hooks: Hooks{Before: c.Hooks.Before}, Binaries: c.Binaries, Snapshot: c.Snapshot,
		Sign: c.snapshotSigning(serverURL), Pages: Pages{None: true}, PlainHTTP: c.PlainHTTP, PrivateRegistries: c.PrivateRegistries,
		source: source{file: c.source.file, lines: maps.Clone(c.source.lines)},
	}
	moved := map[string]string{}
	for i, image := range c.Images {
		entry, listed := c.Snapshot.image(image.Name)
		if !listed || image.Prebuilt != nil {
			moved[item("images", i)] = item("images", len(c.Images)+i)
			continue
		}
		if len(entry.Repositories) > 0 {
			image.Repositories, image.PullAs = entry.Repositories, entry.Repositories[0]
		}
		image.Floating = nil
		moved[item("images", i)] = item("images", len(narrowed.Images))
		image.Version = "" // that is a release's
		narrowed.Images = append(narrowed.Images, image)
	}
	narrowed.source.move(moved)
	return narrowed
}

func (c *Config) snapshotSigning(serverURL string) Sign {
	sign := Sign{Key: c.Snapshot.Key, TransparencyLog: c.Sign.TransparencyLog, TrustedRoot: c.Sign.TrustedRoot, SigningConfig: c.Sign.SigningConfig}
	sign.Repository = c.Sign.Repository
	if sign.Key != "" {
		return sign
	}
	signer := Trusted{Identity: cmp.Or(c.Snapshot.Identity, serverURL+"/"+c.GitHub+"/"+SnapshotWorkflow+"@refs/heads/*"), Issuer: DefaultIssuer}
	if ofReleases := c.Sign.Identities(); len(ofReleases) > 0 {
		signer.Issuer = ofReleases[0].Issuer
	}
	sign.Keyless, sign.Trusted, sign.TransparencyLog = cmp.Or(c.Sign.Keyless, &Keyless{}), []Trusted{signer}, nil
	return sign
}

// SnapshotVars returns what the templates of a snapshot see, but for the commit's time.
func (c *Config) SnapshotVars(branch, commit string) (Vars, error) {
	vars := Vars{Project: c.Project, Channel: SnapshotChannel, Branch: branch, Commit: commit}
	text, err := vars.Expand(c.Snapshot.Version)
	if err != nil {
		return vars, err
	}
	if v, err := version.Parse(text); err != nil || !strings.Contains(v.Prerelease(), vars.ShortCommit()) {
		return vars, fault.Invalid("%q is not a pre-release that names the commit, so it could be taken for a release\n"+
			"Write one such as \"0.0.0-dev.g{{ .ShortCommit }}\". The letter keeps a commit of digits alone valid.", text)
	}
	vars.Version, vars.ChartVersion, vars.Tag = text, text, text
	if strings.HasPrefix(c.Channels[0].Tag, "v{") {
		vars.Tag = "v" + text
	}
	return vars, nil
}

// SnapshotTags are the tags of one image's snapshot.
type SnapshotTags struct {
	Commit   string
	Floating []string
}

// Tags returns the tags of an image. A floating template that gives no text gives no tag.
func (s *Snapshot) Tags(image string, vars Vars) (SnapshotTags, error) {
	entry, _ := s.image(image)
	texts, err := vars.ExpandAll(append([]Template{entry.Tag}, entry.Floating...))
	if err != nil {
		return SnapshotTags{}, err
	}
	if !strings.Contains(texts[0], vars.ShortCommit()) {
		return SnapshotTags{}, fault.Invalid("the tag %q of image %s does not name the commit\nWrite one such as \"sha-{{ .ShortCommit }}\", and list tags that move under floating.", texts[0], image)
	}
	tags := SnapshotTags{Commit: AsImageTag(texts[0])}
	for _, text := range texts[1:] {
		if tag := AsImageTag(text); tag != "" && tag != tags.Commit && !slices.Contains(tags.Floating, tag) {
			tags.Floating = append(tags.Floating, tag)
		}
	}
	return tags, nil
}

var notInImageTags = regexp.MustCompile(`[^\w.-]+`)

// AsImageTag makes text a valid tag. Each run of other characters becomes a dash, as in
// docker/metadata-action, and a text that is too long ends in a hash of the whole.
func AsImageTag(text string) string {
	const maxLength = 128
	tag := notInImageTags.ReplaceAllString(text, "-")
	if strings.HasPrefix(tag, "-") || strings.HasPrefix(tag, ".") {
		tag = "_" + tag[1:]
	}
	if len(tag) > maxLength {
		suffix := fmt.Sprintf("-%.6x", sha256.Sum256([]byte(text)))
		tag = tag[:maxLength-len(suffix)] + suffix
	}
	return tag
}

// SnapshotTags returns the tags of each image by its name, and refuses a name that two images would get.
// C is a result of [Config.ForSnapshots].
func (c *Config) SnapshotTags(vars Vars) (map[string]SnapshotTags, error) {
	all, owners := map[string]SnapshotTags{}, map[string]string{}
	for _, image := range c.Images {
		tags, err := c.Snapshot.Tags(image.Name, vars)
		if err != nil {
			return nil, err
		}
		all[image.Name] = tags
		for _, repository := range image.Repositories {
			for _, tag := range append([]string{tags.Commit}, tags.Floating...) {
				name := repository + ":" + tag
				if other := owners[name]; other != "" {
					return nil, fault.Invalid("%s would be both image %s and image %s\nUnder snapshot.images, give one of them its own tag and floating, or another repository.", name, other, image.Name)
				}
				owners[name] = image.Name
			}
		}
	}
	return all, nil
}

func (c *checker) snapshot() {
	s := c.Snapshot
	if s == nil {
		return
	}
	for i, pattern := range s.Branches {
		if pattern == "" || strings.Contains(pattern, "**") || badBranch.MatchString(strings.ReplaceAll(pattern, "*", "x")) {
			c.reject(item("snapshot.branches", i), "%q is not a branch pattern\nWrite a name, or a pattern with single stars such as \"release/*\".", pattern)
		}
	}
	c.snapshotImages()
	c.snapshotSigner()
	if len(c.problems) > 0 {
		return
	}
	narrowed := c.ForSnapshots("")
	if len(narrowed.Images) == 0 {
		c.reject("snapshot", "there is no image to push\nAdd one that is not prebuilt under images, or remove this.")
	}
	// A commit of digits that starts with 0 is the hardest to put in a version.
	vars, err := c.SnapshotVars("main", strings.Repeat("0123456789", 4))
	if err != nil {
		c.reject("snapshot.version", "%w", err)
	} else if _, err := narrowed.SnapshotTags(vars); err != nil {
		c.reject("snapshot", "%w", err)
	}
}

func (c *checker) snapshotImages() {
	var known []string
	for _, image := range c.Images {
		known = append(known, image.Name)
	}
	names(c, "snapshot.images", c.Snapshot.Images, func(m SnapshotImage) string { return m.Name })
	for i, entry := range c.Snapshot.Images {
		at := item("snapshot.images", i)
		c.oneOf(at+".name", "image", entry.Name, known)
		if j := slices.Index(known, entry.Name); j >= 0 && c.Images[j].Prebuilt != nil {
			c.reject(at+".name", "a prebuilt image ships as it is, so it cannot be marked as a snapshot\nRemove it here.")
		}
		distinct(c, at+".repositories", entry.Repositories)
		for j, repository := range entry.Repositories {
			c.registryPath(item(at+".repositories", j), repository)
		}
	}
}

func (c *checker) snapshotSigner() {
	switch s := c.Snapshot; {
	case s.Key != "" && s.Identity != "":
		c.reject("snapshot.identity", "both a key and an identity would sign\nRemove one.")
	case s.Identity != "":
		c.trusted("snapshot", Trusted{Identity: s.Identity})
	case slices.Contains(c.KeyReferences(), s.Key):
		c.reject("snapshot.key", "this key signs releases or the feed, so a snapshot would pass for a release\nMake another with `slipway keygen`.")
	case s.Key != "":
		c.keyReference("snapshot.key", s.Key)
	}
}
