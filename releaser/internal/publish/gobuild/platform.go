package gobuild

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/proc"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// Canonical spells out the variant that p implies, so that linux/arm64 and
// linux/arm64/v8 compare equal.
func Canonical(p config.Platform) config.Platform {
	_, arch, variant := p.Split()
	implied := map[string]config.Platform{"amd64": "/v1", "arm": "/v7", "arm64": "/v8"}
	if variant == "" {
		return p + implied[arch]
	}
	return p
}

// ValidateVariant reports a variant that Go does not have.
func ValidateVariant(p config.Platform) error {
	_, arch, variant := p.Split()
	known := map[string][]string{"amd64": {"v1", "v2", "v3", "v4"}, "arm": {"v5", "v6", "v7"}, "arm64": {"v8", "v9"}}[arch]
	switch {
	case variant == "" || slices.Contains(known, variant):
		return nil
	case known == nil:
		return fault.Invalid("%s has no variants\nRemove /%s.", arch, variant)
	}
	return fault.Invalid("%s has no variant %s\nUse one of: %s.", arch, variant, strings.Join(known, ", "))
}

func platformEnv(p config.Platform) []string {
	os, arch, variant := Canonical(p).Split()
	env := []string{"GOOS=" + os, "GOARCH=" + arch}
	switch arch {
	case "amd64":
		env = append(env, "GOAMD64="+variant)
	case "arm":
		env = append(env, "GOARM="+strings.TrimPrefix(variant, "v"))
	case "arm64":
		env = append(env, "GOARM64="+variant+".0")
	}
	return env
}

// CheckPlatform reports whether the installed toolchain can build for p.
func (b *Builder) CheckPlatform(ctx context.Context, p config.Platform) error {
	os, arch, _ := p.Split()
	if slices.Contains([]string{"linux", "darwin", "windows"}, os) && (arch == "amd64" || arch == "arm64") {
		return nil // every toolchain has these, and most projects need no more
	}
	// Listing one built-in package makes Go check the pair, and compiles nothing.
	env := slices.Concat(b.env, []string{"GOOS=" + os, "GOARCH=" + arch, "GOWORK=off", "GO111MODULE=off", "GOTOOLCHAIN=local"})
	out, err := proc.Command(ctx, b.source, env, "go", "build", "-n", "unsafe").CombinedOutput()
	switch {
	case err == nil:
		return nil
	case strings.Contains(string(out), "unsupported GOOS/GOARCH"):
		return fault.Invalid("Go cannot build for %s\nRun \"go tool dist list\" to see the platforms.", p)
	}
	return fmt.Errorf("asking Go about %s: %w", p, classify(ctx, err, string(out)))
}
