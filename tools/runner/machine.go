package runner

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
)

// A machine runs one job.
type machine struct {
	*run
	job             Job
	result          *Result
	workspace, temp string
	env             map[string]string
}

func (r *run) newMachine(job Job, result *Result) *machine {
	m := &machine{r, job, result, r.t.TempDir(), r.t.TempDir(), map[string]string{}}
	for _, pair := range r.Env {
		name, value, _ := strings.Cut(pair, "=")
		m.env[name] = value
	}
	for name, value := range r.github(Job{}) {
		m.env["GITHUB_"+strings.ToUpper(name)] = value
	}
	maps.Copy(m.env, map[string]string{"CI": "true", "GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": m.workspace,
		"HOME": r.t.TempDir(), "RUNNER_TEMP": m.temp, "RUNNER_OS": "Linux", "RUNNER_ARCH": "X64"})
	return m
}

func (m *machine) runJob(s scope) {
	job := m.job
	if err := m.boot(s.expand(job.RunsOn)); err != nil {
		m.result.Status, m.result.Log = Failure, err.Error()
		return
	}
	s.contexts["runner"] = map[string]string{"temp": m.temp}
	s, ok := m.runSteps(job.Steps, s, nil, m.workflow.Defaults.Run.Shell)
	if !ok {
		m.result.Status = Failure
	}
	m.result.Outputs = s.expandAll(job.Outputs)
	for id, step := range s.contexts["steps"].(map[string]any) {
		m.result.Steps[id], _ = property(step, "outputs").(map[string]string)
	}
}

// runSteps returns the scope after the last step, and whether all succeeded.
func (m *machine) runSteps(steps []Step, outer scope, inherited map[string]string, shell string) (scope, bool) {
	s, earlier := scope{contexts: maps.Clone(outer.contexts), succeeded: true}, map[string]any{}
	s.contexts["steps"] = earlier
	for _, step := range steps {
		if !s.holds(step.If) {
			continue
		}
		env := s.expandAll(step.Env)
		for name, value := range inherited {
			env[name] = cmp.Or(env[name], value)
		}
		var outputs map[string]string
		var err error
		switch action, _, _ := strings.Cut(step.Uses, "@"); {
		case action == "" && (cmp.Or(step.Shell, shell) != "bash" || strings.Contains(step.Run, "${{")):
			m.t.Fatalf("the step %q has an expression in its script, or a shell that is not bash", step.Name)
		case action == "":
			outputs, err = m.script(step.Run, env)
		case strings.HasPrefix(action, "actions/"), strings.HasPrefix(action, "aws-actions/"), strings.HasPrefix(action, "google-github-actions/"):
			outputs, err = m.standIn(step.Uses, s.expandAll(step.With))
		default:
			outputs, err = m.composite(step, s, env)
		}
		if err != nil {
			m.result.Log += cmp.Or(step.Name, step.Uses) + ": " + err.Error() + "\n"
		}
		if err != nil && !step.ContinueOnError {
			s.succeeded, s.failed = false, true
		}
		earlier[step.ID] = map[string]any{"outputs": outputs}
	}
	return s, s.succeeded
}

// composite runs an action, which sees neither secrets nor the job's other steps.
func (m *machine) composite(step Step, outer scope, env map[string]string) (map[string]string, error) {
	name, ref, _ := strings.Cut(step.Uses, "@")
	parts := strings.SplitN(name, "/", 3)
	dir := filepath.Join(m.Actions, parts[2])
	data, err := os.ReadFile(filepath.Join(dir, "action.yml"))
	must(m.t, err)
	action, github := Parse[Action](m.t, data), maps.Clone(outer.contexts["github"].(map[string]string))
	github["action_ref"], github["action_repository"], env["GITHUB_ACTION_PATH"] = ref, path.Join(parts[:2]...), dir
	inputs := withDefaults(m.t, action.Inputs, outer.expandAll(step.With), outer)
	s, ok := m.runSteps(action.Runs.Steps, scope{contexts: map[string]any{"github": github, "runner": outer.contexts["runner"], "inputs": inputs}}, env, "")
	outputs := map[string]string{}
	for name, output := range action.Outputs {
		outputs[name] = s.expand(output.Value)
	}
	if !ok {
		return outputs, errors.New("a step failed")
	}
	return outputs, nil
}

func (m *machine) script(text string, stepEnv map[string]string) (map[string]string, error) {
	dir, env := m.t.TempDir(), maps.Clone(m.env)
	maps.Copy(env, stepEnv)
	for _, name := range []string{"GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY"} {
		env[name] = filepath.Join(dir, name)
		must(m.t, os.WriteFile(env[name], nil, 0o644))
	}
	cmd := exec.CommandContext(m.t.Context(), "bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", text)
	cmd.Dir = m.workspace
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	log, err := cmd.CombinedOutput()
	m.result.Log += string(log)
	m.result.Commands = append(m.result.Commands, Commands(string(log))...)

	read := func(name string) string {
		data, err := os.ReadFile(env[name])
		must(m.t, err)
		return string(data)
	}
	m.result.Summary += read("GITHUB_STEP_SUMMARY")
	for line := range strings.Lines(read("GITHUB_PATH")) {
		m.env["PATH"] = strings.TrimSpace(line) + ":" + m.env["PATH"]
	}
	exported, envErr := Values(read("GITHUB_ENV"))
	maps.Copy(m.env, exported)
	outputs, outputErr := Values(read("GITHUB_OUTPUT"))
	return outputs, errors.Join(err, envErr, outputErr)
}

// Commands returns the lines of a log that GitHub's runner would take for commands.
func Commands(log string) (commands []string) {
	for line := range strings.FieldsFuncSeq(log, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if strings.HasPrefix(strings.TrimSpace(line), "::") || strings.Contains(line, "##[") {
			commands = append(commands, line)
		}
	}
	return commands
}

// Values reads a file such as GITHUB_OUTPUT.
func Values(text string) (map[string]string, error) {
	values := map[string]string{}
	for text != "" {
		var line string
		if line, text, _ = strings.Cut(text, "\n"); line == "" {
			continue
		}
		name, value, ok := strings.Cut(line, "=")
		if before, end, several := strings.Cut(line, "<<"); several && len(before) < len(name) {
			name = before
			value, text, ok = strings.Cut(text, "\n"+end+"\n")
		}
		if !ok {
			return nil, errors.New("invalid format: " + line)
		}
		values[name] = value
	}
	return values, nil
}
