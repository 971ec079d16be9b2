// Command slipway-operator keeps products installed and upgrades them from their feeds.
package main

import (
	"os"

	"github.com/slipway/slipway/releaser/internal/cluster/operator"
)

// version is set by a release.
var version string

func main() { os.Exit(operator.Main(version)) }
