package announce_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/retry"
	"github.com/slipway/slipway/releaser/internal/sandbox"
	slack "github.com/slipway/slipway/releaser/internal/webhook"
)

func (r *rig) useOAuth() {
	r.email.OAuth = &config.OAuth{TokenURL: r.box.Inbox.TokenURL(), ClientID: "app", Scope: config.ExchangeScope}
}

func (r *rig) mailIsRefused(t *testing.T, texts ...string) {
	t.Helper()
	committed, err := r.send(t, email, news(""))
	if committed || !errors.Is(err, fault.ErrInvalid) {
		t.Fatalf("want a refusal before the marker (reached: %t), got: %v", committed, err)
	}
	has(t, true, err.Error(), texts...)
}

func TestServerThatTakesNoPassword(t *testing.T) {
	for _, rules := range []sandbox.InboxRules{{NoPasswords: true}, {TokensOnly: true}} {
		r := newRig(t)
		r.box.Inbox.Set(rules)
		r.mailIsRefused(t, "Set announce.email.oauth")
		r.useOAuth()
		must(r.send(t, email, news("")))
		if got := r.box.Inbox.Mails(); len(got) != 1 || got[0].User != sandbox.MailUser || !got[0].TLS {
			t.Errorf("%+v: the server got %+v", rules, got)
		}
	}
}

func TestOAuthThatFails(t *testing.T) {
	r := newRig(t)
	r.useOAuth()
	for _, f := range []sandbox.Fault{{Kind: sandbox.Fail, Status: http.StatusServiceUnavailable}, {Kind: sandbox.Reset}} {
		r.box.Intercept(sandbox.Once("mail: token", f))
		if committed, err := r.send(t, email, news("")); committed || !retry.IsTransient(err) {
			t.Errorf("%v gives: %v", f, err)
		}
	}
	r.secrets[config.SMTPUsernameVariable] = "another@example.org"
	r.mailIsRefused(t, "535", "SMTP.SendAsApp")
	r.secrets[config.SMTPPasswordVariable] = "expired"
	r.mailIsRefused(t, "invalid_client", "client secret")
	r.email.OAuth.TokenURL = "ftp://127.0.0.1/token"
	r.mailIsRefused(t, "oauth.tokenURL")
}

func TestSlackRefuses(t *testing.T) {
	r := newRig(t)
	for want, rules := range map[string]sandbox.InboxRules{
		"Unarchive the channel":   {HookStatus: http.StatusGone, HookAnswer: "channel_is_archived"},
		"Ask an admin":            {HookStatus: http.StatusForbidden, HookAnswer: "action_prohibited"},
		"a live incoming webhook": {HookStatus: http.StatusFound},
		"not_authed":              {HookStatus: http.StatusOK, HookAnswer: `{"ok":false,"error":"not_authed"}`},
	} {
		r.box.Inbox.Set(rules)
		if _, err := r.send(t, webhook, news("")); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	r.box.Inbox.Set(sandbox.InboxRules{HookStatus: http.StatusOK, HookAnswer: `{"ok":true}`})
	must(r.send(t, webhook, news("")))
}

func TestMessageForSlack(t *testing.T) {
	r := newRig(t)
	must(r.send(t, webhook, news("```sh\nrm *.tmp *.log\n```\n\n"+strings.Repeat("- [a](b) & c\n", 200))))
	post := r.box.Inbox.Posts()[0].Text
	has(t, true, post, "```\nrm *.tmp *.log\n```", "Read the rest")
	if length := utf8.RuneCountInString(post); length > slack.MaxSlackText || length < slack.MaxSlackText/2 {
		t.Errorf("the message has %d characters", length)
	}
}
