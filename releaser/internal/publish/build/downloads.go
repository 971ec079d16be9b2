package build

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/archive"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/gobuild"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/sbom"
)

// A download is one entry of the configuration.
type download struct {
	sbomName string // empty if it holds no binary
	files    []*downloadFile
}

// A downloadFile is a download on one platform.
type downloadFile struct {
	at, name, format, folder string
	platform                 config.Platform // empty if the download has none
	binaries                 []*target
	files                    []selection

	sha256 string // once it is written
}

func (p *plan) planDownload(i int) {
	entry, at := p.cfg.Downloads[i], item("downloads", i)
	platforms := entry.Platforms
	if len(platforms) == 0 {
		platforms = []config.Platform{""}
	}
	var d download
	for _, platform := range platforms {
		d.files = append(d.files, p.planDownloadFile(at, entry, platform))
	}
	if len(entry.Binaries) > 0 {
		d.sbomName = p.downloadSBOMName(i)
		p.add(at, p.names.claim(d.sbomName, "the SBOM of "+at))
	}
	p.downloads = append(p.downloads, d)
}

// downloadSBOMName goes by the first binary, and numbers later entries that start with it too.
func (p *plan) downloadSBOMName(i int) string {
	first, place := p.cfg.Downloads[i].Binaries[0], 1
	for _, earlier := range p.cfg.Downloads[:i] {
		if len(earlier.Binaries) > 0 && earlier.Binaries[0] == first {
			place++
		}
	}
	if place == 1 {
		return sbomName(first, p.vars.Tag, "")
	}
	return sbomName(first, p.vars.Tag, fmt.Sprintf("_%d", place))
}

func (p *plan) planDownloadFile(at string, entry config.Download, platform config.Platform) *downloadFile {
	vars := p.vars.On(platform)
	p.add(at+".platforms", gobuild.ValidateVariant(platform))
	f := &downloadFile{
		at: at, platform: platform, format: format(entry.Format, vars.OS),
		folder: p.text(at+".folder", entry.Folder, vars),
		files:  p.selections(at+".files", entry.Files, vars),
	}
	for _, name := range entry.Binaries {
		f.binaries = append(f.binaries, p.target(at+".binaries", name, platform))
	}
	p.checkInside(at+".folder", f.folder)
	for _, s := range f.files {
		p.checkInside(s.at+".dst", s.Dst)
	}
	template, nameAt := entry.Name, at+".name"
	if own, ok := entry.Names[platform]; ok {
		template, nameAt = own, at+".names."+string(platform)
	}
	if name, err := vars.Expand(template); p.add(nameAt, err) {
		f.name = f.withExtension(name)
		p.add(nameAt, p.names.claim(f.name, strings.TrimSuffix(at+" on "+string(platform), " on ")))
	}
	return f
}

func (p *plan) checkInside(at, name string) {
	if !filepath.IsLocal(cmp.Or(name, ".")) || strings.Contains(name, `\`) {
		p.reject(at, "%q is not inside the archive\nWrite a relative path, with forward slashes.", name)
	}
}

func format(configured, os string) string {
	switch {
	case configured != config.FormatArchive:
		return configured
	case os == "windows":
		return config.FormatZip
	}
	return config.FormatTarGz
}

// withExtension does not add an extension that name has already.
func (f *downloadFile) withExtension(name string) string {
	extension := "." + f.format
	if f.format == config.FormatFile {
		if len(f.binaries) == 0 {
			return name
		}
		extension = f.binaries[0].extension()
	}
	return strings.TrimSuffix(name, extension) + extension
}

func (t *target) extension() string {
	if os, _, _ := t.Platform.Split(); os == "windows" {
		return ".exe"
	}
	return ""
}

// arrange returns what the download holds, given the files selected for it.
func (f *downloadFile) arrange(entries []archive.Entry) ([]archive.Entry, error) {
	for _, t := range f.binaries {
		entries = append(entries, t.entry(t.name+t.extension()))
	}
	if f.format == config.FormatFile {
		if len(entries) != 1 {
			return nil, fault.Invalid("%s is one plain file, but %d would go into it\nName a single file, or use the format archive.", f.name, len(entries))
		}
		return entries, checkAssetSize(f.name, entries[0].Path)
	}
	for i := range entries {
		entries[i].Name = path.Join(f.folder, entries[i].Name)
	}
	return archive.Arrange(entries, archive.Folder)
}

func (r *run) writeDownload(ctx context.Context, f *downloadFile) error {
	defer reconcile.Span(ctx, "download "+f.name)()
	entries, err := r.selectFiles(f.files)
	if err != nil {
		return err
	}
	if entries, err = f.arrange(entries); err != nil {
		return r.locate(f.at, err)
	}
	asset, err := r.writeAsset(f.name, KindDownload, func(w io.Writer) error {
		switch f.format {
		case config.FormatZip:
			return archive.WriteZip(ctx, w, entries, r.Vars.Time)
		case config.FormatTarGz:
			return archive.WriteTarGz(ctx, w, io.Discard, entries, r.Vars.Time)
		}
		return copyEntry(w, entries[0])
	})
	if err == nil && f.format == config.FormatFile {
		// Suites run bare binaries straight from Dist.
		err = os.Chmod(asset.Path, entries[0].Mode|0o600)
	}
	if err != nil {
		return r.locate(f.at, err)
	}
	f.sha256 = asset.SHA256
	r.log("download %s", f.name)
	return nil
}

func copyEntry(w io.Writer, e archive.Entry) error {
	content, _, err := e.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(w, content)
	return err
}

func (r *run) writeDownloadSBOM(d download) error {
	if d.sbomName == "" {
		return nil
	}
	var files []sbom.File
	for _, f := range d.files {
		files = append(files, sbom.File{Name: f.name, SHA256: f.sha256, Binaries: describeBinaries(f.binaries)})
	}
	document, err := r.release().Downloads(strings.TrimSuffix(d.sbomName, ".spdx.json"), files)
	if err == nil {
		_, err = r.writeBytes(d.sbomName, KindSBOM, document)
	}
	return err
}
