package bundle

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
)

// An archive is a bundle on disk, every blob of which has been found to have the digest in its name.
type archive struct {
	file  *os.File
	blobs map[v1.Hash]*io.SectionReader
	// digest is that of index.json, which names all else.
	digest   v1.Hash
	contents contents
}

// openArchive reads the whole file once. The caller closes it.
func openArchive(ctx context.Context, name string) (*archive, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, fault.Invalid("%w\nName a file that `slipway bundle create` has written.", err)
	}
	a := &archive{file: file, blobs: map[v1.Hash]*io.SectionReader{}}
	index, err := a.scan(ctx)
	if err == nil {
		err = a.readContents(index)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return a, nil
}

// damaged is the refusal of a bundle that is not as it was written.
func (a *archive) damaged(format string, args ...any) error {
	fix := "Copy it again, or make it again with `slipway bundle create`."
	if strings.HasSuffix(a.file.Name(), partialSuffix) {
		fix = "It is unfinished. Run `slipway bundle create` again."
	}
	return fault.Refused("%s is cut or altered: %s\n%s", a.file.Name(), fmt.Sprintf(format, args...), fix)
}

func (a *archive) notABundle(why string) error {
	return fault.Invalid("%s is not a bundle: %s\nName a file that `slipway bundle create` has written, and unpack it first if it was compressed.", a.file.Name(), why)
}

// scan notes where each blob lies, checks it, and returns index.json.
func (a *archive) scan(ctx context.Context) (index []byte, err error) {
	info, err := a.file.Stat()
	if err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, a.notABundle("it is no plain file")
	}
	whole := io.NewSectionReader(a.file, 0, info.Size())
	members, end := tar.NewReader(whole), int64(0)
	for {
		header, err := members.Next()
		switch {
		case err != nil && end == 0:
			return nil, a.notABundle("it is no tar archive")
		case errors.Is(err, io.EOF) && index != nil && end+tarEnd <= info.Size():
			return index, nil
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return nil, a.damaged("it ends early, after %d bytes", min(end, info.Size()))
		case err != nil:
			return nil, a.damaged("after %d bytes: %v", end, err)
		}
		at, _ := whole.Seek(0, io.SeekCurrent) // this cannot fail
		if end = at + header.Size + padding(header.Size); end > info.Size() {
			return nil, a.damaged("it ends early, after %d bytes", info.Size())
		}
		name, content := path.Clean(header.Name), io.NewSectionReader(a.file, at, header.Size)
		switch {
		case header.Typeflag == tar.TypeDir:
		case name == indexFile:
			index, err = a.readAll(name, content)
		case name == layoutFile:
			if version, _ := a.readAll(name, content); string(version) != layoutVersion {
				err = a.damaged("%s is not as Slipway writes it", name)
			}
		case strings.HasPrefix(name, blobFolder):
			err = a.addBlob(ctx, name, content)
		case len(a.blobs) == 0:
			err = a.notABundle(fmt.Sprintf("it holds %.100q", name))
		default:
			err = a.damaged("it holds %.100q", name)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (a *archive) addBlob(ctx context.Context, name string, content *io.SectionReader) error {
	digest, err := hashSection(ctx, content)
	if err != nil {
		return err
	}
	if name != blobFolder+digest.Hex {
		return a.damaged("%.100q has the digest %s", name, digest)
	}
	a.blobs[digest] = content
	return nil
}

// readAll is for what is no layer. The largest of that is the feed.
func (a *archive) readAll(name string, content *io.SectionReader) ([]byte, error) {
	if content.Size() > feed.MaxSize {
		return nil, a.damaged("%s has %s", name, Size(content.Size()))
	}
	return io.ReadAll(io.NewSectionReader(content, 0, content.Size()))
}

// open returns nil for a blob that the archive lacks.
func (a *archive) open(digest v1.Hash) *io.SectionReader {
	content := a.blobs[digest]
	if content == nil {
		return nil
	}
	return io.NewSectionReader(content, 0, content.Size())
}

// read returns a small blob.
func (a *archive) read(digest v1.Hash) ([]byte, error) {
	content := a.open(digest)
	if content == nil {
		return nil, a.damaged("it lacks %s", digest)
	}
	data, err := a.readAll(digest.String(), content)
	if err == nil && digestOf(data) != digest {
		return nil, a.damaged("%s has changed since it was checked", digest)
	}
	return data, err
}

// readManifest returns the manifest of an image or an artifact.
func (a *archive) readManifest(digest v1.Hash) (*v1.Manifest, error) {
	data, err := a.read(digest)
	if err != nil {
		return nil, err
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(data))
	if err != nil {
		return nil, a.damaged("%s is no manifest", digest)
	}
	return manifest, nil
}

func (a *archive) readContents(index []byte) error {
	a.digest = digestOf(index)
	listed, err := v1.ParseIndexManifest(bytes.NewReader(index))
	i := -1
	if err == nil {
		i = slices.IndexFunc(listed.Manifests, func(d v1.Descriptor) bool { return d.ArtifactType == contentsType })
	}
	// A tar archive has no checksum of its files, so the index is also a blob.
	switch intact := a.blobs[a.digest] != nil; {
	case i < 0 && err == nil && !a.isOurs():
		return a.notABundle("it is another tool's OCI layout")
	case i < 0 || !intact:
		return a.damaged("%s is not the one that was written", indexFile)
	}
	manifest, err := a.readManifest(listed.Manifests[i].Digest)
	if err != nil {
		return err
	}
	data, err := a.read(manifest.Config.Digest)
	if err != nil {
		return err
	}
	err = json.Unmarshal(data, &a.contents)
	switch {
	case a.contents.Schema > contentsSchema:
		return fault.Refused("%s has schema %d, and needs a newer Slipway\nUpgrade Slipway on this side.", a.file.Name(), a.contents.Schema)
	case err != nil:
		return a.damaged("its list of contents cannot be read: %v", err)
	}
	return nil
}

func (a *archive) isOurs() bool {
	header, err := tar.NewReader(io.NewSectionReader(a.file, 0, tarBlock)).Next()
	return err == nil && header.Uname == tarOwner
}
