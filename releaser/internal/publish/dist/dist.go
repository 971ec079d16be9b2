// Package dist manages the folder that a release is built into.
//
// A manifest in the folder lists the files that Slipway wrote there. [Clean]
// deletes those and no others. While a build is under way the manifest says so,
// and what a killed run has left is moved aside, since nobody recorded whose it is.
package dist

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
)

const (
	manifestName = ".slipway-files.json"
	// pendingName is the manifest until it is whole.
	pendingName = manifestName + ".new"
	ignoreName  = ".gitignore"
	ignoreAll   = "# Written by Slipway, which replaces its own files here with each build.\n*\n"
	// earlierIgnoreAll marks a folder that was used before there was a manifest.
	earlierIgnoreAll = "# Written by Slipway, which empties this folder before each build.\n*\n"
	// maxHashed is the size up to which a file is known by its content. A larger one is known by its size and modification time.
	maxHashed = 1 << 20
	// beforeTime precedes the modification time in a fingerprint.
	beforeTime = " modified "
)

// Assets is the subfolder of the release's files. A person's files may lie among them.
const Assets = "assets"

// reserved lists the patterns of the other paths that Slipway writes, with all that is below them.
var reserved = []string{
	"binaries", "images", "sboms", "gate", Assets + "/release.json*", Assets + "/checksums.txt*",
	"homebrew", "krew", // of a dry run
	"pages", "announce", "cosign.pub", "pubring.gpg", "trusted_root.json", "website.diff", "website-dispatch.json", // of a dry run
}

type manifest struct {
	// Building is set from [Clean] until [Record].
	Building bool `json:"building,omitempty"`
	// Own holds the fingerprint of each file that Slipway wrote, by its slash-separated path.
	Own map[string]string `json:"own,omitempty"`
	// Kept lists the other files that were among the assets when the build began.
	Kept []string `json:"kept,omitempty"`
	// Unknown lists the files that a hook, a suite or a person wrote in Slipway's places during the build.
	Unknown []string `json:"unknown,omitempty"`
}

// An inventory sorts the files at the paths that Slipway writes.
type inventory struct {
	own, kept []string
	unknown   []string // from a run, but not recorded as Slipway's
}

// Check reports what would make [Clean] refuse the folder.
func Check(dir string) error {
	_, err := inspect(dir)
	return err
}

// Clean deletes the files that earlier runs recorded, and notes that a build has
// begun. It returns the folder that unrecorded files were moved to, or "".
func Clean(dir string) (movedTo string, err error) {
	found, err := inspect(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	if err != nil {
		return "", err
	}
	if len(found.unknown) > 0 {
		if movedTo, err = moveAside(dir, found.unknown); err != nil {
			return "", err
		}
	}
	for _, name := range found.own {
		if err := os.Remove(filepath.Join(dir, name)); err != nil {
			return "", err
		}
	}
	if err := removeEmptyFolders(dir); err != nil {
		return "", err
	}
	if err := (manifest{Building: true, Kept: found.kept}).write(dir); err != nil {
		return "", err
	}
	if text, _ := os.ReadFile(filepath.Join(dir, ignoreName)); isOurIgnoreFile(text) && string(text) != ignoreAll {
		err = os.WriteFile(filepath.Join(dir, ignoreName), []byte(ignoreAll), 0o644)
	}
	return movedTo, err
}

// Record ends the build that [Clean] began, and lists as Slipway's own the
// files that are still as written or [Add] has them. Only the run that called Clean may call it.
func Record(dir string, written *Written) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	before, _, err := readManifest(dir)
	if err != nil {
		return err
	}
	after := manifest{Own: map[string]string{}}
	err = walkFiles(dir, func(name string) error {
		file := filepath.Join(dir, name)
		now, err := fingerprint(file)
		switch noted := cmp.Or(written.fingerprintOf(file), before.Own[name]); {
		case noted == now:
			after.Own[name] = now
		case noted != "" || isReserved(name):
			after.Unknown = append(after.Unknown, name)
		}
		return err
	})
	if err != nil {
		return err
	}
	return after.write(dir)
}

func inspect(dir string) (inventory, error) {
	var found inventory
	m, used, err := readManifest(dir)
	if err != nil || !used {
		return found, errors.Join(err, checkUnused(dir))
	}
	var inTheWay []string
	err = walkFiles(dir, func(name string) error {
		now, err := fingerprint(filepath.Join(dir, name))
		switch {
		case m.Own[name] == now:
			found.own = append(found.own, name)
		case m.Building && !slices.Contains(m.Kept, name) || slices.Contains(m.Unknown, name) || differsOnlyInTime(m.Own[name], now):
			found.unknown = append(found.unknown, name)
		case name == Assets || isReserved(name):
			inTheWay = append(inTheWay, filepath.Join(dir, name))
		default:
			found.kept = append(found.kept, name)
		}
		return err
	})
	if err == nil && len(inTheWay) > 0 {
		err = inTheWayError(inTheWay[:min(len(inTheWay), 5)]...)
	}
	return found, err
}

func inTheWayError(files ...string) error {
	return fault.Invalid("Slipway did not write %s, and needs that place\nMove it away, or name another folder with the key dist or with --dist.",
		strings.Join(files, ", "))
}

// checkUnused accepts a folder that is missing, empty, or holds only the start of Slipway's own first writes.
func checkUnused(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.Name() == pendingName {
			continue
		}
		if text, err := os.ReadFile(filepath.Join(dir, ignoreName)); entry.Name() != ignoreName || err != nil || !isOurIgnoreFile(text) {
			return fault.Invalid("%s holds files that Slipway did not write\nMove them away, or name another folder with the key dist or with --dist.", dir)
		}
	}
	return err
}

// isOurIgnoreFile also accepts one whose writing was cut short.
func isOurIgnoreFile(text []byte) bool {
	return strings.HasPrefix(ignoreAll, string(text)) || strings.HasPrefix(earlierIgnoreAll, string(text))
}

// readManifest reports whether Slipway has used the folder. Where it cannot tell which files it wrote, it says Building.
func readManifest(dir string) (m manifest, used bool, err error) {
	data, err := os.ReadFile(filepath.Join(dir, manifestName))
	if errors.Is(err, fs.ErrNotExist) {
		text, _ := os.ReadFile(filepath.Join(dir, ignoreName))
		return manifest{Building: true}, string(text) == earlierIgnoreAll || string(text) == ignoreAll, nil
	}
	if err == nil && json.Unmarshal(data, &m) != nil {
		m = manifest{Building: true}
	}
	return m, true, err
}

func (m manifest) write(dir string) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, pendingName), data, 0o644); err != nil {
		return err
	}
	return os.Rename(filepath.Join(dir, pendingName), filepath.Join(dir, manifestName))
}

func isReserved(name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if slices.ContainsFunc(reserved, func(pattern string) bool { matched, _ := path.Match(pattern, name); return matched }) {
			return true
		}
	}
	return false
}

// walk visits all that is at the paths that Slipway writes. It follows no link.
func walk(dir string, visit func(name string, isDir bool) error) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch top, _, _ := strings.Cut(name, "/"); {
		case err != nil || name == ".":
			return err
		case top == Assets || isReserved(top):
			return visit(name, entry.IsDir())
		case entry.IsDir():
			return fs.SkipDir
		}
		return nil
	})
}

func walkFiles(dir string, visit func(name string) error) error {
	return walk(dir, func(name string, isDir bool) error {
		if isDir {
			return nil
		}
		return visit(name)
	})
}

func removeEmptyFolders(dir string) error {
	var folders []string
	err := walk(dir, func(name string, isDir bool) error {
		if isDir {
			folders = append(folders, name)
		}
		return nil
	})
	for _, name := range slices.Backward(folders) {
		_ = os.Remove(filepath.Join(dir, name)) // it fails for one that holds a person's file
	}
	return err
}

func moveAside(dir string, names []string) (string, error) {
	aside, err := os.MkdirTemp(dir, "unrecorded-")
	if err != nil {
		return "", err
	}
	for _, name := range names {
		to := filepath.Join(aside, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(to), 0o755), os.Rename(filepath.Join(dir, name), to)); err != nil {
			return "", err
		}
	}
	return aside, nil
}

func fingerprint(file string) (string, error) {
	info, err := os.Lstat(file)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() || info.Size() > maxHashed {
		return fmt.Sprintf("%s %d%s%d", info.Mode().Type(), info.Size(), beforeTime, info.ModTime().UnixNano()), nil
	}
	data, err := os.ReadFile(file)
	return fmt.Sprintf("sha256:%x", sha256.Sum256(data)), err
}

// differsOnlyInTime reports whether two fingerprints leave it open if the file was edited or only copied.
func differsOnlyInTime(recorded, now string) bool {
	recorded, _, _ = strings.Cut(recorded, beforeTime)
	now, _, timed := strings.Cut(now, beforeTime)
	return timed && recorded == now
}

// Add writes new files, by their slash-separated paths, into a folder that has been cleaned, and records them.
func Add(dir string, files map[string][]byte) error {
	m, _, err := readManifest(dir)
	if err != nil {
		return err
	}
	if m.Own == nil {
		m.Own = map[string]string{}
	}
	for name, data := range files {
		file := filepath.Join(dir, name)
		if err = create(file, data); err == nil {
			m.Own[name], err = fingerprint(file)
		}
		if err != nil {
			break
		}
	}
	return errors.Join(err, m.write(dir))
}

func create(file string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return inTheWayError(file)
	} else if err != nil {
		return err
	}
	if _, err = f.Write(data); err != nil {
		err = errors.Join(err, os.Remove(file))
	}
	return errors.Join(err, f.Close())
}
