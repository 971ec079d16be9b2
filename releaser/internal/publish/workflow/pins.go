package workflow

import (
	"cmp"
	"fmt"
	"regexp"
	"runtime/debug"
)

// The labels of GitHub's runners. They name a release of Ubuntu, since ubuntu-latest changes its packages.
const (
	Runner    = "ubuntu-24.04"
	ARMRunner = Runner + "-arm"
	// qemuPackage runs other processors' programs inside a container there. From 26.04 it is qemu-user-binfmt.
	qemuPackage = "qemu-user-static"
)

// Runner returns the label of a job that can run on any Linux machine. Enterprise Server hosts none.
func (v view) Runner() string {
	if v.Enterprise {
		return "self-hosted"
	}
	return Runner
}

// Uses returns an action of GitHub, AWS or Google, pinned to the commit of a tag in its repository.
func (v view) Uses(name string) (string, error) {
	switch name {
	case "configure-aws-credentials":
		return "aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3", nil
	case "google-auth":
		return "google-github-actions/auth@7c6bc770dae815cd3e89ee6cdf493a5fab2cc093 # v3.0.0", nil
	case "checkout":
		return "actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1", nil
	case "setup-go":
		return "actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0", nil
	case "cache":
		return "actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5", nil
	case "upload-artifact":
		if v.Enterprise { // which has no later version, while github.com refuses this one
			return "actions/upload-artifact@c6a366c94c3e0affe28c06c8df20a878f24da3cf # v3.2.2", nil
		}
		return "actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0", nil
	case "download-artifact":
		if v.Enterprise {
			return "actions/download-artifact@a9bc5e6ef2cb54c177f32aa5726adaa15e7e2d59 # v3.1.0", nil
		}
		return "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1", nil
	}
	return "", fmt.Errorf("no commit of the action %s is known", name)
}

const actionPath = "slipway/slipway/.github/actions/release"

var (
	pinned = regexp.MustCompile(`^\./|@[0-9a-f]{40}\b`)
	// A version that Go made up for an untagged commit does not match.
	released = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[a-z]+\.?\d+)?$`)
)

// Action returns the `uses:` of the action that belongs to this program, whose
// version is given: by commit if the program knows it, or else by tag.
func Action(version string) string {
	var built string
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				built = setting.Value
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
