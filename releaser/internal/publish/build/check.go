package build

import (
	"context"
	"errors"
	"io/fs"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/archive"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/gobuild"
	"github.com/slipway/slipway/releaser/internal/publish/image"
)

// Check compares the configuration with the folder source, offline and without
// compiling: main packages, stamps, platforms and files. With before hooks, files
// and stamped variables may still be missing. It does not repeat what [Plan]
// reports, and leaves charts to their packager. Env is as in [Request].
func Check(ctx context.Context, cfg *config.Config, vars config.Vars, source string, env []string) error {
	builder, err := gobuild.New(source, env)
	if err != nil {
		return err
	}
	c := checker{problems: problems{cfg: cfg}, source: source, builder: builder, generated: len(cfg.Hooks.Before) > 0}
	p := newPlan(cfg, vars)
	for _, t := range p.targets {
		c.target(t)
	}
	for i, d := range p.downloads {
		if d.sbomName != "" {
			c.platforms(ctx, item("downloads", i), cfg.Downloads[i].Platforms)
		}
		for _, f := range d.files {
			c.download(f)
		}
	}
	for _, img := range p.images {
		if len(img.Binaries) > 0 {
			c.platforms(ctx, img.at, img.Platforms)
		}
		c.image(img)
	}
	return c.err()
}

type checker struct {
	problems
	source    string
	builder   *gobuild.Builder
	generated bool // before hooks may add to the source
}

func (c *checker) target(t *target) {
	if c.add(t.at+".main", c.builder.CheckMain(t.Main)) && !c.generated {
		c.add(t.at+".stamp", c.builder.CheckStamps(t.Target))
	}
}

func (c *checker) platforms(ctx context.Context, at string, platforms []config.Platform) {
	for i, platform := range platforms {
		if err := c.builder.CheckPlatform(ctx, platform); errors.Is(err, fault.ErrInvalid) {
			c.add(item(at+".platforms", i), err)
		} else if err != nil {
			c.errs = append(c.errs, err)
		}
	}
}

func (c *checker) image(img plannedImage) {
	exists := func(key string, err error) {
		if !c.generated || !errors.Is(err, fs.ErrNotExist) {
			c.add(img.at+key, err)
		}
	}
	if img.Dockerfile != "" {
		_, err := findFile(c.source, img.Dockerfile)
		exists(".dockerfile", err)
	}
	if img.Context != "" {
		_, err := findFolder(c.source, img.Context)
		exists(".context", err)
	}
	if img.Prebuilt != nil && img.Prebuilt.Layout != "" {
		_, _, err := find(c.source, img.prebuilt)
		exists(".prebuilt.layout", err)
	}
	for _, m := range img.members {
		files, _ := c.files(m.files)
		if img.Dockerfile == "" {
			c.add(img.at, image.CheckPlaces(img.member(m, files)))
		} else if img.Context == "" {
			_, err := img.contextEntries(m, files, "")
			c.add(img.at, err)
		}
	}
}

func (c *checker) download(f *downloadFile) {
	if entries, complete := c.files(f.files); complete {
		_, err := f.arrange(entries)
		c.add(f.at, err)
	}
}

// files returns what exists so far, and whether every selection found something.
func (c *checker) files(selections []selection) (all []archive.Entry, complete bool) {
	complete = true
	for _, s := range selections {
		entries, err := archive.Select(c.source, s.Selection)
		if !c.generated || !errors.Is(err, archive.ErrNoMatch) {
			c.add(s.at, err)
		}
		all, complete = append(all, entries...), complete && err == nil
	}
	return all, complete
}
