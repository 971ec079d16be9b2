package sign

import (
	"encoding/json"
	"strings"

	"github.com/in-toto/in-toto-golang/in_toto/slsa_provenance/common"
	slsa "github.com/in-toto/in-toto-golang/in_toto/slsa_provenance/v1"
)

// The predicate types of the attestations that every image and chart gets.
const (
	PredicateSBOM       = "https://spdx.dev/Document"
	PredicateProvenance = slsa.PredicateSLSAProvenance
)

const (
	statementType        = "https://in-toto.io/Statement/v1"
	statementPayloadType = "application/vnd.in-toto+json"
	buildType            = "https://slipway.dev/build/v1"
)

type statement struct {
	Type          string          `json:"_type"`
	Subject       []subject       `json:"subject"`
	PredicateType string          `json:"predicateType"`
	Predicate     json.RawMessage `json:"predicate"`
}

type subject struct {
	Name   string           `json:"name"`
	Digest common.DigestSet `json:"digest"`
}

func digestSet(digest string) common.DigestSet {
	algorithm, hex, _ := strings.Cut(digest, ":")
	return common.DigestSet{algorithm: hex}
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
	type parameters struct {
		Repository    string `json:"repository"`
		Ref           string `json:"ref"`
		Configuration string `json:"configuration"`
	}
	ref := "refs/tags/" + p.Tag
	inputs := []slsa.ResourceDescriptor{{URI: "git+" + p.SourceURL + "@" + ref, Digest: common.DigestSet{"gitCommit": p.Commit}}}
	if name, digest, ok := strings.Cut(p.Base, "@"); ok {
		inputs = append(inputs, slsa.ResourceDescriptor{URI: "oci://" + name, Digest: digestSet(digest)})
	}
	return json.Marshal(slsa.ProvenancePredicate{
		BuildDefinition: slsa.ProvenanceBuildDefinition{
			BuildType:            buildType,
			ExternalParameters:   parameters{p.SourceURL, ref, p.ConfigFile},
			ResolvedDependencies: inputs,
		},
		RunDetails: slsa.ProvenanceRunDetails{
			Builder:       slsa.Builder{ID: p.Builder, Version: p.Tools},
			BuildMetadata: slsa.BuildMetadata{InvocationID: p.Invocation},
		},
	})
}
