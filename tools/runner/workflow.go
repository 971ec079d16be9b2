package runner

import (
	"bytes"
	"testing"

	"go.yaml.in/yaml/v3"
)

// A Workflow is a workflow's file, as far as this package knows the syntax.
type Workflow struct {
	Name        string
	RunName     string `yaml:"run-name"`
	On          map[string]Trigger
	Permissions map[string]string
	Concurrency map[string]string
	Defaults    struct{ Run struct{ Shell string } }
	Jobs        map[string]Job
}

// A Trigger is the settings of one event.
type Trigger struct {
	Tags, Branches, Paths []string
	Inputs                map[string]Input
	Crons                 []struct{ Cron string }
}

// UnmarshalYAML also reads a schedule, which is a list.
func (t *Trigger) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.SequenceNode {
		return node.Decode(&t.Crons)
	}
	type plain Trigger
	return node.Decode((*plain)(t))
}

// An Input is one of a workflow or of an action.
type Input struct {
	Description, Type, Default string
	Options                    []string
	Required                   bool
}

// A Job is a job's definition.
type Job struct {
	Name, If string
	Needs    names
	RunsOn   string `yaml:"runs-on"`
	Timeout  int    `yaml:"timeout-minutes"`
	Strategy struct {
		FailFast bool `yaml:"fail-fast"`
		Matrix   string
	}
	Environment          environment
	Permissions, Outputs map[string]string
	Steps                []Step
}

// A Step is one of a job or of a composite action.
type Step struct {
	ID, Name, If, Uses, Run, Shell string
	With, Env                      map[string]string
	ContinueOnError                bool `yaml:"continue-on-error"`
}

// An Action is a composite action's file.
type Action struct {
	Name, Description string
	Inputs            map[string]Input
	Outputs           map[string]struct{ Description, Value string }
	Runs              struct {
		Using string
		Steps []Step
	}
}

type names []string

func (n *names) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*n = names{node.Value}
		return nil
	}
	return node.Decode((*[]string)(n))
}

type environment struct{ Name, URL string }

func (e *environment) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		e.Name = node.Value
		return nil
	}
	type plain environment
	return node.Decode((*plain)(e))
}

// Parse reads a [Workflow] or an [Action]. A key that this package would ignore fails the test.
func Parse[T Workflow | Action](t testing.TB, data []byte) (file T) {
	t.Helper()
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	must(t, decoder.Decode(&file))
	return file
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
