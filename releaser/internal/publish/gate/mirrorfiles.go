package gate

import (
	"archive/tar"
	"bytes"
	_ "embed" // for the mirror's script
	"fmt"
	"io"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

//go:embed mirror.sh
var mirrorScript string

const (
	mirrorDir  = "/var/lib/slipway-mirror"
	mirrorUnit = "slipway-mirror"
	// mirrorAddress is below the ranges of node ports and ephemeral ports.
	mirrorAddress = "127.0.0.1:25917"
)

const mirrorSocket = `[Unit]
DefaultDependencies=no
[Socket]
ListenStream=` + mirrorAddress + `
Accept=yes
MaxConnections=1024
TriggerLimitIntervalSec=0
`

// The leading "-" keeps a client that hangs up from leaving a failed unit behind.
const mirrorService = `[Unit]
DefaultDependencies=no
[Service]
ExecStart=-/bin/sh ` + mirrorDir + `/mirror.sh
StandardInput=socket
StandardError=journal
`

func hostsFile(registry string) string { return path.Join(hostsDir, registry, "hosts.toml") }

// writeMirror writes a tar archive of what a node needs to mirror images. Of the
// layers it holds those for arch alone, each once however many names it has.
func writeMirror(w io.Writer, images []candidateImage, arch string) error {
	m := mirrorWriter{Writer: tar.NewWriter(w), written: map[string]bool{}}
	m.text(mirrorDir+"/mirror.sh", mirrorScript)
	m.text("/etc/systemd/system/"+mirrorUnit+".socket", mirrorSocket)
	m.text("/etc/systemd/system/"+mirrorUnit+"@.service", mirrorService)
	for _, registry := range registries(images) {
		// With no "server" line the registry itself stays the fallback, for other images.
		m.text(hostsFile(registry), fmt.Sprintf("[host.\"http://%s/%s\"]\ncapabilities = [\"pull\", \"resolve\"]\n", mirrorAddress, registry))
	}
	for _, image := range images {
		if err := m.image(image, arch); err != nil {
			return fmt.Errorf("image %s: %w", image.Name, err)
		}
	}
	if m.err != nil {
		return m.err
	}
	return m.Close()
}

// A mirrorWriter stops writing at its first error, and keeps that.
type mirrorWriter struct {
	*tar.Writer
	written map[string]bool
	err     error
}

type opener func() (io.ReadCloser, error)

func (m *mirrorWriter) image(image candidateImage, arch string) error {
	m.serve(image, "manifests", image.index, fromBytes(image.rawManifest), distinct([]string{image.Tag})...)
	for _, p := range image.platforms {
		manifest, err := p.Manifest()
		if err != nil {
			return err
		}
		m.serve(image, "manifests", p.descriptor, fromBytes(p.RawManifest))
		m.serve(image, "blobs", manifest.Config, fromBytes(p.RawConfigFile))
		if !p.runsOn(arch) {
			continue
		}
		for _, descriptor := range manifest.Layers {
			layer, err := p.LayerByDigest(descriptor.Digest)
			if err != nil {
				return err
			}
			m.serve(image, "blobs", descriptor, layer.Compressed)
		}
	}
	return m.err
}

// serve stores content, and the responses that return it from each of the
// image's repositories: by its digest, and by tags.
func (m *mirrorWriter) serve(image candidateImage, kind string, content v1.Descriptor, open opener, tags ...string) {
	stored := path.Join(mirrorDir, "content", content.Digest.Hex)
	m.add(tar.Header{Name: stored, Size: content.Size}, open)
	head := fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Type: %s\r\nContent-Length: %d\r\nDocker-Content-Digest: %s\r\nConnection: close\r\n\r\n",
		content.MediaType, content.Size, content.Digest)
	for _, repo := range image.repositories {
		for _, name := range append(tags, content.Digest.String()) {
			url := path.Join(repo.registry, "v2", repo.path, kind, name)
			m.text(path.Join(mirrorDir, "heads", url), head)
			m.add(tar.Header{Name: path.Join(mirrorDir, "bodies", url), Typeflag: tar.TypeLink, Linkname: stored[1:]}, nil)
		}
	}
}

func (m *mirrorWriter) text(name, text string) {
	m.add(tar.Header{Name: name, Size: int64(len(text))}, func() (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader(text)), nil
	})
}

func (m *mirrorWriter) add(header tar.Header, open opener) {
	if m.err != nil || m.written[header.Name] {
		return
	}
	m.written[header.Name] = true
	header.Name, header.Mode = header.Name[1:], 0o644
	if m.err = m.WriteHeader(&header); m.err != nil || open == nil {
		return
	}
	var content io.ReadCloser
	if content, m.err = open(); m.err == nil {
		defer content.Close()
		_, m.err = io.Copy(m.Writer, content)
	}
}

func fromBytes(read func() ([]byte, error)) opener {
	return func() (io.ReadCloser, error) {
		data, err := read()
		return io.NopCloser(bytes.NewReader(data)), err
	}
}
