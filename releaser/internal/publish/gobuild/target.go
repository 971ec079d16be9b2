package gobuild

import (
	"path/filepath"
	"slices"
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
	flags := append(slices.Clone(t.Flags), "-trimpath", "-buildvcs=false")
	if len(t.Tags) > 0 {
		flags = append(flags, "-tags="+strings.Join(t.Tags, ","))
	}
	if len(ldflags) > 0 {
		flags = append(flags, "-ldflags="+strings.Join(ldflags, " "))
	}
	return flags, nil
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
		if flag == "-trimpath=false" || name == "-buildvcs" && flag != "-buildvcs=false" {
			fix, owned = "Remove it: a release holds neither paths nor the state of a checkout.", true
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
	return nil
}

// quoteStamp makes stamp one word of -ldflags, whose syntax has no escapes.
func quoteStamp(stamp string) (string, error) {
	name, _, _ := strings.Cut(stamp, "=")
	switch pkg, variable := splitStamp(stamp); {
	case pkg == "" || variable == "" || strings.ContainsAny(name, "'\" \t@") || name[0] == '-':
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

func splitStamp(stamp string) (pkg, variable string) {
	name, _, _ := strings.Cut(stamp, "=")
	dot := strings.LastIndex(name, ".")
	return name[:max(dot, 0)], name[dot+1:]
}
