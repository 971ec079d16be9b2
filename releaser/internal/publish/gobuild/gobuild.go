// Package gobuild compiles Go programs reproducibly.
//
// A binary depends on the source tree, its commit, the toolchain and its [Target] alone. Of
// the user's Go settings only those apply that say where modules, toolchains and
// caches are. Paths are trimmed, so Go's build cache hits wherever the tree lies.
package gobuild

import (
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
)

// A Builder compiles programs of one source tree. It is safe for concurrent use.
type Builder struct {
	source    string
	env       []string
	atOnce    int      // the builds that share the cores
	listings  sync.Map // of func() (packages, error), by target
	forgotten sync.Map // of func() error, by module and commit
}

// New returns a Builder for the tree at source. Env is the user's environment.
func New(source string, env []string) (*Builder, error) {
	root, err := filepath.Abs(source)
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the source: %w", err)
	}
	if env, err = neutralEnv(env); err != nil {
		return nil, err
	}
	return &Builder{source: root, env: env}, nil
}

// A Binary is a linked program.
type Binary struct {
	Path   string
	SHA256 string // hex
	// Info is nil for WebAssembly, from which Go cannot read it back.
	Info *debug.BuildInfo
	// Unstamped lists the stamps' variables that it lacks, and that other programs of the release have.
	Unstamped []string
}

// Build links t into the file out, an absolute path, and checks that its stamps and its
// commit have reached it. Whatever the source or the target is to blame for is a
// [fault.Invalid]; a failed download is not.
//
// Release lists the targets that ship with t. A stamp whose variable is not built
// into t passes if one of them has the same stamp and the variable, unless
// t has an unstamped variable of that name which says "dev" or the like.
func (b *Builder) Build(ctx context.Context, t Target, out string, release ...Target) (*Binary, error) {
	flags, err := t.buildFlags()
	if err != nil {
		return nil, err
	}
	p, err := b.locate(t.Main)
	if err != nil {
		return nil, err
	}
	if err := p.checkStamps(t); err != nil {
		return nil, err
	}
	if err := b.forgetPseudoVersions(ctx, p, t); err != nil {
		return nil, err
	}
	args := append(append([]string{"build"}, flags...), "-o", out, p.relative())
	if _, err := b.run(ctx, p, t, args...); err != nil {
		return nil, err
	}
	unstamped, err := b.verifyStamps(ctx, p, t, release)
	if err != nil {
		return nil, err
	}
	if err := b.checkUnread(ctx, p, t); err != nil {
		return nil, err
	}
	binary, err := describe(out, t)
	if err != nil {
		return nil, err
	}
	if err := verifyBuildInfo(binary.Info, t, p.moduleDir == b.source); err != nil {
		return nil, err
	}
	binary.Unstamped = unstamped
	return binary, nil
}

// CheckMain reports, without running Go, whether the folder main holds a main
// package of a module in the tree.
func (b *Builder) CheckMain(main string) error {
	_, err := b.locate(main)
	return err
}

// CheckStamps reports, without running Go, the stamps of t that cannot take
// effect. What depends on the imports or the platform is left to [Builder.Build].
func (b *Builder) CheckStamps(t Target) error {
	p, err := b.locate(t.Main)
	if err == nil {
		err = p.checkStamps(t)
	}
	return err
}

func describe(path string, t Target) (*Binary, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, f); err != nil {
		return nil, err
	}
	binary := &Binary{Path: path, SHA256: hex.EncodeToString(sum.Sum(nil))}
	if _, arch, _ := t.Platform.Split(); arch != "wasm" {
		if binary.Info, err = buildinfo.Read(f); err != nil {
			return nil, fmt.Errorf("reading the build information of %s: %w", t.Main, err)
		}
	}
	return binary, nil
}
