package prepare

import (
	"runtime"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// only says what a dry run of one platform builds.
func (r revision) only() build.Only {
	only := build.Only{Platform: r.Request.Platform}
	if r.cfg.Gate.Cluster == config.ClusterKind {
		only.Node = config.Platform("linux/" + runtime.GOARCH)
	}
	return only
}

// checkPlatform finds out before the build whether one platform can be rehearsed. It follows readHistory.
func (c *Candidate) checkPlatform() error {
	if c.Request.Platform != "" && c.published.Find(c.tag.Name) != nil {
		return fault.Invalid("%s is released, and a build for one platform would differ from it\nDrop --platform, or rehearse the next tag.", c.tag.Name)
	}
	if string(c.Request.Platform) == runtime.GOOS+"/"+runtime.GOARCH {
		return nil // it is no typing error, and the images are still built
	}
	return c.only().Check(c.cfg)
}
