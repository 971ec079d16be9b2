package sign

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	slsa "github.com/in-toto/attestation/go/predicates/provenance/v1"
	intoto "github.com/in-toto/attestation/go/v1"
	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	sigstore "github.com/sigstore/sigstore-go/pkg/sign"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/slipway/slipway/releaser/internal/fault"
)

const (
	// workflowBuildType is the one type of build whose provenance GitHub stores.
	workflowBuildType = "https://actions.github.io/buildtypes/workflow/v1"
	// maxSubjects is how many artifacts one of GitHub's attestations may name.
	maxSubjects = 1024
)

// An Artifact is a file or a manifest that an attestation is about.
type Artifact struct{ Name, Digest string }

// CheckWorkflow refuses a signer whose certificate does not describe a run of GitHub Actions.
func (s Signer) CheckWorkflow(ctx context.Context) error {
	_, err := s.workflowRun(ctx)
	return err
}

func (s Signer) workflowRun(ctx context.Context) (run certificate.Extensions, err error) {
	if s.keyless == nil {
		return run, errors.New("a key cannot sign for a workflow")
	}
	issued, err := s.keyless.certificates(ctx)
	if err != nil {
		return run, err
	}
	run, err = certificate.ParseExtensions(issued[0].Extensions)
	needed := []string{run.BuildSignerURI, run.BuildConfigURI, run.RunInvocationURI, run.SourceRepositoryOwnerURI, run.SourceRepositoryRef, run.SourceRepositoryDigest}
	if err != nil || slices.Contains(needed, "") {
		return run, fault.Invalid("the certificate from %s does not describe a run of GitHub Actions, so GitHub and gh would refuse its attestation\n"+
			"Release from a workflow with the public Sigstore, or remove sign.githubAttestations.", s.log.Services.Fulcio)
	}
	return run, nil
}

// AttestWorkflow returns a bundle of SLSA provenance for the artifacts, in the form that GitHub stores.
// GitHub compares the predicate with the certificate, so it is made from that.
func (s Signer) AttestWorkflow(ctx context.Context, artifacts []Artifact, tag, commit string) ([]byte, error) {
	run, err := s.workflowRun(ctx)
	if err != nil {
		return nil, err
	}
	var subjects []subject
	seen := map[string]bool{}
	for _, artifact := range artifacts {
		if !seen[artifact.Digest] { // GitHub refuses a subject that repeats, and gh goes by the digest alone
			subjects = append(subjects, subject{artifact.Name, digestSet(artifact.Digest)})
		}
		seen[artifact.Digest] = true
	}
	if len(subjects) > maxSubjects {
		return nil, fault.Invalid("the release has %d files, images and charts, and GitHub attests %d at once\nRelease fewer, or remove sign.githubAttestations.", len(subjects), maxSubjects)
	}
	predicate, err := workflowPredicate(run, tag, commit)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(statement{statementType, subjects, PredicateProvenance, predicate})
	if err != nil {
		return nil, err
	}
	made, err := s.sign(ctx, &sigstore.DSSEData{Data: data, PayloadType: statementPayloadType})
	if err != nil {
		return nil, fmt.Errorf("attesting for GitHub: %w", err)
	}
	return protojson.Marshal(made.Bundle)
}

func workflowPredicate(run certificate.Extensions, tag, commit string) (json.RawMessage, error) {
	repository := run.SourceRepositoryURI
	path, ref, _ := strings.Cut(strings.TrimPrefix(run.BuildConfigURI, repository+"/"), "@")
	source := func(ref, commit string) *intoto.ResourceDescriptor {
		return &intoto.ResourceDescriptor{Uri: "git+" + repository + "@" + ref, Digest: map[string]string{"gitCommit": commit}}
	}
	sources := []*intoto.ResourceDescriptor{source(run.SourceRepositoryRef, run.SourceRepositoryDigest)}
	if tagged := source("refs/tags/"+tag, commit); !proto.Equal(tagged, sources[0]) { // the run was started on a branch
		sources = append(sources, tagged)
	}
	return protojson.Marshal(&slsa.Provenance{
		BuildDefinition: &slsa.BuildDefinition{
			BuildType:          workflowBuildType,
			ExternalParameters: section("workflow", map[string]string{"repository": repository, "path": path, "ref": ref}),
			InternalParameters: section("github", map[string]string{
				"event_name": run.BuildTrigger, "runner_environment": run.RunnerEnvironment,
				"repository_id": run.SourceRepositoryIdentifier, "repository_owner_id": run.SourceRepositoryOwnerIdentifier,
			}),
			ResolvedDependencies: sources,
		},
		RunDetails: &slsa.RunDetails{Builder: &slsa.Builder{Id: run.BuildSignerURI}, Metadata: &slsa.BuildMetadata{InvocationId: run.RunInvocationURI}},
	})
}

func section(name string, values map[string]string) *structpb.Struct {
	inner := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for key, value := range values {
		inner.Fields[key] = structpb.NewStringValue(value)
	}
	return &structpb.Struct{Fields: map[string]*structpb.Value{name: structpb.NewStructValue(inner)}}
}

// SameAttestation reports whether two bundles hold the same signed statement, however their JSON is spelled.
func SameAttestation(a, b []byte) bool {
	var first, second protobundle.Bundle
	lenient := protojson.UnmarshalOptions{DiscardUnknown: true}
	if lenient.Unmarshal(a, &first) != nil || lenient.Unmarshal(b, &second) != nil {
		return false
	}
	return first.GetDsseEnvelope() != nil && proto.Equal(first.GetDsseEnvelope(), second.GetDsseEnvelope())
}
