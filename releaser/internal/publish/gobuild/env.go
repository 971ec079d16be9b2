package gobuild

import (
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/textfile"
)

// MaxFileSize is the largest go.mod, go.work or Go environment file that is read.
const MaxFileSize = 16 << 20

var (
	// goSetting is broad, so that a setting of a later Go is dropped too.
	goSetting = regexp.MustCompile(`^(GO[A-Z0-9]*|GO_.*|CGO_.*|GCCGO.*|AR|CC|CXX|FC|PKG_CONFIG)$`)
	// neutralSetting matches the settings that leave a binary as it is.
	neutralSetting = regexp.MustCompile(`^GO(AUTH|CACHE|CACHEPROG|GC|INSECURE|MAXPROCS|MEMLIMIT|MODCACHE|NOPROXY|NOSUMDB|PATH|PRIVATE|PROXY|ROOT|SUMDB|TMPDIR|TOOLCHAIN|VCS)$`)
)

// neutralEnv returns env without the Go settings that shape a binary. An empty
// variable does not override what "go env -w" wrote, so that file is switched
// off, and its neutral settings move into the environment.
func neutralEnv(env []string) ([]string, error) {
	kept, err := savedSettings(env)
	if err != nil {
		return nil, err
	}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		if !goSetting.MatchString(name) || neutralSetting.MatchString(name) && value != "" {
			kept = append(kept, pair)
		}
	}
	return append(kept, "GOENV=off", "CGO_ENABLED=0"), nil
}

// savedSettings reads the neutral settings that "go env -w" wrote.
func savedSettings(env []string) ([]string, error) {
	file := settingsFile(env)
	if file == "" {
		return nil, nil
	}
	data, err := textfile.ReadFile(file, MaxFileSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return nil, err
	}
	return slices.DeleteFunc(strings.Split(string(data), "\n"), func(line string) bool {
		name, _, isPair := strings.Cut(line, "=")
		return !isPair || !neutralSetting.MatchString(name)
	}), nil
}

// settingsFile is where Go would look, given env in place of our own environment.
func settingsFile(env []string) string {
	if file := lookup(env, "GOENV"); file == "off" {
		return ""
	} else if file != "" {
		return file
	}
	base, below := lookup(env, "HOME"), ".config"
	switch xdg := lookup(env, "XDG_CONFIG_HOME"); {
	case runtime.GOOS == "windows":
		base, below = lookup(env, "APPDATA"), ""
	case runtime.GOOS == "darwin":
		below = "Library/Application Support"
	case xdg != "":
		base, below = xdg, ""
	}
	if base == "" {
		return ""
	}
	return filepath.Join(base, below, "go", "env")
}

func lookup(env []string, name string) string {
	for _, pair := range slices.Backward(env) {
		if key, value, _ := strings.Cut(pair, "="); key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}
