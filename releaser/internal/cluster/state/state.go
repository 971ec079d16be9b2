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
	"github.com/slipway/slipway/releaser/internal/airgap"
	"github.com/slipway/slipway/releaser/internal/cluster/values"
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
	// Operation is set from before a step's first write until the step has been committed or undone.
	// Then the same record moves to Last.
	Operation *Operation `json:"journal,omitempty"`
	Last      *Operation `json:"last,omitempty"`
}

// A Release is a release of the product as it is, or was, installed.
type Release struct {
	feed.ID
	Channel  string             `json:"channel,omitempty"`
	Packages map[string]Package `json:"packages,omitempty"`
	// Added names the packages that the upgrade to this release brought.
	Added []string `json:"added,omitempty"`
	// Irreversible says that the upgrade to this release migrated data.
	Irreversible bool `json:"irreversible,omitempty"`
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
	// Optional is the feed's mark. It is nil if an earlier Slipway wrote the package.
	Optional *bool `json:"optional,omitempty"`
	// Redirect is set if the revision takes its images from the registry of a closed network.
	Redirect *airgap.Redirect `json:"redirect,omitempty"`
	// CRDs names every CRD that a version of the package has brought.
	CRDs []string `json:"crds,omitempty"`
}

// A Failure is a release that was tried and rolled back.
type Failure struct {
	Tag    string    `json:"tag"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
	// Manual says that a person rolled it back.
	Manual bool `json:"manual,omitempty"`
}

// RecordFailure remembers a failure, in place of any earlier one of its tag.
func (s *State) RecordFailure(f Failure) {
	s.ClearFailure(f.Tag)
	f.Time, f.Reason = f.Time.UTC().Truncate(time.Second), Shorten(f.Reason)
	s.Failed = append(s.Failed, f)
	s.Failed = s.Failed[max(0, len(s.Failed)-MaxFailures):]
}

// ClearFailure forgets that tag has failed.
func (s *State) ClearFailure(tag string) {
	s.Failed = slices.DeleteFunc(s.Failed, func(f Failure) bool { return f.Tag == tag })
}

// Shorten cuts a reason to the length that the state keeps.
func Shorten(reason string) string { return fmt.Sprintf("%.*s", maxReason, reason) }

// Encode returns the state in the current [Format].
func (s State) Encode() ([]byte, error) {
	s.Format = Format
	s.Current, s.Previous = *s.Current.markFloats(), s.Previous.markFloats()
	if s.Operation != nil && s.Operation.Outcome != nil {
		op := *s.Operation
		op.Outcome = &Outcome{Current: *op.Outcome.Current.markFloats(), Previous: op.Outcome.Previous.markFloats()}
		s.Operation = &op
	}
	data, err := json.Marshal(s)
	if len(data) > MaxSize {
		return nil, fault.Invalid("the state of %s would take %d KiB, and the limit is %d\nKeep large values in a ConfigMap or Secret of their own.",
			s.Product, len(data)>>10, MaxSize>>10)
	}
	return data, err
}

// markFloats returns a copy whose overrides keep their types in JSON.
func (r *Release) markFloats() *Release {
	if r == nil {
		return nil
	}
	marked := *r
	marked.Packages = map[string]Package{}
	for name, p := range r.Packages {
		p.Overrides = values.MarkFloats(p.Overrides)
		marked.Packages[name] = p
	}
	return &marked
}

// Decode reads a state. Among the overrides, a number with no decimal point comes back as an int64.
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
	s.Operation.migrate()
	return &s, nil
}
