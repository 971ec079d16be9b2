package release_test

import (
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/oci"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

const (
	signatureRepo = "ghcr.io/acme/signatures"
	mirrorRepo    = "quay.io/acme/gull"
	signedApart   = "sign: {repository: " + signatureRepo + "}\n" +
		"images: [{name: gull, repositories: [" + imageRepo + ", " + mirrorRepo + "], files: [{src: VERSION}], platforms: [linux/amd64], base: scratch, floating: []}]\n"
)

// signedApart wants all that a version tag leads to to be signed in the signatures' repository, and nothing beside it.
func (l *lab) signedApart() {
	client := &oci.Client{Transport: l.box.Registry.Transport(), Keychain: l.box.Registry.Keychain()}
	want := sign.Want{Bundles: true, Attestations: []string{sign.PredicateSBOM, sign.PredicateProvenance}, Repository: signatureRepo}
	for _, repo := range []string{imageRepo, mirrorRepo} {
		for name, digest := range l.box.Registry.Tags(repo) {
			whole := must(sign.Inspect(l.t.Context(), client, repo, digest, sign.Trust{Keys: l.trust()}, want)).Whole()
			if name != "v1.0.0" || !whole || len(l.box.Registry.Referrers(repo, digest)) > 0 {
				l.t.Errorf("%s:%s is a signature, has one beside it, or lacks one in %s", repo, name, signatureRepo)
			}
		}
	}
}

func TestSignaturesStayInTheRepositoryThatTheRecordNames(t *testing.T) {
	l := newSmallLab(t, signedApart)
	l.tag("v1.0.0")
	l.box.Set(sandbox.Settings{Private: []string{signatureRepo}, ImmutableTags: true})
	_, err := l.try("v1.0.0")
	failsWith(t, err, fault.ExitFailed, signatureRepo+" cannot be pulled without credentials")
	l.box.Set(sandbox.Settings{})
	digest := l.release("v1.0.0").Record.Images[0].Digest
	l.signedApart()
	equal(t, "signatures for two repositories", len(l.manifest(signatureRepo, l.box.Registry.Tags(signatureRepo)[sign.SignatureTag(digest)]).Layers), 1)
	equal(t, "the place in the feed", l.feed().Channels["stable"].Releases[0].Images[0].SignatureRepository, signatureRepo)

	l.configure(signatureRepo, "ghcr.io/acme/other")
	ok(t, l.box.Registry.SetTag(signatureRepo, sign.SignatureTag(digest), ""))
	_, err = l.verify("v1.0.0")
	failsWith(t, err, fault.ExitFailed, "signed "+imageRepo+" is missing")
	l.release("v1.0.0")
	l.withdrawn("v1.0.0")
	l.signedApart()
}

func TestMovingSignaturesIsABreakingChange(t *testing.T) {
	l := newSmallLab(t, signedApart)
	l.ship("v1.0.0")
	l.configure("repository: "+signatureRepo, "")
	l.tag("v1.0.1")
	l.refuses("v1.0.1", fault.ExitRefused, "signatures-moved:v1.0.0")
}

func TestFaultMatrixOfTheSignatureRepository(t *testing.T) {
	t.Parallel()
	p := newSmallProject(t, signedApart)
	p.commitAndTag("v1.0.0")
	scenario{
		before: func(l *lab) { l.box.Set(sandbox.Settings{ImmutableTags: true}) },
		do:     releasing("v1.0.0"),
		covers: func(write string) bool { return strings.Contains(write, signatureRepo+": put tag") },
		sound:  (*lab).signedApart,
	}.matrix(t, p)
}
