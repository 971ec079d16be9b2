// Package feed is the signed list of a project's releases that clusters follow.
//
// A feed travels as one DSSE envelope. [Verify] is the only way from those
// bytes to a trusted [Feed], and [Feed.Sign] the only way back. The package
// uses no network, clock or file. docs/feed.md specifies the format.
package feed

import (
	"crypto"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/version"
)

const (
	// Schema is the version of the payload's format.
	Schema = 1
	// PayloadType is the DSSE payload type of a feed.
	PayloadType = "application/vnd.slipway.feed+json"
	// MaxSize is the size of the largest envelope that is read or written.
	MaxSize = 16 << 20
)

// A Feed is the envelope's payload.
type Feed struct {
	Schema  int    `json:"schema"`
	Project string `json:"project"`
	// Sequence grows with every change, so that a reader can refuse an older feed.
	Sequence int64     `json:"sequence"`
	Expires  time.Time `json:"expires"`
	// Successions hand the right to sign from key to key, oldest first.
	Successions []Succession `json:"successions,omitempty"`
	// Features name what a reader must understand in order to act on the feed.
	Features       []string            `json:"features,omitempty"`
	DefaultChannel string              `json:"defaultChannel"`
	Channels       map[string]*Channel `json:"channels"`

	keys  []crypto.PublicKey // those that may sign it
	lossy bool               // it was read with fields that this version would drop
}

// A Succession passes the right to sign a feed to Key.
type Succession struct {
	Key string `json:"key"` // PEM
	// Signature is by the key before.
	Signature []byte `json:"signature"`
}

// A Channel is one line of releases.
type Channel struct {
	// Head is the tag of the highest release that is neither a pre-release nor
	// withdrawn, nor a chart release. It may be one of Older, and is empty if there is none.
	Head string `json:"head,omitempty"`
	// Releases are sorted by version, highest first.
	Releases []Release `json:"releases"`
	// Older names published releases that the feed does not describe, highest
	// first: those from before the feed, and those that were pruned.
	Older []ID `json:"older,omitempty"`
}

// An ID names a release and places it in its channel's order.
type ID struct {
	Tag     string          `json:"tag"`
	Version version.Version `json:"version"`
}

// A Release is what a cluster needs in order to install one version.
type Release struct {
	ID
	// Application is set in a release of the charts alone. It is the tag of the release whose images they name.
	Application string    `json:"application,omitempty"`
	Time        time.Time `json:"time"`            // when it entered the feed
	Notes       string    `json:"notes,omitempty"` // a link
	Packages    []Package `json:"packages,omitempty"`
	Images      []Image   `json:"images,omitempty"`
	// Umbrella is a chart that holds all of Packages, for plain Helm. It is not one of them, and Slipway never installs it.
	Umbrella *Package `json:"umbrella,omitempty"`
	// Downloads holds the release's programs, and Checksums is the digest of its checksums.txt.
	// They are set in a project that has an install script or is in a package manager.
	Downloads []Download `json:"downloads,omitempty"`
	Checksums string     `json:"checksums,omitempty"`
	// Kubernetes is the range of Kubernetes versions that every package that is not optional accepts.
	Kubernetes string `json:"kubernetes,omitempty"`
	// UpgradeFrom is the range of versions that can be upgraded straight to this one.
	UpgradeFrom string `json:"upgradeFrom,omitempty"`

	Security bool `json:"security,omitempty"`
	Breaking bool `json:"breaking,omitempty"`
	// Irreversible says that the release migrates data, so that no release below it can run afterwards.
	// It is always written with Breaking, so that a reader that does not know this mark waits for approval too.
	Irreversible bool `json:"irreversible,omitempty"`
	// Required says that no upgrade may skip this release.
	Required bool `json:"required,omitempty"`
	// Rollout is the percentage of clusters that should take it. Nil means all.
	Rollout   *int        `json:"rollout,omitempty"`
	Withdrawn *Withdrawal `json:"withdrawn,omitempty"`
}

// Charts returns every chart that the release published: its packages, and then its umbrella.
func (r Release) Charts() []Package {
	if r.Umbrella == nil {
		return r.Packages
	}
	return slices.Concat(r.Packages, []Package{*r.Umbrella})
}

// A Withdrawal says why a release must no longer be installed.
type Withdrawal struct {
	Reason      string `json:"reason"`
	Replacement string `json:"replacement,omitempty"` // the tag that is required in its place
	RollbackTo  string `json:"rollbackTo,omitempty"`  // the tag that clusters on it should return to
}

// A Package is one Helm chart of a release. It follows the packages that it needs.
type Package struct {
	Name    string `json:"name"`
	Chart   string `json:"chart"`
	Version string `json:"version"`
	Digest  string `json:"digest"` // of the chart's archive
	// Locations are oci://repository@digest, or URLs, which may be relative to the feed's own.
	Locations   []string `json:"locations"`
	Needs       []string `json:"needs,omitempty"`
	Optional    bool     `json:"optional,omitempty"`
	ReleaseName string   `json:"releaseName"`
	Namespace   string   `json:"namespace,omitempty"`
	Kubernetes  string   `json:"kubernetes,omitempty"`
	// Unlisted says that the chart is for the feed's readers alone, and in no Helm index or registry.
	Unlisted bool `json:"unlisted,omitempty"`
	// Provenance is the digest of the archive's Helm provenance file, if it has one.
	Provenance string `json:"provenance,omitempty"`
	// SignatureRepository holds the signatures and attestations of its OCI manifests, if they are not beside them.
	SignatureRepository string `json:"signatureRepository,omitempty"`
}

// An Image is one container image of a release.
type Image struct {
	Name      string   `json:"name"`
	Digest    string   `json:"digest"`
	Locations []string `json:"locations"` // repositories
	// SignatureRepository holds its signatures and attestations, if they are not beside it.
	SignatureRepository string `json:"signatureRepository,omitempty"`
}

// New returns a feed with no releases.
func New(project, defaultChannel string) *Feed {
	return &Feed{Schema: Schema, Project: project, DefaultChannel: defaultChannel, Channels: map[string]*Channel{}}
}
