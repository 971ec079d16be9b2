// Command kubectl-check_version is the plugin behind `kubectl check-version`.
package main

import (
	"os"

	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck/plugin"
)

// version is set by a release. Otherwise the module's version is used.
var version string

func main() { os.Exit(plugin.Main(version)) }
