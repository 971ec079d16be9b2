package workflow

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/tools/runner"
)

var update = flag.Bool("update", false, "rewrite Slipway's own workflows")

// root is Slipway's own repository.
const root = "../../../.."

var someCommit = strings.Repeat("c0ffee12", 5)

const (
	bare     = "project: gull\n"
	small    = bare + "binaries: [{name: gull}]\nimages: [{name: gull, binaries: [gull], repositories: [ghcr.io/acme/gull]}]\n"
	feedless = small + "pages: none\nsign: {keyless: true, trusted: [{identity: 'https://github.com/acme/gull/.github/workflows/slipway-release.yml@*'}]}\n"
	onECR    = bare + `
images:
  - name: proxy
    dockerfile: Dockerfile
    repositories: [123456789012.dkr.ecr.eu-west-1.amazonaws.com/proxy, public.ecr.aws/acme/proxy, quay.io/acme/proxy]
`
	signing = bare + `
sign: {githubAttestations: true, repository: quay.io/acme/signatures}
charts: {provenance: {}, oci: [ghcr.io/acme/charts], packages: [{name: core, path: chart}]}
`
	large = bare + `
dist: "out #1"
bump: [{file: VERSION, pattern: '(.+)'}]
channels:
  - {name: stable, tag: "stable+{semver}", also: ["v{semver}"], branches: ["release/*"]}
  - {name: "no", tag: "edge/{yy}.{m}.{n}"}
sign: {keyless: true, key: env://FEED_KEY, trusted: [{identity: "https://github.com/acme/gull/.github/workflows/slipway-release.yml@refs/tags/*"}]}
feed: {validFor: 7d, keys: [env://FEED_KEY, env://OLD_FEED_KEY]}
images: [{name: proxy, dockerfile: Dockerfile, repositories: [docker.io/acme/proxy, "1.registry.example:5000/proxy"]}]
pages: {github: acme/pages}
website: {github: acme/gull, edits: [{file: install.sh, pattern: 'VERSION=(\S+)'}]}
announce:
  email: {smtp: "smtp.example.org:587", from: releases@example.org, to: [announce@example.org]}
  webhooks: [{name: chat}]
`
)

type project struct {
	config  string
	options Options
}

// projects take every branch of the templates between them.
func projects(t *testing.T) map[string]project {
	return map[string]project{
		"bare":          {bare, Options{Action: action(someCommit, "v1.0.0")}},
		"small":         {small, Options{Action: action(someCommit, "devel"), GoVersionFile: "go.mod"}},
		"large":         {large, Options{Action: action(someCommit, "v1.0.0"), GoVersionFile: "src/go.mod", DefaultBranch: "c++", ConfigFile: "it's here/#1.yaml"}},
		"feedless":      {feedless, Options{Action: action(someCommit, "v1.0.0")}},
		"signing":       {signing, Options{Action: action(someCommit, "v1.0.0")}},
		"ecr":           {onECR, Options{Action: action(someCommit, "v1.0.0"), LFS: true, Submodules: true}},
		"enterprise":    {small, Options{Action: action(someCommit, "v1.0.0"), GoVersionFile: "go.mod", Sharded: true, Enterprise: true}},
		"snapshots":     {small + "snapshot: {branches: [main, 'c++/*'], images: [{name: gull, repositories: [quay.io/acme/gull-dev]}]}\n", Options{Action: action(someCommit, "v1.0.0"), GoVersionFile: "go.mod"}},
		"snapshots-ecr": {onECR + "snapshot: {identity: 'https://github.com/acme/gull/.github/workflows/slipway-snapshot.yml@*'}\n", Options{Action: action(someCommit, "v1.0.0"), Enterprise: true}},
		"aws":           {onAWS, Options{Action: action(someCommit, "v1.0.0")}},
		"google":        {onGoogle, Options{Action: action(someCommit, "v1.0.0")}},
		"vault":         {inVault, Options{Action: action(someCommit, "v1.0.0"), Submodules: true}},
		"own":           {read(t, root, config.FileName), Options{Action: "./.github/actions/release", GoVersionFile: "go.mod"}},
	}
}

func (p project) load(t *testing.T) *config.Config {
	t.Helper()
	cfg, err := config.Parse(config.FileName, []byte(p.config), "acme/gull")
	must(t, err)
	return cfg
}

func (p project) render(t *testing.T) map[string][]byte {
	t.Helper()
	files, err := Files(p.load(t), p.options)
	must(t, err)
	return files
}

func TestSlipwaysOwnWorkflowsAreTheRenderedOnes(t *testing.T) {
	for name, want := range projects(t)["own"].render(t) {
		if *update {
			must(t, os.WriteFile(filepath.Join(root, name), want, 0o644))
		}
		if read(t, root, name) != string(want) {
			t.Errorf("%s is out of date; run this test with -update", name)
		}
	}
}

func TestOnlyBumpAsksForTheReleasePullRequest(t *testing.T) {
	const changelog = "notes: {file: CHANGES.md}\n"
	for settings, want := range map[string]bool{
		changelog: false, "bump: []": false, changelog + "bump: []": true, "bump: [{file: VERSION, pattern: '(.+)'}]": true,
	} {
		if _, got := (project{config: bare + settings}).render(t)[PrepareFile]; got != want {
			t.Errorf("%q gets the workflow: %t", settings, got)
		}
	}
}

func TestRunWorkflowOffersChartTags(t *testing.T) {
	for settings, want := range map[string][]string{
		"": {"stable"}, "charts: {tag: 'chart-v{semver}', packages: [{name: core, path: chart}]}": {"stable", "charts"},
	} {
		workflow := runner.Parse[runner.Workflow](t, project{config: bare + settings}.render(t)[ReleaseFile])
		if got := workflow.On["workflow_dispatch"].Inputs["channel"].Options; !slices.Equal(got, want) {
			t.Errorf("%q gets the channels %q", settings, got)
		}
	}
}

var secretReference = regexp.MustCompile(`secrets\.(\w+)`)

func TestNoJobMixesPowerWithTheProjectsCode(t *testing.T) {
	for name, p := range projects(t) {
		for file, data := range p.render(t) {
			if file == LintFile {
				continue
			}
			workflow := runner.Parse[runner.Workflow](t, data)
			if workflow.Permissions == nil || len(workflow.Permissions) > 0 {
				t.Errorf("%s, %s: every job has the permissions %v", name, file, workflow.Permissions)
			}
			for id, job := range workflow.Jobs {
				// These two write with the job's own token, and get no secret.
				tokenOnly := file == PrepareFile && id != "tag"
				text := strings.ReplaceAll(fmt.Sprint(job), "secrets."+submodulesToken, "") // which only reads
				powerful := secretReference.MatchString(text) || slices.Contains(slices.Collect(maps.Values(job.Permissions)), "write")
				environment := Environment
				if file == SnapshotFile {
					environment = SnapshotEnvironment
				}
				isPublisher := strings.HasPrefix(id, publisherJobPrefix) || id == "check-publishers"
				if isPublisher {
					environment = PublishersEnvironment
				}
				if want := isPublisher || slices.Contains([]string{"tag", "publish", "renew", "withdraw"}, id); powerful != (want || tokenOnly) || (job.Environment.Name == environment) != want ||
					tokenOnly && secretReference.MatchString(text) {
					t.Errorf("%s, %s: job %s has secrets or may write: %t; its environment is %q", name, file, id, powerful, job.Environment.Name)
				}
				// The release's setup job makes the program that the powerful ones run.
				exposure := regexp.MustCompile(`cache|setup-go| (build|gate) "|snapshot --out`).FindString(text)
				if (powerful || id == "setup" && file != DryRunFile) && exposure != "" {
					t.Errorf("%s, %s: job %s uses %q", name, file, id, exposure)
				}
			}
		}
	}
}

func TestSecretsAreThoseThatTheWorkflowsName(t *testing.T) {
	for name, p := range projects(t) {
		var named, listed []string
		for _, match := range secretReference.FindAllSubmatch(bytes.Join(slices.Collect(maps.Values(p.render(t))), nil), -1) {
			named = append(named, string(match[1]))
		}
		for _, secret := range slices.Concat(Secrets(p.load(t), p.options), SnapshotSecrets(p.load(t), p.options), PublisherSecrets(p.load(t))) {
			listed = append(listed, secret.Name)
		}
		if p.options.Submodules {
			listed = append(listed, submodulesToken)
		}
		slices.Sort(named)
		if slices.Sort(listed); !slices.Equal(slices.Compact(named), slices.Compact(listed)) {
			t.Errorf("%s: the list has %q, and the workflows name %q", name, listed, named)
		}
	}
}

func TestWorkflowsFollowTheConfiguration(t *testing.T) {
	describe := func(p project) string {
		files := p.render(t)
		release, feed := runner.Parse[runner.Workflow](t, files[ReleaseFile]), runner.Parse[runner.Workflow](t, files[FeedFile])
		var required []string
		for _, secret := range Secrets(p.load(t), p.options) {
			if !secret.Optional {
				required = append(required, secret.Name)
			}
		}
		return fmt.Sprintln(release.On["push"].Tags, release.On["workflow_dispatch"].Inputs["channel"].Options, feed.On["schedule"].Crons) +
			fmt.Sprintln(slices.Sorted(maps.Keys(release.Jobs)), release.Jobs["publish"].Permissions) + strings.Join(required, " ")
	}
	for name, want := range map[string]string{
		"small": "[v[0-9]*] [stable] [{23 4 * * 2}]\n[build gate plan publish rehearse setup tag] map[contents:write packages:write pages:write]\nCOSIGN_PRIVATE_KEY COSIGN_PASSWORD",
		"large": `[stable\+[0-9]* v[0-9]* edge/[0-9]*.[0-9]*.[0-9]*] [stable no] [{23 4 * * *}]` +
			"\n[build gate plan publish rehearse setup shard tag] map[contents:write id-token:write pull-requests:write]\n" +
			"FEED_KEY OLD_FEED_KEY COSIGN_PASSWORD SLIPWAY_SMTP_USERNAME SLIPWAY_SMTP_PASSWORD SLIPWAY_WEBHOOK_CHAT " +
			"REGISTRY_1_REGISTRY_EXAMPLE_5000_USERNAME REGISTRY_1_REGISTRY_EXAMPLE_5000_PASSWORD " +
			"REGISTRY_DOCKER_IO_USERNAME REGISTRY_DOCKER_IO_PASSWORD SLIPWAY_GITHUB_TOKEN",
		"ecr": "[v[0-9]*] [stable] [{23 4 * * 2}]\n[build gate plan publish rehearse setup shard tag] map[contents:write id-token:write pages:write]\n" +
			"COSIGN_PRIVATE_KEY COSIGN_PASSWORD REGISTRY_QUAY_IO_USERNAME REGISTRY_QUAY_IO_PASSWORD " +
			"REGISTRY_123456789012_DKR_ECR_EU_WEST_1_AMAZONAWS_COM_ROLE REGISTRY_PUBLIC_ECR_AWS_ROLE",
		"signing": "[v[0-9]*] [stable] [{23 4 * * 2}]\n[build gate plan publish rehearse setup tag] " +
			"map[attestations:write contents:write id-token:write packages:write pages:write]\n" +
			"COSIGN_PRIVATE_KEY COSIGN_PASSWORD SLIPWAY_CHART_KEY REGISTRY_QUAY_IO_USERNAME REGISTRY_QUAY_IO_PASSWORD",
		"enterprise": "[v[0-9]*] [stable] [{23 4 * * 2}]\n[build gate plan publish rehearse setup shard tag] map[contents:write pages:write]\n" +
			"COSIGN_PRIVATE_KEY COSIGN_PASSWORD REGISTRY_GHCR_IO_USERNAME REGISTRY_GHCR_IO_PASSWORD",
	} {
		if got := describe(projects(t)[name]); got != want {
			t.Errorf("%s gives\n%s\nwant\n%s", name, got, want)
		}
	}
}

func TestKeylessProjectWithoutPagesNeedsNoSecret(t *testing.T) {
	p := projects(t)["feedless"]
	files := p.render(t)
	if _, found := files[FeedFile]; found {
		t.Error("it has a workflow that renews the feed")
	}
	if got := fmt.Sprint(runner.Parse[runner.Workflow](t, files[ReleaseFile]).Jobs["publish"].Permissions); got != "map[contents:write id-token:write packages:write]" {
		t.Errorf("the job that publishes has %s", got)
	}
	for _, secret := range Secrets(p.load(t), p.options) {
		if !secret.Optional {
			t.Errorf("it needs %s", secret.Name)
		}
	}
	if settings := fmt.Sprint(Settings(p.load(t), p.options)); strings.Contains(settings, "Pages") {
		t.Errorf("the settings are %s", settings)
	}
}

func TestSnapshotWorkflowHasNoPowerOfARelease(t *testing.T) {
	if _, found := projects(t)["small"].render(t)[SnapshotFile]; found {
		t.Error("a project without snapshots has their workflow")
	}
	for name, want := range map[string]string{
		"snapshots": `[main c\+\+/*] map[contents:read] [REGISTRY_QUAY_IO_USERNAME REGISTRY_QUAY_IO_PASSWORD SLIPWAY_SNAPSHOT_KEY COSIGN_PASSWORD]`,
		"snapshots-ecr": "[main] map[contents:read id-token:write] [REGISTRY_123456789012_DKR_ECR_EU_WEST_1_AMAZONAWS_COM_ROLE REGISTRY_PUBLIC_ECR_AWS_ROLE " +
			"REGISTRY_QUAY_IO_USERNAME REGISTRY_QUAY_IO_PASSWORD]",
	} {
		text := projects(t)[name].render(t)[SnapshotFile]
		var secrets []string
		for _, match := range secretReference.FindAllSubmatch(text, -1) {
			secrets = append(secrets, string(match[1]))
		}
		workflow := runner.Parse[runner.Workflow](t, text)
		if got := fmt.Sprint(workflow.On["push"].Branches, workflow.Jobs["publish"].Permissions, secrets); got != want {
			t.Errorf("%s gives\n%s\nwant\n%s", name, got, want)
		}
		if triggers := slices.Sorted(maps.Keys(workflow.On)); !slices.Equal(triggers, []string{"push", "workflow_dispatch"}) {
			t.Errorf("%s starts on %s", name, triggers)
		}
	}
}

func TestEveryRunnerAndActionIsPinned(t *testing.T) {
	texts := []string{read(t, root, ".github/actions/release/action.yml"), read(t, root, ".github/workflows/ci.yml"),
		read(t, root, ".github/workflows/fuzz.yml")}
	for _, p := range projects(t) {
		for _, data := range p.render(t) {
			texts = append(texts, string(data))
		}
	}
	if floating := regexp.MustCompile(`.*(-latest|CONDA).*`).FindString(strings.Join(texts, "\n")); floating != "" {
		t.Errorf("this changes with the runner's image: %s", floating)
	}
	commits := map[string]string{}
	for _, match := range regexp.MustCompile(`uses: ([^/]+/[^/@]+)\S*?(@\S+)?\s(# v3\b)?`).FindAllStringSubmatch(strings.Join(texts, "\n"), -1) {
		repository, pin := match[1]+match[3], match[2] // Enterprise Server has a version of its own
		if earlier, seen := commits[repository]; repository != "./.github" && !pinned.MatchString(pin) || seen && earlier != pin {
			t.Errorf("%s is at %q, and elsewhere at %q", repository, pin, earlier)
		}
		commits[repository] = pin
	}
	if len(commits) != 12 {
		t.Errorf("the actions are %v", commits)
	}
}

func TestWhatAnEarlierWorkflowLacksIsNamed(t *testing.T) {
	rendered := projects(t)["small"].render(t)[FeedFile]
	for existing, want := range map[string]string{
		string(rendered): "",
		"jobs: {renew: {runs-on: ubuntu-latest, permissions: {contents: write}}}": `"actions: write" in the job renew, "pages: write" in the job renew, ` +
			"a pinned runner in place of ubuntu-latest",
		"jobs: {renew: {runs-on: [self-hosted, linux], permissions: write-all}}": "",
		"jobs: {mine: {permissions: {contents: write}}}":                         "",
		"jobs: [": "",
	} {
		if got := strings.Join(Outdated([]byte(existing), rendered), ", "); got != want {
			t.Errorf("%s\nlacks %q, want %q", existing, got, want)
		}
	}
}

func TestAnActionThatIsNotPinnedIsPointedOut(t *testing.T) {
	for _, c := range []struct{ commit, version, want string }{
		{someCommit, "v1.2.0-rc.1", someCommit + " # v1.2.0-rc.1"},
		{someCommit, "devel", someCommit},
		{"", "v1.2.0", "v1.2.0"},
		{"", "v0.0.0-20260102030405-c0ffee12c0ff", "main"},
	} {
		got := action(c.commit, c.version)
		settings := strings.Join(Settings(project{config: bare}.load(t), Options{Action: got}), "\n")
		if got != actionPath+"@"+c.want || strings.Contains(settings, "pin "+got) != (c.commit == "") {
			t.Errorf("%+v gives %s and\n%s", c, got, settings)
		}
	}
}

func TestNamesThatGitHubWouldMisreadAreRefused(t *testing.T) {
	for _, p := range []project{
		{bare, Options{ConfigFile: "${{ secrets.KEY }}.yaml"}},
		{bare, Options{DefaultBranch: "main\nrun: x"}},
		{bare + "sign: {key: env://MY.KEY}", Options{}},
		{bare + "feed: {keys: [env://GITHUB_KEY]}", Options{}},
	} {
		if _, err := Files(p.load(t), p.options); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%+v: got %v", p, err)
		}
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestGoCachesFallBackWithinOneCompiler(t *testing.T) {
	const prefix = "slipway-go-build-nodwarf-${{ steps.go.outputs.go-version }}-"
	p := project{small, Options{GoVersionFile: "go.mod", ConfigFile: "hack/it's #1.yaml"}}
	steps := runner.Parse[runner.Workflow](t, p.render(t)[ReleaseFile]).Jobs["build"].Steps
	cache := steps[slices.IndexFunc(steps, func(s runner.Step) bool { return s.ID == "go" })+1].With
	if cache["restore-keys"] != prefix || cache["key"] != prefix+"${{ hashFiles('**/go.mod', '**/go.sum', 'hack/it''s #1.yaml') }}" {
		t.Errorf("the cache has %q", cache)
	}
}
