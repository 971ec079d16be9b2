package packagemanager

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
)

type formula struct{ config.Formula }

// locate follows Homebrew, which reads only the first of Formula, HomebrewFormula and the root that a tap has.
// A new Formula folder would therefore hide the formulae in the others.
func (f formula) locate(ctx context.Context, tap *git.Snapshot) (string, error) {
	file := f.Name + ".rb"
	if f.Directory != "" {
		return path.Join(f.Directory, file), nil
	}
	root, err := tap.Names(ctx)
	if err != nil {
		return "", err
	}
	for _, folder := range []string{"Formula", "HomebrewFormula"} {
		if slices.Contains(root, folder) {
			sharded := path.Join(folder, file[:1], file)
			if id, err := tap.BlobID(ctx, sharded); err != nil || id != "" {
				return sharded, err
			}
			return path.Join(folder, file), nil
		}
	}
	if slices.ContainsFunc(root, func(name string) bool { return path.Ext(name) == ".rb" }) {
		return file, nil
	}
	return path.Join("Formula", file), nil
}

// A brewPlatform is one that Homebrew runs on.
type brewPlatform struct {
	os, cpu string // as a formula says them
	// runs lists the platforms of the downloads that it can use, best first.
	runs     []string
	download feed.Download
}

func (f formula) platforms(r release) (served []brewPlatform) {
	const arm, intel = "Hardware::CPU.arm?", "Hardware::CPU.intel?"
	const wide = " && Hardware::CPU.is_64_bit?"
	for _, p := range []brewPlatform{
		{os: "macos", cpu: arm, runs: []string{"darwin/arm64/v8", "darwin/amd64/v1", "darwin/amd64/v2"}},
		{os: "macos", cpu: intel, runs: []string{"darwin/amd64/v1", "darwin/amd64/v2"}},
		{os: "linux", cpu: arm + wide, runs: []string{"linux/arm64/v8"}},
		{os: "linux", cpu: intel + wide, runs: []string{"linux/amd64/v1", "linux/amd64/v2"}},
	} {
		for _, platform := range p.runs {
			if i := slices.IndexFunc(r.Downloads, func(d feed.Download) bool { return d.Platform == platform && f.isIn(d) }); i >= 0 {
				p.download = r.Downloads[i]
				served = append(served, p)
				break
			}
		}
	}
	return served
}

func (f formula) isIn(d feed.Download) bool {
	return !slices.ContainsFunc(f.Binaries, func(name string) bool { return !slices.Contains(d.Binaries, name) })
}

func (f formula) render(r release) ([]byte, error) {
	platforms := f.platforms(r)
	if len(platforms) == 0 {
		return nil, nil
	}
	sections := [][]string{f.header(r), f.dependencies(platforms), sources(r, platforms, "macos"), sources(r, platforms, "linux")}
	var conflicts []string
	for _, name := range f.Conflicts {
		conflicts = append(conflicts, "conflicts_with "+rubyString(name))
	}
	sections = append(sections, conflicts, block("def install", append(f.install(platforms), codeLines(f.ExtraInstall)...)))
	if f.Caveats != "" {
		sections = append(sections, block("def caveats", []string{rubyString(f.Caveats)}))
	}
	test := codeLines(f.Test)
	if len(test) == 0 {
		test = []string{fmt.Sprintf("assert_predicate bin/%s, :executable?", rubyString(f.Binaries[0]))}
	}
	var body []string
	for _, section := range append(sections, block("test do", test)) {
		if len(section) > 0 {
			body = append(append(body, ""), section...)
		}
	}
	return []byte(strings.Join(block("class "+className(f.Name)+" < Formula", body[1:]), "\n") + "\n"), nil
}

func (f formula) header(r release) (lines []string) {
	for _, field := range [][2]string{
		{"desc", strings.Join(strings.Fields(f.Description), " ")}, {"homepage", cmp.Or(f.Homepage, r.sourceURL)},
		{"version", r.Version.String()}, {"license", f.License},
	} {
		if field[1] != "" {
			lines = append(lines, field[0]+" "+rubyString(field[1]))
		}
	}
	return lines
}

func (f formula) dependencies(platforms []brewPlatform) (lines []string) {
	for _, name := range f.Dependencies {
		lines = append(lines, "depends_on "+rubyString(name))
	}
	if only := platforms[0].os; only == platforms[len(platforms)-1].os {
		lines = append(lines, "depends_on :"+only)
	}
	return lines
}

func sources(r release, platforms []brewPlatform, os string) []string {
	var lines []string
	for _, p := range platforms {
		if p.os == os {
			lines = append(lines, block("if "+p.cpu, []string{"url " + rubyString(r.url(p.download)), "sha256 " + rubyString(r.sha256(p.download))})...)
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return block("on_"+os+" do", lines)
}

// install has one set of lines for all platforms, if they agree.
func (f formula) install(platforms []brewPlatform) []string {
	if own := codeLines(f.Install); len(own) > 0 {
		return own
	}
	var guarded []string
	first, agree := f.installFrom(platforms[0].download), true
	for _, p := range platforms {
		lines := f.installFrom(p.download)
		agree = agree && slices.Equal(lines, first)
		guarded = append(guarded, block("if OS."+strings.TrimSuffix(p.os, "os")+"? && "+p.cpu, lines)...)
	}
	if agree {
		return first
	}
	return guarded
}

func (f formula) installFrom(d feed.Download) (lines []string) {
	for _, binary := range f.Binaries {
		from := d.Path(binary)
		if _, below, wrapped := strings.Cut(from, "/"); wrapped { // Homebrew enters an archive's only folder
			from = below
		}
		line := "bin.install " + rubyString(from)
		if d.Format == config.FormatFile {
			line += " => " + rubyString(binary)
		}
		lines = append(lines, line)
	}
	return lines
}

// block indents each of the lines once. One that holds line breaks keeps the rest as it is.
func block(opening string, lines []string) []string {
	all := []string{opening}
	for _, line := range lines {
		if line != "" {
			line = "  " + line
		}
		all = append(all, line)
	}
	return append(all, "end")
}

// codeLines splits a user's Ruby, unless indenting it could change a here document.
func codeLines(code string) []string {
	switch code = strings.TrimSpace(code); {
	case code == "":
		return nil
	case plainHeredoc.MatchString(code):
		return []string{code}
	}
	return strings.Split(code, "\n")
}

var (
	plainHeredoc = regexp.MustCompile(`<<-?["'A-Za-z_]`)
	wordStart    = regexp.MustCompile(`(^|[-_.])[a-z0-9]`)
)

// className is the one that Homebrew expects of a formula's name.
func className(name string) string {
	name = wordStart.ReplaceAllStringFunc(name, func(start string) string { return strings.ToUpper(start[len(start)-1:]) })
	return strings.Replace(name, "@", "AT", 1)
}

// rubyString returns a literal, on one line, in which nothing is interpolated.
func rubyString(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\\' || r == '"' || r == '#':
			out.WriteString(`\` + string(r))
		case r == '\n':
			out.WriteString(`\n`)
		case !unicode.IsPrint(r):
			fmt.Fprintf(&out, `\u{%x}`, r)
		default:
			out.WriteRune(r)
		}
	}
	return `"` + out.String() + `"`
}
