package scaffold

import (
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A dockerfile is what a Dockerfile says of the image that it ends with.
type dockerfile struct {
	file, base string
	context    string // the folder that it copies from
	// steps are those of the last stage, after those of the stages that it starts from.
	steps     []step
	arguments []string // the names of every ARG
	builds    []goBuild
}

// A step is an instruction. In all but CMD and ENTRYPOINT its variables are filled in.
type step struct{ verb, text string }

var (
	dockerfileName = regexp.MustCompile(`(?i)(^|/)(?:(?:docker|container)file(?:[._-]([\w.-]+))?|([\w.-]+)\.(?:docker|container)file)$`)
	commentLine    = regexp.MustCompile(`(?m)^[ \t]*(#.*)?\n`)
	hereDocument   = regexp.MustCompile(`<<-?["']?(\w+)`)
)

// usualPath is the PATH that a stage starts with, on each base that can be restated.
const usualPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func (s *survey) readDockerfile(file, text string) *dockerfile {
	type stage struct {
		base      string
		steps     []step
		variables map[string]string
	}
	global := map[string]string{}
	stages := map[string]*stage{}
	current := &stage{variables: global}
	var arguments []string
	var builds []goBuild
	all := instructions(text)
	for _, next := range all {
		if next.verb == "FROM" {
			current = &stage{variables: maps.Clone(global)}
			current.variables["PATH"] = usualPath
		}
		if next.verb != "CMD" && next.verb != "ENTRYPOINT" {
			next.text = expand(next.text, current.variables)
		}
		switch next.verb {
		case "FROM":
			_, operands := next.split()
			if len(operands) == 0 {
				continue
			}
			current.base = operands[0]
			if parent := stages[strings.ToLower(current.base)]; parent != nil {
				current.base, current.steps, current.variables = parent.base, slices.Clone(parent.steps), maps.Clone(parent.variables)
			}
			if len(operands) == 3 {
				stages[strings.ToLower(operands[2])] = current
			}
			continue
		case "ARG":
			for _, pair := range words(next.text) {
				name, value, set := strings.Cut(pair, "=")
				if arguments = append(arguments, name); set {
					current.variables[name] = value
				}
			}
		case "ENV":
			maps.Copy(current.variables, next.pairs())
			s.learn(file, next.text)
		case "RUN":
			found := s.learn(file, next.text)
			for _, build := range found {
				build.program.cgo = build.program.cgo || current.variables["CGO_ENABLED"] == "1"
			}
			builds = append(builds, found...)
		}
		current.steps = append(current.steps, next)
	}
	return &dockerfile{file, current.base, buildContext(s.tree, file, all), current.steps, arguments, builds}
}

func instructions(text string) (steps []step) {
	lines := strings.Split(continuation.ReplaceAllString(commentLine.ReplaceAllString(text+"\n", ""), " "), "\n")
	for i := 0; i < len(lines); i++ {
		fields := strings.Fields(lines[i])
		if len(fields) == 0 {
			continue
		}
		next := step{strings.ToUpper(fields[0]), strings.TrimSpace(strings.TrimSpace(lines[i])[len(fields[0]):])}
		if m := hereDocument.FindStringSubmatch(next.text); m != nil {
			for i++; i < len(lines) && strings.TrimSpace(lines[i]) != m[1]; i++ {
				next.text += " ; " + lines[i]
			}
		}
		steps = append(steps, next)
	}
	return steps
}

// split returns a step's leading flags by name, and the words or the JSON list after them.
func (s step) split() (flags map[string]string, operands []string) {
	flags = map[string]string{}
	rest := s.text
	for strings.HasPrefix(rest, "--") {
		flag := strings.Fields(rest)[0]
		name, value, _ := strings.Cut(flag[2:], "=")
		flags[name], rest = value, strings.TrimSpace(rest[len(flag):])
	}
	if json.Unmarshal([]byte(rest), &operands) != nil {
		operands = words(rest)
	}
	return flags, operands
}

// pairs reads both forms of ENV.
func (s step) pairs() map[string]string {
	all := words(s.text)
	if len(all) > 0 && !strings.Contains(all[0], "=") {
		return map[string]string{all[0]: strings.Join(all[1:], " ")}
	}
	pairs := map[string]string{}
	for _, pair := range all {
		name, value, _ := strings.Cut(pair, "=")
		pairs[name] = value
	}
	return pairs
}

// variant returns "dev" for Dockerfile.dev or dev.Dockerfile, and "" for a plain one.
func (d *dockerfile) variant() string {
	m := dockerfileName.FindStringSubmatch(d.file)
	if m == nil {
		return ""
	}
	return m[2] + m[3]
}

// buildContext tells from what a Dockerfile copies whether it is built in its own folder or at the root.
func buildContext(t *tree, file string, steps []step) string {
	dir := path.Dir(file)
	for _, next := range steps {
		flags, operands := next.split()
		if next.verb != "COPY" && next.verb != "ADD" || flags["from"] != "" || len(operands) < 2 {
			continue
		}
		source := path.Join(".", operands[0])
		switch here, atRoot := t.matches(path.Join(dir, source)), t.matches(source); {
		case here == atRoot:
		case here:
			return dir
		default:
			return "."
		}
	}
	if t.has(path.Join(dir, "go.mod")) || t.has(path.Join(dir, "package.json")) {
		return dir
	}
	return "."
}
