package bundle

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gofrs/flock"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/retry"
)

// partialSuffix turns a bundle's name into that of the file in which it grows.
const partialSuffix = ".partial"

// A blob is one that goes into the archive: from memory, or else from a repository.
type blob struct {
	v1.Descriptor
	data       []byte
	repository string
}

// A draft is an archive that is being written.
//
// The place of every blob is known before the first is fetched. So blobs are written side by
// side, and a later run keeps each that it finds in its place. The index comes last.
type draft struct {
	path   string
	file   *os.File
	unlock func() error
}

// openDraft begins the archive at path, or takes up the one that an earlier run left.
func openDraft(path string) (*draft, error) {
	d := &draft{path: path, unlock: func() error { return nil }}
	partial := path + partialSuffix
	if info, err := os.Lstat(partial); err == nil && !info.Mode().IsRegular() {
		return nil, inTheWay(partial)
	}
	var err error
	if d.file, err = os.OpenFile(partial, os.O_RDWR|os.O_CREATE, 0o666); err != nil {
		return nil, fault.Invalid("%w\nName a file in a folder that exists and can be written.", err)
	}
	if err := d.claim(); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *draft) claim() error {
	// Windows does not rename a file that another run has open. A file system without locks goes without.
	if runtime.GOOS != "windows" {
		lock := flock.New(d.file.Name())
		if locked, err := lock.TryLock(); err == nil && !locked {
			return fmt.Errorf("another run is writing %s\nWait for it, or name another file.", d.file.Name())
		}
		d.unlock = lock.Unlock
	}
	start := tarMember(layoutFile, []byte(layoutVersion))
	have := make([]byte, len(start))
	switch n, err := d.file.ReadAt(have, 0); {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case n > 0 && !bytes.Equal(have, start):
		return inTheWay(d.file.Name())
	}
	_, err := d.file.WriteAt(start, 0)
	return err
}

func inTheWay(path string) error {
	return fault.Invalid("%s exists, and is not this bundle\nMove it away, or name another file.", path)
}

func (d *draft) close() {
	d.file.Close()
	_ = d.unlock() // the end of the process unlocks too
}

// write fills the archive and gives it its name. It returns how many bytes an earlier run had fetched.
func (d *draft) write(ctx context.Context, o CreateOptions, blobs map[v1.Hash]blob, index []byte) (resumed int64, err error) {
	// What is fetched comes first, so that it keeps its place when the feed is renewed between two runs.
	ordered := slices.SortedFunc(maps.Values(blobs), func(a, b blob) int {
		return cmp.Or(cmp.Compare(min(len(a.data), 1), min(len(b.data), 1)), strings.Compare(a.Digest.Hex, b.Digest.Hex))
	})
	var kept atomic.Int64
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	end := int64(len(tarMember(layoutFile, []byte(layoutVersion))))
	for _, b := range ordered {
		at := end
		end += tarBlock + b.Size + padding(b.Size)
		group.Go(func() error {
			found, err := d.writeBlob(groupCtx, o, b, at)
			if found {
				kept.Add(b.Size)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	last := append(tarMember(indexFile, index), make([]byte, tarEnd)...)
	if _, err := d.file.WriteAt(last, end); err != nil {
		return 0, err
	}
	if err := errors.Join(d.file.Truncate(end+int64(len(last))), d.file.Sync(), d.file.Close()); err != nil {
		return 0, err
	}
	if _, err := os.Lstat(d.path); !errors.Is(err, fs.ErrNotExist) {
		return 0, inTheWay(d.path)
	}
	return kept.Load(), os.Rename(d.file.Name(), d.path)
}

// writeBlob writes the member that starts at an offset, and reports whether a blob that it would fetch was there.
func (d *draft) writeBlob(ctx context.Context, o CreateOptions, b blob, at int64) (found bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	if b.repository == "" {
		_, err := d.file.WriteAt(tarMember(blobFolder+b.Digest.Hex, b.data), at)
		return false, err
	}
	// The header is written after the content, so without it there is nothing to hash.
	header, have := tarHeader(blobFolder+b.Digest.Hex, b.Size), make([]byte, tarBlock)
	if _, err := d.file.ReadAt(have, at); err == nil && bytes.Equal(have, header) {
		if digest, err := hashSection(ctx, io.NewSectionReader(d.file, at+tarBlock, b.Size)); err != nil || digest == b.Digest {
			return err == nil, err
		}
	}
	if b.Size >= largeBlob {
		o.Log(fmt.Sprintf("fetching %s of %s", Size(b.Size), b.repository))
	}
	err = o.Source.Retry.Do(ctx, func() error { return fetchBlob(ctx, o.Source.Registry, b, io.NewOffsetWriter(d.file, at+tarBlock)) })
	if err == nil {
		_, err = d.file.WriteAt(make([]byte, padding(b.Size)), at+tarBlock+b.Size)
	}
	if err == nil {
		_, err = d.file.WriteAt(header, at)
	}
	return false, err
}

// fetchBlob writes no more than the blob's size, since the next member lies there.
func fetchBlob(ctx context.Context, registry *oci.Client, b blob, to io.Writer) error {
	body, err := registry.Blob(ctx, b.repository, b.Digest.String())
	if err != nil {
		return err
	}
	defer body.Close()
	digest, size, err := v1.SHA256(io.TeeReader(io.LimitReader(body, b.Size), to))
	switch {
	case errors.As(err, new(*fs.PathError)):
		return fmt.Errorf("%w\nMake room there, and run this again. It keeps what it has fetched.", err)
	case err != nil:
		return fmt.Errorf("fetching %s@%s: %w", b.repository, b.Digest, oci.Classify(err))
	case digest != b.Digest || size != b.Size:
		return retry.Transient(fmt.Errorf("%s@%s does not have the size and digest that its manifest gives", b.repository, b.Digest))
	}
	return nil
}
