package gate

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

// A node is the root of an unpacked mirror. As a transport it hands each
// request to the mirror's script, as systemd does, addressed as containerd does.
type node string

func (n node) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path == "/v2/" { // containerd sends no such ping
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody, Request: r}, nil
	}
	script := exec.Command("sh", filepath.Join(string(n), mirrorDir, "mirror.sh"))
	script.Stdin = strings.NewReader(r.Method + " /" + r.URL.Host + r.URL.Path + "?ns=" + r.URL.Host + " HTTP/1.1\r\nHost: node\r\n\r\n")
	out, err := script.Output()
	if err != nil {
		return nil, err
	}
	return http.ReadResponse(bufio.NewReader(bytes.NewReader(out)), r)
}

func unpackMirror(t *testing.T, images []candidateImage, arch string) node {
	var archive bytes.Buffer
	if err := writeMirror(&archive, images, arch); err != nil {
		t.Fatal(err)
	}
	root := t.TempDir()
	for entries := tar.NewReader(&archive); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return node(root)
		}
		content := string(must(io.ReadAll(entries)))
		if header.Typeflag == tar.TypeLink {
			content = read(t, root, header.Linkname)
		}
		write(t, filepath.Join(root, header.Name), content)
	}
}

func TestMirrorServesTheCandidateAndNothingElse(t *testing.T) {
	images := must(describeImages([]Image{randomImage("app", "v2", "registry.test/acme/app", "other.test:5000/app")}))
	digest := images[0].index.Digest
	n := unpackMirror(t, images, "arm64")
	pull := func(ref, arch string) error {
		found, err := remote.Get(must(name.ParseReference(ref)), remote.WithTransport(n), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		if err != nil {
			return err
		}
		equal(t, found.Digest, digest)
		return validate.Image(must(found.Image()))
	}

	for _, ref := range nodeReferences(images, "arm64") {
		if err := pull(ref, "arm64"); err != nil {
			t.Errorf("%s: %v", ref, err)
		}
		equal(t, must(remote.Head(must(name.ParseReference(ref)), remote.WithTransport(n))).Digest, digest)
	}
	equal(t, nodeReferences(images, "arm64"), []string{
		"registry.test/acme/app@" + digest.String(), "registry.test/acme/app:v2", "other.test:5000/app@" + digest.String(), "other.test:5000/app:v2",
	})
	equal(t, nodeReferences(images, "s390x"), nil)

	for ref, arch := range map[string]string{"registry.test/acme/app:v1": "arm64", "other.test:5000/acme/app:v2": "arm64", "registry.test/acme/app:v2": "amd64"} {
		if err := pull(ref, arch); err == nil || !strings.Contains(err.Error(), "404") {
			t.Errorf("%s on %s: got %v, want a 404", ref, arch, err)
		}
	}
	hosts := must(os.ReadDir(filepath.Join(string(n), hostsDir)))
	equal(t, []string{hosts[0].Name(), hosts[1].Name()}, []string{"other.test:5000", "registry.test"})
}
