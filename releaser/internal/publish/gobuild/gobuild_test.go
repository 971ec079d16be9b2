package gobuild

import (
	"debug/elf"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

const (
	host   = config.Platform(runtime.GOOS + "/" + runtime.GOARCH)
	goMod  = "module example.com/app\n\ngo 1.24\n"
	hello  = "package main\n\nvar version = \"dev\"\n\nfunc main() { print(version) }\n"
	useLib = "package main\n\nimport \"example.com/lib\"\n\nfunc main() { print(lib.Name) }\n"
)

type files map[string]string

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(dir string, content files) string {
	for name, text := range content {
		must(0, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(0, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

// offline is an environment that shares only the build cache with the user's.
func offline(t *testing.T, more ...string) []string {
	cache := strings.TrimSpace(string(must(exec.Command("go", "env", "GOCACHE").Output())))
	return append([]string{"PATH=" + os.Getenv("PATH"), "GOCACHE=" + cache, "GOPATH=" + t.TempDir(), "GOPROXY=off", "GOSUMDB=off", "GOTOOLCHAIN=local"}, more...)
}

func build(t *testing.T, source string, target Target, env ...string) (*Binary, error) {
	if target.Platform == "" {
		target.Platform = host
	}
	return must(New(source, offline(t, env...))).Build(t.Context(), target, filepath.Join(t.TempDir(), "out"))
}

func wantInvalid(t *testing.T, err error, text string) {
	t.Helper()
	if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want bad input with %q", err, text)
	}
}

func TestProgramsPrint(t *testing.T) {
	lib := "package lib\n\nvar Name = \"lib\"\n"
	for name, c := range map[string]struct {
		files  files
		target Target
		want   string
	}{
		"stamp with spaces and apostrophe": {files{"go.mod": goMod, "m.go": hello}, Target{Main: ".", Stamps: []string{"main.version=it's -X a=$b"}}, "it's -X a=$b"},
		"stamp with spaces and quotes":     {files{"go.mod": goMod, "m.go": hello}, Target{Main: ".", Stamps: []string{"main.version={\"a\": 1}\n"}}, "{\"a\": 1}\n"},
		"stamp with both quotes":           {files{"go.mod": goMod, "m.go": hello}, Target{Main: ".", Stamps: []string{`main.version='"`}}, `'"`},
		"ldflags":                          {files{"go.mod": goMod, "m.go": hello}, Target{Main: ".", LDFlags: []string{"-s -w", "-X main.version=1"}}, "1"},
		"tags": {files{"go.mod": goMod, "m.go": hello, "pro.go": "//go:build a && b\n\npackage main\n\nfunc init() { version = \"pro\" }\n"},
			Target{Main: ".", Tags: []string{"a", "b"}}, "pro"},
		"nested module that the workspace leaves out": {
			files{"go.work": "go 1.24\nuse .\n", "go.mod": "module outer\n", "x/go.mod": goMod, "x/cmd/m.go": hello}, Target{Main: "x/cmd"}, "dev"},
		"workspace": {files{"go.work": "go 1.24\nuse ./app\nuse ./lib\n", "app/go.mod": goMod, "app/m.go": useLib, "lib/go.mod": "module example.com/lib\n", "lib/l.go": lib},
			Target{Main: "app", Stamps: []string{"example.com/lib.Name=stamped"}}, "stamped"},
		"vendor": {files{"go.mod": goMod + "require example.com/lib v1.0.0\n", "m.go": useLib, "vendor/example.com/lib/l.go": lib,
			"vendor/modules.txt": "# example.com/lib v1.0.0\n## explicit\nexample.com/lib\n"},
			Target{Main: ".", Stamps: []string{"example.com/lib.Name=vendored"}}, "vendored"},
	} {
		t.Run(name, func(t *testing.T) {
			binary, err := build(t, write(t.TempDir(), c.files), c.target)
			if err != nil {
				t.Fatal(err)
			}
			if got := string(must(exec.Command(binary.Path).CombinedOutput())); got != c.want {
				t.Errorf("it prints %q, want %q", got, c.want)
			}
		})
	}
}

func TestDebugDataIsMadeOnlyIfItIsKept(t *testing.T) {
	source := write(t.TempDir(), files{"go.mod": goMod, "m.go": hello})
	const none = "all=-dwarf=false"
	for _, c := range []struct {
		target    Target
		gcflags   string
		debugData bool
	}{
		{Target{LDFlags: []string{"-s -w"}}, none, false},
		{Target{LDFlags: []string{"all=--w"}}, none, false},
		{Target{LDFlags: []string{"-s"}}, none, false},
		{Target{}, "", true},
		{Target{LDFlags: []string{"-s", "-w=0"}}, "", true},
		{Target{LDFlags: []string{"-w -w=false -X 'main.version=a -w'"}}, "", true},
		{Target{LDFlags: []string{"-w"}, Flags: []string{"-gcflags=-l"}}, "-l", false},
		{Target{LDFlags: []string{"-w"}, Env: []string{"GOFLAGS=-gcflags=-l"}}, "-l", false},
	} {
		c.target.Main, c.target.Platform = ".", "linux/amd64"
		binary, gcflags := must(build(t, source, c.target)), ""
		for _, setting := range binary.Info.Settings {
			if setting.Key == "-gcflags" {
				gcflags = setting.Value
			}
		}
		file := must(elf.Open(binary.Path))
		debugData := file.Section(".debug_info") != nil
		file.Close()
		if gcflags != c.gcflags || debugData != c.debugData {
			t.Errorf("%+v: -gcflags is %q and debug data %t, want %q and %t", c.target, gcflags, debugData, c.gcflags, c.debugData)
		}
	}
}

func TestSameBytesAndWarmCacheElsewhere(t *testing.T) {
	source := files{"go.mod": goMod, "m.go": hello}
	first := must(build(t, write(t.TempDir(), source), Target{Main: ".", Platform: "linux/amd64"}))

	above := write(t.TempDir(), files{
		"go.work": "go 1.24\nuse ./missing\n", "env": "GOFLAGS=-gcflags=-N\nGOEXPERIMENT=fieldtrack\n",
		"spy": "#!/bin/sh\ncase \"$*\" in *-V=full) ;; *) basename \"$1\" >>\"$0.log\" ;; esac\nexec \"$@\"\n",
	})
	must(0, os.Chmod(filepath.Join(above, "spy"), 0o755))
	target := Target{Main: ".", Platform: "linux/amd64", Flags: []string{"-toolexec=" + filepath.Join(above, "spy")}}
	second := must(build(t, write(filepath.Join(above, "else where"), source), target, "GOENV="+filepath.Join(above, "env"),
		"GOFLAGS=-tags=mine", "GOAMD64=v3", "CGO_ENABLED=1", "GOEXPERIMENT=nosuch", "GOOS=plan9", "GOFIPS140=latest", "GOMAXPROCS=1"))

	if first.SHA256 != second.SHA256 {
		t.Errorf("the bytes differ:\n%s", cmp.Diff(first.Info.String(), second.Info.String()))
	}
	if tools := string(must(os.ReadFile(filepath.Join(above, "spy.log")))); tools != "link\n" {
		t.Errorf("the second build ran %q, want the linker alone", tools)
	}
}

func TestFailedDownloadIsNotBadInput(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer proxy.Close()
	sum := "h1:" + strings.Repeat("A", 43) + "=\n"
	source := write(t.TempDir(), files{"go.mod": goMod + "require example.com/lib v1.0.0\n", "m.go": useLib,
		"go.sum": "example.com/lib v1.0.0 " + sum + "example.com/lib v1.0.0/go.mod " + sum})
	saved := filepath.Join(write(t.TempDir(), files{"env": "GOPROXY=" + proxy.URL + "\n"}), "env")

	// The proxy is named by "go env -w" alone. Should that get lost, go nowhere else.
	builder := must(New(source, append(slices.DeleteFunc(offline(t), func(s string) bool { return s == "GOPROXY=off" }), "GOENV="+saved)))
	if got := lookup(builder.env, "GOPROXY"); got != proxy.URL {
		t.Fatalf("GOPROXY is %q", got)
	}
	for _, want := range []string{"502 Bad Gateway", "connection refused"} {
		_, err := builder.Build(t.Context(), Target{Main: ".", Platform: host}, filepath.Join(t.TempDir(), "out"))
		if fault.ExitStatus(err) != fault.ExitFailed || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a plain error with %q", err, want)
		}
		proxy.Close()
	}
}

func TestBadInput(t *testing.T) {
	source := write(filepath.Join(write(t.TempDir(), files{"go.mod": "module above\n"}), "source"), files{
		"loose/m.go": hello, "app/go.mod": goMod, "app/cmd/m.go": hello, "app/needy/m.go": useLib,
		"app/broken/m.go": "package main\n\nfunc main() { _ = `reading https://x` + nope }\n",
		"app/info/i.go":   "package info\n\nconst Fixed = \"\"\n\nvar Late = f()\n\nfunc f() string { return \"\" }\n",
		"app/info/gen.go": "//go:build ignore\n\npackage main\n",
	})
	stamp := func(s string) Target { return Target{Main: "app/cmd", Stamps: []string{s}} }
	for want, target := range map[string]Target{
		"broken/m.go:3:41: undefined: nope":   {Main: "app/broken"},
		"no required module provides":         {Main: "app/needy"},
		"there is no folder app/gone":         {Main: "app/gone"},
		"not a folder with a main package":    {Main: "app/info"},
		"no go.mod in or above loose":         {Main: "loose"},
		"not inside the repository":           {Main: ".."},
		"unsupported GOOS/GOARCH":             {Main: "app/cmd", Platform: "linux/amd65"},
		"Use the keys ldflags and stamp":      {Main: "app/cmd", Flags: []string{"--ldflags=-s"}},
		"the flag -trimpath is set by":        {Main: "app/cmd", Flags: []string{"-trimpath=false"}},
		"which is no flag":                    {Main: "app/cmd", LDFlags: []string{"main.version=1"}},
		"the -ldflags in GOFLAGS":             {Main: "app/cmd", LDFlags: []string{"-s"}, Env: []string{"GOFLAGS=-ldflags=-X=main.version=1"}},
		"env sets GOOS":                       {Main: "app/cmd", Env: []string{"GOOS=linux"}},
		"no such variable":                    stamp("main.Version=1"),
		"it is a constant":                    stamp("example.com/app/info.Fixed=1"),
		"a function call overwrites it":       stamp("example.com/app/info.Late=1"),
		"Write main.version":                  stamp("example.com/app/cmd.version=1"),
		"does not import example.com/app/inf": stamp("example.com/app/inf.Late=1"),
		"names no package":                    stamp("version=1"),
		"both kinds of quotes":                stamp(`main.version=' "`),
	} {
		_, err := build(t, source, target)
		wantInvalid(t, err, want)
	}
}

func TestPlatforms(t *testing.T) {
	for platform, want := range map[config.Platform]string{
		"linux/arm": "GOARM=7", "linux/arm/v6": "GOARM=6", "linux/arm64": "GOARM64=v8.0", "linux/amd64/v3": "GOAMD64=v3", "linux/s390x": "GOARCH=s390x",
	} {
		if env := platformEnv(platform); !slices.Contains(env, want) {
			t.Errorf("%s gives %v, want %s", platform, env, want)
		}
	}
	wantInvalid(t, ValidateVariant("linux/arm/v8"), "v5, v6, v7")
	wantInvalid(t, ValidateVariant("linux/s390x/v1"), "no variants")

	builder := must(New(t.TempDir(), offline(t)))
	if err := builder.CheckPlatform(t.Context(), "freebsd/arm/v6"); err != nil {
		t.Error(err)
	}
	wantInvalid(t, builder.CheckPlatform(t.Context(), "darwin/386"), "cannot build for darwin/386")
}
