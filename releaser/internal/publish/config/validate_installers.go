package config

import (
	"regexp"
	"slices"
	"strings"
)

var (
	scriptPathSyntax = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*(/[A-Za-z0-9][\w.-]*)*$`)
	variableSyntax   = regexp.MustCompile(`^[A-Z][A-Z0-9_]*$`)
	// Homebrew turns a formula's name into that of a Ruby class.
	formulaSyntax = regexp.MustCompile(`^[a-z][a-z0-9]*([-_.][a-z0-9]+)*(@[0-9]+(\.[0-9]+)*)?$`)
	pluginSyntax  = regexp.MustCompile(`^\w+(-\w+)*$`)
	windowsDevice = regexp.MustCompile(`(?i)^(con|prn|aux|nul|com[1-9]|lpt[1-9])$`)
)

func (c *checker) installers() {
	if !c.HasInstallers() {
		return
	}
	if len(c.downloadedBinaries()) == 0 {
		c.reject("downloads", "installScript, homebrew and krew need a download with a binary\nAdd one, as in downloads: [{binaries: [NAME]}].")
		return
	}
	taken := map[string]bool{}
	claim := func(at string, name ...string) {
		key := strings.ToLower(strings.Join(name, " "))
		if taken[key] {
			c.reject(at, "%q is taken by an earlier entry\nGive each its own.", name[len(name)-1])
		}
		taken[key] = true
	}
	for i, script := range c.InstallScript {
		at := c.InstallScript.At("installScript", i)
		c.installScript(at, script)
		claim(at+".path", script.Path)
	}
	for i, formula := range c.Homebrew {
		at := c.Homebrew.At("homebrew", i)
		c.formula(at, formula)
		claim(at+".name", "homebrew", formula.GitHub, formula.Name)
	}
	for i, plugin := range c.Krew {
		at := c.Krew.At("krew", i)
		c.krewPlugin(at, plugin)
		claim(at+".name", "krew", plugin.GitHub, plugin.Name)
	}
}

func (c *checker) installScript(at string, script InstallScript) {
	if c.Pages.None {
		c.reject(at, "the script is served from the pages, and pages is none\nName a branch under pages, or remove this.")
	}
	if !scriptPathSyntax.MatchString(script.Path) || !MayBeInstallScript(script.Path) {
		c.reject(at+".path", "%q cannot be a script on the pages\nWrite a relative path such as install.sh or get/edge, which does not end in .json, .txt, .yaml, .tgz or .prov.", script.Path)
	}
	c.channel(at+".channel", script.Channel)
	c.downloaded(at+".binaries", script.Binaries)
	if script.Dir != "" && !strings.HasPrefix(script.Dir, "/") && !strings.HasPrefix(script.Dir, "~/") {
		c.reject(at+".dir", "%q would depend on where the script is run\nStart it with / or ~/. No variable is expanded.", script.Dir)
	}
	if script.PrefixVariable != "" && !variableSyntax.MatchString(script.PrefixVariable) {
		c.reject(at+".prefixVariable", "%q is not a variable's name\nWrite one in capitals, such as TERN_HOME.", script.PrefixVariable)
	}
	if script.VersionVariable != "" && !variableSyntax.MatchString(script.VersionVariable) {
		c.reject(at+".versionVariable", "%q is not a variable's name\nWrite one in capitals, such as TERN_VERSION.", script.VersionVariable)
	}
}

// downloaded reports whether each of the binaries is in a download.
func (c *checker) downloaded(at string, binaries []string) bool {
	before := len(c.problems)
	for _, name := range binaries {
		c.oneOf(at, "download with the binary", name, c.downloadedBinaries())
	}
	distinct(c, at, binaries)
	return len(c.problems) == before
}

func (c *checker) listing(at string, listing Listing) {
	c.channel(at+".channel", listing.Channel)
	c.webAddress(at+".homepage", listing.Homepage)
}

func (c *checker) formula(at string, formula Formula) {
	c.destination(at, formula.Destination, HomebrewCredentials(), "acme/homebrew-tap")
	c.listing(at, formula.Listing)
	if !formulaSyntax.MatchString(formula.Name) {
		c.reject(at+".name", "%q cannot name a formula\nStart with a letter, and use lower-case letters, digits and inner dashes.", formula.Name)
	}
	c.inside(at+".directory", formula.Directory)
	serves := func(d Download) bool {
		lacks := slices.ContainsFunc(formula.Binaries, func(name string) bool { return !slices.Contains(d.Binaries, name) })
		return !lacks && slices.ContainsFunc(d.Platforms, func(p Platform) bool {
			os, arch, variant := p.Split()
			return (os == "darwin" || os == "linux") && (arch == "amd64" || arch == "arm64") && slices.Contains([]string{"", "v1", "v2", "v8"}, variant)
		})
	}
	if c.downloaded(at+".binaries", formula.Binaries) && !slices.ContainsFunc(c.Downloads, serves) {
		c.reject(at+".binaries", "no download has %s for darwin or linux on amd64 or arm64\nA formula installs one download. Put them into one, or give each a formula.",
			strings.Join(formula.Binaries, " and "))
	}
}

func (c *checker) krewPlugin(at string, plugin KrewPlugin) {
	c.destination(at, plugin.Destination, KrewCredentials(), KrewIndex)
	c.listing(at, plugin.Listing)
	if !pluginSyntax.MatchString(plugin.Name) || windowsDevice.MatchString(plugin.Name) {
		c.reject(at+".name", "%q cannot name a krew plugin\nUse letters, digits and inner dashes, and no name that Windows reserves.", plugin.Name)
	}
	if c.required(at+".shortDescription", plugin.ShortDescription != "", "shortDescription: Show the routes of a service") &&
		strings.ContainsAny(plugin.ShortDescription, "\r\n") {
		c.reject(at+".shortDescription", "krew takes one line here\nMove the rest to description.")
	}
	archives := slices.DeleteFunc(slices.Clone(c.Downloads), func(d Download) bool {
		return d.Format == FormatFile || !slices.Contains(d.Binaries, plugin.Binary)
	})
	switch {
	case !c.downloaded(at+".binary", []string{plugin.Binary}):
	case len(archives) == 0:
		c.reject(at+".binary", "krew installs only archives, and %s is in none\nAdd a download of it with the format archive.", plugin.Binary)
	case strings.EqualFold(plugin.GitHub, KrewIndex) && len(archives[0].Files) == 0:
		c.reject(at, "%s takes no archive without a licence\nAdd files: [{src: LICENSE}] to the download of %s.", KrewIndex, plugin.Binary)
	}
}
