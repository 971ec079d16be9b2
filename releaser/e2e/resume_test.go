//go:build e2e

package e2e

import (
	"bytes"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/sample"
	"github.com/slipway/slipway/releaser/internal/sandbox"
	"github.com/slipway/slipway/tools/testbed"
)

// stopAt starts a release, and signals it when GitHub gets a write whose key has the text.
func (p *project) stopAt(tag, write string, signal syscall.Signal) (status int, output string) {
	p.t.Helper()
	var out bytes.Buffer
	cmd, reached := p.command("slipway", untested(tag)...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = &out, &out
	cmd.Env = append(cmd.Env, "TMPDIR="+p.t.TempDir())
	arrive := sync.OnceFunc(func() { close(reached) })
	p.box.Intercept(func(r sandbox.Request) sandbox.Fault {
		if !r.Write || !strings.Contains(r.Key, write) {
			return sandbox.Fault{}
		}
		arrive()
		return sandbox.Fault{Kind: sandbox.Stall}
	})
	defer p.box.Intercept(nil)
	must(p.t, cmd.Start())
	exited := make(chan error)
	go func() { exited <- cmd.Wait() }()
	select {
	case <-reached:
		must(p.t, cmd.Process.Signal(signal))
		<-exited
	case err := <-exited:
		p.t.Fatalf("the release ended with %v before any %q:\n%s", err, write, &out)
	}
	return cmd.ProcessState.ExitCode(), out.String()
}

// One release is killed again and again, each time further on, and always resumed from a fresh clone.
func TestKilledReleaseIsFinished(t *testing.T) {
	p := newProject(t, testbed.StartRegistry(t))
	p.tag(sample.Tag)
	image := p.registry.Host + "/acme/tern-controller"
	resolves := func(tag string) bool { return p.command("crane", "digest", image+":"+tag).Run() == nil }

	for _, stop := range []struct {
		write             string
		promoted, pointed bool
	}{
		{"upload v1.0.0 tern-core", false, false},
		{"refs/slipway/releases", false, false},
		{"publish release", true, false},
		{"refs/heads/gh-pages", true, false},
		{"create pull request", true, true},
	} {
		p.repo = gittest.Clone(t, p.origin)
		p.stopAt(sample.Tag, stop.write, syscall.SIGKILL)
		if resolves(sample.Tag) != stop.promoted || resolves("latest") != stop.pointed {
			t.Errorf("killed at %q: the version resolves: %t, latest: %t", stop.write, resolves(sample.Tag), resolves("latest"))
		}
	}
	status, output := p.stopAt(sample.Tag, "create pull request", syscall.SIGINT)
	if contains(t, output, "interrupted", "run `slipway release v1.0.0` again"); status != fault.ExitFailed {
		t.Errorf("Ctrl-C gives exit status %d", status)
	}

	p.repo = gittest.Clone(t, p.origin)
	p.acceptRegistry(p.releaseUntested(sample.Tag).Record)
	p.acceptAssets(sample.Tag)
	if releases, pulls := p.box.GitHub.Releases(repository), p.box.GitHub.PullRequests("acme/website"); len(releases) != 1 || len(pulls) != 1 {
		t.Errorf("there are %d releases and %d pull requests", len(releases), len(pulls))
	}
	p.slipway("verify", sample.Tag, "--key", p.publicKey)
}

func TestReleaseToGitea(t *testing.T) {
	gitea := testbed.StartGitea(t)
	p := newProject(t, testbed.StartPrivateRegistry(t))
	withLogin := func(remote string) string {
		return strings.Replace(remote, "://", "://"+gitea.User+":"+gitea.Token+"@", 1)
	}
	p.origin = withLogin(gitea.CreateRepo(t, repository, true))
	website := gittest.New(t)
	website.Commit("Add the site", sample.Website())
	website.Push(withLogin(gitea.CreateRepo(t, "acme/website", true)))
	p.env = append(p.env, "GITHUB_SERVER_URL="+gitea.URL, "GITHUB_API_URL="+gitea.APIURL, "GITHUB_TOKEN="+gitea.Token)

	p.tag(sample.Tag)
	gitea.Settle(t)
	p.slipway(append(untested(sample.Tag), "--until", "seal")...)
	p.releaseUntested(sample.Tag)
	p.tag("v1.0.1")
	gitea.Settle(t)
	result := p.releaseUntested("v1.0.1")
	p.acceptRegistry(result.Record)

	if result.Record.Previous != sample.Tag || p.releaseUntested("v1.0.1").Changed {
		t.Errorf("the previous release is %q, or a rerun wrote", result.Record.Previous)
	}
	contains(t, p.slipway("verify", "v1.0.1"), gitea.URL+"/acme/website/pulls/2 is open")
	contains(t, gittest.Clone(t, p.origin, "--branch=gh-pages").Git("show", "HEAD:version.json", "HEAD:charts/index.yaml"),
		`"stable": "v1.0.1"`, "tern-core-1.0.0.tgz", "tern-core-1.0.1.tgz")
}
