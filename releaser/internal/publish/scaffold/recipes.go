package scaffold

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"
)

// unknown stands in a recipe's text for what only running it would tell.
const unknown = "*"

var (
	makefile     = regexp.MustCompile(`(^|/)(GNUmakefile|[Mm]akefile(\.[\w-]+)?|[^/]+\.mk)$|^\.ko\.ya?ml$`)
	assignment   = regexp.MustCompile(`(?m)^ *(?:export +|override +)?([\w.-]+)\s*(?::{1,2}|\?|(\+))?=[ \t]*(.*)$`)
	continuation = regexp.MustCompile(`\\[ \t]*\n`)
	// reference matches the innermost $(...) and ${...}, and $NAME.
	reference  = regexp.MustCompile(`\$+(?:\(([^$()]*)\)|\{([^${}]*)\}|(\w+))`)
	linkerSets = regexp.MustCompile(`-X[ =]+['"\\]*([^\s='"]+)\.(\w+)=`)
	goProgram  = regexp.MustCompile(`^[@-]*((.*[/-])?go|\*)$`)
)

// A symbol is a variable that a recipe sets with the linker's -X. Its package may be partly [unknown].
type symbol struct{ file, pkg, name string }

// readMakefiles learns how the project builds its programs. Nothing is run.
func (s *survey) readMakefiles() {
	var files, texts []string
	variables := map[string]string{}
	for _, file := range s.tree.named(makefile) {
		if included := strings.HasSuffix(file, ".mk"); foreign.MatchString(file) || !shipped(file) && !included {
			continue
		}
		text, ok := s.read(file)
		if !ok {
			continue
		}
		text = continuation.ReplaceAllString(text, " ")
		for _, m := range assignment.FindAllStringSubmatch(text, -1) {
			if old, set := variables[m[1]]; !set || m[2] == "+" {
				value, _, _ := strings.Cut(m[3], "#")
				variables[m[1]] = strings.TrimSpace(old + " " + value)
			}
		}
		files, texts = append(files, file), append(texts, text)
	}
	for i, file := range files {
		for line := range strings.Lines(texts[i]) {
			if !strings.HasPrefix(strings.TrimSpace(line), "#") {
				s.learn(file, expand(line, variables))
			}
		}
	}
}

// expand fills in variables as make and Dockerfiles spell them.
func expand(text string, variables map[string]string) string {
	const maxDepth, maxSize = 8, 64 << 10 // variables may refer to themselves
	for range maxDepth {
		budget := maxSize - len(text)
		text = reference.ReplaceAllStringFunc(text, func(match string) string {
			name, fallback, hasFallback := strings.Cut(strings.Join(reference.FindStringSubmatch(match)[1:], ""), ":-")
			switch value, set := variables[name]; {
			case hasFallback && value == "":
				return fallback
			case set && len(value) <= budget:
				budget -= len(value)
				return value
			}
			return unknown
		})
	}
	return text
}

// words splits a line as a shell would. One with an open quote is split at its spaces.
func words(line string) []string {
	split, err := shlex.Split(line)
	if err != nil {
		return strings.Fields(line)
	}
	return split
}

// commands cuts a shell line at its operators.
func commands(line string) [][]string {
	all := [][]string{nil}
	for _, word := range words(line) {
		word, ends := strings.CutSuffix(word, ";")
		operator := word == "&&" || word == "||" || word == "|"
		if !operator && word != "" {
			all[len(all)-1] = append(all[len(all)-1], word)
		}
		if operator || ends {
			all = append(all, nil)
		}
	}
	return slices.DeleteFunc(all, func(command []string) bool { return len(command) == 0 })
}

// A goBuild is one `go build` of a program.
type goBuild struct {
	program *program
	output  string // the file's name, without folders
}

// learn notes the symbols that an expanded line of a recipe sets, and returns what it builds.
func (s *survey) learn(file, line string) (builds []goBuild) {
	for _, m := range linkerSets.FindAllStringSubmatch(line, -1) {
		if found := (symbol{file, m[1], m[2]}); !slices.Contains(s.symbols, found) {
			s.symbols = append(s.symbols, found)
		}
	}
	if !strings.Contains(line, " build") && !strings.Contains(line, " install") {
		return nil
	}
	dir := path.Dir(file)
	for _, command := range commands(line) {
		if len(command) == 2 && strings.TrimLeft(command[0], "@(") == "cd" {
			dir = path.Join(dir, command[1])
		}
		verb := slices.IndexFunc(command, func(word string) bool { return word == "build" || word == "install" })
		if verb < 1 || !goProgram.MatchString(command[verb-1]) {
			continue
		}
		target, flags := goArguments(command[verb+1:])
		p := s.programAt(dir, target)
		if p == nil || target == unknown || command[verb-1] == unknown && flags["o"] == "" { // $(DOCKER) build .
			continue
		}
		build := goBuild{p, path.Base(p.importPath)}
		if out := flags["o"]; out != "" && !strings.HasSuffix(out, "/") {
			build.output = path.Base(out)
		}
		p.outputs = append(p.outputs, build.output)
		// A Makefile also builds for tests and debugging; a Dockerfile builds what ships.
		if !makefile.MatchString(file) {
			p.cgo = p.cgo || slices.Contains(words(line), "CGO_ENABLED=1")
			if p.binary.Tags == nil && !p.described && !strings.Contains(flags["tags"], unknown) {
				p.binary.Tags = buildTags(flags["tags"])
			}
		}
		builds = append(builds, build)
	}
	return builds
}

func buildTags(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

// goArguments reads what follows `go build`.
func goArguments(arguments []string) (target string, flags map[string]string) {
	withValue := []string{"o", "p", "tags", "ldflags", "gcflags", "asmflags", "mod", "modfile", "buildmode", "installsuffix", "pgo", "pkgdir"}
	target, flags = ".", map[string]string{}
	for i := 0; i < len(arguments); i++ {
		name, value, joined := strings.Cut(strings.TrimLeft(arguments[i], "-"), "=")
		switch {
		case arguments[i] == unknown && i+1 < len(arguments): // flags in a variable
		case !strings.HasPrefix(arguments[i], "-"):
			return arguments[i], flags
		case !joined && slices.Contains(withValue, name) && i+1 < len(arguments):
			i++
			flags[name] = arguments[i]
		default:
			flags[name] = value
		}
	}
	return target, flags
}
