package sign

import (
	"encoding/json"
	"strings"

	slsa "github.com/in-toto/attestation/go/predicates/provenance/v1"
	intoto "github.com/in-toto/attestation/go/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"
)

// The predicate types of the attestations that every image and chart gets.
const (
	PredicateSBOM       = "https://spdx.dev/Document"
	PredicateProvenance = "https://slsa.dev/provenance/v1"
)

const (
	statementType        = intoto.StatementTypeUri
	statementPayloadType = "application/vnd.in-toto+json"
	buildType            = "https://slipway.dev/build/v1"
)

// A statement keeps its predicate as bytes: the library's would take a large SBOM apart.
type statement struct {
	Type          string          `json:"_type"`
	Subject       []subject       `json:"subject"`
	PredicateType string          `json:"predicateType"`
	Predicate     json.RawMessage `json:"predicate"`
}

type subject struct {
	Name   string            `json:"name"`
	Digest map[string]string `json:"digest"`
}

func digestSet(digest string) map[string]string {
	algorithm, hex, _ := strings.Cut(digest, ":")
	return map[string]string{algorithm: hex}
}

// Provenance says how an artifact was built.
type Provenance struct {
	SourceURL, Tag, Commit string
	ConfigFile             string
	// Builder identifies what ran the build, such as a workflow's URL. Invocation names the run, and may be empty.
	Builder, Invocation string
	Tools               map[string]string // versions by name
	Base                string            // reference@digest, or empty
}

// Predicate returns p as a SLSA v1 predicate.
func (p Provenance) Predicate() (json.RawMessage, error) {
	ref := "refs/tags/" + p.Tag
	inputs := []*intoto.ResourceDescriptor{{Uri: "git+" + p.SourceURL + "@" + ref, Digest: map[string]string{"gitCommit": p.Commit}}}
	if name, digest, ok := strings.Cut(p.Base, "@"); ok {
		inputs = append(inputs, &intoto.ResourceDescriptor{Uri: "oci://" + name, Digest: digestSet(digest)})
	}
	parameters := &structpb.Struct{Fields: map[string]*structpb.Value{
		"repository":    structpb.NewStringValue(p.SourceURL),
		"ref":           structpb.NewStringValue(ref),
		"configuration": structpb.NewStringValue(p.ConfigFile),
	}}
	return protojson.Marshal(&slsa.Provenance{
		BuildDefinition: &slsa.BuildDefinition{BuildType: buildType, ExternalParameters: parameters, ResolvedDependencies: inputs},
		RunDetails: &slsa.RunDetails{
			Builder:  &slsa.Builder{Id: p.Builder, Version: p.Tools},
			Metadata: &slsa.BuildMetadata{InvocationId: p.Invocation},
		},
	})
}
