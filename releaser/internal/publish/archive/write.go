package archive

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"time"
)

// gzipHeader announces deflate, with no name, no time and no operating system.
const gzipHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"

// WriteTarGz writes arranged entries to w, all dated at. Plain gets the tar
// stream before compression.
func WriteTarGz(ctx context.Context, w, plain io.Writer, entries []Entry, at time.Time) error {
	out := bufio.NewWriterSize(w, bufferSize)
	if _, err := out.WriteString(gzipHeader); err != nil {
		return err
	}
	stream, sum, size := newDeflater(out), crc32.NewIEEE(), new(counter)
	tw := tar.NewWriter(io.MultiWriter(stream, sum, size, plain))
	err := each(ctx, entries, func(e Entry, content io.Reader, size int64) error {
		if err := tw.WriteHeader(tarHeader(e, size, at)); err != nil {
			return err
		}
		return stream.copyContent(tw, content, e.Shared)
	})
	if err != nil {
		return err
	}
	return errors.Join(tw.Close(), stream.Close(),
		binary.Write(out, binary.LittleEndian, []uint32{sum.Sum32(), uint32(*size)}), out.Flush())
}

func tarHeader(e Entry, size int64, at time.Time) *tar.Header {
	h := &tar.Header{
		Typeflag: tar.TypeReg, Name: e.headerName(), Size: size, Mode: int64(e.Mode.Perm()),
		Uid: e.UID, Gid: e.GID, ModTime: at.Truncate(time.Second),
	}
	if e.Mode.IsDir() {
		h.Typeflag = tar.TypeDir
	}
	for flag, bit := range map[fs.FileMode]int64{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if e.Mode&flag != 0 {
			h.Mode |= bit
		}
	}
	return h
}

// WriteZip writes arranged entries to w, all dated at, or at 1980 when zip's
// calendar begins.
func WriteZip(ctx context.Context, w io.Writer, entries []Entry, at time.Time) error {
	if first := time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC); at.Before(first) {
		at = first
	}
	stream := newDeflater(nil)
	zw := zip.NewWriter(w)
	zw.RegisterCompressor(zip.Deflate, func(out io.Writer) (io.WriteCloser, error) {
		stream.reset(out)
		return stream, nil
	})
	err := each(ctx, entries, func(e Entry, content io.Reader, _ int64) error {
		h := &zip.FileHeader{Name: e.headerName(), Method: zip.Deflate, Modified: at.UTC()}
		h.SetMode(e.Mode)
		body, err := zw.CreateHeader(h)
		if err != nil {
			return err
		}
		return stream.copyContent(body, content, e.Shared)
	})
	if err != nil {
		return err
	}
	return zw.Close()
}

// each calls write with every entry and its content.
func each(ctx context.Context, entries []Entry, write func(e Entry, content io.Reader, size int64) error) error {
	for _, e := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		content, size, err := e.Open()
		if err == nil {
			err = errors.Join(write(e, content, size), content.Close())
		}
		if err != nil {
			return e.failed(err)
		}
	}
	return nil
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}
