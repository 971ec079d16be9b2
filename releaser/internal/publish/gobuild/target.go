package gobuild

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// A Target is one program for one platform, with its templates expanded.
type Target struct {
	Main     string // the main package's folder in the tree, slash-separated
	Platform config.Platform
	Stamps   []string // variable=value
	Tags     []string
	Flags    []string // one argument each
	LDFlags  []string // joined with spaces, and split again by Go
	Env      []string // NAME=value

	// Commit, if set, is checked out cleanly in the tree's git repository, where Tag is the
	// only tag. Go then records both in the build information.
	Commit, Tag string
}

// Validate checks what needs neither a source tree nor a toolchain.
func (t Target) Validate() error {
	_, err := t.buildFlags()
	return err
}

func (t Target) buildFlags() ([]string, error) {
	if err := t.checkSettings(); err != nil {
		return nil, err
	}
	ldflags := slices.Clone(t.LDFlags)
	for _, stamp := range t.Stamps {
		quoted, err := quoteStamp(stamp)
		if err != nil {
			return nil, err
		}
		ldflags = append(ldflags, "-X", quoted)
	}
	flags := append(t.selectionFlags(), "-trimpath", "-buildvcs="+strconv.FormatBool(t.recordsCommit()))
	if t.dropsDebugData() && !t.setsCompilerFlags() {
		flags = append(flags, "-gcflags=all=-dwarf=false") // which saves about a fifth of the compiler's work
	}
	if len(ldflags) > 0 {
		flags = append(flags, "-ldflags="+strings.Join(ldflags, " "))
	}
	return flags, nil
}

// Flavor names the compiler flags that Slipway adds, for the keys of caches. Change it when they change.
const Flavor = "nodwarf"

// dropsDebugData reports whether the linker leaves DWARF out. -s implies -w, unless that is given too.
func (t Target) dropsDebugData() bool {
	set := map[string]bool{}
	for _, word := range t.linkerWords() {
		name, value, _ := strings.Cut(strings.Replace(word, "--", "-", 1), "=")
		set[name], _ = strconv.ParseBool(cmp.Or(value, "true"))
	}
	if drops, given := set["-w"]; given {
		return drops
	}
	return set["-s"]
}

// setsCompilerFlags reports whether the project has -gcflags of its own. Go would take one value, and not both.
func (t Target) setsCompilerFlags() bool {
	return strings.Contains(strings.Join(t.Flags, " ")+lookup(t.Env, "GOFLAGS"), "-gcflags")
}

// selectionFlags returns the flags that have a say in which packages and files are built.
func (t Target) selectionFlags() []string {
	flags := slices.Clone(t.Flags)
	if len(t.Tags) > 0 {
		flags = append(flags, "-tags="+strings.Join(t.Tags, ","))
	}
	return flags
}

func (t Target) recordsCommit() bool {
	return t.Commit != "" && !slices.Contains(t.Flags, "-buildvcs=false") && !slices.Contains(t.Flags, "--buildvcs=false")
}

// checkSettings refuses what would be overridden without a word.
func (t Target) checkSettings() error {
	if !filepath.IsLocal(filepath.FromSlash(t.Main)) {
		return fault.Invalid("main package %q is not inside the repository\nWrite its folder from the repository's root, such as ./cmd/app.", t.Main)
	}
	instead := map[string]string{
		"-o":       "Name files in downloads and images.",
		"-C":       "Use the key dir.",
		"-tags":    "Use the key tags.",
		"-ldflags": "Use the keys ldflags and stamp.",
	}
	for _, flag := range t.Flags {
		flag = strings.Replace(flag, "--", "-", 1)
		name, _, _ := strings.Cut(strings.Replace(flag, " ", "=", 1), "=")
		fix, owned := instead[name]
		if flag == "-trimpath=false" {
			fix, owned = "Remove it: a release holds no path of the machine that built it.", true
		}
		if owned {
			return fault.Invalid("the flag %s is set by Slipway\n%s", name, fix)
		}
	}
	for _, pair := range t.Env {
		if name, _, _ := strings.Cut(pair, "="); name == "GOOS" || name == "GOARCH" {
			return fault.Invalid("env sets %s\nList the platforms in downloads and images instead.", name)
		}
	}
	// Go would take such a word for a pattern of packages, and drop all flags if it matches none.
	if words := t.linkerWords(); len(words) > 0 && !strings.HasPrefix(words[0], "-") {
		return fault.Invalid("ldflags starts with %q, which is no flag\nStart it with a flag such as -s, and put variables under stamp.", words[0])
	}
	if strings.Contains(lookup(t.Env, "GOFLAGS"), "-ldflags") && len(t.LDFlags)+len(t.Stamps) > 0 {
		return fault.Invalid("the -ldflags in GOFLAGS would have no effect\nUse the keys ldflags and stamp.")
	}
	return nil
}

// linkerWord is how Go splits -ldflags: a quote counts only at the start of a word.
var linkerWord = regexp.MustCompile(`'([^']*)'|"([^"]*)"|([^ \t\r\n]+)`)

func (t Target) linkerWords() []string {
	ldflags := strings.TrimPrefix(strings.TrimSpace(strings.Join(t.LDFlags, " ")), "all=")
	var words []string
	for _, match := range linkerWord.FindAllStringSubmatch(ldflags, -1) {
		words = append(words, match[1]+match[2]+match[3])
	}
	return words
}

// stampedVariables returns, each once, the variables that Stamps and the -X flags among LDFlags set.
func (t Target) stampedVariables() []variable {
	stamps := slices.Clone(t.Stamps)
	previous := ""
	for _, word := range t.linkerWords() {
		if flag, stamp, joined := strings.Cut(word, "="); previous == "-X" || previous == "--X" {
			stamps = append(stamps, word)
		} else if joined && (flag == "-X" || flag == "--X") {
			stamps = append(stamps, stamp)
		}
		previous = word
	}
	var variables []variable
	for _, stamp := range stamps {
		if v := variableOf(stamp); !slices.Contains(variables, v) {
			variables = append(variables, v)
		}
	}
	return variables
}

// quoteStamp makes stamp one word of -ldflags, whose syntax has no escapes.
func quoteStamp(stamp string) (string, error) {
	name, _, _ := strings.Cut(stamp, "=")
	switch v := variableOf(stamp); {
	case v.pkg == "" || v.name == "" || strings.ContainsAny(name, "'\" \t@") || name[0] == '-':
		return "", fault.Invalid("stamp %q names no package and variable\nWrite main.version, or an import path, a dot and the variable.", name)
	case !strings.ContainsAny(stamp, " \t\r\n"):
		return stamp, nil
	case !strings.Contains(stamp, "'"):
		return "'" + stamp + "'", nil
	case !strings.Contains(stamp, `"`):
		return `"` + stamp + `"`, nil
	}
	return "", fault.Invalid("stamp %s holds spaces and both kinds of quotes, which Go cannot pass to its linker\nLeave out one of the three.", name)
}
