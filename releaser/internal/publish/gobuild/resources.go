package gobuild

import (
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// maxAtOnce bounds the builds that run side by side, since linking takes much memory.
const maxAtOnce = 4

// ShareCores returns how many of some platforms to build at a time, and gives each of those builds
// its share of the cores. It must be called before the first of them.
func (b *Builder) ShareCores(platforms int) int {
	b.atOnce = min(platforms, runtime.GOMAXPROCS(0), maxAtOnce)
	return b.atOnce
}

// withResources returns t's environment with the settings that say how Go uses the machine.
// They do not shape a binary, and are no part of a key in Go's cache. The user's own win.
func (b *Builder) withResources(t Target) []string {
	var env []string
	// A compiler is short-lived and makes much garbage. The limit is about what it takes anyway
	// for a very large package, and it is passed for one that needs more.
	if own := slices.Concat(b.env, t.Env); lookup(own, "GOGC")+lookup(own, "GOMEMLIMIT") == "" {
		env = append(env, "GOGC=800", "GOMEMLIMIT=1GiB")
	}
	if b.atOnce <= 1 || lookup(t.Env, "GOMAXPROCS") != "" {
		return append(env, t.Env...)
	}
	// A compiler wastes the threads for which it gets no core, so each has threads for its build's
	// share alone. There is still a compiler for each core, so the build that ends last leaves none idle.
	cores := runtime.GOMAXPROCS(0)
	flags := strings.TrimSpace("-p=" + strconv.Itoa(cores) + " " + lookup(t.Env, "GOFLAGS"))
	return slices.Concat(env, t.Env, []string{"GOMAXPROCS=" + strconv.Itoa(cores/b.atOnce), "GOFLAGS=" + flags})
}
