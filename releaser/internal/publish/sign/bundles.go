package sign

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/slipway/slipway/releaser/internal/oci"
)

// What cosign's bundle specification puts in a referrer.
const (
	bundleTypePrefix        = "application/vnd.dev.sigstore.bundle"
	contentAnnotation       = "dev.sigstore.bundle.content"
	predicateTypeAnnotation = "dev.sigstore.bundle.predicateType"
)

// readBundles returns the predicate types that trusted signers have attached as bundles.
func (a *Attached) readBundles(ctx context.Context, trust Trust, wanted []string) ([]string, error) {
	listed, err := a.client.Referrers(ctx, a.store.String(), a.subject.DigestStr())
	if err != nil {
		return nil, err
	}
	// What the list says is not signed. It only spares requests, and some registries leave it out.
	listed = slices.DeleteFunc(listed, func(d v1.Descriptor) bool {
		predicateType := d.Annotations[predicateTypeAnnotation]
		otherPredicate := predicateType != "" && !slices.Contains(wanted, predicateType)
		otherArtifact := d.ArtifactType != "" && d.ArtifactType != oci.EmptyConfig && !strings.HasPrefix(d.ArtifactType, bundleTypePrefix)
		return otherPredicate || otherArtifact
	})
	return mapAll(listed[max(0, len(listed)-MaxAttachments):], func(d v1.Descriptor) (string, error) {
		data, err := a.bundleAt(ctx, d.Digest)
		if err != nil {
			return "", err
		}
		return a.judgeBundle(data, trust), nil
	})
}

// bundleAt returns nil if the referrer is gone or holds no bundle.
func (a *Attached) bundleAt(ctx context.Context, referrer v1.Hash) ([]byte, error) {
	got, err := a.client.Get(ctx, a.store.Digest(referrer.String()).String())
	if errors.Is(err, oci.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(got.Manifest))
	if err == nil && len(manifest.Layers) == 1 && strings.HasPrefix(string(manifest.Layers[0].MediaType), bundleTypePrefix) {
		return a.blob(ctx, manifest.Layers[0])
	}
	return nil, nil
}

// judgeBundle returns the predicate type of a trusted bundle about the manifest, or "".
func (a *Attached) judgeBundle(data []byte, trust Trust) string {
	var parsed bundle.Bundle
	if parsed.UnmarshalJSON(data) != nil || !parsed.MinVersion("v0.3") { // cosign reads no older one
		return ""
	}
	if _, err := trust.verify(parsed.Bundle, nil); err != nil {
		return ""
	}
	return predicateTypeOf(parsed.GetDsseEnvelope(), a.subject)
}

func (a *Attached) writeBundles(ctx context.Context, manifest oci.Subject, statement func(predicateType string) (signed, error)) error {
	referrers, err := mapAll(a.MissingBundles, func(predicateType string) (oci.Referrer, error) {
		made, err := statement(predicateType)
		if err != nil {
			return oci.Referrer{}, err
		}
		data, err := protojson.Marshal(made.Bundle)
		annotations := map[string]string{contentAnnotation: "dsse-envelope", predicateTypeAnnotation: predicateType}
		return oci.Referrer{ArtifactType: made.MediaType, Annotations: annotations, Data: data}, err
	})
	if err != nil {
		return err
	}
	return a.client.AddReferrers(ctx, a.store.String(), manifest, referrers...)
}
