package release_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/publish/github"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/release"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

// The checksums and their copy have one digest, which GitHub takes only once.
const attested = `sign: {githubAttestations: true}
downloads: [{name: gull.txt, format: file, files: [{src: VERSION}]}]
assets: {checksumsCopy: sums.txt}
`

func (l *lab) attestedOnce(rec *record.Record) {
	l.t.Helper()
	for _, artifact := range rec.Artifacts() {
		stored := l.box.GitHub.Attestations(repository, artifact.Digest)
		if len(stored) != 1 || !sign.SameAttestation(stored[0], []byte(rec.Attestation)) {
			l.t.Errorf("%s has %d attestations, and should have the record's alone", artifact.Name, len(stored))
		}
	}
}

func TestAttestationIsStoredOnceFromAnyMachine(t *testing.T) {
	l := newSmallLab(t, attested+chartAlone)
	l.tag("v1.0.0")
	rec := l.release("v1.0.0", untilSeal).Record
	equal(t, "attestations before shipping", len(l.box.GitHub.Attestations(repository, rec.Assets[0].Digest)), 0)
	l.release("v1.0.0", outsideActions)
	l.attestedOnce(rec)

	// Another signature of the same statement is not the record's, and pushes that to the list's second page.
	ok(t, l.box.GitHub.DeleteAttestations(repository))
	var bundle struct {
		DSSEEnvelope struct{ Signatures []struct{ Sig string } }
	}
	ok(t, json.Unmarshal([]byte(rec.Attestation), &bundle))
	w, _ := l.machine("v1.0.0")
	ok(t, w.GitHub.API.Attest(t.Context(), repository, []byte(strings.Replace(rec.Attestation, bundle.DSSEEnvelope.Signatures[0].Sig, "AAAA", 1))))
	_, err := l.verify("v1.0.0")
	failsWith(t, err, fault.ExitFailed, "attestation provenance of v1.0.0 is missing")
	l.release("v1.0.0", outsideActions)
	l.finished("v1.0.0")
	l.withdrawn("v1.0.0")
	equal(t, "attestations after the withdrawal", len(l.box.GitHub.Attestations(repository, rec.Assets[0].Digest)), 2)
}

func TestWhatGitHubWouldNotAttestIsRefusedByTheCheck(t *testing.T) {
	l := newSmallLab(t, attested)
	l.tag("v1.0.0")
	l.box.Set(sandbox.Settings{Private: []string{repository}})
	l.refuses("v1.0.0", fault.ExitInvalid, "acme/gull is private")
	l.box.Set(sandbox.Settings{NoAttestations: true})
	l.refuses("v1.0.0", fault.ExitInvalid, "stores no attestations")
	l.box.Set(sandbox.Settings{})

	refuses := func(change func(*project.Clients, *release.Request), text string) {
		l.adjust = func(w *project.Clients) { change(w, nil) }
		l.refuses("v1.0.0", fault.ExitInvalid, text)
		l.adjust = nil
	}
	refuses(outsideActions, "id-token: write")
	refuses(func(w *project.Clients, _ *release.Request) {
		token := l.box.GitHub.JobToken(repository, map[string]string{"contents": "write"})
		w.GitHub.API = must(github.New(l.box.GitHub.APIURL, token, httpx.New(httpx.Options{})))
	}, "attestations: write")

	l.repo.Write(map[string]string{"signing.json": string(l.box.Sigstore.SigningConfig(1))})
	l.configure("sign: {", "sign: {signingConfig: signing.json, ")
	l.refuses("v1.0.0", fault.ExitInvalid, "GitHub and gh do not know the certificates of")
}

func TestFaultMatrixOfAttestations(t *testing.T) {
	t.Parallel()
	p := newSmallProject(t, attested)
	p.commitAndTag("v1.0.0")
	scenario{
		before: func(*lab) {},
		do:     releasing("v1.0.0"),
		covers: func(write string) bool {
			return strings.Contains(write, "create attestation") || strings.Contains(write, record.RefPrefix)
		},
		sound: func(l *lab) {
			_, published := l.box.GitHub.Release(repository, "v1.0.0")
			sealed := l.origin.Git("for-each-ref", record.RefPrefix) != ""
			stored := len(l.box.GitHub.Attestations(repository, record.Digest([]byte("v1.0.0")))) > 0
			if published && !stored || stored && !sealed {
				l.t.Errorf("sealed: %t, attested: %t, published: %t", sealed, stored, published)
			}
		},
		after: func(l *lab, _ string, _ sandbox.FaultKind) {
			l.attestedOnce(must(record.Open([]byte(files(l.origin.Dir, record.RefPrefix+"v1.0.0")[record.FileName]), l.trust())))
		},
	}.matrix(t, p)
}
