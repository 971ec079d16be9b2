// Package workflow renders the GitHub Actions workflows of a project, and lists
// what they need from its repository.
//
// The workflows keep two kinds of job apart. One kind runs the project's code:
// it may read, and use caches. The other holds secrets: it runs only Slipway,
// restores no cache, and is handed the program with a checksum by a job that ran
// none of the project's code. A publisher's job is a third kind: it runs the default
// branch's commands with their own secrets. No script contains an expression; values
// reach scripts as variables.
package workflow

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"time"
	"unicode"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/gobuild"
)

// The files that [Files] renders.
const (
	ReleaseFile = ".github/workflows/slipway-release.yml"
	DryRunFile  = ".github/workflows/slipway-dry-run.yml"
	FeedFile    = ".github/workflows/slipway-feed.yml"
	// PrepareFile is for a project that sets bump.
	PrepareFile = ".github/workflows/slipway-prepare.yml"
	// LintFile tells actionlint of a key that is newer than it. GitHub does not read it.
	LintFile = ".github/actionlint.yaml"
)

// Environment is the GitHub environment that holds the secrets.
const Environment = "release"

// submodulesToken is the one secret outside the environment. It only reads, and the jobs that run the project's code check out with it.
const submodulesToken = "SLIPWAY_SUBMODULES_TOKEN"

// Options holds what the workflows depend on besides the configuration.
type Options struct {
	// Action is the `uses:` of Slipway's action, as [Action] gives it.
	Action string
	// GoVersionFile is the project's go.mod. With none, no job sets Go up.
	GoVersionFile string
	DefaultBranch string // default: main
	ConfigFile    string // default: slipway.yaml
	// Sharded gives each platform a job, as a project that is large enough gets anyway.
	Sharded bool
	// LFS says that the project keeps files in Git LFS.
	LFS bool
	// Submodules says that it has submodules.
	Submodules bool
	// Enterprise says that the repository is on GitHub Enterprise Server.
	Enterprise bool
}

func (o Options) withDefaults() Options {
	o.DefaultBranch, o.ConfigFile = cmp.Or(o.DefaultBranch, "main"), cmp.Or(o.ConfigFile, config.FileName)
	o.Action = cmp.Or(o.Action, Action(""))
	return o
}

//go:embed templates
var templates embed.FS

// A view is what the templates see.
type view struct {
	Options
	Config *config.Config
	// Real is false in the workflow that makes only dry runs.
	Real bool
	// Snapshot is true in the workflow that pushes snapshots.
	Snapshot bool
	// Withdrawal is true in the workflow that withdraws a release.
	Withdrawal bool
	// Cache names the Go caches of the job that is being written.
	Cache string
	// Artifact is the name or the pattern in the step that is being written.
	Artifact string

	noRegistries bool
}

// Caching returns the view for a job that uses the named caches.
func (v view) Caching(name string) view {
	v.Cache = name
	return v
}

// Of returns the view for a step that uploads or downloads the artifact.
func (v view) Of(artifact string) view {
	v.Artifact = artifact
	return v
}

// Files renders the workflows, by their slash-separated paths from the repository's root.
func Files(cfg *config.Config, o Options) (map[string][]byte, error) {
	o = o.withDefaults()
	o.Sharded = o.Sharded || worthSharding(cfg)
	if err := checkNames(cfg, o); err != nil {
		return nil, err
	}
	parsed, err := template.New("").Delims("<%", "%>").Funcs(template.FuncMap{
		"quote": quote, "literal": literal,
		"environment": func() string { return Environment }, "qemuPackage": func() string { return qemuPackage },
		"submodulesToken": func() string { return submodulesToken }, "snapshotEnvironment": func() string { return SnapshotEnvironment },
		"publishersEnvironment": func() string { return PublishersEnvironment }, "goFlavor": func() string { return gobuild.Flavor },
	}).ParseFS(templates, "templates/*")
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, name := range []string{ReleaseFile, DryRunFile, FeedFile, WithdrawFile, SnapshotFile, PrepareFile, LintFile} {
		if name == FeedFile && cfg.Pages.None || name == SnapshotFile && cfg.Snapshot == nil || name == PrepareFile && !cfg.WantsReleasePullRequest() {
			continue
		}
		if name == WithdrawFile && !wantsWithdrawal(cfg) {
			continue
		}
		v := view{Options: o, Config: cfg, Real: name != DryRunFile, Withdrawal: name == WithdrawFile}
		if name == SnapshotFile {
			v = snapshotView(cfg, o)
		}
		var out bytes.Buffer
		if err := parsed.ExecuteTemplate(&out, path.Base(name)+".tmpl", v); err != nil {
			return nil, err
		}
		files[name] = out.Bytes()
	}
	return files, nil
}

var secretName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// checkNames refuses what no quoting would keep GitHub from misreading.
func checkNames(cfg *config.Config, o Options) error {
	for _, name := range []string{o.Action, o.GoVersionFile, o.DefaultBranch, o.ConfigFile, cfg.Dist} {
		if strings.Contains(name, "${{") || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
			return fault.Invalid("%q cannot be written into a workflow\nGive it a name with no \"${{\" and no control character.", name)
		}
	}
	return errors.Join(checkSecretNames(cfg, "sign.key", view{Config: cfg}.KeySecrets()), checkSecretNames(cfg, "snapshot.key", SnapshotSecrets(cfg, o)))
}

func checkSecretNames(cfg *config.Config, at string, secrets []Secret) error {
	for _, secret := range secrets {
		if !secretName.MatchString(secret.Name) || strings.HasPrefix(strings.ToUpper(secret.Name), "GITHUB_") {
			return cfg.Errorf(at, "GitHub allows no secret named %q\nUse letters, digits and underscores, and do not start with GITHUB_.", secret.Name)
		}
	}
	return nil
}

// worthSharding weighs a job's start and its artifacts against the programs that one job would link.
func worthSharding(cfg *config.Config) bool {
	const oneJob = 12
	links := map[string]bool{}
	for _, download := range cfg.Downloads {
		for _, platform := range download.Platforms {
			for _, binary := range download.Binaries {
				links[binary+" "+string(platform)] = true
			}
		}
	}
	for _, image := range cfg.Images {
		for _, platform := range image.Platforms {
			for _, binary := range image.Binaries {
				links[binary.Name+" "+string(platform)] = true
			}
		}
	}
	return len(links) > oneJob || hasDockerfile(cfg)
}

// hasDockerfile reports whether a build may need another processor than the runner's.
func hasDockerfile(cfg *config.Config) bool {
	return slices.ContainsFunc(cfg.Images, func(image config.Image) bool { return image.Dockerfile != "" })
}

// quote writes a YAML string.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

var (
	special     = regexp.MustCompile(`[*?+\[\]!\\]`)
	placeholder = regexp.MustCompile(`\{\w+\}`)
)

// literal writes a workflow's filter pattern that matches text alone.
func literal(text string) string { return special.ReplaceAllString(text, `\$0`) }

// TagFilters returns patterns that every release tag matches.
func (v view) TagFilters() []string {
	var filters []string
	for _, channel := range v.Config.Channels {
		for _, grammar := range append([]string{channel.Tag}, channel.Also...) {
			filters = append(filters, placeholder.ReplaceAllString(literal(grammar), "[0-9]*"))
		}
	}
	if grammar := v.Config.Charts.Tag; grammar != "" {
		filters = append(filters, placeholder.ReplaceAllString(literal(grammar), "[0-9]*"))
	}
	return filters
}

// ReleaseBranches returns patterns for the default branch and the release branches.
func (v view) ReleaseBranches() []string {
	return append([]string{literal(v.DefaultBranch)}, v.branches()[1:]...)
}

// Local reports whether the action lies in the repository, and so needs a checkout.
func (v view) Local() bool { return strings.HasPrefix(v.Action, "./") }

// Moved reports whether the configuration is elsewhere than commands look for it.
func (v view) Moved() bool { return v.ConfigFile != config.FileName }

// Slipway returns the command as a script calls it.
func (v view) Slipway() string {
	if !v.Moved() {
		return "slipway"
	}
	return "slipway --file='" + strings.ReplaceAll(v.ConfigFile, "'", `'\''`) + "'"
}

// Evidence returns the folder that a gate leaves its logs in.
func (v view) Evidence() string { return path.Join(v.Config.Dist, "gate") }

// Emulates reports whether a shard may have to install an emulator. A self-hosted runner is its owner's to set up.
func (v view) Emulates() bool { return hasDockerfile(v.Config) && !v.Enterprise }

// UsesGHCR reports whether the job's own token publishes to GitHub's registry.
func (v view) UsesGHCR() bool { return !v.Enterprise && slices.Contains(registryHosts(v.Config), ghcr) }

// HasOwnPages reports whether the feed or the Helm index is in the project's own repository.
func (v view) HasOwnPages() bool {
	return slices.ContainsFunc(pagesRepositories(v.Config), func(name string) bool { return strings.EqualFold(name, v.Config.GitHub) })
}

// OpensPulls reports whether the job's own token opens the website's pull request.
func (v view) OpensPulls() bool {
	site := v.Config.Website
	return site != nil && len(site.Edits) > 0 && len(site.Variables(v.Config.GitHub)) == 0
}

// Announces reports whether a release tells anybody.
func (v view) Announces() bool {
	return v.Config.Announce.Email != nil || len(v.Config.Announce.Webhooks) > 0
}

// Schedule returns when the feed is renewed: often enough that two runs in a row
// may fail, and off the full hour, when GitHub is likeliest to drop a run.
func (v view) Schedule() string {
	const day = 24 * time.Hour
	switch validFor := time.Duration(v.Config.Feed.ValidFor); {
	case validFor > 3*7*day:
		return "23 4 * * 2"
	case validFor > 3*day:
		return "23 4 * * *"
	}
	return "23 * * * *"
}
