package bench

import (
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/rogpeppe/go-internal/txtar"
)

//go:embed project.txtar
var projectTemplates []byte

// A project says what is released.
type project struct {
	// Scale is the number of CLIs. For each there are two servers and three charts.
	Scale int
	// Bare publishes the binaries as they are, not in archives.
	Bare bool
	// Controller builds the servers on controller-runtime, and leaves out the CLIs.
	Controller bool
	// Gate gives the charts a Helm test, and has each release tried on kind.
	Gate bool
	// OnlyServers has a third server take the place of each chart of CRDs.
	OnlyServers bool
}

func usual() project { return project{Scale: 1} }

func cliPlatforms() []string {
	return []string{"linux/amd64", "linux/arm64", "darwin/arm64", "windows/amd64"}
}

func serverPlatforms() []string { return cliPlatforms()[:2] }

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(prefix, i+1))
	}
	return names
}

// CLIs, Servers and Charts are exported for the templates.
func (p project) CLIs() []string {
	if p.Controller {
		return nil
	}
	return numbered("cli", p.Scale)
}

func (p project) Servers() []string {
	if p.OnlyServers {
		return numbered("server", 3*p.Scale)
	}
	return numbered("server", 2*p.Scale)
}

// A chart holds CRDs, or else runs a server and needs the chart before it.
type chart struct{ Name, Server, Needs string }

func (p project) Charts() (charts []chart) {
	servers := p.Servers()
	if p.OnlyServers {
		for i, needs := range append([]string{""}, servers[:len(servers)-1]...) {
			charts = append(charts, chart{servers[i], servers[i], needs})
		}
		return charts
	}
	for i, crds := range numbered("crds", p.Scale) {
		first, second := servers[2*i], servers[2*i+1]
		charts = append(charts, chart{Name: crds}, chart{first, first, crds}, chart{second, second, first})
	}
	return charts
}

// A binary is a program on one platform.
type binary struct{ name, platform string }

// id is also the start of its download's name.
func (b binary) id() string { return b.name + "-" + strings.ReplaceAll(b.platform, "/", "-") }

func (p project) binaries() (all []binary) {
	add := func(names, platforms []string) {
		for _, name := range names {
			for _, platform := range platforms {
				all = append(all, binary{name, platform})
			}
		}
	}
	add(p.CLIs(), cliPlatforms())
	add(p.Servers(), serverPlatforms())
	return all
}

// writeProject fills the work tree. The first folder of a template's name may
// say what it is repeated for.
func (s *site) writeProject() {
	type view struct {
		project
		addresses
		Name  string
		Chart chart
	}
	for _, file := range txtar.Parse(projectTemplates).Files {
		content := template.Must(template.New(file.Name).Delims("<<", ">>").Parse(string(file.Data)))
		write := func(path, name string, c chart) {
			var text bytes.Buffer
			must(s.t, content.Execute(&text, view{s.project, s.addresses, name, c}))
			s.write(path, text.String())
		}
		each, rest, _ := strings.Cut(file.Name, "/")
		switch each {
		case "CLI", "SERVER":
			for _, name := range map[string][]string{"CLI": s.project.CLIs(), "SERVER": s.project.Servers()}[each] {
				write(filepath.Join("cmd", name, rest), name, chart{})
			}
		case "CHART":
			for _, c := range s.project.Charts() {
				write(filepath.Join("charts", c.Name, rest), c.Name, c)
			}
		default:
			write(file.Name, "", chart{})
		}
	}
	if s.project.Controller { // Slipway's own modules are at hand, and controller-runtime is among them
		_, requirements, _ := strings.Cut(s.read(inSource("go.mod")), "\n")
		s.write("go.mod", "module example.com/tern\n"+requirements)
		s.write("go.sum", s.read(inSource("go.sum")))
	}
}

// writeBallast gives every binary size bytes of a real program, so that it
// compresses as one does. Deflate cannot see as far back as a repetition.
func (s *site) writeBallast(size int64) {
	path, err := exec.LookPath("kubectl")
	must(s.t, err)
	program, err := os.Open(path)
	must(s.t, err)
	defer program.Close()
	ballast, err := os.Create(filepath.Join(s.dir, "internal", "ballast", "data"))
	must(s.t, err)
	for left := size; left > 0; left -= heavyBytes {
		part := min(left, heavyBytes)
		_, err := io.CopyN(ballast, io.NewSectionReader(program, 0, part), part)
		must(s.t, err)
	}
	must(s.t, ballast.Close())
}
