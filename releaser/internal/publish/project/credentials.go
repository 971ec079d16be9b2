package project

import (
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/secret"
)

// withoutCredentials returns the environment of hooks, builds and suites. It lacks the credentials whose names
// only the default branch's configuration tells, and any other variable that holds one of them.
//
// A project that keeps nothing in a cloud leaves its suites the clouds' variables, which a cluster there needs.
func (p *Project) withoutCredentials() []string {
	services := p.Trusted.KeyServices()
	if snapshot := p.Trusted.Snapshot; snapshot != nil && config.KeyService(snapshot.Key) != "" {
		services = append(services, config.KeyService(snapshot.Key))
	}
	usesServices := len(services)+len(p.Trusted.Buckets()) > 0
	var secrets secret.Set
	env := slices.DeleteFunc(slices.Clone(p.Env), func(pair string) bool {
		name, value, _ := strings.Cut(pair, "=")
		isSecret := p.Trusted.IsPublisherSecret(name) || usesServices && config.ServiceSecret(name, services...)
		if isSecret {
			secrets.Add(value)
			if p.Secret != nil {
				p.Secret(name)
			}
		}
		return isSecret || usesServices && config.ServiceVariable(name, services...)
	})
	return secrets.Scrub(env)
}
