package workflow

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// PublishersEnvironment holds the secrets of publishers, so that their jobs are in none that has the signing key.
const PublishersEnvironment = "publishers"

const publisherJobPrefix = "publisher-"

// A publisherJob runs one publisher, with its secrets and no other's.
type publisherJob struct {
	ID, Name    string
	Permissions map[string]string
	Secrets     []Secret
}

// PublisherJobs lists those of the workflow that is being written.
func (v view) PublisherJobs() (jobs []publisherJob) {
	for _, p := range v.Config.Publishers {
		if v.Withdrawal && len(p.Withdraw) == 0 {
			continue
		}
		job := publisherJob{ID: publisherJobPrefix + p.Name, Name: p.Name, Permissions: map[string]string{"contents": "read"}}
		maps.Copy(job.Permissions, p.Permissions)
		for _, name := range p.Secrets {
			if name != "GITHUB_TOKEN" { // which is the job's own
				job.Secrets = append(job.Secrets, Secret{Name: name, Description: "for the publisher " + p.Name})
			}
		}
		jobs = append(jobs, job)
	}
	return jobs
}

// Signer returns the id of the job that publishers wait for.
func (v view) Signer() string {
	if v.Withdrawal {
		return "withdraw"
	}
	return "publish"
}

// PublisherSecrets lists what the publishers' jobs read from the [PublishersEnvironment].
func PublisherSecrets(cfg *config.Config) (secrets []Secret) {
	for _, job := range (view{Config: cfg}).PublisherJobs() {
		secrets = append(secrets, job.Secrets...)
	}
	return secrets
}

// PublisherSecretNames lists each of [PublisherSecrets] once.
func (v view) PublisherSecretNames() (names []string) {
	for _, secret := range PublisherSecrets(v.Config) {
		names = append(names, secret.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (v view) publisherSettings() []string {
	if len(v.Config.Publishers) == 0 {
		return nil
	}
	setting := fmt.Sprintf("Create the environment %q, and limit it as %q.", PublishersEnvironment, Environment)
	if names := v.PublisherSecretNames(); len(names) > 0 {
		setting += " Give it " + strings.Join(names, ", ") + "."
	}
	return []string{setting + " If a publisher needs a program that the runner lacks, add a step to its job that installs it."}
}
