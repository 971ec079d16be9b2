package config

import (
	"slices"
	"strings"
)

// The variables that hold the credentials of the website and of announcements.
// Their names are fixed, so that every command can hide them before it has read any configuration.
const (
	WebsiteTokenVariable  = "SLIPWAY_WEBSITE_TOKEN"
	WebsiteAppKeyVariable = "SLIPWAY_WEBSITE_APP_KEY"
	SMTPUsernameVariable  = "SLIPWAY_SMTP_USERNAME"
	SMTPPasswordVariable  = "SLIPWAY_SMTP_PASSWORD"
	WebhookVariablePrefix = "SLIPWAY_WEBHOOK_"
)

// Variable names the environment variable that holds the webhook's URL.
func (w Webhook) Variable() string {
	return WebhookVariablePrefix + strings.ToUpper(strings.ReplaceAll(w.Name, "-", "_"))
}

// Variables names the secrets that updating the website needs besides GITHUB_TOKEN. W may be nil.
func (w *Website) Variables(repository string) []string {
	if w == nil {
		return nil
	}
	return strings.Fields(w.Destination().Variable(repository, WebsiteCredentials()))
}

// Variables names the secrets that announcing needs.
func (a Announce) Variables() []string {
	var names []string
	if a.Email != nil && !a.Email.Anonymous {
		names = append(names, SMTPUsernameVariable, SMTPPasswordVariable)
	}
	for _, hook := range a.Webhooks {
		names = append(names, hook.Variable())
	}
	return names
}

// secretPlace returns the variable for a credential that somebody tried to write into a section, or "".
func secretPlace(section any, key string) string {
	switch section.(type) {
	case Webhook:
		if key == "url" {
			return WebhookVariablePrefix + "NAME, with the webhook's name in capitals,"
		}
	case OAuth:
		if key == "clientSecret" || key == "secret" {
			return SMTPPasswordVariable
		}
	case Email:
		if slices.Contains([]string{"user", "username", "password"}, key) {
			return SMTPUsernameVariable + " and " + SMTPPasswordVariable
		}
	}
	return ""
}
