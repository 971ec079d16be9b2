package image

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// MaxBaseEntries is the most files and folders in the layers of a base, on one platform.
const MaxBaseEntries = 1_000_000

// A node is a file, link or folder of a base, without content.
//
// A layer has to list the folders above its files, and what it lists replaces what
// is below: a plain "bin/" would cut a /bin that links to /usr/bin, and a plain
// "tmp/" would lock /tmp. So new layers are laid out against this tree.
type node struct {
	mode     fs.FileMode
	uid, gid int
	link     string
	children map[string]*node
}

func newFolder() *node { return &node{mode: fs.ModeDir | 0o755} }

func split(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return r == '/' })
}

// find returns the node at name, or nil. It follows no link.
func (n *node) find(name string) *node {
	for _, part := range split(name) {
		if n = n.children[part]; n == nil {
			break
		}
	}
	return n
}

// add puts entry at name. A folder that replaces a folder keeps its content.
func (n *node) add(name string, entry node) {
	for _, part := range split(name) {
		if n.children == nil {
			n.children = map[string]*node{}
		}
		if child := n.children[part]; child == nil || !child.mode.IsDir() {
			n.children[part] = newFolder()
		}
		n = n.children[part]
	}
	if entry.mode.IsDir() {
		entry.children = n.children
	}
	*n = entry
}

// applyLayer lays the layer in file over n, and counts its entries off budget.
func (n *node) applyLayer(ctx context.Context, file string, mediaType types.MediaType, budget *int) error {
	// A whiteout hides lower layers alone, wherever it stands in its own.
	type addition struct {
		name  string
		entry node
	}
	var additions []addition
	err := eachFile(file, mediaType, func(h *tar.Header, _ io.Reader) error {
		if *budget--; *budget < 0 {
			return fault.Invalid("the base passes the limit of %d files and folders\nUse a smaller base.", MaxBaseEntries)
		}
		if name := path.Clean("/" + h.Name); !n.whiteOut(name) && name != "/" {
			additions = append(additions, addition{name, node{mode: h.FileInfo().Mode(), uid: h.Uid, gid: h.Gid, link: h.Linkname}})
		}
		return ctx.Err()
	})
	for _, a := range additions {
		n.add(a.name, a.entry)
	}
	return err
}

// whiteOut reports whether name marks a removal, and carries it out.
func (n *node) whiteOut(name string) bool {
	hidden, marked := strings.CutPrefix(path.Base(name), ".wh.")
	if !marked {
		return false
	}
	switch folder := n.find(path.Dir(name)); {
	case folder == nil:
	case hidden == ".wh..opq":
		clear(folder.children)
	default:
		delete(folder.children, hidden)
	}
	return true
}

func eachFile(file string, mediaType types.MediaType, visit func(*tar.Header, io.Reader) error) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	plain, err := decompress(f, mediaType)
	if err != nil {
		return brokenLayer(err)
	}
	defer plain.Close()
	return eachEntry(plain, visit)
}

func eachEntry(plain io.Reader, visit func(*tar.Header, io.Reader) error) error {
	for tr := tar.NewReader(plain); ; {
		h, err := tr.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return brokenLayer(err)
		}
		if err := visit(h, tr); err != nil {
			return err
		}
	}
}

// brokenLayer does not wrap err: the bytes matched their digest, so a short layer
// must not pass for a broken connection.
func brokenLayer(err error) error {
	return fault.Invalid("it is not a whole tar archive: %s\nUse another image.", err.Error())
}

func decompress(r io.Reader, mediaType types.MediaType) (io.ReadCloser, error) {
	switch mediaType {
	case types.OCILayer:
		return gzip.NewReader(r)
	case types.OCILayerZStd:
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(r), nil
}
