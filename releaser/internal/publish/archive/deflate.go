package archive

import (
	"bufio"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/klauspost/compress/flate"
)

// level is part of every published digest. On Go programs it comes within 4% of
// the size of gzip -9 in a tenth of the time.
const level = 6

// Shared is a file that is compressed once, however many archives hold it.
//
// Its compressed form is a run of deflate blocks that ends on a byte boundary,
// refers to nothing before it and is not marked final. Such a run can be spliced
// into any deflate stream, so a zip can use it, and a tar.gz remains a single gzip
// member. Some readers stop after the first member of several.
type Shared struct {
	path     string
	compress func() error
}

// Share prepares the file at path, which must not change afterwards. The first
// archive that needs the compressed form writes it next to the file.
func Share(path string) *Shared {
	s := &Shared{path: path}
	s.compress = sync.OnceValue(s.writeBlocks)
	return s
}

func (s *Shared) blocksPath() string { return s.path + ".deflate" }

func (s *Shared) writeBlocks() error {
	f, err := os.Create(s.blocksPath())
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(f, bufferSize)
	blocks := newFlate(out)
	return errors.Join(copyFile(blocks, s.path), blocks.Flush(), out.Flush(), f.Close())
}

const bufferSize = 64 << 10

func newFlate(w io.Writer) *flate.Writer {
	compressor, _ := flate.NewWriter(w, level) // fails for an unknown level alone
	return compressor
}

func copyFile(w io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}

// A deflater writes one deflate stream, into which shared files can be spliced.
type deflater struct {
	out    io.Writer
	blocks *flate.Writer
	// muted drops what is written, because its compressed form is there already.
	muted bool
}

func newDeflater(out io.Writer) *deflater { return &deflater{out: out, blocks: newFlate(out)} }

func (d *deflater) reset(out io.Writer) {
	d.out = out
	d.blocks.Reset(out)
}

func (d *deflater) Write(p []byte) (int, error) {
	if d.muted {
		return len(p), nil
	}
	return d.blocks.Write(p)
}

func (d *deflater) Close() error { return d.blocks.Close() }

// copyContent writes content to body, the archive's writer that leads to d. A
// shared file takes that way too, since sizes and checksums are taken along it.
func (d *deflater) copyContent(body io.Writer, content io.Reader, shared *Shared) error {
	if shared != nil {
		if err := d.splice(shared); err != nil {
			return err
		}
		d.muted = true
		defer func() { d.muted = false }()
	}
	_, err := io.Copy(body, content)
	return err
}

func (d *deflater) splice(s *Shared) error {
	if err := errors.Join(s.compress(), d.blocks.Flush()); err != nil {
		return err
	}
	// Later blocks must not refer back across the spliced ones.
	d.blocks.Reset(d.out)
	return copyFile(d.out, s.blocksPath())
}
