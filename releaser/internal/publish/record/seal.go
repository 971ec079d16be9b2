package record

import (
	"context"
	"crypto"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
)

// RefPrefix and a tag make the name of the ref that seals that tag's release.
const RefPrefix = "refs/slipway/releases/"

// The files of a seal's commit.
const (
	FileName      = "release.json"
	signatureName = FileName + signatureSuffix
	bundleName    = FileName + bundleSuffix
	draftName     = "draft"
)

const (
	signatureSuffix   = ".sig"
	bundleSuffix      = ".sigstore.json"
	certificateSuffix = ".pem"
	provenanceSuffix  = ".prov"
	attestationName   = "provenance" + bundleSuffix
)

// A Seal is a signed record, as its ref holds it.
type Seal struct {
	*Record
	// Envelope is release.json, and Detached vouches for it.
	Envelope []byte
	Detached sign.Detached
	// Draft is the id of the staged GitHub release. It is unsigned, so only a
	// hint: whatever it names is compared with the record.
	Draft int64
}

// NewSeal signs r. The seal counts only once [Store.Create] has succeeded.
func NewSeal(ctx context.Context, r *Record, signer sign.Signer) (*Seal, error) {
	data, err := r.Sign(signer.Key)
	if err != nil {
		return nil, err
	}
	if len(data) > MaxSize {
		return nil, fault.Invalid("with its signatures the record would have %d bytes, and one of more than %d cannot be read\n"+
			"List fewer kinds under assets.sign; the signed checksums vouch for every asset.", len(data), MaxSize)
	}
	detached, err := signer.Blob(ctx, data)
	return &Seal{Record: r, Envelope: data, Detached: detached}, err
}

// Files returns the release's assets whose bytes the seal itself holds, by name.
func (s *Seal) Files() map[string][]byte {
	files := s.ownFiles()
	add := func(name, content string) {
		if content != "" {
			files[name] = []byte(content)
		}
	}
	for _, asset := range s.Assets {
		addDetached(files, asset.Name, sign.Detached{Signature: []byte(asset.Signature), Bundle: []byte(asset.Bundle)})
		add(asset.Name+certificateSuffix, asset.Certificate)
	}
	for _, c := range s.Charts {
		add(c.Asset+provenanceSuffix, c.Provenance)
	}
	add(attestationName, s.Attestation)
	return files
}

func (s *Seal) ownFiles() map[string][]byte {
	files := map[string][]byte{FileName: s.Envelope}
	addDetached(files, FileName, s.Detached)
	return files
}

func addDetached(files map[string][]byte, name string, d sign.Detached) {
	if len(d.Signature) > 0 {
		files[name+signatureSuffix] = d.Signature
	}
	if len(d.Bundle) > 0 {
		files[name+bundleSuffix] = d.Bundle
	}
}

// Digest returns the digest of data as records write it.
func Digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// A Store is the seals of one repository.
type Store struct {
	Scratch    *git.Scratch
	Remote     git.Remote
	Repository string   // owner/name
	Formerly   []string // its earlier names
	Trust      sign.Trust
}

// Load returns the verified seal of a tag, or nil if there is none.
func (s Store) Load(ctx context.Context, tag string) (*Seal, error) {
	refs, err := s.Scratch.ListRefs(ctx, s.Remote, RefPrefix+tag)
	if err != nil {
		return nil, err
	}
	return s.LoadIn(ctx, refs, tag)
}

// LoadIn is [Store.Load] for refs that were listed already.
func (s Store) LoadIn(ctx context.Context, refs git.Refs, tag string) (*Seal, error) {
	snapshot, err := s.Scratch.SnapshotIn(ctx, s.Remote, refs, RefPrefix+tag)
	if err != nil || snapshot.Commit == "" {
		return nil, err
	}
	files := map[string][]byte{}
	for _, name := range []string{FileName, signatureName, bundleName, draftName} {
		if files[name], err = snapshot.ReadFile(ctx, name, MaxSize); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	seal, err := s.open(tag, files)
	if err != nil {
		return nil, fault.Refused("the record at %s%s is not accepted: %w\n"+
			"If one of your keys or workflows signed it, list that under sign.trusted. Otherwise find out who wrote the ref before you delete it.", RefPrefix, tag, err)
	}
	if err := s.checkRepository(seal.Record); err != nil {
		return nil, err
	}
	return seal, nil
}

// LoadUnverified returns the record of a sealed tag without checking who signed it, for a job that holds no key.
func (s Store) LoadUnverified(ctx context.Context, refs git.Refs, tag string) (*Record, error) {
	snapshot, err := s.Scratch.SnapshotIn(ctx, s.Remote, refs, RefPrefix+tag)
	if err != nil {
		return nil, err
	}
	data, err := snapshot.ReadFile(ctx, FileName, MaxSize)
	if err != nil {
		return nil, err
	}
	var r *Record
	sealed, err := envelope.Parse(PayloadType, data)
	if err == nil {
		r, err = decode(sealed.Payload)
	}
	if err != nil {
		return nil, fault.Refused("the record at %s%s cannot be read: %w", RefPrefix, tag, err)
	}
	return r, s.checkRepository(r)
}

func (s Store) checkRepository(r *Record) error {
	isNamed := func(name string) bool { return strings.EqualFold(name, r.Repository) }
	if isNamed(s.Repository) || slices.ContainsFunc(s.Formerly, isNamed) {
		return nil
	}
	return fault.Refused("the record at %s%s was sealed in %s, and this is %s\n"+
		"If the repository was renamed, add \"formerly: [%[3]s]\" to the configuration on the default branch.", RefPrefix, r.Tag, r.Repository, s.Repository)
}

func (s Store) open(tag string, files map[string][]byte) (*Seal, error) {
	detached := sign.Detached{Signature: files[signatureName], Bundle: files[bundleName]}
	trust := s.Trust
	trust.KeyLog = nil // a key's record counts whether or not it was logged
	key, err := trust.VerifyBlob(files[FileName], detached)
	if err != nil {
		return nil, err
	}
	r, err := Open(files[FileName], []crypto.PublicKey{key})
	switch {
	case err != nil:
		return nil, err
	case r.Tag != tag:
		return nil, fmt.Errorf("it is the record of %s in %s", r.Tag, r.Repository)
	case r.Signatures.Bundles && len(detached.Bundle) == 0:
		return nil, fmt.Errorf("it lacks its %s", bundleName)
	case !r.Signatures.Bundles && len(detached.Signature) > 0:
		detached.Bundle = nil // not one of the release's files
	}
	draft, _ := strconv.ParseInt(strings.TrimSpace(string(files[draftName])), 10, 64)
	return &Seal{Record: r, Envelope: files[FileName], Detached: detached, Draft: draft}, nil
}

// Create makes the seal's ref if it is absent, and fails with [git.ErrStale] if
// it is not. In the same atomic push it adds the release's version names to
// claims. The commits have no parent and no project file, so a workflow's token may push them.
func (s Store) Create(ctx context.Context, seal *Seal, claims *Claims) error {
	files := map[string]git.File{draftName: {Data: fmt.Appendln(nil, seal.Draft)}}
	for name, data := range seal.ownFiles() {
		files[name] = git.File{Data: data}
	}
	commit, err := s.Scratch.Commit(ctx, git.Change{Message: "Seal " + seal.Tag, Time: seal.Time, Files: files})
	if err != nil {
		return err
	}
	return s.pushWithClaims(ctx, git.Update{Ref: RefPrefix + seal.Tag, New: commit}, claims, claims.with(seal.Record), seal.Time)
}
