package releasediff

import (
	"cmp"
	"context"
	"slices"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/version"
)

// loadRecord returns nil for a tag that has no seal.
func (r *reader) loadRecord(ctx context.Context, tag version.Tag) (rec *record.Record, err error) {
	p := r.project
	if !p.IsSealed(tag.Name) {
		return nil, nil
	}
	r.read(ctx, "the record of "+tag.Name, func() error {
		rec, err = r.store().LoadUnverified(ctx, p.Refs, tag.Name)
		return err
	})
	return rec, cmp.Or(r.passing, err)
}

// describePublished describes a release from its record, or, if it has none, from the places that users get it from.
func (r *reader) describePublished(ctx context.Context, tag version.Tag, rec *record.Record, h hints) (*release, error) {
	p := r.project
	rel := &release{tag: tag, commit: string(p.Refs.Tag(tag.Name).Peeled)}
	if rec != nil {
		r.describeRecorded(ctx, rel, rec)
		return rel, nil
	}
	if rel.commit == "" {
		return nil, fault.Invalid("%s has no tag %s\nName a tag that was released.", p.Repository, tag.Name)
	}
	files := r.listAssets(ctx, rel)
	r.findCharts(ctx, rel, files, h)
	if r.chartsAlone || p.Scheme.IsChart(tag.Name) {
		return rel, nil
	}
	r.readAssets(ctx, rel, files)
	r.findImages(ctx, rel, h)
	r.findSigner(ctx, rel, files)
	return rel, nil
}

func (r *reader) store() record.Store {
	p := r.project
	return record.Store{Scratch: p.Scratch, Remote: p.Origin(), Repository: p.Repository, Formerly: p.Trusted.Formerly}
}

func (r *reader) describeRecorded(ctx context.Context, rel *release, rec *record.Record) {
	rel.isRecorded, rel.commit = true, rec.Commit
	rel.assets = []asset{}
	for _, a := range rec.Assets {
		if a.Kind != string(build.KindChart) {
			rel.assets = append(rel.assets, asset{name: a.Name, isFromHook: a.Kind == string(build.KindAdded), isManifest: a.Kind == string(build.KindManifest)})
		}
	}
	addRecordedSignatures(rel, rec)
	r.readSealSigner(ctx, rel)

	// A record does not say what went into a program. The configuration of its commit does, and costs no download.
	var cfg *config.Config
	var outline *build.Outline
	files := r.filesAt(ctx, git.ID(rec.Commit))
	r.read(ctx, "the programs of "+rec.Tag, func() error {
		data, err := files(r.project.ConfigFile)
		if err == nil {
			cfg, err = config.Parse(rec.Tag+":"+r.project.ConfigFile, data, rec.Repository)
		}
		if err == nil && !rec.Version.IsChart() {
			rel.vars = r.recordedVars(ctx, cfg, rec)
			rel.vars.Images = nil // as when they were planned
			outline, err = build.NewOutline(cfg, rel.vars)
		}
		return err
	})
	if outline != nil {
		rel.cfg = cfg
		addOutlinedPrograms(rel.assets, outline, files)
		if rec.Settings == nil {
			rec.Settings = record.SettingsOf(cfg)
		}
	}
	for _, img := range rec.Images {
		if r.chartsAlone {
			break
		}
		var outlined []build.MemberOutline
		var base string
		if outline != nil {
			if i := slices.IndexFunc(cfg.Images, func(i config.Image) bool { return i.Name == img.Name && i.Dockerfile == "" }); i >= 0 {
				outlined, base = outline.Members[img.Name], cfg.Images[i].Base
			}
		}
		rel.images = append(rel.images, r.recordedImages(ctx, rec, img, outlined, base, files)...)
	}
	r.readRecordedCharts(ctx, rel, rec)
}

// A readFile reads a file of a release's commit.
type readFile func(name string) ([]byte, error)

func (r *reader) filesAt(ctx context.Context, commit git.ID) readFile {
	p, fetched := r.project, false
	return func(name string) ([]byte, error) {
		if !fetched {
			if err := p.Scratch.Fetch(ctx, p.Origin(), commit); err != nil {
				return nil, err
			}
			fetched = true
		}
		return p.Scratch.ReadFile(ctx, commit, name, config.MaxSize)
	}
}
