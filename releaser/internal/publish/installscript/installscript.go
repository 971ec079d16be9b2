// Package installscript writes the POSIX shell script that installs a project's programs.
//
// The script follows from the feed, the default branch's configuration and its keys. It lists
// every release, so it reads nothing but that release's assets when it runs.
package installscript

import (
	"bytes"
	"cmp"
	"crypto"
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"unicode"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/version"
)

//go:embed install.sh.tmpl
var scriptTemplate string

// A Project is what a script needs to know besides the feed.
type Project struct {
	Config    *config.Config // the default branch's
	SourceURL string
	// Keys may have signed a release.
	Keys []crypto.PublicKey
	// TrustedRoot is the trusted_root.json of keyless signatures. Empty means the public one.
	TrustedRoot string
	// Vars returns what the templates of a release see.
	Vars func(version.Tag) config.Vars
	// IsSealed reports whether Slipway made a release that the feed does not describe.
	IsSealed func(tag string) bool
}

// A view is what the template sees. Layouts and ChecksumsCopy are shell words already.
type view struct {
	Config                   *config.Config
	Script                   config.InstallScript
	ReleasesURL, TrustedRoot string
	Channels, Programs       string // with spaces between them
	ChecksumsCopy            string
	Keys                     []string
	Identities               []identity
	Heads, Releases          []release
	Layouts                  [][]string
}

type identity struct{ Pattern, Issuer, Repository string }

type release struct {
	feed.ID
	Channel   string
	Withdrawn *feed.Withdrawal
	Signed    bool
	// Checksums is empty, and Layout unknown, if the feed does not describe the downloads.
	Checksums string
	Layout    int
}

// Render returns a script. The same input gives the same bytes.
func (p Project) Render(script config.InstallScript, f *feed.Feed) ([]byte, error) {
	v := &view{Config: p.Config, Script: script, ReleasesURL: p.SourceURL + "/releases", TrustedRoot: p.TrustedRoot, Identities: identities(p.Config)}
	for _, key := range p.Keys {
		text, err := envelope.MarshalKey(key)
		if err != nil {
			return nil, err
		}
		v.Keys = append(v.Keys, string(text))
	}
	v.Keys = slices.Compact(slices.Sorted(slices.Values(v.Keys)))
	v.addTodaysNames(p.Vars)
	channels := slices.Collect(maps.Keys(f.Channels))
	for _, channel := range p.Config.Channels {
		channels = append(channels, channel.Name)
	}
	channels = slices.Compact(slices.Sorted(slices.Values(channels)))
	v.Channels = strings.Join(channels, " ")
	for _, name := range channels {
		v.addChannel(name, cmp.Or(f.Channels[name], &feed.Channel{}), p.IsSealed)
	}
	var out bytes.Buffer
	err := template.Must(template.New("script").Delims("<%", "%>").Funcs(template.FuncMap{"quote": quote}).Parse(scriptTemplate)).Execute(&out, v)
	return out.Bytes(), err
}

// addTodaysNames makes the configuration's layout the first that is tried on a release whose own is not known.
func (v *view) addTodaysNames(varsOf func(version.Tag) config.Vars) {
	sample := feed.ID{Tag: "v987.654.321", Version: version.MustParse("987.654.321")}
	vars := varsOf(version.Tag{Name: sample.Tag, Version: sample.Version, Channel: v.Script.Channel})
	downloads := build.ProgramDownloads(v.Config, vars)
	v.addLayout(sample, downloads)
	if name, err := vars.Expand(v.Config.Assets.ChecksumsCopy); err == nil && name != "" {
		v.ChecksumsCopy = pattern(name, sample)
	}
	programs := slices.Clone(v.Script.Binaries)
	for _, download := range downloads {
		if len(v.Script.Binaries) == 0 {
			programs = append(programs, download.Binaries...)
		}
	}
	v.Programs = strings.Join(slices.Compact(slices.Sorted(slices.Values(programs))), " ")
}

func (v *view) addChannel(name string, channel *feed.Channel, isSealed func(string) bool) {
	if channel.Head != "" {
		v.Heads = append(v.Heads, release{ID: feed.ID{Tag: channel.Head}, Channel: name})
	}
	for _, entry := range channel.Releases {
		if entry.Version.IsChart() {
			continue
		}
		r := release{ID: entry.ID, Channel: name, Signed: true}
		if entry.Withdrawn != nil {
			r.Withdrawn = &feed.Withdrawal{Reason: oneLine(entry.Withdrawn.Reason)}
		} else if entry.Checksums != "" {
			r.Checksums, r.Layout = strings.TrimPrefix(entry.Checksums, "sha256:"), v.addLayout(entry.ID, entry.Downloads)
		}
		v.Releases = append(v.Releases, r)
	}
	for _, id := range channel.Older {
		if !id.Version.IsChart() {
			v.Releases = append(v.Releases, release{ID: id, Channel: name, Signed: isSealed(id.Tag)})
		}
	}
}

// addLayout returns the number of the layout of a release's downloads. Releases that differ only in their version share one.
func (v *view) addLayout(of feed.ID, downloads []feed.Download) int {
	var offers []string
	for _, d := range downloads {
		for _, binary := range d.Binaries {
			if len(v.Script.Binaries) == 0 || slices.Contains(v.Script.Binaries, binary) {
				words := []string{quote(d.Platform), quote(d.File(binary)), pattern(d.Asset, of), quote(d.Format), pattern(d.Path(binary), of)}
				offers = append(offers, strings.Join(words, " "))
			}
		}
	}
	if i := slices.IndexFunc(v.Layouts, func(known []string) bool { return slices.Equal(known, offers) }); i >= 0 {
		return i
	}
	v.Layouts = append(v.Layouts, offers)
	return len(v.Layouts) - 1
}

// Dir is the default folder as a shell word. The script expands a leading tilde itself.
func (v *view) Dir() string {
	if rest, found := strings.CutPrefix(v.Script.Dir, "~"); found {
		return `\~` + quote(rest)
	}
	return quote(v.Script.Dir)
}

// LayoutNumbers lists every layout's number.
func (v *view) LayoutNumbers() string {
	numbers := make([]string, len(v.Layouts))
	for i := range numbers {
		numbers[i] = fmt.Sprint(i)
	}
	return strings.Join(numbers, " ")
}

// identities accepts what a record's check does: a trusted workflow that ran for this repository.
func identities(cfg *config.Config) (all []identity) {
	for _, trusted := range cfg.Sign.Identities() {
		for _, repository := range append([]string{cfg.GitHub}, cfg.Formerly...) {
			pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(trusted.Identity), `\*`, ".*") + "$"
			all = append(all, identity{Pattern: pattern, Issuer: trusted.Issuer, Repository: repository})
		}
	}
	return all
}

// escapes keep text as it is between a shell's double quotes.
func escapes() []string { return []string{`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`"} }

// quote returns one shell word that is text.
func quote(text string) string { return `"` + strings.NewReplacer(escapes()...).Replace(text) + `"` }

// pattern is [quote] with the script's variables in place of a release's tag and version.
func pattern(text string, of feed.ID) string {
	variables := []string{of.Tag, "${tag}", of.Version.String(), "${version}"}
	return `"` + strings.NewReplacer(append(variables, escapes()...)...).Replace(text) + `"`
}

// oneLine keeps control characters from a terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsControl(r) || unicode.IsSpace(r) }), " ")
}

var publicKey = regexp.MustCompile(`-----BEGIN PUBLIC KEY-----[^-]*-----END PUBLIC KEY-----\n`)

// KeysIn returns the keys that a script trusts, or nil if they cannot be read.
func KeysIn(script []byte) []crypto.PublicKey {
	keys, _ := envelope.ParseKeys(bytes.Join(publicKey.FindAll(script, -1), nil))
	return keys
}

// Offers reports whether a script would install the release with this tag.
func Offers(script []byte, tag string) bool {
	return bytes.Contains(script, []byte(") release "+quote(tag)+" "))
}
