package gobuild

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func TestBuildsShareTheMachine(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	source := write(t.TempDir(), files{"go.mod": goMod, "m.go": hello})
	plain := must(build(t, source, Target{Main: "."}, "GOGC=100"))
	for name, c := range map[string]struct {
		platforms, atOnce int
		user, project     []string
		want              string // GOMAXPROCS, GOGC, GOMEMLIMIT and GOFLAGS, as the linker gets them
	}{
		"one platform":           {1, 1, nil, nil, "/800/1GiB/"},
		"three":                  {3, 3, nil, nil, "2/800/1GiB/-p=8"},
		"many":                   {20, 4, nil, nil, "2/800/1GiB/-p=8"},
		"the user's GOGC":        {2, 2, []string{"GOGC=50"}, nil, "4/50//-p=8"},
		"the project's limit":    {2, 2, nil, []string{"GOMEMLIMIT=300MiB"}, "4//300MiB/-p=8"},
		"the project's threads":  {2, 2, nil, []string{"GOMAXPROCS=3"}, "3/800/1GiB/"},
		"the project's -p, last": {2, 2, nil, []string{"GOFLAGS=-p=1"}, "4/800/1GiB/-p=8 -p=1"},
	} {
		t.Run(name, func(t *testing.T) {
			spy := filepath.Join(write(t.TempDir(), files{
				"spy": "#!/bin/sh\nprintf %s \"$GOMAXPROCS/$GOGC/$GOMEMLIMIT/$GOFLAGS\" >\"$0.log\"\nexec \"$@\"\n",
			}), "spy")
			must(0, os.Chmod(spy, 0o755))
			builder := must(New(source, offline(t, c.user...)))
			if got := builder.ShareCores(c.platforms); got != c.atOnce {
				t.Errorf("%d builds run at once, want %d", got, c.atOnce)
			}
			target := Target{Main: ".", Platform: host, Flags: []string{"-toolexec=" + spy}, Env: c.project}
			built := must(builder.Build(t.Context(), target, filepath.Join(t.TempDir(), "out")))
			if got := string(must(os.ReadFile(spy + ".log"))); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if built.SHA256 != plain.SHA256 {
				t.Error("the settings have reached the binary's build information")
			}
		})
	}
}
