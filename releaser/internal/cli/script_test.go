package cli

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/bucket"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"slipway": func() { os.Exit(Main("test", noBuckets)) }, "sigstore-kms-hsm": hsmPlugin})
}

// TestScripts runs the program as users do. Each script starts in an empty
// repository, $WORK/repo, whose origin is acme/gull on a sandbox of its own.
func TestScripts(t *testing.T) {
	goCache, err := exec.Command("go", "env", "GOCACHE").Output()
	private, public, keyErr := sign.GenerateKeyPair("a password of some length")
	if err := errors.Join(err, keyErr); err != nil {
		t.Fatal(err)
	}
	signer := gittest.SSHSigner(t)
	// If the tests run under nohup, this keeps the scripts from inheriting an ignored SIGHUP.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 "../../../testdata/scripts",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(append(env.Vars, gittest.Env(t)[1:]...), "GOCACHE="+strings.TrimSpace(string(goCache)), "GOPROXY=off", "GOTOOLCHAIN=local",
				"COSIGN_PRIVATE_KEY="+string(private), "COSIGN_PASSWORD=a password of some length", "SLIPWAY_TAG_KEY="+signer.Private)
			return setUpScript(t, env, signer.Entry, public)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"status": status, "forge": forge, "push": push, "expand": expand},
	})
}

func setUpScript(t *testing.T, env *testscript.Env, signers string, publicKey []byte) error {
	box, err := sandbox.Start(sandbox.Options{Dir: t.TempDir(), Env: gittest.Env(t)})
	if err != nil {
		return err
	}
	env.Defer(func() { _ = box.Close() })
	env.Values["sandbox"] = box
	origin, originErr := box.GitHub.CreateRepo("acme/gull")
	website, websiteErr := box.GitHub.CreateRepo("acme/website")
	env.Cd = filepath.Join(env.WorkDir, "repo")
	if err := errors.Join(originErr, websiteErr, os.MkdirAll(env.Cd, 0o755)); err != nil {
		return err
	}
	repo := gittest.At(t, env.Cd)
	repo.Git("init", "--quiet")
	repo.Git("remote", "add", "origin", box.GitHub.RepoURL("acme/gull"))
	repo.Git("remote", "set-url", "--push", "origin", origin)
	repo.Write(map[string]string{config.DefaultSigners: signers})
	site := gittest.New(t)
	site.Commit("Add the site", map[string]string{"install.sh": "VERSION=v0.0.1\r\n"})
	site.Push(website)
	env.Vars = append(env.Vars, "GITHUB_SERVER_URL="+box.GitHub.URL, "GITHUB_TOKEN="+box.Token, "ORIGIN="+origin,
		"REGISTRY="+box.Registry.Host, "SITE="+box.GitHub.PagesURL("acme/gull", "gh-pages"),
		"WEBSITE="+box.GitHub.PagesURL("acme/website", "main"), "SIGSTORE="+box.Sigstore.URL, "SMTP="+box.Inbox.SMTP)
	return errors.Join(os.WriteFile(filepath.Join(env.WorkDir, "cosign.pub"), publicKey, 0o644),
		os.WriteFile(filepath.Join(env.WorkDir, "trusted_root.json"), box.Sigstore.TrustedRoot(), 0o644))
}

// grantSecrets gives a script an OIDC identity, a webhook, and the key of the App 1234 on the website.
func grantSecrets(ts *testscript.TestScript, box *sandbox.Sandbox) {
	address, bearer := box.Sigstore.Job(sandbox.Workflow{Issuer: config.DefaultIssuer, Repository: box.GitHub.URL + "/acme/gull",
		Identity: "https://github.com/acme/gull/.github/workflows/slipway-release.yml@refs/heads/main"})
	ts.Setenv("ACTIONS_ID_TOKEN_REQUEST_URL", address)
	ts.Setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", bearer)
	ts.Setenv("SLIPWAY_WEBHOOK_CHAT", box.Inbox.WebhookURL("chat"))
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	ts.Check(err)
	box.GitHub.InstallApp("1234", &key.PublicKey, "acme/website")
	ts.Setenv("SLIPWAY_WEBSITE_APP_KEY", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
}

// status N PROGRAM ARGS... is exec for a program that must exit with status N.
func status(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// push MESSAGE commits everything and pushes the branch.
func push(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(ts.Exec("git", "add", "--all"))
	ts.Check(ts.Exec("git", "commit", "--quiet", "--allow-empty", "--message", args[0]))
	ts.Check(ts.Exec("git", "push", "--quiet", "origin", "HEAD"))
}

// expand FILE replaces each ${NAME} in a file.
func expand(ts *testscript.TestScript, _ bool, args []string) {
	text := regexp.MustCompile(`\$\{\w+\}`).ReplaceAllStringFunc(ts.ReadFile(args[0]), func(name string) string { return os.Expand(name, ts.Getenv) })
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o644))
}

// forge writes prints the writes since it was last called; forge release TAG
// prints a release's body and assets; forge fail KEY fails a write for good;
// forge pulls prints the pull requests; forge close N closes one, and forge merged N says that main has merged it;
// forge reader sets a token that may only read; forge snapshot-key sets a new key for snapshots;
// forge secrets is [grantSecrets]; forge told prints the events, mails and posts.
func forge(ts *testscript.TestScript, _ bool, args []string) {
	box := ts.Value("sandbox").(*sandbox.Sandbox)
	switch args[0] {
	case "writes":
		fmt.Fprint(ts.Stdout(), strings.Join(box.Writes(), "\n"))
		box.ClearJournal()
	case "release":
		published, _ := box.GitHub.Release("acme/gull", args[1])
		fmt.Fprintln(ts.Stdout(), published.Body)
		for _, asset := range published.Assets {
			fmt.Fprintln(ts.Stdout(), asset.Name)
		}
	case "reader":
		box.GitHub.Grant("a-token-that-reads", sandbox.ReadAccess, "acme/gull")
		ts.Setenv("GITHUB_TOKEN", "a-token-that-reads")
	case "snapshot-key":
		private, _, err := sign.GenerateKeyPair(ts.Getenv("COSIGN_PASSWORD"))
		ts.Check(err)
		ts.Setenv("SLIPWAY_SNAPSHOT_KEY", string(private))
	case "secrets":
		grantSecrets(ts, box)
	case "told":
		for _, event := range box.GitHub.Dispatches("acme/website") {
			fmt.Fprintf(ts.Stdout(), "event %s %s\n", event.Event, event.Payload)
		}
		for _, mail := range box.Inbox.Mails() {
			fmt.Fprintf(ts.Stdout(), "mail %s\n", mail.To)
		}
		for _, post := range box.Inbox.Posts() {
			fmt.Fprintf(ts.Stdout(), "post %q\n", post.Text)
		}
	case "pulls":
		for _, pull := range box.GitHub.PullRequests("acme/gull") {
			fmt.Fprintf(ts.Stdout(), "#%d %s %s\n%s\n", pull.Number, pull.State, pull.Title, pull.Body)
		}
	case "merged", "close":
		number, err := strconv.Atoi(args[1])
		ts.Check(err)
		ts.Check(map[string]func(string, int) error{"merged": box.GitHub.MarkMerged, "close": box.GitHub.ClosePullRequest}[args[0]]("acme/gull", number))
	case "fail":
		box.Intercept(sandbox.Once(args[1], sandbox.Fault{Kind: sandbox.Fail, Status: http.StatusBadRequest}))
	default:
		ts.Fatalf("unknown: forge %s", args[0])
	}
}

// noBuckets keeps the cloud SDKs out of a program that is started hundreds of times. No script names a bucket.
func noBuckets(httpx.Options) bucket.Opener { return nil }
