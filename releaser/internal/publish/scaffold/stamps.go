package scaffold

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/config"
)

const (
	tagTemplate     config.Template = "{{ .Tag }}"
	versionTemplate config.Template = "{{ .Version }}"
	commitTemplate  config.Template = "{{ .Commit }}"
	dateTemplate    config.Template = "{{ .Date }}"
)

// prometheusVersion is where exporters keep their version. Their build tool sets it unasked.
const prometheusVersion = "github.com/prometheus/common/version"

var (
	versionName    = regexp.MustCompile(`^(app|git|build|release|binary|cli)?(version|tag)(number|string)?$`)
	commitName     = regexp.MustCompile(`^((git|build|vcs|source)?(commit|revision)(sha|hash|id)?|(git|build)(sha1?|hash|rev)|vcsref|sha1)$`)
	dateName       = regexp.MustCompile(`^((build|commit|git)(date|time|timestamp)|date|builtat)$`)
	versionPackage = regexp.MustCompile(`^(main|version|versions|versioninfo|build|buildinfo|meta)$`)
	bareVersion    = regexp.MustCompile(`^\d+\.\d+\.\d+`)
)

// isBare reports whether text is a real version with no v before it.
func isBare(text string) bool {
	return bareVersion.MatchString(text) && !strings.HasPrefix(text, "0.0.0")
}

// meaning returns what a variable of this name holds, or "" if the name does not tell.
func (s *survey) meaning(name string) config.Template {
	name = squash(name)
	if rest, ok := strings.CutPrefix(name, strings.TrimRight(squash(s.repositoryName), "0123456789")); ok {
		name = rest // TERN_VERSION
	}
	switch {
	case versionName.MatchString(name):
		return tagTemplate
	case commitName.MatchString(name):
		return commitTemplate
	case dateName.MatchString(name):
		return dateTemplate
	}
	return ""
}

// stamp adds to GoReleaser's stamps the variables that the recipes set. Where there is
// still none for the version, the commit or the date, it looks for one in the source.
func (s *survey) stamp(p *program) {
	stamps := map[string]config.Template{}
	covered := map[config.Template]bool{}
	for name, value := range p.binary.Stamp {
		stamps[name], covered[s.meaning(name[strings.LastIndex(name, ".")+1:])] = value, true
	}
	add := func(pkg string, v variable) {
		value := s.meaning(v.name)
		covered[value] = true
		if value == tagTemplate && isBare(v.initial) {
			value = versionTemplate // the program may parse it
		}
		stamps[pkg+"."+v.name] = value
	}
	for _, set := range s.symbols {
		switch pkg, v, found := s.resolve(p, set); {
		case !found || stamps[pkg+"."+v.name] != "":
		case s.meaning(v.name) == "":
			s.notef(set.file, "sets %s.%s, which is no version, commit or date; add it under stamp if a release needs it", pkg, v.name)
		default:
			add(pkg, v)
		}
	}
	for _, pkg := range p.linked {
		if !versionPackage.MatchString(pkg.name) {
			continue
		}
		for _, v := range pkg.variables(s.tree) {
			// In a main package, a plain date or tag is as likely a flag's value.
			if value := s.meaning(v.name); value != "" && !covered[value] && (pkg.name != "main" || squash(v.name) != "tag" && squash(v.name) != "date") {
				add(pkg.linkerName(), v)
			}
		}
	}
	if p.uses(prometheusVersion) && !covered[tagTemplate] {
		stamps[prometheusVersion+".Version"], stamps[prometheusVersion+".Revision"] = versionTemplate, commitTemplate
	}
	p.binary.Stamp = stamps
}

func (p *goPackage) linkerName() string {
	if p.name == "main" {
		return "main"
	}
	return p.importPath
}

// resolve finds a symbol's variable in the program, since a stamp with no effect stops a release.
// One in another module is taken on trust, if the program imports its package.
func (s *survey) resolve(p *program, set symbol) (pkg string, v variable, found bool) {
	partial := strings.Contains(set.pkg, unknown)
	ending := set.pkg[strings.LastIndex(set.pkg, unknown)+1:]
	inRepository := false
	for _, candidate := range p.linked {
		if name := candidate.linkerName(); name != set.pkg && (!partial || !strings.HasSuffix(name, ending)) {
			continue
		}
		if ending == "" && !versionPackage.MatchString(path.Base(candidate.linkerName())) {
			continue
		}
		inRepository = true
		variables := candidate.variables(s.tree)
		if i := slices.IndexFunc(variables, func(v variable) bool { return v.name == set.name }); i >= 0 {
			return candidate.linkerName(), variables[i], true
		}
	}
	return set.pkg, variable{name: set.name}, !inRepository && p.uses(set.pkg)
}
