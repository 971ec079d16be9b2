package notify

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/webhook"
)

func TestFeedTextStaysTextInSlack(t *testing.T) {
	const text = "<!channel> @here <https://evil.test|fix> [fix](https://evil.test) ``` \x1b[2J"
	for _, cause := range []string{text, strings.Repeat("&", 1000), strings.Repeat("é<", 5000)} {
		got := jsonMessage{Kind: "Installation", Name: "tern", Cluster: text, Notification: v1alpha1.Notification{
			Summary: text, Cause: cause, Next: v1alpha1.NextStep{Purpose: text, Command: "kubectl describe installation tern"},
		}}.slackText()
		for _, live := range []string{"<", ">", "@here", "://", "](", "\x1b"} {
			if strings.Contains(got, live) {
				t.Errorf("%q is in %s", live, got)
			}
		}
		fits := utf8.ValidString(got) && utf8.RuneCountInString(got) <= webhook.MaxSlackText
		if !fits || strings.Count(got, "```") != 4 || !strings.HasSuffix(got, "\nkubectl describe installation tern\n```") {
			t.Errorf("the text is %s", got)
		}
	}
}

func TestATagStaysTextInACommand(t *testing.T) {
	const tag = "v1'; echo `id` $HOME \"x"
	d := newDesk(t)
	command := Open(d.inst, d.now).Approve(tag).Command
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `kubectl() { printf %s "$7"; }; `+command).Output()
	var patched v1alpha1.Installation
	if err != nil || json.Unmarshal(out, &patched) != nil || patched.Spec.Upgrade.Approved != tag || patched.Spec.Upgrade.Mode != v1alpha1.ModeApprove {
		t.Errorf("%s gives kubectl %s: %v", command, out, err)
	}
}
