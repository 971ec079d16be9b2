package config

import (
	"cmp"
	"regexp"
	"slices"
)

// Website says how a website learns of the current version, and where that shows.
type Website struct {
	GitHub string `yaml:"github"` // owner/name
	Branch string `yaml:"branch"` // empty: the default branch
	// Edits are proposed in a pull request.
	Edits []Edit `yaml:"edits"`
	// Fork is the repository, as owner/name, that the pull request comes from.
	Fork string `yaml:"fork"`
	// AutoMerge is how the pull request is merged once its checks pass: merge, squash or rebase.
	AutoMerge string `yaml:"autoMerge"`
	// App is the id or client id of the GitHub App that acts on the website.
	App      string    `yaml:"app"`
	Dispatch *Dispatch `yaml:"dispatch"`
	// Live lists the served pages that should name the head.
	Live []Live `yaml:"live"`
	// Wait is how long a release polls those pages before it reports them as waiting.
	Wait Duration `yaml:"wait"`
	// FailAfterWait fails the release if those pages then lag. Announcements and publishers wait for a rerun.
	FailAfterWait bool `yaml:"failAfterWait"`
}

// An Edit replaces group 1 of every match of Pattern in File.
type Edit struct {
	Channel string `yaml:"channel"` // default: the first
	File    string `yaml:"file"`    // its path in the website's repository
	Pattern string `yaml:"pattern"` // a regular expression whose group 1 is the version
	// Value is "tag" (the default) or "version".
	Value string `yaml:"value"`
}

// Dispatch is the repository_dispatch that tells the website of a new head.
type Dispatch struct {
	Event    string   `yaml:"event"`    // default: release
	Channels []string `yaml:"channels"` // none means all
}

// Live is a served page, such as an install script, in which group 1 of Pattern is the version.
type Live struct {
	Channel string `yaml:"channel"` // default: the first
	URL     string `yaml:"url"`     // the page's address
	Pattern string `yaml:"pattern"` // a regular expression whose group 1 is the version
	// Value is "tag" (the default) or "version".
	Value string `yaml:"value"`
}

// Destination returns the website's repository.
func (w *Website) Destination() Destination {
	return Destination{GitHub: w.GitHub, Branch: w.Branch, PullRequest: len(w.Edits) > 0, Fork: w.Fork, AutoMerge: w.AutoMerge, App: w.App}
}

// Proposes reports whether a new head of the channel gets a pull request. W may be nil.
func (w *Website) Proposes(channel string) bool {
	return w != nil && slices.ContainsFunc(w.Edits, func(e Edit) bool { return e.Channel == channel })
}

// Dispatches reports whether a new head of the channel gets a repository_dispatch. W may be nil.
func (w *Website) Dispatches(channel string) bool {
	return w != nil && w.Dispatch != nil && (len(w.Dispatch.Channels) == 0 || slices.Contains(w.Dispatch.Channels, channel))
}

// LiveOn returns the served pages of a channel. W may be nil.
func (w *Website) LiveOn(channel string) []Live {
	if w == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(w.Live), func(page Live) bool { return page.Channel != channel })
}

func (w *Website) fillDefaults(channel string) {
	for i, edit := range w.Edits {
		w.Edits[i].Channel, w.Edits[i].Value = cmp.Or(edit.Channel, channel), cmp.Or(edit.Value, "tag")
	}
	for i, page := range w.Live {
		w.Live[i].Channel, w.Live[i].Value = cmp.Or(page.Channel, channel), cmp.Or(page.Value, "tag")
	}
	if w.Dispatch != nil {
		w.Dispatch.Event = cmp.Or(w.Dispatch.Event, "release")
	}
}

// maxEventType is GitHub's limit.
const maxEventType = 100

func (c *checker) website() {
	site := c.Website
	if site == nil {
		return
	}
	c.destination("website", site.Destination(), WebsiteCredentials(), "acme/website")
	c.required("website.edits", len(site.Edits) > 0 || site.Dispatch != nil, `edits: [{file: install.sh, pattern: 'VERSION=(\S+)'}], or set dispatch`)
	for i, edit := range site.Edits {
		at := item("website.edits", i)
		c.required(at+".file", edit.File != "", "file: static/install.sh")
		c.inside(at+".file", edit.File)
		c.versionPattern(at, edit.Channel, edit.Pattern, edit.Value)
	}
	for i, page := range site.Live {
		at := item("website.live", i)
		c.required(at+".url", page.URL != "", `url: "https://example.org/install"`)
		c.webAddress(at+".url", page.URL)
		c.versionPattern(at, page.Channel, page.Pattern, page.Value)
	}
	if site.Wait != 0 && len(site.Live) == 0 {
		c.reject("website.wait", "there is no page to wait for\nList one under website.live, or remove this.")
	}
	if site.FailAfterWait && site.Wait == 0 {
		c.reject("website.failAfterWait", "the site gets no time to deploy\nSet website.wait, as in wait: 5m.")
	}
	if dispatch := site.Dispatch; dispatch != nil {
		c.channels("website.dispatch.channels", dispatch.Channels)
		if len(dispatch.Event) > maxEventType {
			c.reject("website.dispatch.event", "GitHub takes at most %d characters\nShorten it.", maxEventType)
		}
	}
	if site.AutoMerge != "" && len(site.Edits) == 0 {
		c.reject("website.autoMerge", "without edits there is no pull request to merge\nRemove this.")
	}
	if site.Fork != "" && site.Dispatch != nil {
		c.reject("website.fork", "dispatch needs the write access that a fork does without\nRemove it, or use app in place of fork.")
	}
}

func (c *checker) versionPattern(at, channel, pattern, value string) {
	c.channel(at+".channel", channel)
	c.oneOf(at+".value", "value", value, []string{"tag", "version"})
	if compiled, err := regexp.Compile(pattern); err != nil {
		c.reject(at+".pattern", "%w\nWrite it in Go's (RE2) syntax, inside single quotes.", err)
	} else if compiled.NumSubexp() == 0 {
		c.reject(at+".pattern", "the pattern has no group\nPut brackets around the version, as in 'VERSION=(\\S+)'.")
	}
}
