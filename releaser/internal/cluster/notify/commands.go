package notify

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

// kubectl returns a command on the object. Its name needs no quotes.
// The kind has its group, or kubectl would pick Calico's Installation or Agones' Fleet.
func (o *Outbox) kubectl(purpose, verb string, args ...string) v1alpha1.NextStep {
	kind := strings.ToLower(o.kind) + "." + v1alpha1.GroupVersion.Group
	words := append([]string{"kubectl", verb, kind, o.object.GetName()}, args...)
	return v1alpha1.NextStep{Purpose: purpose, Command: strings.Join(words, " ")}
}

// jsonString returns a tag as a JSON string with no character that ends a shell's quotes or a code block.
func jsonString(tag string) string {
	data, _ := json.Marshal(tag) // a string can always be encoded
	return strings.NewReplacer("'", `\u0027`, "`", `\u0060`).Replace(string(data))
}

func (o *Outbox) annotate(purpose, annotation string) v1alpha1.NextStep {
	return o.kubectl(purpose, "annotate", "--overwrite", annotation+`="$(date +%s)"`)
}

// Describe returns the command that shows the object's conditions and events.
func (o *Outbox) Describe() v1alpha1.NextStep { return o.kubectl("To see the details", "describe") }

// Watch returns the command that follows an upgrade.
func (o *Outbox) Watch() v1alpha1.NextStep { return o.kubectl("To follow it", "get", "--watch") }

// Retry returns the command that tries again what has failed.
func (o *Outbox) Retry() v1alpha1.NextStep {
	return o.annotate("To try again", v1alpha1.AnnotationRetry)
}

// Suspend returns the command that keeps an upgrade from starting.
func (o *Outbox) Suspend() v1alpha1.NextStep {
	return o.kubectl("To hold it back", "patch", "--type merge", `--patch '{"spec":{"suspend":true}}'`)
}

func (o *Outbox) resume() v1alpha1.NextStep {
	return o.kubectl("To let it start", "patch", "--type merge", `--patch '{"spec":{"suspend":false}}'`)
}

// Approve returns the command that lets the object go to a release. Mode Notify heeds no approval, so it is left.
func (o *Outbox) Approve(tag string) v1alpha1.NextStep {
	purpose, fields := "To approve "+tag, `"approved":`+jsonString(tag)
	if mode := o.template.Upgrade.Mode; mode != v1alpha1.ModeAuto && mode != v1alpha1.ModeApprove {
		purpose, fields = "To take "+tag, `"mode":"Approve",`+fields
	}
	patch := `{"upgrade":{` + fields + `}}`
	if o.kind == "Fleet" {
		patch = `{"template":` + patch + `}`
	}
	return o.kubectl(purpose, "patch", "--type merge", `--patch '{"spec":`+patch+`}'`)
}

// ApproveWave returns the command that approves a release for a Fleet's wave. It fails if the waves have moved.
func (o *Outbox) ApproveWave(index int, name, tag string) v1alpha1.NextStep {
	const format = `--patch '[{"op":"test","path":"/spec/waves/%[1]d/name","value":%[2]s},` +
		`{"op":"add","path":"/spec/waves/%[1]d/approved","value":%[3]s}]'`
	return o.kubectl("To approve it", "patch", "--type json", fmt.Sprintf(format, index, jsonString(name), jsonString(tag)))
}

// afterStall returns the command that a reason of the condition Stalled calls for.
func (o *Outbox) afterStall(reason string) v1alpha1.NextStep {
	switch reason {
	case v1alpha1.ReasonFailed, v1alpha1.ReasonHalted:
		return o.Retry()
	case v1alpha1.ReasonInvalidSpec, v1alpha1.ReasonUnlistedValues, v1alpha1.ReasonLostValues, v1alpha1.ReasonNoPath:
		return o.kubectl("To correct the spec", "edit")
	}
	return o.annotate("To check again once the cause is removed", v1alpha1.AnnotationRefresh)
}
