//go:build e2e

package workflow

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/sandbox"
	"github.com/slipway/slipway/tools/runner"
	"github.com/slipway/slipway/tools/testbed"
)

const gull = `project: gull
binaries: [{name: gull, stamp: {main.version: "{{ .Tag }}"}}]
downloads: [{binaries: [gull], platforms: [linux/amd64]}]
images: [{name: gull, binaries: [gull], repositories: ["%s/acme/gull"], platforms: [linux/amd64]}]
gate: {suites: [{name: smoke, run: [./smoke.sh]}]}
website: {github: acme/gull, edits: [{file: install.sh, pattern: 'VERSION=(\S+)'}]}
`

// smoke does by accident all that must not steer the runner.
const smoke = `#!/bin/sh
echo '::error::from the suite'
echo 'tag=from-the-suite' >>"${GITHUB_OUTPUT:-/dev/null}"
test "$TMPDIR" = "$RUNNER_TEMP" && test ! -e BROKEN
`

// A hosted project is a private repository with the rendered workflows and their secrets.
type hosted struct {
	*runner.Repository
	box    *sandbox.Sandbox
	repo   *gittest.Repo
	signer *gittest.Signer
	// plain has the workflows of a small project, and sharded those of a large one.
	plain, sharded map[string][]byte
}

func host(t *testing.T, options Options) *hosted {
	box, err := sandbox.Start(sandbox.Options{Dir: t.TempDir(), Env: gittest.Env(t), Settings: sandbox.Settings{Private: []string{"acme/gull"}}})
	must(t, err)
	t.Cleanup(func() { must(t, box.Close()) })
	h := &hosted{box: box, repo: gittest.New(t), signer: gittest.SSHSigner(t)}
	dir, err := box.GitHub.CreateRepo("acme/gull")
	must(t, err)
	token := func(permissions map[string]string) string { return box.GitHub.JobToken("acme/gull", permissions) }

	options.Action, options.GoVersionFile = action(someCommit, "v1.0.0"), "go.mod"
	p := project{fmt.Sprintf(gull, box.Registry.Host), options}
	h.plain, p.options.Sharded = p.render(t), true
	h.sharded = p.render(t)
	key, _, err := sign.GenerateKeyPair("a password of some length")
	must(t, err)
	login := view{Config: p.load(t)}.Logins()[0]
	actions, err := filepath.Abs(root)
	must(t, err)
	h.Repository = &runner.Repository{
		Name: "acme/gull", ServerURL: box.GitHub.URL, APIURL: box.GitHub.APIURL, Dir: dir, Token: token, Actions: actions, Env: goEnv(t),
		Enterprise: options.Enterprise,
		Secrets: map[string]map[string]string{Environment: {
			"COSIGN_PRIVATE_KEY": string(key), "COSIGN_PASSWORD": "a password of some length", "SLIPWAY_TAG_KEY": h.signer.Private,
			login.Username: "pusher", login.Password: box.Token,
		}},
	}
	h.repo.Write(map[string]string{
		config.FileName: p.config, config.DefaultSigners: h.signer.Entry, "smoke.sh": smoke, "install.sh": "VERSION=v0.0.1\n",
		"go.mod":  "module gull\n\ngo 1.24\n",
		"main.go": "package main\n\nvar version string\n\nfunc main() { println(version) }\n",
	})
	return h
}

// goEnv is a bare environment that shares the machine's Go caches, and fetches nothing.
func goEnv(t *testing.T) []string {
	caches := strings.Fields(testbed.Run(t, "go", "env", "GOCACHE", "GOMODCACHE"))
	return append(gittest.Env(t), "GOCACHE="+caches[0], "GOMODCACHE="+caches[1], "GOPROXY=off", "CGO_ENABLED=0", "GOFLAGS=-trimpath -gcflags=all=-dwarf=false")
}

// push commits the files to main, and returns the event of "Run workflow" there.
func (h *hosted) push(files map[string]string) runner.Event {
	commit := h.repo.Commit("Change ::error::this ##[error]too", files)
	h.repo.Push(h.Dir)
	h.box.ClearJournal()
	return runner.Event{Name: "workflow_dispatch", Ref: "refs/heads/main", SHA: string(commit)}
}

func with(event runner.Event, inputs ...string) runner.Event {
	event.Inputs = map[string]string{}
	for pair := range slices.Chunk(inputs, 2) {
		event.Inputs[pair[0]] = pair[1]
	}
	return event
}

// ended wants the jobs that ran to be those named, and the one marked with ! to have failed.
func ended(t *testing.T, run runner.Run, jobs string) {
	t.Helper()
	got, want := run.Statuses(), map[string]string{}
	maps.DeleteFunc(got, func(_, status string) bool { return status == runner.Skipped })
	for job := range strings.FieldsSeq(jobs) {
		want[strings.TrimPrefix(job, "!")] = map[bool]string{true: runner.Failure, false: runner.Success}[job[0] == '!']
	}
	if !maps.Equal(got, want) {
		t.Fatalf("the jobs ended as %v, want %v", got, want)
	}
	for name, job := range run {
		for _, command := range job.Commands {
			if !slices.ContainsFunc([]string{"::group::", "::endgroup::", "::add-mask::", "::error title=Slipway", "::warning title=Slipway"},
				func(own string) bool { return strings.HasPrefix(command, own) }) {
				t.Errorf("job %s gave the command %s", name, command)
			}
		}
		for id, outputs := range job.Steps {
			if outputs["tag"] == "from-the-suite" {
				t.Errorf("the suite set an output of step %q in job %s", id, name)
			}
		}
	}
}

func (h *hosted) untouched(t *testing.T) {
	t.Helper()
	if writes := h.box.Writes(); len(writes) > 0 {
		t.Errorf("it wrote %q", writes)
	}
}

// released wants the run's outputs to say what the world holds.
func (h *hosted) released(t *testing.T, run runner.Run, tag string) {
	t.Helper()
	outputs, repository := run["publish"].Steps["release"], h.box.Registry.Host+"/acme/gull"
	var images map[string]string
	must(t, json.Unmarshal([]byte(outputs["images"]), &images))
	image := repository + ":" + tag + "@" + h.box.Registry.Tags(repository)[tag]
	if release, found := h.box.GitHub.Release(h.Name, tag); !found || release.Draft || images["gull"] != image ||
		outputs["tag"] != tag || outputs["state"] != "released" || outputs["url"] != h.ServerURL+"/acme/gull/releases/tag/"+tag {
		t.Errorf("the release is %+v and the image %s, but the outputs are %v", release, image, outputs)
	}
	contains(t, run["publish"].Summary, image, "smoke")
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func TestPullRequestsAreRehearsed(t *testing.T) {
	t.Parallel()
	h := host(t, Options{})
	pull := func(files map[string]string) runner.Event {
		return runner.Event{Name: "pull_request", Ref: "refs/pull/1/merge", SHA: h.push(files).SHA}
	}
	run := h.Run(t, h.plain[DryRunFile], pull(nil), nil)
	ended(t, run, "rehearse")
	contains(t, run["rehearse"].Summary, "Rehearsed v0.1.0", "smoke")
	contains(t, run["rehearse"].Log, "::group::gate\n", "  | : :error::from the suite\n")
	h.untouched(t)

	// With no source to build it from, the program can come only from the cache.
	h.Env = append(h.Env, "GOMODCACHE="+t.TempDir())
	ended(t, h.Run(t, h.sharded[DryRunFile], pull(nil), nil), "setup plan shard build gate rehearse")
	h.untouched(t)

	run = h.Run(t, h.plain[DryRunFile], pull(map[string]string{"main.go": "package main\n\nvar version string\n\nfunc main() { typo() }\n"}), nil)
	ended(t, run, "!rehearse")
	contains(t, run["rehearse"].Log, "::error title=Slipway,file=main.go,line=5::")
}

// Each part starts from the world that those before it left.
func TestWorkflowsRelease(t *testing.T) {
	t.Parallel()
	h := host(t, Options{LFS: true})
	app := h.setUpAsPrescribed(t)
	dispatch := h.push(h.inLFS("the first logo"))
	var setup runner.Run // saves linking Slipway for each run
	part := func(name string, test func(*testing.T)) {
		if !t.Run(name, test) {
			t.FailNow()
		}
	}
	part("a pushed tag", func(t *testing.T) {
		h.repo.Tag("v0.1.0", h.signer)
		h.repo.Push(h.Dir)
		h.Secrets[Environment]["SLIPWAY_GITHUB_TOKEN"] = h.box.GitHub.JobToken(h.Name, map[string]string{"contents": "write"})
		run := h.Run(t, h.plain[ReleaseFile], runner.Event{Name: "push", Ref: "refs/tags/v0.1.0", SHA: dispatch.SHA}, nil)
		delete(h.Secrets[Environment], "SLIPWAY_GITHUB_TOKEN")
		ended(t, run, "setup plan build gate publish")
		h.released(t, run, "v0.1.0")
		// The other token may write only contents, so the job's own has done these.
		if pulls := h.box.GitHub.PullRequests(h.Name); len(pulls) != 1 {
			t.Errorf("the pull requests are %+v", pulls)
		}
		h.servesTheFeed(t)
		contains(t, run["publish"].Log, "::add-mask::"+h.box.Token+"\n")
		setup = runner.Run{"setup": run["setup"]}
	})
	part("a rerun tests nothing and writes nothing", func(t *testing.T) {
		dispatch = h.push(map[string]string{"BROKEN": ""})
		run := h.Run(t, h.plain[ReleaseFile], with(dispatch, "dry-run", "false", "tag", "v0.1.0"), setup)
		ended(t, run, "setup plan build gate publish")
		h.released(t, run, "v0.1.0")
		h.untouched(t)
		if strings.Contains(run["gate"].Log, "from the suite") {
			t.Error("the suite ran again")
		}
	})
	part("an earlier tag has its own LFS files", func(t *testing.T) {
		h.repo.Tag("v0.1.1-rc.1", h.signer)
		dispatch = h.push(h.inLFS("the second logo"))
		event := with(dispatch, "tag", "v0.1.1-rc.1", "skip-gate", "smoke", "reason", "it is broken")
		ended(t, h.Run(t, h.plain[ReleaseFile], event, setup), "setup plan build gate rehearse")
	})
	part("the default is a dry run", func(t *testing.T) {
		run := h.Run(t, h.plain[ReleaseFile], with(dispatch, "bump", "major", "skip-gate", "smoke", "reason", "it is broken"), setup)
		ended(t, run, "setup plan build gate rehearse")
		contains(t, run["rehearse"].Summary, "Rehearsed v1.0.0")
		h.untouched(t)
	})
	part("the ruleset refuses the job's own token", func(t *testing.T) {
		run := h.Run(t, h.plain[ReleaseFile], with(dispatch, "dry-run", "false"), setup)
		ended(t, run, "setup !tag")
		contains(t, run["tag"].Log, "GH013", "set the secrets SLIPWAY_TAG_APP_ID and SLIPWAY_TAG_APP_KEY")
		if strings.Contains(run["tag"].Log, "Push the tag as a person") {
			t.Errorf("it advises twice:\n%s", run["tag"].Log)
		}
	})
	part("a failed gate keeps the secrets shut", func(t *testing.T) {
		h.Secrets[Environment]["SLIPWAY_TAG_TOKEN"] = maintainersToken
		run := h.Run(t, h.plain[ReleaseFile], with(dispatch, "dry-run", "false"), setup)
		ended(t, run, "setup tag plan build !gate")
		contains(t, run["gate"].Summary, "smoke")
		if _, found := h.box.GitHub.Release(h.Name, "v0.1.1"); found || run["tag"].Outputs["tag"] != "v0.1.1" {
			t.Errorf("the tag is %v; released: %t", run["tag"].Outputs, found)
		}
	})
	part("the run that this tag starts does nothing", func(t *testing.T) {
		h.box.ClearJournal()
		run := h.Run(t, h.plain[ReleaseFile], runner.Event{Name: "push", Ref: "refs/tags/v0.1.1", SHA: dispatch.SHA}, nil)
		ended(t, run, "setup")
		contains(t, run["setup"].Summary, "The run that signed this tag releases it.")
		h.untouched(t)
	})
	part("a bump is signed and released, and finished after a failure", func(t *testing.T) {
		h.repo.Git("rm", "--quiet", "BROKEN")
		event := with(h.push(nil), "dry-run", "false", "bump", "minor", "pre", "rc")
		secrets := h.Secrets[Environment]
		h.Secrets[Environment] = map[string]string{"SLIPWAY_TAG_KEY": h.signer.Private, "SLIPWAY_TAG_APP_ID": appID, "SLIPWAY_TAG_APP_KEY": app}
		run := h.Run(t, h.sharded[ReleaseFile], event, setup)
		ended(t, run, "setup tag plan shard build gate !publish")
		contains(t, run["publish"].Log, "line 1 of the input registries is not HOST USERNAME PASSWORD")

		h.Secrets[Environment] = secrets
		delete(run, "publish")
		run = h.Run(t, h.sharded[ReleaseFile], event, run)
		ended(t, run, "setup tag plan shard build gate publish")
		h.released(t, run, "v0.2.0-rc.1")
	})
	part("an input is only ever a value", func(t *testing.T) {
		h.box.ClearJournal()
		run := h.Run(t, h.plain[ReleaseFile], with(dispatch, "dry-run", "false", "tag", "--help\"; echo ::notice::$(echo run)\n::notice::"), setup)
		ended(t, run, "setup !plan")
		contains(t, run["plan"].Log, "$(echo run)")
		h.untouched(t)
	})
	part("another program than the shared one is refused", func(t *testing.T) {
		replaced := runner.Run{"setup": setup["setup"].Tamper("slipway", []byte("#!/bin/sh\n"))}
		run := h.Run(t, h.plain[ReleaseFile], with(dispatch, "dry-run", "false"), replaced)
		ended(t, run, "setup !tag")
		contains(t, run["tag"].Log, "does not match its checksum")
	})
	part("the schedule renews the feed", func(t *testing.T) {
		// A feed that was just signed is left alone, unless it is to last longer.
		head := h.push(map[string]string{config.FileName: read(t, h.repo.Dir, config.FileName) + "feed: {validFor: 60d}\n", ".github/workflows/test.yml": ""})
		h.box.Set(sandbox.Settings{}) // only a public repository's schedules stop
		pages := gittest.At(t, h.Dir)
		before := pages.Git("show", "gh-pages:feed.json")
		ended(t, h.Run(t, h.plain[FeedFile], runner.Event{Name: "schedule", Ref: head.Ref, SHA: head.SHA}, nil), "renew")
		if pages.Git("show", "gh-pages:feed.json") == before {
			t.Error("the feed is as it was")
		}
		h.servesTheFeed(t)
		contains(t, strings.Join(h.box.Writes(), "\n"), "enable workflow")
	})
}
