package image

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/archive"
)

// maxLinks is where Linux, too, stops following links.
const maxLinks = 40

// CheckPlaces reports the destinations of m that clash, whatever its base.
func CheckPlaces(m Member) error {
	_, err := newFolder().place(within("/", m.Workdir), m.Files, m.Binaries)
	return err
}

// place returns the entries of the layers that go on top of n. Files have a layer
// of their own, since that is mostly the same on every platform.
func (n *node) place(workdir string, files, binaries []archive.Entry) ([][]archive.Entry, error) {
	var layers [][]archive.Entry
	for _, entries := range [][]archive.Entry{files, binaries} {
		placed, err := n.resolveAll(workdir, entries)
		if err != nil {
			return nil, err
		}
		if len(placed) > 0 {
			layers = append(layers, placed)
		}
	}
	if _, err := archive.Arrange(slices.Concat(layers...), n.folder); err != nil || len(layers) == 0 {
		return nil, err
	}
	// Engines differ on whether they create a missing working directory.
	home, err := n.resolveFolder(workdir)
	if err != nil {
		return nil, err
	}
	if n.find(home) == nil {
		folder := archive.Folder(home[1:])
		folder.Origin = "the working directory"
		layers[0] = append(layers[0], folder)
	}
	for i := range layers {
		if layers[i], err = archive.Arrange(layers[i], n.folder); err != nil {
			return nil, err
		}
	}
	return layers, nil
}

// folder repeats the base's folder at name, or makes a new one.
func (n *node) folder(name string) archive.Entry {
	if found := n.find(name); found != nil {
		return archive.Entry{Name: name, Mode: found.mode, UID: found.uid, GID: found.gid}
	}
	return archive.Folder(name)
}

func (n *node) resolveAll(workdir string, entries []archive.Entry) ([]archive.Entry, error) {
	placed := slices.Clone(entries)
	for i, e := range placed {
		wanted := within(workdir, e.Name)
		dir, err := n.resolveFolder(path.Dir(wanted))
		if err != nil {
			return nil, err
		}
		name := path.Join(dir, path.Base(wanted))
		if n.leadsToFolder(name) {
			return nil, fault.Invalid("%s would replace the base's folder %s\nEnd the destination with a slash, or name the file.", e.Origin, wanted)
		}
		if strings.Contains(name, "/.wh.") {
			return nil, fault.Invalid("%s would go to %s, but in an image .wh. marks a removal\nGive it another name.", e.Origin, wanted)
		}
		placed[i].Name = name[1:]
	}
	return placed, nil
}

func (n *node) leadsToFolder(name string) bool {
	if n.find(name) == nil {
		return false
	}
	target, err := n.resolveFolder(name)
	return err == nil && n.find(target) != nil
}

// resolveFolder follows the base's links along the absolute path dir, as the
// kernel will in the container. The result need not exist yet.
func (n *node) resolveFolder(dir string) (string, error) {
	at, links := "/", 0
	for ahead := split(dir); len(ahead) > 0; {
		next := path.Join(at, ahead[0])
		ahead = ahead[1:]
		switch found := n.find(next); {
		case found == nil || found.mode.IsDir():
			at = next
		case found.mode&fs.ModeSymlink == 0:
			return "", fault.Invalid("%s is needed as a folder, but %s is a file of the base\nChoose another place.", dir, next)
		case links == maxLinks:
			return "", fault.Invalid("the base's links at %s lead in a circle\nChoose another place.", dir)
		default:
			links++
			ahead = append(split(found.link), ahead...)
			if path.IsAbs(found.link) {
				at = "/"
			}
		}
	}
	return at, nil
}
