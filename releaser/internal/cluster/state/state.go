// Package state keeps what Helm cannot know about a product, and the lock on it.
//
// Each product has one Secret and one Lease, both named slipway.<product>, in
// the product's namespace. Helm's own records stay the truth about what runs;
// the [State] says where it came from and how to go back. docs/engine.md
// specifies the format.
package state

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
)

const (
	// Format is the version of the state's layout. Fields may be added within
	// a format only if an older Slipway can safely drop them.
	Format = 1
	// MaxSize is the size of the largest encoded state. A Secret holds 1 MiB.
	MaxSize = 1000 << 10
	// MaxFailures is how many failed tags are remembered.
	MaxFailures = 50

	maxReason = 2000
)

// A State is the content of a product's Secret.
type State struct {
	Format  int    `json:"format"`
	Product string `json:"product"`
	Feed    Feed   `json:"feed"`
	// Current has no tag until something is installed.
	Current Release `json:"current"`
	// Previous is what ran before the last upgrade.
	Previous *Release  `json:"previous,omitempty"`
	Failed   []Failure `json:"failed,omitempty"`
	// Journal is set from before a step's first write until the step has been finished or undone.
	Journal *Journal `json:"journal,omitempty"`
}

// A Release is a release of the product as it is, or was, installed.
type Release struct {
	feed.ID
	Channel  string             `json:"channel,omitempty"`
	Packages map[string]Package `json:"packages,omitempty"`
	// Added names the packages that the upgrade to this release brought.
	Added []string `json:"added,omitempty"`
}

// A Place names a Helm release.
type Place struct {
	ReleaseName string `json:"releaseName"`
	Namespace   string `json:"namespace"`
}

func (p Place) String() string { return p.Namespace + "/" + p.ReleaseName }

// A Package is one installed chart.
type Package struct {
	Place
	Chart   string `json:"chart"`
	Version string `json:"version"`
	// Digest is empty for a chart that Helm installed.
	Digest string   `json:"digest,omitempty"`
	Needs  []string `json:"needs,omitempty"`
	// Revision is Helm's.
	Revision int `json:"revision"`
	// Overrides are the user's values alone, without those of values-ha.yaml.
	Overrides map[string]any `json:"overrides,omitempty"`
	HA        bool           `json:"ha,omitempty"`
	// CRDs names every CRD that a version of the package has brought.
	CRDs []string `json:"crds,omitempty"`
}

// A Failure is a release that was tried and rolled back.
type Failure struct {
	Tag    string    `json:"tag"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
}

// A Journal describes the step under way well enough to undo it with no feed.
type Journal struct {
	// ID is also in a label of each Helm revision that the step writes.
	ID string `json:"id"`
	// Operation is install, upgrade or rollback.
	Operation string    `json:"operation"`
	Holder    string    `json:"holder"`
	Started   time.Time `json:"started"`
	Tag       string    `json:"tag"` // where the step leads
	// Plan is a digest of the step. A run that plans the same step goes on with it.
	Plan string `json:"plan"`
	// Undoing says that the step has been given up.
	Undoing bool `json:"undoing,omitempty"`
	// Entries are in the order in which packages are started.
	Entries []Entry `json:"entries"`
}

// Step names it in a sentence, as in "the upgrade to v2".
func (j *Journal) Step() string {
	if j.Operation == "install" {
		return "install of " + j.Tag
	}
	return j.Operation + " to " + j.Tag
}

// An Entry is a package as the step found it.
type Entry struct {
	Package string `json:"package"`
	Place
	// Revision is the one to return to, or 0 if the package was not installed.
	Revision int `json:"revision"`
	// Latest is the highest revision that existed, whatever its status.
	Latest int `json:"latest"`
}

// Fail remembers that tag was rolled back, in place of any earlier such record.
func (s *State) Fail(tag, reason string, now time.Time) {
	s.Forgive(tag)
	s.Failed = append(s.Failed, Failure{Tag: tag, Time: now.UTC().Truncate(time.Second), Reason: fmt.Sprintf("%.*s", maxReason, reason)})
	s.Failed = s.Failed[max(0, len(s.Failed)-MaxFailures):]
}

// Forgive forgets that tag has failed.
func (s *State) Forgive(tag string) {
	s.Failed = slices.DeleteFunc(s.Failed, func(f Failure) bool { return f.Tag == tag })
}

// Encode returns the state in the current [Format].
func (s State) Encode() ([]byte, error) {
	s.Format = Format
	data, err := json.Marshal(s)
	if len(data) > MaxSize {
		return nil, fault.Invalid("the state of %s would take %d KiB, and the limit is %d\nKeep large values in a ConfigMap or Secret of their own.",
			s.Product, len(data)>>10, MaxSize>>10)
	}
	return data, err
}

// Decode reads a state. Whole numbers among the overrides come back as int64.
func Decode(data []byte) (*State, error) {
	const restore = "Restore it, or delete it and run slipway upgrade with --feed and --key to adopt the packages again."
	if len(data) > MaxSize {
		return nil, fault.Refused("the state is larger than %d KiB\n%s", MaxSize>>10, restore)
	}
	var s State
	err := kjson.Unmarshal(data, &s)
	switch {
	case s.Format > Format:
		return nil, fault.Refused("the state has format %d, and this Slipway knows %d\nUse a newer Slipway.", s.Format, Format)
	case err != nil:
		return nil, fault.Refused("the state is malformed: %w\n%s", err, restore)
	case s.Format != Format || s.Product == "":
		return nil, fault.Refused("the state lacks a format or a product\n%s", restore)
	}
	return &s, nil
}
