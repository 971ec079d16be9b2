package installation

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
)

// HolderPrefix begins the name under which an operator holds a product's Lease.
const HolderPrefix = "slipway-operator@"

// progress is the operator's part of the engine's record of a step, [state.Operation.Progress].
// An Installation's status.operation shows it.
type progress struct {
	v1alpha1.Operation
	Applied *appliedSettings `json:"applied,omitempty"`
	// Restarts is nil until the upgraded pods have been counted.
	Restarts *restartBaseline `json:"restarts,omitempty"`
	// WithoutFeed says that the operation began while the feed could not be read.
	WithoutFeed bool `json:"withoutFeed,omitempty"`
	// Passed says that nothing is left but the commit.
	Passed bool `json:"passed,omitempty"`
	// Differences lists what the rollback did not bring back.
	Differences []string `json:"differences,omitempty"`
	// Borrowed says that the record that holds this is not of the operation's own step,
	// which had ended before. Only the installed tag then tells how that step has ended.
	Borrowed bool `json:"borrowed,omitempty"`
}

// encode leaves out the heartbeat, which the watchdog reads from the status.
func (p progress) encode() (json.RawMessage, error) {
	p.Heartbeat = metav1.Time{}
	return json.Marshal(p)
}

// decodeProgress returns nil if there is no record, or if it is a command's.
func decodeProgress(record *state.Operation) (*progress, error) {
	if record == nil || len(record.Progress) == 0 {
		return nil, nil
	}
	var p progress
	if err := json.Unmarshal(record.Progress, &p); err != nil {
		return nil, fmt.Errorf("the record of the %s is malformed: %w", record.Step(), err)
	}
	return &p, nil
}

// findProgress returns the operation that is under way and the record that holds it, or nil for both.
//
// A step that is being applied or validated is under way, whatever the status says.
// Any other is under way until the status has its outcome: a person may undo a halted step long after that.
func findProgress(shown *v1alpha1.Operation, found *observed) (*progress, *state.Operation, error) {
	for _, record := range []*state.Operation{found.Operation, found.Last} {
		p, err := decodeProgress(record)
		switch {
		case err != nil:
			return nil, nil, err
		case p == nil:
		case shown != nil && shown.ID == p.ID:
			p.Heartbeat = shown.Heartbeat
			return p, record, nil
		case record.Open() && record.Stage != state.StageHalted && !record.Undoing:
			return p, record, nil
		}
	}
	return nil, nil, nil
}

// recoverProgress places an operation that only the status has. Earlier operators stored it there alone.
// Otherwise a command's record has replaced its own, or it was cut off before its first write.
//
// An open step, if there is one, must be the operation's: see [isStepOf].
// It returns the progress and the ID of the record to store it in, which is empty for a new one.
// It returns nil if the operation has left nothing to finish or to undo.
func recoverProgress(status *v1alpha1.InstallationStatus, found *observed) (p *progress, recordID string) {
	p = &progress{Operation: *status.Operation.DeepCopy()}
	if open := found.Operation; open != nil {
		p.Borrowed = open.Tag != p.To
		return p, open.ID
	}
	failure := unnoted(status, found.Failed, p.To)
	arrived := found.Tag == p.To && p.From != p.To
	switch {
	case found.Product == "":
		return nil, ""
	case arrived || rollingBack(p.Phase):
	case failure != nil && p.From != p.To:
		p.Failure = oneLine(failure.Reason) // the engine, the watchdog or a person has undone it
	default:
		return nil, ""
	}
	p.Borrowed = true
	return p, cmp.Or(found.Last, &state.Operation{}).ID
}

// isStepOf reports whether an open record with no progress is an earlier operator's step for op.
func isStepOf(open *state.Operation, op *v1alpha1.Operation) bool {
	if len(open.Progress) > 0 || open.Stage != state.StageApplying || !strings.HasPrefix(open.Holder, HolderPrefix) {
		return false
	}
	return open.Tag == op.To || open.Kind == state.KindRollback && open.Tag == op.From
}

// A stepState says how far the control plane has come with an operation.
type stepState string

const (
	// stepInterrupted is being written, or was cut off.
	stepInterrupted stepState = "interrupted"
	// stepApplied is healthy and tested, and waits for its commit.
	stepApplied stepState = "applied"
	// stepPruning is committed, and what left the charts is yet to be deleted.
	stepPruning   stepState = "pruning"
	stepCommitted stepState = "committed"
	stepHalted    stepState = "halted"
	stepUndoing   stepState = "undoing"
	// stepReverting was committed, and a step that leads back is open.
	stepReverting stepState = "reverting"
	stepUndone    stepState = "undone"
)

func stepOf(p *progress, record *state.Operation, installedTag string) stepState {
	switch {
	case record.Stage == state.StageHalted:
		return stepHalted
	case record.Open() && record.Kind == state.KindRollback && p.Action != v1alpha1.ActionDowngrade:
		return stepReverting
	case record.Open() && record.Undoing:
		return stepUndoing
	case record.Stage == state.StageApplied:
		return stepApplied
	case record.Open():
		return stepInterrupted
	case p.Borrowed && installedTag == p.To && p.From != p.To:
		return stepCommitted
	case p.Borrowed || record.Stage == state.StageUndone:
		return stepUndone
	case record.Stage == state.StagePruning:
		return stepPruning
	}
	return stepCommitted
}

func (s stepState) open() bool {
	return s == stepInterrupted || s == stepApplied || s == stepUndoing
}

func rollingBack(phase v1alpha1.Phase) bool {
	return phase == v1alpha1.PhaseControlPlaneRollback || phase == v1alpha1.PhaseDataPlaneRollback
}
