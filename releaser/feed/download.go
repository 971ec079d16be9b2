package feed

import (
	"path"
	"strings"
)

// A Download is an asset of a release that holds programs for one platform.
type Download struct {
	Asset string `json:"asset"` // its name
	// Platform is os/arch, with the variant where the architecture has any, as in linux/amd64/v1.
	Platform string `json:"platform"`
	Format   string `json:"format"`           // tar.gz, zip, or file for a bare program
	Folder   string `json:"folder,omitempty"` // of an archive, which holds the programs
	// Binaries names the programs, without .exe.
	Binaries []string `json:"binaries"`
}

// File returns the name of a program's file on the download's platform.
func (d Download) File(binary string) string {
	if strings.HasPrefix(d.Platform, "windows/") {
		return binary + ".exe"
	}
	return binary
}

// Path returns where a program is once the download is unpacked. A bare program is the asset itself.
func (d Download) Path(binary string) string {
	if d.Format == "file" {
		return d.Asset
	}
	return path.Join(d.Folder, d.File(binary))
}
