package build

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// GitHub's limits on a release.
const (
	MaxAssets     = 1000
	MaxAssetSize  = 2<<30 - 1
	MaxNameLength = 255
)

// keptName matches the names that GitHub does not rewrite.
var keptName = regexp.MustCompile(`^[\w+@-]+(\.[\w+@-]+)*$`)

// assetNames holds the names in use, in lower case: neither GitHub nor the file
// systems of macOS and Windows tell case apart.
type assetNames map[string]assetName

type assetName struct {
	name, owner string
	later       bool // written when the release is sealed
}

func newAssetNames() assetNames {
	names := assetNames{ChecksumsName: {name: ChecksumsName, owner: "the checksums"}}
	for name, owner := range map[string]string{
		ChecksumsName + SignatureSuffix: "the checksums' signature",
		RecordName:                      "the release's record",
		RecordName + SignatureSuffix:    "the record's signature",
		ChecksumsName + BundleSuffix:    "the checksums' Sigstore bundle",
		RecordName + BundleSuffix:       "the record's Sigstore bundle",
	} {
		names[name] = assetName{name: name, owner: owner, later: true}
	}
	return names
}

func (n assetNames) claim(name, owner string) error {
	if !keptName.MatchString(name) || len(name) > MaxNameLength {
		return fault.Invalid("GitHub would not keep the asset name %q\nUse up to %d letters, digits and -_+@, with single dots between them.", name, MaxNameLength)
	}
	if other, taken := n[strings.ToLower(name)]; taken {
		return fault.Invalid("the asset name %s is already that of %s\nMake the names differ in more than case, as with {{ .OS }}-{{ .Arch }}{{ .Variant }}.", name, other.owner)
	}
	n[strings.ToLower(name)] = assetName{name: name, owner: owner}
	return nil
}

func (n assetNames) sorted() []string {
	var names []string
	for _, claimed := range n {
		if !claimed.later {
			names = append(names, claimed.name)
		}
	}
	slices.Sort(names)
	return names
}

var notInName = regexp.MustCompile(`[^\w+@.-]`)

// sbomName is <subject>-<tag><kind>.spdx.json. A tag may hold slashes.
func sbomName(subject, tag, kind string) string {
	return notInName.ReplaceAllString(subject+"-"+tag, "-") + kind + ".spdx.json"
}

// writeAsset creates the asset called name from what write produces.
func (r *run) writeAsset(name string, kind Kind, write func(io.Writer) error) (Asset, error) {
	asset := Asset{Name: name, Path: r.assetPath(name), Kind: kind}
	f, err := os.OpenFile(asset.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, os.ErrExist) {
		return Asset{}, fault.Invalid("%s is in the way, and is not as Slipway left it\nMove it away, or name another folder with --dist.", asset.Path)
	} else if err != nil {
		return Asset{}, err
	}
	defer r.Written.Note(asset.Path)
	sum := sha256.New()
	err = write(&limitedAsset{name: name, to: io.MultiWriter(f, sum)})
	size, seekErr := f.Seek(0, io.SeekCurrent)
	if err := errors.Join(err, seekErr, f.Close()); err != nil {
		return Asset{}, err
	}
	asset.Size, asset.SHA256 = size, hex.EncodeToString(sum.Sum(nil))
	return asset, r.keep(asset)
}

// A limitedAsset stops the writing of an asset as soon as it passes [MaxAssetSize].
type limitedAsset struct {
	name string
	to   io.Writer
	size int64
}

func (l *limitedAsset) Write(p []byte) (int, error) {
	if l.size += int64(len(p)); l.size > MaxAssetSize {
		return 0, assetTooLarge(l.name)
	}
	return l.to.Write(p)
}

// checkAssetSize refuses, without reading it, a file that is too large to be the asset called name.
func checkAssetSize(name, file string) error {
	if info, err := os.Stat(file); err == nil && info.Size() > MaxAssetSize {
		return assetTooLarge(name)
	}
	return nil
}

func assetTooLarge(name string) error {
	return fault.Invalid("%s has 2 GiB or more, and GitHub takes no such asset\nLeave it out, or split it.", name)
}

func (r *run) writeBytes(name string, kind Kind, data []byte) (Asset, error) {
	return r.writeAsset(name, kind, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// keep adds a finished asset to the result.
func (r *run) keep(asset Asset) error {
	if asset.Size > MaxAssetSize {
		return assetTooLarge(asset.Name)
	}
	if asset.Size == 0 {
		return fault.Invalid("%s has 0 bytes, and GitHub takes no empty asset\nLeave it out, or change what it holds.", asset.Name)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	i, _ := slices.BinarySearchFunc(r.result.Assets, asset.Name, func(a Asset, name string) int { return strings.Compare(a.Name, name) })
	r.result.Assets = slices.Insert(r.result.Assets, i, asset)
	return nil
}

func (r *run) assetPath(name string) string { return filepath.Join(r.Dist, "assets", name) }

// writeChecksums writes no file for a release without assets, since GitHub takes no empty one.
func (r *run) writeChecksums() error {
	if len(r.result.Assets) == 0 {
		return nil
	}
	if err := r.reserveSignatures(); err != nil {
		return err
	}
	var list []byte
	for _, asset := range r.result.Assets {
		list = fmt.Appendf(list, "%s  %s\n", asset.SHA256, asset.Name)
	}
	for _, name := range r.plan.checksums {
		if _, err := r.writeBytes(name, KindChecksums, list); err != nil {
			return err
		}
	}
	return nil
}
