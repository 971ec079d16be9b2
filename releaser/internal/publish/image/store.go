package image

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/slipway/slipway/releaser/internal/publish/archive"
)

// A store is the blob folder of an OCI layout. A blob gets its name only when it
// is whole, so several writers may add the same one.
type store string

func newStore(layoutDir string) (store, error) {
	dir := filepath.Join(layoutDir, "blobs", "sha256")
	return store(dir), os.MkdirAll(dir, 0o755)
}

func (s store) path(digest v1.Hash) string { return filepath.Join(string(s), digest.Hex) }

func (s store) put(mediaType types.MediaType, write func(io.Writer) error) (v1.Descriptor, error) {
	f, err := os.CreateTemp(string(s), "partial-")
	if err != nil {
		return v1.Descriptor{}, err
	}
	defer os.Remove(f.Name())
	sum := sha256.New()
	err = write(io.MultiWriter(f, sum))
	size, seekErr := f.Seek(0, io.SeekCurrent)
	if err := errors.Join(err, seekErr, f.Chmod(0o644), f.Close()); err != nil {
		return v1.Descriptor{}, err
	}
	blob := v1.Descriptor{MediaType: mediaType, Size: size, Digest: digestOf(sum)}
	return blob, os.Rename(f.Name(), s.path(blob.Digest))
}

func (s store) putJSON(mediaType types.MediaType, value any) (v1.Descriptor, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return v1.Descriptor{}, err
	}
	return s.put(mediaType, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

func (s store) putLayer(ctx context.Context, entries []archive.Entry, at time.Time) (layer v1.Descriptor, diffID v1.Hash, err error) {
	plain := sha256.New()
	layer, err = s.put(types.OCILayer, func(w io.Writer) error { return archive.WriteTarGz(ctx, w, plain, entries, at) })
	return layer, digestOf(plain), err
}

// putStream stores what open yields, and closes it.
func (s store) putStream(mediaType types.MediaType, open func() (io.ReadCloser, error)) (v1.Descriptor, error) {
	return s.put(mediaType, func(w io.Writer) error {
		r, err := open()
		if err != nil {
			return err
		}
		defer r.Close()
		_, err = io.Copy(w, r)
		return err
	})
}

// adopt takes a blob from another store, without a copy where it can.
func (s store) adopt(from store, digest v1.Hash) error {
	if err := os.Link(from.path(digest), s.path(digest)); err == nil || errors.Is(err, fs.ErrExist) {
		return nil
	}
	_, err := s.putStream("", func() (io.ReadCloser, error) { return os.Open(from.path(digest)) })
	return err
}

func digestOf(sum hash.Hash) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum.Sum(nil))}
}
