package scaffold

import (
	"slices"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/scaffold/pipeline"
)

// isSignatureSetting reports whether [survey.planSignatureSettings] takes care of a step.
func isSignatureSetting(other pipeline.Other) bool {
	return slices.Contains([]string{pipeline.HelmProvenance, pipeline.SignatureRepository, pipeline.GitHubAttestation}, other.Step)
}

// planSignatureSettings keeps the further signatures that users verify today. It follows the choice of the signer.
func (s *survey) planSignatureSettings() {
	for _, other := range s.signatureSettings {
		switch other.Step {
		case pipeline.HelmProvenance:
			if len(s.draft.Charts.Packages) == 0 {
				s.skip(other.File, other.Step, "no chart is released")
			} else if s.draft.Charts.Provenance == nil && s.admit(other.File, func(c *config.Config) { c.Charts.Provenance = &config.Provenance{} }) {
				s.notef(other.File, "signs charts with an OpenPGP key; put that one into %s, so that users' `helm verify` keeps working", config.ChartKeyVariable)
			}
		case pipeline.SignatureRepository:
			if chosen := s.draft.Sign.Repository; chosen == "" {
				s.admit(other.File, func(c *config.Config) { c.Sign.Repository = other.What })
			} else if chosen != other.What {
				s.skip(other.File, other.Step, "names several repositories, and Slipway keeps all signatures in "+chosen)
			}
		case pipeline.GitHubAttestation:
			s.admit(other.File, func(c *config.Config) { c.Sign.GitHubAttestations = true })
		case pipeline.Certificates:
			s.admit(other.File, func(c *config.Config) { c.Assets.Certificates = true })
		}
	}
}
