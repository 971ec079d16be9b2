package releasediff

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/diff"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A signer is who signs a release. A published one has an author, if a signature was found.
type signer struct {
	author    *sign.Author
	isKeyless bool
	key       crypto.PublicKey
}

func signerOf(data, signature, certificate []byte) (signer, error) {
	author, err := sign.AuthorOf(data, signature, certificate)
	if err != nil {
		return signer{}, err
	}
	return signer{author: &author, isKeyless: author.Identity != ""}, nil
}

// readSealSigner also lists the record and its signatures among the release's assets.
func (r *reader) readSealSigner(ctx context.Context, rel *release) {
	p := r.project
	r.read(ctx, "the signer of "+rel.tag.Name, func() error {
		seal, err := p.Scratch.SnapshotIn(ctx, p.Origin(), p.Refs, record.RefPrefix+rel.tag.Name)
		if err != nil {
			return err
		}
		var files [][]byte
		for _, suffix := range []string{"", build.SignatureSuffix, build.BundleSuffix} {
			data, err := seal.ReadFile(ctx, record.FileName+suffix, record.MaxSize)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			} else if err != nil {
				return err
			}
			files, rel.assets = append(files, data), append(rel.assets, asset{name: record.FileName + suffix})
		}
		rel.signer, err = signerOf(files[0], files[len(files)-1], nil)
		return err
	})
}

// findSigner reads one signature of another tool's release: that of its smallest signed asset, or else of an image.
func (r *reader) findSigner(ctx context.Context, rel *release, files []github.Asset) {
	r.read(ctx, "the signer of "+rel.tag.Name, func() (err error) {
		if rel.signer, err = r.assetSigner(ctx, files); rel.signer.author != nil {
			return nil
		}
		for _, img := range rel.images {
			img.repository = cmp.Or(r.project.Trusted.Sign.Repository, img.repository)
			if found, imageErr := r.imageSigner(ctx, img); !errors.Is(imageErr, oci.ErrNotFound) {
				rel.signer = found
				return imageErr
			}
		}
		if err == nil {
			err = errors.New("no signature of cosign's was found among its assets or under an image's .sig tag")
		}
		return err
	})
}

func (r *reader) assetSigner(ctx context.Context, files []github.Asset) (signer, error) {
	const maxSigned = 256 << 20
	bySize := slices.SortedFunc(slices.Values(files), func(a, b github.Asset) int { return int(a.Size - b.Size) })
	for _, file := range bySize {
		beside := func(suffixes ...string) []github.Asset {
			return slices.DeleteFunc(slices.Clone(files), func(other github.Asset) bool {
				suffix, ok := strings.CutPrefix(other.Name, file.Name)
				return !ok || !slices.Contains(suffixes, suffix)
			})
		}
		signatures := beside(".sig", ".bundle", ".sigstore", ".sigstore.json")
		if len(signatures) == 0 {
			continue
		}
		var parts [3][]byte
		wanted := append([]github.Asset{file, signatures[0]}, beside(".pem", ".crt", ".cert")...)
		for i := range min(len(wanted), len(parts)) {
			var err error
			if parts[i], err = r.download(ctx, wanted[i], maxSigned); err != nil {
				return signer{}, err
			}
		}
		return signerOf(parts[0], parts[1], parts[2])
	}
	return signer{}, nil
}

func (r *reader) imageSigner(ctx context.Context, img imageInfo) (signer, error) {
	registry := r.project.InputRegistry
	holder, err := registry.Image(ctx, img.repository+":"+strings.Replace(img.digest, ":", "-", 1)+".sig")
	if err != nil {
		return signer{}, err
	}
	manifest, err := holder.Manifest()
	if err != nil || len(manifest.Layers) == 0 {
		return signer{}, errors.Join(errors.New("the image's .sig tag holds no signature"), err)
	}
	layer := manifest.Layers[0]
	body, err := registry.Blob(ctx, img.repository, layer.Digest.String())
	if err != nil {
		return signer{}, err
	}
	defer body.Close()
	claim, err := textfile.ReadAll("the image's signature", body, sign.MaxAttachmentSize)
	if err != nil {
		return signer{}, oci.Classify(err)
	}
	return signerOf(claim, []byte(layer.Annotations["dev.cosignproject.cosign/signature"]), []byte(layer.Annotations["dev.sigstore.cosign/certificate"]))
}

func (c *comparison) compareSigning() {
	c.compareSignatureRepository()
	was, is := c.from.signer, c.to.signer
	if was.author == nil || is.author == nil && c.to.source == nil {
		return
	}
	const effect = "policies and scripts that verify the old way refuse the release"
	id, at := diff.ID("signer-changed", c.from.tag.Name), c.to.at("sign")
	switch {
	case was.isKeyless && !is.isKeyless:
		c.report.Add(diff.Breaking, id, at, "A key signs the release, and %s did: %s.", workflowOf(was.author), effect)
	case is.isKeyless && !was.isKeyless:
		c.report.Add(diff.Breaking, id, at, "A workflow's identity signs the release, and a key did: %s.", effect)
	case was.isKeyless && !c.sameIdentity():
		c.report.Add(diff.Breaking, id, at, "%s no longer signs the release: %s.", workflowOf(was.author), effect)
	case c.to.source != nil && c.to.source.SkipKey:
	case !was.isKeyless && c.keyChanged():
		c.report.Add(diff.Breaking, id, at, "Another key signs the release: %s.", effect)
	}
}

// workflowOf returns an identity without the ref that it ran on.
func workflowOf(author *sign.Author) string {
	workflow, _, _ := strings.Cut(author.Identity, "@refs/")
	return workflow
}

// sameIdentity takes a source tree to keep an identity that it trusts, unless that is a workflow of its own that it lacks.
func (c *comparison) sameIdentity() bool {
	was := c.from.signer.author
	if is := c.to.signer.author; is != nil {
		return was.Issuer == is.Issuer && workflowOf(was) == workflowOf(is)
	}
	source := c.to.source
	if _, file, isOwn := strings.Cut(workflowOf(was), "/"+c.project.Repository+"/"); isOwn {
		if _, err := os.Stat(filepath.Join(source.Dir, file)); err != nil {
			return false
		}
	}
	return was.IsAmong(source.Config.Sign.Identities())
}

// keyChanged needs the public key of one of the releases, since a signature does not say which key made it.
func (c *comparison) keyChanged() bool {
	was, is := c.from.signer, c.to.signer
	if is.key != nil {
		return !was.author.HasKey(is.key)
	}
	for _, key := range c.keys {
		if is.author != nil && (was.author.HasKey(key) || is.author.HasKey(key)) {
			return was.author.HasKey(key) != is.author.HasKey(key)
		}
	}
	c.report.Skip("the signing key", "its public key is not known; name it with --key, or commit it as cosign.pub")
	return false
}
