package releasediff

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/diff"
	"github.com/slipway/slipway/releaser/internal/publish/build"
)

func (c *comparison) compareDownloads() {
	if c.from.assets == nil || c.to.assets == nil {
		return
	}
	for _, was := range c.from.assets {
		name := c.from.generic(was.name)
		if i := c.to.find(name); i >= 0 {
			c.compareDownload(name, was, c.to.assets[i])
		} else if !c.wentWithItsChart(was) {
			c.removedDownload(name, was)
		}
	}
	for _, is := range c.to.assets {
		name := c.to.generic(is.name)
		isDerived := signatureName.MatchString(name) || metadataName.MatchString(name) || name == build.RecordName || name == build.ImageListName
		if c.from.find(name) < 0 && !isDerived {
			c.report.Add(diff.Notice, diff.ID("download-added", name), c.to.at(is.at), "The download %s is new.", name)
		}
	}
}

func (r *release) find(generic string) int {
	return slices.IndexFunc(r.assets, func(a asset) bool { return r.generic(a.name) == generic })
}

func (c *comparison) removedDownload(name string, was asset) {
	id, at := diff.ID("download-removed", name), c.to.at("downloads")
	hasHooks := c.to.source != nil && c.to.source.Built == nil && len(c.to.source.Config.Hooks.After) > 0
	switch {
	case hasHooks && (was.isFromHook || !c.from.isRecorded):
		c.report.Skip("the download "+name, "the configuration does not name it, but an after hook may add it")
	case was.isManifest:
		c.report.Add(diff.Breaking, diff.ID("manifest-removed", name), c.to.at("manifests"),
			"The manifest %s is gone: kubectl apply and kustomizations that name its URL fail.", name)
	case strings.HasSuffix(name, ".tgz.prov"):
		c.report.Add(diff.Breaking, id, c.to.at("charts"), "The provenance file %s is gone: helm's --verify fails. charts.provenance keeps it.", name)
	case metadataName.MatchString(signatureName.ReplaceAllString(name, "")):
		c.report.Add(diff.Notice, id, at, "The file %s is gone.", name)
	case signatureName.MatchString(name):
		c.report.Add(diff.Breaking, id, at, "The file %s is gone: scripts that verify with it fail.", name)
	default:
		c.report.Add(diff.Breaking, id, at, "The download %s is gone: links and scripts that fetch it fail.%s", name, c.successor(was))
	}
}

// successor says what takes the place of a download that held programs, going by their platform.
func (c *comparison) successor(was asset) string {
	if len(was.programs) == 0 || was.programs[0].platform == "" {
		return ""
	}
	platform, hasPlatform := was.programs[0].platform, false
	for _, is := range c.to.assets {
		if len(is.programs) == 0 || is.programs[0].platform != platform {
			continue
		}
		if name := c.to.generic(is.name); c.from.find(name) < 0 && is.programs[0].main == was.programs[0].main {
			return " Its program for " + platform + " is now in " + name + "."
		}
		hasPlatform = true
	}
	if hasPlatform {
		return ""
	}
	return " No download is left for " + platform + "."
}

func (c *comparison) compareDownload(name string, was, is asset) {
	if len(was.programs) > 0 && is.programs == nil || len(is.programs) > 0 && was.programs == nil {
		c.report.Skip("the programs in "+name, "they are known for one of the releases only")
		return
	}
	for _, before := range was.programs {
		inside := c.from.generic(before.path)
		i := slices.IndexFunc(is.programs, func(p program) bool { return c.to.generic(p.path) == inside })
		if i < 0 {
			c.removedProgram(name, inside, before, is)
			continue
		}
		after := is.programs[i]
		if before.platform != "" && after.platform != "" && before.platform != after.platform {
			c.report.Add(diff.Breaking, diff.ID("download-platform", name), c.to.at(is.at),
				"The download %s is for %s, and was for %s: it may not run where it did.", name, after.platform, before.platform)
		}
		// A program has the same name on all platforms, so that it is reported once.
		subject := strings.TrimSuffix(path.Base(inside), ".exe")
		if inside == "" {
			subject = cmp.Or(before.main, name)
		}
		c.compareProgram(subject, "The program "+subject+" in the downloads", before, after)
	}
}

func (c *comparison) removedProgram(name, inside string, was program, is asset) {
	if c.to.source != nil && was.main == "" && was.outline == nil {
		c.report.Skip(inside+" in "+name, "it is no Go program, and the download's other files are not compared")
		return
	}
	c.report.Add(diff.Breaking, diff.ID("download-program-removed", name, inside), c.to.at(is.at),
		"The download %s no longer holds %s: scripts that unpack it there fail.", name, cmp.Or(inside, "a program"))
}
