// Package e2e tests the slipway program against real programs: a distribution
// registry, Gitea, kind, and the helm, cosign and crane clients. Its tests carry
// the build tag e2e; `make e2e` runs them.
package e2e
