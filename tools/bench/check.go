package bench

import (
	"archive/tar"
	"archive/zip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/klauspost/compress/gzip"
)

// linked returns the SHA-256 of each binary that the floor has made.
func (s *site) linked() map[binary]string {
	sums := map[binary]string{}
	for _, b := range s.project.binaries() {
		sums[b] = s.sumFile(filepath.Join(s.dir, "out", b.id()))
	}
	return sums
}

// check fetches a release as its users would. Every download and image must
// hold the very binary that the floor linked, and everything must be signed.
// It returns the size of the downloads.
func (s *site) check(tag string, linked map[binary]string) (downloadBytes int64) {
	dir, assets := s.t.TempDir(), s.Server+"/"+repository+"/releases/download/"+tag+"/"
	trust := []string{"--key", s.inHome("cosign.pub"), "--insecure-ignore-tlog"}

	checksums := s.download(assets+"checksums.txt", dir)
	s.run(append([]string{"cosign", "verify-blob", checksums, "--signature", s.download(assets+"checksums.txt.sig", dir)}, trust...)...)
	for b, want := range linked {
		file := s.download(assets+s.project.downloadName(b), dir)
		if !strings.Contains(s.read(checksums), s.sumFile(file)+"  "+filepath.Base(file)+"\n") {
			s.t.Errorf("checksums.txt does not vouch for %s", filepath.Base(file))
		}
		if got := s.sumDownload(file, b.name); got != want {
			s.t.Errorf("%s holds the binary %q, want %s", filepath.Base(file), got, want)
		}
		info, err := os.Stat(file)
		must(s.t, errors.Join(err, os.Remove(file)))
		downloadBytes += info.Size()
	}

	var signed []string
	for _, server := range s.project.Servers() {
		for _, platform := range serverPlatforms() {
			if got, want := s.sumImage(server, tag, platform), linked[binary{server, platform}]; got != want {
				s.t.Errorf("the image %s for %s holds the binary %q, want %s", server, platform, got, want)
			}
		}
		signed = append(signed, s.reference(server+":"+tag).Name(), s.reference(server+":latest").Name())
	}
	version := strings.TrimPrefix(tag, "v")
	index := s.read(s.download(s.Pages+"/charts/index.yaml", dir))
	for _, c := range s.project.Charts() {
		url := fmt.Sprintf("%s/charts/%s-%s.tgz", s.Pages, c.Name, version)
		sum, pushed := s.sumFile(s.download(url, dir)), s.reference("charts/"+c.Name+":"+version)
		manifest, err := remote.Get(pushed)
		must(s.t, err)
		if !strings.Contains(index, url) || !strings.Contains(index, sum) || !strings.Contains(string(manifest.Manifest), sum) {
			s.t.Errorf("the index, the site and the registry do not agree on the chart %s %s", c.Name, version)
		}
		signed = append(signed, pushed.Name())
	}
	s.run(append(append([]string{"cosign", "verify"}, trust...), signed...)...)
	return downloadBytes
}

func (p project) downloadName(b binary) string {
	switch windows := strings.HasPrefix(b.platform, "windows/"); {
	case p.Bare && windows:
		return b.id() + ".exe"
	case p.Bare:
		return b.id()
	case windows:
		return b.id() + ".zip"
	}
	return b.id() + ".tar.gz"
}

// download saves a URL in dir, and returns the file's path.
func (s *site) download(url, dir string) string {
	reply, err := http.Get(url)
	must(s.t, err)
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		s.t.Fatalf("%s: %s", url, reply.Status)
	}
	f, err := os.Create(filepath.Join(dir, path.Base(url)))
	must(s.t, err)
	_, err = io.Copy(f, reply.Body)
	must(s.t, errors.Join(err, f.Close()))
	return f.Name()
}

// sum takes a result of an Open, and closes it.
func (s *site) sum(r io.ReadCloser, err error) string {
	must(s.t, err)
	defer r.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, r)
	must(s.t, err)
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func (s *site) sumFile(file string) string { return s.sum(os.Open(file)) }

func (s *site) sumDownload(file, program string) string {
	switch filepath.Ext(file) {
	case ".zip":
		archive, err := zip.OpenReader(file)
		must(s.t, err)
		defer archive.Close()
		return s.sum(archive.Open(program + ".exe"))
	case ".gz":
		f, err := os.Open(file)
		must(s.t, err)
		return s.sumInTarGz(f, program)
	}
	return s.sumFile(file)
}

// sumImage finds the program in an image's top layer.
func (s *site) sumImage(program, tag, platform string) string {
	parsed, err := v1.ParsePlatform(platform)
	must(s.t, err)
	image, err := remote.Image(s.reference(program+":"+tag), remote.WithPlatform(*parsed))
	must(s.t, err)
	layers, err := image.Layers()
	must(s.t, err)
	top, err := layers[len(layers)-1].Compressed()
	must(s.t, err)
	return s.sumInTarGz(top, program)
}

// sumInTarGz closes r. It returns "" if no file has the name.
func (s *site) sumInTarGz(r io.ReadCloser, name string) string {
	defer r.Close()
	plain, err := gzip.NewReader(r)
	must(s.t, err)
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return ""
		}
		must(s.t, err)
		if header.Typeflag == tar.TypeReg && path.Base(header.Name) == name {
			return s.sum(io.NopCloser(archive), nil)
		}
	}
}
