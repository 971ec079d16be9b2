// Command slipway turns a signed git tag into a tested, signed release.
package main

import (
	"os"

	"github.com/slipway/slipway/releaser/internal/cli"
	"github.com/slipway/slipway/releaser/internal/publish/bucket/cloud"
)

// version is set by a release. Otherwise the module's version is used.
var version string

func main() { os.Exit(cli.Main(version, cloud.Opener)) }
