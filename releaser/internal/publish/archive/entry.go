// Package archive selects files from a source tree and writes them as tar.gz or zip.
//
// The bytes of an archive depend on its entries and one given time alone: not on
// the machine's clock, owners, umask or number of cores. Content is streamed from
// files. A large file that several archives hold is compressed once, see [Shared].
package archive

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// An Entry is a file or a folder of an archive.
type Entry struct {
	Name     string      // clean and slash-separated
	Mode     fs.FileMode // with fs.ModeDir for a folder
	UID, GID int
	Origin   string // where it comes from, for messages

	// A file's content is in one of these.
	Path   string
	Shared *Shared
	Data   []byte
}

// Folder returns the entry of an ordinary folder.
func Folder(name string) Entry { return Entry{Name: name, Mode: fs.ModeDir | 0o755} }

// Open returns the content of a file and its size.
func (e Entry) Open() (io.ReadCloser, int64, error) {
	name := e.Path
	if e.Shared != nil {
		name = e.Shared.path
	}
	if name == "" {
		return io.NopCloser(bytes.NewReader(e.Data)), int64(len(e.Data)), nil
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil {
		f.Close()
		return nil, 0, err
	}
	return f, info.Size(), nil
}

// Arrange sorts entries and adds the folders above them, which it gets from
// folder. It refuses two files at one name, and a file where a folder must be.
func Arrange(entries []Entry, folder func(name string) Entry) ([]Entry, error) {
	byName := make(map[string]Entry, len(entries))
	for _, e := range entries {
		if other, taken := byName[e.Name]; taken {
			return nil, fault.Invalid("%s and %s both go to %s\nGive one of them another destination.", other.Origin, e.Origin, e.Name)
		}
		byName[e.Name] = e
	}
	for _, e := range entries {
		for name := path.Dir(e.Name); name != "." && name != "/"; name = path.Dir(name) {
			above, known := byName[name]
			if !known {
				byName[name] = folder(name)
			} else if !above.Mode.IsDir() {
				return nil, fault.Invalid("%s goes to %s, but %s needs a folder there\nGive one of them another destination.", above.Origin, name, e.Origin)
			}
		}
	}
	sorted := make([]Entry, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		sorted = append(sorted, byName[name])
	}
	return sorted, nil
}

// headerName is the name as both formats spell it.
func (e Entry) headerName() string {
	if e.Mode.IsDir() {
		return e.Name + "/"
	}
	return e.Name
}

func (e Entry) failed(err error) error { return fmt.Errorf("archiving %s: %w", e.Name, err) }
