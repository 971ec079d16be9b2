package bundle

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// The members of an OCI image layout.
const (
	layoutFile    = "oci-layout"
	layoutVersion = `{"imageLayoutVersion":"1.0.0"}`
	indexFile     = "index.json"
	blobFolder    = "blobs/sha256/"
)

const (
	tarBlock = 512
	// tarEnd is the size of the zeros that end an archive.
	tarEnd = 2 * tarBlock
	// tarOwner marks an archive as one that [Create] has begun.
	tarOwner = "slipway-bundle"
	// transfers is how many blobs are read or written at once.
	transfers = 4
)

// tarHeader depends on its arguments alone, so the same contents give the same archive.
func tarHeader(name string, size int64) []byte {
	var header bytes.Buffer
	// The GNU format holds any size in one block, and these names always fit.
	_ = tar.NewWriter(&header).WriteHeader(&tar.Header{
		Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o644, Uname: tarOwner, ModTime: time.Unix(0, 0), Format: tar.FormatGNU,
	})
	return header.Bytes()
}

func padding(size int64) int64 { return -size & (tarBlock - 1) }

// tarMember returns a small file as the archive holds it.
func tarMember(name string, data []byte) []byte {
	size := int64(len(data))
	return append(append(tarHeader(name, size), data...), make([]byte, padding(size))...)
}

func digestOf(data []byte) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sha256.Sum256(data))}
}

// hashSection returns the digest of a part of a file.
func hashSection(ctx context.Context, section *io.SectionReader) (v1.Hash, error) {
	digest, _, err := v1.SHA256(cancellable{ctx, section})
	return digest, err
}

// A cancellable reader lets Ctrl-C end the reading of a large blob.
type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Reader.Read(p)
}
