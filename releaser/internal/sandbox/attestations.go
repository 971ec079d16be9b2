package sandbox

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/snappy"
)

const (
	provenanceType    = "https://slsa.dev/provenance/v1"
	workflowBuildType = "https://actions.github.io/buildtypes/workflow/v1"
)

type attestation struct {
	bundle  []byte
	digests []string
}

// Attestations returns the bundles that a repository stores for a digest, oldest first.
func (g *GitHub) Attestations(name, digest string) (bundles [][]byte) {
	_ = g.inRepo(name, func(r *repo) error { // a missing repository has none
		for _, stored := range r.attestations {
			if slices.Contains(stored.digests, digest) {
				bundles = append(bundles, stored.bundle)
			}
		}
		return nil
	})
	return bundles
}

// DeleteAttestations removes all of a repository's, as an administrator can.
func (g *GitHub) DeleteAttestations(name string) error {
	return g.inRepo(name, func(r *repo) error {
		r.attestations = nil
		return nil
	})
}

func bundleIn(r *rest) json.RawMessage {
	var in struct{ Bundle json.RawMessage }
	_ = json.Unmarshal(r.body, &in) // a body that is no JSON has no bundle
	return in.Bundle
}

// attestAction is empty for a request with no bundle, which can store nothing.
func attestAction(r *rest) string {
	if bundleIn(r) == nil {
		return ""
	}
	return "create attestation"
}

// createAttestation stores a bundle again if it is sent again.
func (g *GitHub) createAttestation(r *rest) reply {
	bundle := bundleIn(r)
	if g.sandbox.settings.Load().NoAttestations {
		return notFound()
	}
	if bundle == nil {
		return problem(http.StatusUnprocessableEntity, `Invalid request. "bundle" wasn't supplied.`)
	}
	digests, err := attestedDigests(bundle, r.repo.name)
	if err != nil {
		return problem(http.StatusUnprocessableEntity, "Invalid Argument - "+err.Error())
	}
	r.repo.attestations = append(r.repo.attestations, attestation{bundle, digests})
	return reply{status: http.StatusCreated, body: object{"id": g.nextID()}}
}

type provenanceStatement struct {
	Subject       []struct{ Digest struct{ SHA256 string } }
	PredicateType string
	Predicate     struct {
		BuildDefinition struct {
			BuildType          string
			ExternalParameters struct {
				Workflow struct{ Repository, Path, Ref string }
			}
			ResolvedDependencies []struct {
				URI    string
				Digest struct{ GitCommit string }
			}
		}
		RunDetails struct {
			Builder  struct{ ID string }
			Metadata struct{ InvocationID string }
		}
	}
}

// attestedDigests refuses what GitHub is known to refuse. It verifies no signature.
func attestedDigests(bundle []byte, repository string) (digests []string, err error) {
	var parsed struct {
		VerificationMaterial struct{ Certificate struct{ RawBytes []byte } }
		DSSEEnvelope         struct{ Payload []byte }
	}
	var said provenanceStatement
	if json.Unmarshal(bundle, &parsed) != nil || json.Unmarshal(parsed.DSSEEnvelope.Payload, &said) != nil {
		return nil, errors.New("the bundle holds no statement")
	}
	leaf, err := x509.ParseCertificate(parsed.VerificationMaterial.Certificate.RawBytes)
	if err != nil || !strings.HasSuffix(strings.ToLower(claimIn(leaf, claimRepository)), "/"+strings.ToLower(repository)) {
		return nil, errors.New("the bundle has no certificate of this repository")
	}
	for _, subject := range said.Subject {
		if slices.Contains(digests, "sha256:"+subject.Digest.SHA256) {
			return nil, errors.New("duplicate subject in statement")
		}
		digests = append(digests, "sha256:"+subject.Digest.SHA256)
	}
	if said.PredicateType != provenanceType {
		return digests, nil
	}
	return digests, said.matches(leaf)
}

func (s provenanceStatement) matches(leaf *x509.Certificate) error {
	build, run := s.Predicate.BuildDefinition, s.Predicate.RunDetails
	if build.BuildType != workflowBuildType || len(build.ResolvedDependencies) == 0 {
		return errors.New("unsupported build type: " + build.BuildType)
	}
	workflow, source := build.ExternalParameters.Workflow, build.ResolvedDependencies[0]
	for _, pair := range [][2]string{
		{workflow.Repository + "/" + workflow.Path + "@" + workflow.Ref, claimIn(leaf, claimWorkflow)},
		{source.URI, "git+" + claimIn(leaf, claimRepository) + "@" + claimIn(leaf, claimRef)},
		{source.Digest.GitCommit, claimIn(leaf, claimCommit)},
		{run.Builder.ID, claimIn(leaf, claimSigner)},
		{run.Metadata.InvocationID, claimIn(leaf, claimRun)},
	} {
		if pair[0] != pair[1] {
			return fmt.Errorf("values do not match: %s != %s", pair[0], pair[1])
		}
	}
	return nil
}

// listAttestations gives one to a page, and a link in place of its bundle. With none it answers 404.
func (g *GitHub) listAttestations(r *rest) reply {
	var matching []int
	after, _ := strconv.Atoi(r.URL.Query().Get("after"))
	for i, stored := range r.repo.attestations {
		if i >= after && slices.Contains(stored.digests, r.PathValue("digest")) {
			matching = append(matching, i)
		}
	}
	if len(matching) == 0 {
		return notFound()
	}
	link := fmt.Sprintf("%s/%s/attestations/%d/bundle", g.URL, r.repo.name, matching[0])
	answer := reply{status: http.StatusOK, body: object{"attestations": []object{{"repository_id": r.repo.id, "bundle": nil, "bundle_url": link}}}}
	if len(matching) > 1 {
		answer.header = http.Header{"Link": {fmt.Sprintf(`<%s/repositories/%d%s?after=%d>; rel="next"`, g.APIURL, r.repo.id, r.below(), matching[1])}}
	}
	return answer
}

// bundleRoute is a blob store, which refuses a request that carries GitHub's token.
func (g *GitHub) bundleRoute(request *http.Request) call {
	r := newRest(request)
	return call{service: ServiceGitHub, subject: r.name, action: "download attestation", serve: func(w http.ResponseWriter) {
		g.mu.Lock()
		defer g.mu.Unlock()
		found := g.find(r.name)
		if found == nil || r.id() < 0 || r.id() >= int64(len(found.attestations)) || r.Header.Get("Authorization") != "" {
			http.Error(w, "AuthenticationFailed", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Type", "application/x-snappy")
		_, _ = w.Write(snappy.Encode(nil, found.attestations[r.id()].bundle))
	}}
}
