// Package runner plays GitHub Actions for tests. It runs a workflow's own
// scripts job by job, each in new folders and with no variable but a runner's.
//
// It knows the syntax that Slipway's workflows use, and fails the test at any
// other. Other people's actions are stand-ins, written from their sources, and so are
// sudo, aws and docker. Events
// are not filtered, and nothing runs at the same time.
package runner

import (
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
)

// A Repository is a project on GitHub, with its settings.
type Repository struct {
	Name, ServerURL, APIURL string
	// Dir is the bare repository, which checkouts are made from.
	Dir string
	// Token returns the github.token of a job with these permissions.
	Token func(permissions map[string]string) string
	// Enterprise makes it GitHub Enterprise Server, which has only self-hosted runners and version 3 of the artifact actions.
	Enterprise bool
	// LFS holds the content of the files in Git LFS, by its SHA-256 in hex.
	LFS map[string]string
	// AWSRoles lists the IAM roles that trust the repository's OIDC tokens.
	AWSRoles []string
	// GoogleProviders lists the workload identity providers that trust them.
	GoogleProviders []string
	// Variables are the repository's.
	Variables map[string]string
	// Secrets holds the secrets of each environment. Those under "" are the repository's.
	Secrets map[string]map[string]string
	// Actions is the folder of the repository that composite actions come from.
	Actions string
	// Env is what the machine itself has, such as PATH.
	Env []string

	caches map[string]files
}

// An Event starts a run.
type Event struct {
	Name, Ref, SHA string
	Inputs         map[string]string
}

// The results of a job.
const (
	Success = "success"
	Failure = "failure"
	Skipped = "skipped"
)

// A Result is what a job left, with all the jobs of its matrix together.
type Result struct {
	Status string
	// Outputs are the job's, and Steps those of each step that has an id.
	Outputs map[string]string
	Steps   map[string]map[string]string
	// Log is all that the scripts printed, and Commands the lines in it that a runner obeys.
	Log, Summary string
	Commands     []string

	uploads map[string]*artifact
}

// A Run holds the result of each job.
type Run map[string]*Result

// Statuses returns the status of each job.
func (r Run) Statuses() map[string]string {
	statuses := map[string]string{}
	for name, result := range r {
		statuses[name] = result.Status
	}
	return statuses
}

type run struct {
	*Repository
	t         testing.TB
	workflow  Workflow
	event     Event
	results   Run
	artifacts map[string]*artifact
}

// Run runs a workflow. The jobs in done are taken as they are, with their
// artifacts, as when only the failed jobs of a run are run again.
func (r *Repository) Run(t testing.TB, workflow []byte, event Event, done Run) Run {
	t.Helper()
	return r.RunParsed(t, Parse[Workflow](t, workflow), event, done)
}

// RunParsed is [Repository.Run] for a workflow that a test has read, and perhaps cut down.
func (r *Repository) RunParsed(t testing.TB, workflow Workflow, event Event, done Run) Run {
	t.Helper()
	one := &run{r, t, workflow, event, Run{}, map[string]*artifact{}}
	if _, ok := one.workflow.On[event.Name]; !ok {
		t.Fatalf("%s does not start on %s", one.workflow.Name, event.Name)
	}
	for name, result := range done {
		one.results[name] = result
		maps.Copy(one.artifacts, result.uploads)
	}
	for _, name := range slices.Sorted(maps.Keys(one.workflow.Jobs)) {
		one.finish(name)
	}
	return one.results
}

// finish runs a job after those that it needs, unless it has run.
func (r *run) finish(name string) *Result {
	if r.results[name] != nil {
		return r.results[name]
	}
	job, needs := r.workflow.Jobs[name], map[string]any{}
	for _, needed := range job.Needs {
		result := r.finish(needed)
		needs[needed] = map[string]any{"result": result.Status, "outputs": result.Outputs}
	}
	before := r.statusesBefore(job)
	s := scope{map[string]any{"github": r.github(job), "inputs": r.inputs(), "needs": needs},
		!slices.Contains(before, Failure) && !slices.Contains(before, Skipped), slices.Contains(before, Failure)}
	result := &Result{Status: Skipped, Steps: map[string]map[string]string{}, uploads: map[string]*artifact{}}
	r.results[name] = result
	if !s.holds(job.If) {
		return result
	}
	result.Status = Success
	matrix := []any{nil}
	if job.Strategy.Matrix != "" {
		matrix = property(s.evaluate(job.Strategy.Matrix), "include").([]any)
	}
	for _, entry := range matrix {
		s.contexts["matrix"], s.contexts["secrets"], s.contexts["vars"] = entry, r.secrets(job), r.Variables
		r.newMachine(job, result).runJob(s)
	}
	r.t.Logf("job %s: %s\n%s", name, result.Status, result.Log)
	return result
}

func (r *run) secrets(job Job) map[string]string {
	secrets := map[string]string{}
	maps.Copy(secrets, r.Secrets[""])
	maps.Copy(secrets, r.Secrets[job.Environment.Name])
	return secrets
}

// statusesBefore goes all the way back, as GitHub does: a job is skipped for one that its needs need.
func (r *run) statusesBefore(job Job) (statuses []string) {
	for _, needed := range job.Needs {
		statuses = append(append(statuses, r.results[needed].Status), r.statusesBefore(r.workflow.Jobs[needed])...)
	}
	return statuses
}

func (r *run) github(job Job) map[string]string {
	kind, name, _ := strings.Cut(strings.TrimPrefix(r.event.Ref, "refs/"), "/")
	context := map[string]string{
		"repository": r.Name, "repository_owner": path.Dir(r.Name), "server_url": r.ServerURL, "api_url": r.APIURL,
		"event_name": r.event.Name, "ref": r.event.Ref, "ref_name": name, "ref_type": "branch", "sha": r.event.SHA,
		"run_id": "1", "run_attempt": "1", "workflow_ref": r.Name + "/.github/workflows/test.yml@" + r.event.Ref,
	}
	if kind == "tags" {
		context["ref_type"] = "tag"
	}
	if job.Permissions != nil {
		context["token"] = r.Token(job.Permissions)
	}
	return context
}

func (r *run) inputs() map[string]any {
	declared, inputs := r.workflow.On[r.event.Name].Inputs, map[string]any{}
	for name, value := range withDefaults(r.t, declared, r.event.Inputs, scope{}) {
		inputs[name] = value
		if input := declared[name]; input.Type == "boolean" {
			inputs[name] = value == "true"
		} else if input.Type == "choice" && !slices.Contains(input.Options, value) {
			r.t.Fatalf("the input %s has no choice %q", name, value)
		}
	}
	return inputs
}

func withDefaults(t testing.TB, declared map[string]Input, given map[string]string, s scope) map[string]string {
	inputs := map[string]string{}
	for name, input := range declared {
		inputs[name] = s.expand(input.Default)
	}
	if maps.Copy(inputs, given); len(inputs) != len(declared) {
		t.Fatalf("not all of the inputs %q are declared", slices.Sorted(maps.Keys(given)))
	}
	return inputs
}
