package workflow

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/tools/runner"
)

const (
	onAWS = bare + `
sign: {key: "awskms:///arn:aws:kms:eu-north-1:123456789012:alias/release"}
pages: {bucket: "s3://acme?region=us-east-2", url: "https://get.example"}
images: [{name: proxy, dockerfile: Dockerfile, repositories: [public.ecr.aws/acme/proxy]}]
snapshot: {key: "awskms:///alias/snapshot"}
`
	onGoogle = bare + `
sign: {key: "gcpkms://projects/p/locations/global/keyRings/r/cryptoKeys/k"}
images: [{name: proxy, dockerfile: Dockerfile, repositories: [europe-docker.pkg.dev/acme/images/proxy]}]
snapshot: {}
`
	inVault = small + `
sign: {key: "hashivault://release"}
pages: {bucket: "s3://acme?endpoint=https://s3.example", url: "https://get.example"}
` + twoPublishers
	twoPublishers = `
publishers:
  - {name: mirror, check: [sh, publish.sh, check], run: [sh, publish.sh, run], withdraw: [sh, publish.sh, withdraw], secrets: [MIRROR]}
  - {name: flux, check: ["false"], run: ["false"], secrets: [FLUX_KEY, GITHUB_TOKEN], permissions: {packages: write}}
`
)

var cloudAccess = regexp.MustCompile(`id-token:write|aws-region:(\$\{\{ \S+|[\w-]+)|create_credentials_file:\w+|oauth2accesstoken|` +
	`secrets\.(AWS_\w+|GCP_WORK|VAULT_TOKEN|COSIGN_\w+|MIRROR|FLUX_KEY)`)

func TestOnlyTheJobsThatNeedACloudLogIn(t *testing.T) {
	const (
		aws    = "aws-region:eu-north-1 AWS_ROLE_ARN"
		google = "id-token:write create_credentials_file:true GCP_WORK"
		vault  = "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY VAULT_TOKEN"
	)
	for name, want := range map[string]map[string]string{
		"aws": {
			"release publish": "id-token:write aws-region:us-east-1 " + aws, "withdraw withdraw": "id-token:write aws-region:us-east-1 " + aws,
			"feed renew": "id-token:write " + aws, "snapshot publish": "id-token:write aws-region:us-east-1 aws-region:${{ vars.AWS_REGION AWS_ROLE_ARN",
		},
		"google": {
			"release publish": google + " oauth2accesstoken", "withdraw withdraw": google + " oauth2accesstoken", "feed renew": google,
			"snapshot publish": "id-token:write create_credentials_file:false GCP_WORK oauth2accesstoken COSIGN_PASSWORD",
		},
		"vault": {
			"release publish": vault, "withdraw withdraw": vault, "feed renew": vault,
			"release publisher-mirror": "MIRROR", "release publisher-flux": "FLUX_KEY", "withdraw publisher-mirror": "MIRROR",
			"release check-publishers": "FLUX_KEY MIRROR",
		},
		"ecr": {"release publish": "id-token:write aws-region:eu-west-1 aws-region:us-east-1 COSIGN_PASSWORD COSIGN_PRIVATE_KEY", "feed renew": "COSIGN_PASSWORD COSIGN_PRIVATE_KEY"},
	} {
		got, files := map[string]string{}, projects(t)[name].render(t)
		delete(files, LintFile)
		for file, data := range files {
			for id, job := range runner.Parse[runner.Workflow](t, data).Jobs {
				if found := cloudAccess.FindAllString(fmt.Sprint(job), -1); found != nil {
					workflow := strings.TrimSuffix(strings.TrimPrefix(path.Base(file), "slipway-"), ".yml")
					got[workflow+" "+id] = strings.ReplaceAll(strings.Join(found, " "), "secrets.", "")
				}
			}
		}
		if !maps.Equal(got, want) {
			t.Errorf("%s gives\n%q\nwant\n%q", name, got, want)
		}
	}
}

func TestWorkflowFromBeforeAKeyServiceOrAPublisherIsNamed(t *testing.T) {
	lacks := Outdated(projects(t)["small"].render(t)[ReleaseFile], projects(t)["vault"].render(t)[ReleaseFile])
	if !slices.Contains(lacks, "the secret VAULT_TOKEN") || !slices.Contains(lacks, "the job publisher-mirror") {
		t.Errorf("it lacks %q", lacks)
	}
}

func TestNoJobThatRunsTheProjectsCodeGetsAnOIDCToken(t *testing.T) {
	for name, p := range projects(t) {
		files := p.render(t)
		delete(files, LintFile)
		for file, data := range files {
			for id, job := range runner.Parse[runner.Workflow](t, data).Jobs {
				// Without results, the job publish would build, and run the hooks and the publishers.
				onlySigns := id == "renew" || id == "publish" && strings.Contains(fmt.Sprint(job), "results:") ||
					id == "withdraw" && strings.Contains(fmt.Sprint(job), "--skip-publishers")
				if job.Permissions["id-token"] != "" && !onlySigns {
					t.Errorf("%s, %s: job %s could sign", name, file, id)
				}
			}
		}
	}
}
