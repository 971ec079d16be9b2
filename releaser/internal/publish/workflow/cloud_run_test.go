//go:build e2e

package workflow

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/tools/runner"
)

func TestTheCloudsNeedNoStoredKey(t *testing.T) {
	repository := bareRepository(t)
	repository.AWSRoles, repository.GoogleProviders = []string{"pusher", "signer"}, []string{"the-provider"}
	repository.Secrets = map[string]map[string]string{Environment: {
		"REGISTRY_PUBLIC_ECR_AWS_ROLE": "pusher", awsRole: "signer", googleProvider: "the-provider", googleAccount: "releaser",
	}}
	for name, c := range map[string]struct{ show, want string }{
		"aws":    {`echo "as $AWS_SESSION_TOKEN in $AWS_REGION"`, "as signer in eu-north-1"},
		"google": {`cat "$GOOGLE_APPLICATION_CREDENTIALS"; echo " and $TOKEN"`, "credentials of releaser and token-of-releaser"},
	} {
		workflow := onlySteps(t, projects(t)[name], "publish", name)
		job := workflow.Jobs["publish"]
		job.Steps = append(job.Steps, runner.Step{Run: c.show, Env: map[string]string{"TOKEN": "${{ steps.google.outputs.access_token }}"}})
		workflow.Jobs["publish"] = job
		run := repository.RunParsed(t, workflow, runner.Event{Name: "push"}, nil)
		ended(t, run, "publish")
		contains(t, run["publish"].Log, c.want)
	}
}

func TestPublishersRunInJobsOfTheirOwn(t *testing.T) {
	t.Parallel()
	h, p := host(t, Options{}), project{bare + twoPublishers, Options{Action: action(someCommit, "v1.0.0")}}
	files, mirror := p.render(t), filepath.Join(t.TempDir(), "mirror")
	h.Secrets[PublishersEnvironment] = map[string]string{"MIRROR": mirror}
	event := h.push(map[string]string{config.FileName: p.config, "publish.sh": `case $1 in
check) test -e "$MIRROR" || exit 10 ;;
run) echo "$SLIPWAY_TAG" >"$MIRROR" ;;
withdraw) rm "$MIRROR" ;;
esac`})
	run := h.Run(t, files[ReleaseFile], with(event, "dry-run", "false"), nil)
	ended(t, run, "setup !check-publishers")
	contains(t, run["check-publishers"].Log, "FLUX_KEY is not set")

	h.Secrets[PublishersEnvironment]["FLUX_KEY"] = "a-key-of-flux"
	run = h.Run(t, files[ReleaseFile], with(event, "dry-run", "false"), runner.Run{"setup": run["setup"]})
	ended(t, run, "setup check-publishers tag plan build gate publish publisher-mirror !publisher-flux")
	contains(t, read(t, mirror), "v0.1.0")
	contains(t, run["publish"].Log, "mirror not run")
	contains(t, run["publisher-flux"].Log, "publisher flux: ")

	run = h.Run(t, files[WithdrawFile], with(event, "tag", "v0.1.0", "reason", "it is bad"), runner.Run{"setup": run["setup"]})
	ended(t, run, "setup withdraw publisher-mirror")
	contains(t, run["withdraw"].Log, "flux: has no withdraw command")
	if _, err := os.Stat(mirror); err == nil {
		t.Error("the mirror still has the release")
	}
}
