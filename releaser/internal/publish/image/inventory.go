package image

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/slipway/slipway/releaser/internal/publish/sbom"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// MaxDatabaseSize is the largest list of installed packages that is read.
const MaxDatabaseSize = 64 << 20

// Inventory finds the Go programs in img's files, and the packages that dpkg and
// apk have on record there. Temp is a folder for one program at a time.
func Inventory(ctx context.Context, img v1.Image, temp string) (binaries []sbom.Binary, packages []sbom.SystemPackage, err error) {
	files := mutate.Extract(img)
	defer files.Close()
	var system string
	err = eachEntry(files, func(h *tar.Header, content io.Reader) error {
		name := path.Clean("/" + h.Name)
		kind := databaseAt(name)
		switch {
		case h.Typeflag != tar.TypeReg:
		case kind != "":
			text, err := textfile.ReadAll(name, content, MaxDatabaseSize)
			packages = append(packages, readDatabase(kind, string(text))...)
			return err
		case name == "/etc/os-release" || name == "/usr/lib/os-release":
			text, err := textfile.ReadAll(name, content, MaxDatabaseSize)
			system = cmp.Or(system, string(text))
			return err
		case h.Mode&0o111 != 0:
			binary, err := readProgram(name, content, temp)
			if binary.Info != nil {
				binaries = append(binaries, binary)
			}
			return cmp.Or(err, ctx.Err())
		}
		return ctx.Err()
	})
	release := fields(system, "=")
	for i := range packages {
		packages[i].Distribution, packages[i].Release = strings.Trim(release["ID"], `"'`), strings.Trim(release["VERSION_ID"], `"'`)
	}
	slices.SortStableFunc(binaries, func(a, b sbom.Binary) int { return strings.Compare(a.Name, b.Name) })
	slices.SortStableFunc(packages, func(a, b sbom.SystemPackage) int { return strings.Compare(a.Name, b.Name) })
	return binaries, packages, err
}

// readProgram leaves Info nil for anything but a Go program.
func readProgram(name string, content io.Reader, temp string) (sbom.Binary, error) {
	buffered := bufio.NewReader(content)
	if magic, _ := buffered.Peek(4); string(magic) != "\x7fELF" {
		return sbom.Binary{}, nil
	}
	f, err := os.CreateTemp(temp, "program-")
	if err != nil {
		return sbom.Binary{}, err
	}
	sum := sha256.New()
	_, err = io.Copy(io.MultiWriter(f, sum), buffered)
	info, _ := buildinfo.Read(f) // fails for a program in another language
	return sbom.Binary{Name: name, SHA256: fmt.Sprintf("%x", sum.Sum(nil)), Info: info, Found: true}, errors.Join(err, f.Close(), os.Remove(f.Name()))
}

// databaseAt says whose list of packages a file is. Distroless images keep a file for each package.
func databaseAt(name string) string {
	switch {
	case name == "/var/lib/dpkg/status", path.Dir(name) == "/var/lib/dpkg/status.d" && path.Ext(name) != ".md5sums":
		return "deb"
	case name == "/lib/apk/db/installed", name == "/usr/lib/apk/db/installed":
		return "apk"
	}
	return ""
}

// readDatabase reads either format: a paragraph of key:value lines for each package.
func readDatabase(kind, text string) (packages []sbom.SystemPackage) {
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		f := fields(paragraph, ":")
		p := sbom.SystemPackage{Kind: kind, Name: f["P"], Version: f["V"], Arch: f["A"]}
		if kind == "deb" {
			p.Name, p.Version, p.Arch = f["Package"], f["Version"], f["Architecture"]
		}
		if status := f["Status"]; p.Name != "" && (status == "" || strings.HasSuffix(status, " installed")) {
			packages = append(packages, p)
		}
	}
	return packages
}

func fields(text, separator string) map[string]string {
	found := map[string]string{}
	for line := range strings.Lines(text) {
		if key, value, ok := strings.Cut(line, separator); ok {
			found[key] = strings.TrimSpace(value)
		}
	}
	return found
}
