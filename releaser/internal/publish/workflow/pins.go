package workflow

import (
	"cmp"
	"fmt"
	"regexp"
	"runtime/debug"
)

// uses returns one of GitHub's own actions, pinned to the commit of a tag in its repository.
func uses(name string) (string, error) {
	switch name {
	case "checkout":
		return "actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1", nil
	case "setup-go":
		return "actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0", nil
	case "cache":
		return "actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5", nil
	case "upload-artifact":
		return "actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0", nil
	case "download-artifact":
		return "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1", nil
	}
	return "", fmt.Errorf("no commit of the action %s is known", name)
}

const actionPath = "slipway/slipway/.github/actions/release"

// commit is set by the linker in a release, which is built from an export that has no .git.
var commit string

var (
	pinned = regexp.MustCompile(`^\./|@[0-9a-f]{40}\b`)
	// A version that Go made up for an untagged commit does not match.
	released = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[a-z]+\.?\d+)?$`)
)

// Action returns the `uses:` of the action that belongs to this program, whose
// version is given: by commit if the program knows it, or else by tag.
func Action(version string) string {
	built := commit
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				built = cmp.Or(built, setting.Value)
			}
		}
	}
	return action(built, version)
}

func action(commit, version string) string {
	switch tagged := released.MatchString(version); {
	case commit != "" && tagged:
		return actionPath + "@" + commit + " # " + version
	case commit != "" || !tagged:
		return actionPath + "@" + cmp.Or(commit, "main")
	}
	return actionPath + "@" + version
}
