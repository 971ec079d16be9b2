// Package record is release.json: the signed statement of what one tag
// released, and the git ref that seals it.
//
// Everything that ships is named here by digest, so the ship phase needs no
// build. A record is trusted only through [Open] or [Store.Load].
package record

import (
	"crypto"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/version"
)

const (
	// Schema is the version of the payload's format.
	Schema = 1
	// PayloadType is the DSSE payload type of a record.
	PayloadType = "application/vnd.slipway.release+json"
	// MaxSize is the size of the largest envelope that is read.
	MaxSize = 8 << 20
)

// A Record is the envelope's payload.
type Record struct {
	Schema     int             `json:"schema"`
	Project    string          `json:"project"`
	Repository string          `json:"repository"` // owner/name
	Tag        string          `json:"tag"`
	TagObject  string          `json:"tagObject"`
	TagSigner  string          `json:"tagSigner,omitempty"`
	Commit     string          `json:"commit"`
	Channel    string          `json:"channel"`
	Version    version.Version `json:"version"`
	// Application is set in a release of the charts alone. It is the tag of the release whose images they name.
	Application string    `json:"application,omitempty"`
	Previous    string    `json:"previous,omitempty"` // a tag
	Time        time.Time `json:"time"`               // when it was sealed
	Tools       Tools     `json:"tools"`
	Marks       Marks     `json:"marks,omitzero"`
	Notes       string    `json:"notes"`
	Gate        Gate      `json:"gate"`
	Assets      []Asset   `json:"assets"`
	Images      []Image   `json:"images,omitempty"`
	Charts      []Chart   `json:"charts,omitempty"`
	// Downloads says which assets hold programs. It is set if the project had an installer when it was released.
	Downloads []feed.Download `json:"downloads,omitempty"`
	// ChartVersion is what the templates saw as .ChartVersion. It is empty in a record from before it was added.
	ChartVersion string `json:"chartVersion,omitempty"`
	// Announce names the audiences that are owed news of this release. One that is configured later is not.
	Announce []string `json:"announce,omitempty"`
	// Settings is nil in a record from before it was added. Its commit's configuration then has them.
	Settings *Settings `json:"settings,omitempty"`
	// Changes is nil in a channel's first release, and in a record from before it was added.
	Changes *Changes `json:"changes,omitempty"`
	// Signatures is zero in a record from before it was added.
	Signatures Signatures `json:"signatures,omitzero"`
	// Attestation is the Sigstore bundle that GitHub stores for [Record.Artifacts], if there is one.
	Attestation string `json:"attestation,omitempty"`
}

// Signatures says what a release has besides the tags that sign and attest its images and charts.
// Verifying asks for no more than that, and a rerun writes no more.
type Signatures struct {
	// Bundles says that each signature and attestation, in a registry or of a file, is a Sigstore bundle too.
	Bundles bool `json:"bundles,omitempty"`
	// Logged says that they are in a transparency log.
	Logged bool `json:"logged,omitempty"`
	// Repository holds those of the images and charts, in both formats. If it is empty they are beside what they sign.
	Repository string `json:"repository,omitempty"`
}

// Settings are what shipping needs of the tagged commit's configuration.
type Settings struct {
	UpgradeFrom string `json:"upgradeFrom,omitempty"`
	Rollout     *int   `json:"rollout,omitempty"`
	// PrivateRegistries count besides those of the default branch.
	PrivateRegistries []string `json:"privateRegistries,omitempty"`
	// Floating holds each image's patterns, by its name. It counts for an image that the default branch lacks.
	Floating map[string][]string `json:"floating,omitempty"`
	// Index counts if the default branch has no charts.
	Index *config.Index `json:"index,omitempty"`
}

// SettingsOf returns the settings of a release that is made with cfg.
func SettingsOf(cfg *config.Config) *Settings {
	settings := &Settings{
		UpgradeFrom:       cfg.Feed.UpgradeFrom,
		Rollout:           cfg.Feed.Rollout,
		PrivateRegistries: slices.Compact(slices.Sorted(slices.Values(cfg.PrivateRegistries))),
		Floating:          map[string][]string{},
		Index:             cfg.Charts.Index,
	}
	for _, image := range cfg.Images {
		settings.Floating[image.Name] = image.Floating
	}
	return settings
}

// Marks are those that the release enters the feed with. From then on they are the feed's.
type Marks struct {
	Security bool `json:"security,omitempty"`
	Breaking bool `json:"breaking,omitempty"`
	Required bool `json:"required,omitempty"`
	// Irreversible implies Breaking.
	Irreversible bool `json:"irreversible,omitempty"`
}

// Include reports whether m has every mark that other has.
func (m Marks) Include(other Marks) bool {
	return (m.Security || !other.Security) && (m.Required || !other.Required) &&
		(m.Breaking || m.Irreversible || !other.Breaking) && (m.Irreversible || !other.Irreversible)
}

// Tools names the versions that a rebuild needs in order to give the same bytes.
type Tools struct {
	Slipway string `json:"slipway"`
	Go      string `json:"go,omitempty"`
}

// Gate says what was tested, and what was not.
type Gate struct {
	// Cluster is "kind", "existing", or "none" if no check needed one.
	Cluster    string   `json:"cluster"`
	NodeImages []string `json:"nodeImages,omitempty"`
	Kubernetes []string `json:"kubernetes,omitempty"` // the clusters' versions
	Checks     []Check  `json:"checks,omitempty"`
}

// A Result is how a check of a passed gate ended.
type Result string

// The results of a [Check].
const (
	Passed  Result = "passed"
	Skipped Result = "skipped"
)

// A Check is one part of the gate.
type Check struct {
	Name   string `json:"name"`
	Result Result `json:"result"`
	Reason string `json:"reason,omitempty"` // why it was skipped
	Tries  int    `json:"tries,omitempty"`
	From   string `json:"from,omitempty"` // the tag that an upgrade started at
}

// An Asset is a file of the GitHub release.
type Asset struct {
	Name   string `json:"name"`
	Kind   string `json:"kind"`
	Size   int64  `json:"size"`
	Digest string `json:"digest"`
	// Signature is the content of the asset's .sig file, if it has one. It is
	// kept here because signing again would not give the same bytes.
	Signature string `json:"signature,omitempty"`
	// Bundle is the content of its .sigstore.json file, if it has one.
	Bundle string `json:"bundle,omitempty"`
	// Certificate is the content of its .pem file, if it has one.
	Certificate string `json:"certificate,omitempty"`
}

// An Image is a multi-platform image.
type Image struct {
	Name         string   `json:"name"`
	Digest       string   `json:"digest"`
	Tag          string   `json:"tag"`
	Repositories []string `json:"repositories"`
	PullAs       string   `json:"pullAs"`
	Platforms    []string `json:"platforms"`
	Base         string   `json:"base,omitempty"`
	// SignedManifests lists the digests in its index, each of which has a signature of its own.
	// It is empty in a record from before it was added, whose index alone is signed.
	SignedManifests []string `json:"signedManifests,omitempty"`
	// OwnVersion says that Tag is the image's own version, and not the release's.
	OwnVersion bool `json:"ownVersion,omitempty"`
	// Reused says that an earlier release published it. This one neither pushes, signs nor tags it.
	Reused bool `json:"reused,omitempty"`
	// SignatureRepository holds its signatures, if they are not beside it. That of a reused image may differ from the release's.
	SignatureRepository string `json:"signatureRepository,omitempty"`
}

// A Chart is a package's chart.
type Chart struct {
	Package     string     `json:"package"`
	Name        string     `json:"name"`
	Version     string     `json:"version"`
	Asset       string     `json:"asset"`  // the name of its archive
	Digest      string     `json:"digest"` // of its archive
	OCI         []Location `json:"oci,omitempty"`
	Needs       []string   `json:"needs,omitempty"`
	Optional    bool       `json:"optional,omitempty"`
	ReleaseName string     `json:"releaseName"`
	Namespace   string     `json:"namespace,omitempty"`
	Kubernetes  string     `json:"kubernetes,omitempty"`
	// Umbrella marks the generated chart that holds the others. It is no package.
	Umbrella bool `json:"umbrella,omitempty"`
	// Unlisted says that it is an asset for the feed's readers, and in no Helm index or registry.
	Unlisted bool `json:"unlisted,omitempty"`
	// Provenance is the content of its .prov file, if it has one. With it, its manifests can be made again without the key.
	Provenance string `json:"provenance,omitempty"`
}

// A Location is a manifest in a registry, and the version tag that it gets there.
type Location struct {
	Repository string `json:"repository"`
	Tag        string `json:"tag"`
	Digest     string `json:"digest"`
}

// ByTag returns repository:tag.
func (l Location) ByTag() string { return l.Repository + ":" + l.Tag }

// ByDigest returns repository@digest.
func (l Location) ByDigest() string { return l.Repository + "@" + l.Digest }

// Locations lists the image in each of its repositories.
func (m Image) Locations() []Location {
	var all []Location
	for _, repository := range m.Repositories {
		all = append(all, Location{repository, m.Tag, m.Digest})
	}
	return all
}

// Locations lists every image and chart that the release publishes, in every repository.
func (r *Record) Locations() []Location {
	var all []Location
	for _, image := range r.Images {
		if !image.Reused {
			all = append(all, image.Locations()...)
		}
	}
	for _, chart := range r.Charts {
		all = append(all, chart.OCI...)
	}
	return all
}

// Artifacts lists the files, images and charts that the release has built.
func (r *Record) Artifacts() []sign.Artifact {
	var all []sign.Artifact
	for _, asset := range r.Assets {
		all = append(all, sign.Artifact{Name: asset.Name, Digest: asset.Digest})
	}
	for _, at := range r.Locations() {
		all = append(all, sign.Artifact{Name: at.Repository, Digest: at.Digest})
	}
	return all
}

// Sign returns the record's envelope.
func (r *Record) Sign(key crypto.Signer) ([]byte, error) {
	payload, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	return envelope.Seal(PayloadType, payload, key)
}

// Open returns the record in data if one of keys signed it.
func Open(data []byte, keys []crypto.PublicKey) (*Record, error) {
	sealed, err := envelope.Parse(PayloadType, data)
	if err != nil {
		return nil, err
	}
	if !sealed.SignedBy(keys...) {
		return nil, sign.ErrUntrusted
	}
	return decode(sealed.Payload)
}

func decode(payload []byte) (*Record, error) {
	var r Record
	err := json.Unmarshal(payload, &r)
	if r.Schema != Schema {
		return nil, fmt.Errorf("it has schema %d, and this Slipway reads %d", r.Schema, Schema)
	}
	return &r, err
}
