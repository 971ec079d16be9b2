package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/install"
	"github.com/slipway/slipway/releaser/internal/cluster/values"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// settingFlags are what a person chooses for packages. Each entry may start
// with "PACKAGE:". One that does not is for every package that the command acts on.
type settingFlags struct {
	files, sets, unsets, ha []string
	reset                   bool
}

const settingsHelp = `--set, --unset, --values and --ha reach the packages that you name, or all if you name
none. To reach one package, put its name and a colon first: --set core:logLevel=debug.
The cluster remembers them, and later upgrades lay them over each new chart's defaults.`

func (f *settingFlags) register(command *cobra.Command) {
	set := command.Flags()
	set.StringArrayVar(&f.sets, "set", nil, "a value, as `[PACKAGE:]KEY=VALUE` in Helm's syntax; may be repeated")
	set.StringArrayVar(&f.unsets, "unset", nil, "forget a value that was set before, as `[PACKAGE:]KEY`; may be repeated")
	set.StringArrayVar(&f.files, "values", nil, "a Helm values file, as `[PACKAGE:]FILE`; may be repeated; also spelled --config")
	set.StringSliceVar(&f.ha, "ha", nil, "use the chart's values-ha.yaml; --ha=`PACKAGE` for one; --ha=false or --ha=PACKAGE:false to stop")
	set.Lookup("ha").NoOptDefVal = "true"
	set.BoolVar(&f.reset, "reset-values", false, "forget the values that were set before")
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "config" {
			name = "values"
		}
		return pflag.NormalizedName(name)
	})
}

// packagePrefix does not match a Windows path such as c:\values.yaml.
var packagePrefix = regexp.MustCompile(`(?s)^([a-z0-9][a-z0-9._-]*):([^\\].*)$`)

func cutPackage(entry string) (pkg, rest string) {
	if match := packagePrefix.FindStringSubmatch(entry); match != nil {
		return match[1], match[2]
	}
	return "", entry
}

// An entry is one use of --values, --set, --unset or --ha.
type entry struct {
	pkg   string
	file  []byte
	set   string
	unset []values.Key
	ha    *bool
}

func (f settingFlags) entries() (entries []entry, err error) {
	for _, text := range f.files {
		pkg, file := cutPackage(text)
		data, err := readValues(file)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{pkg: pkg, file: data})
	}
	for _, text := range f.sets {
		pkg, expression := cutPackage(text)
		entries = append(entries, entry{pkg: pkg, set: expression})
	}
	for _, text := range f.unsets {
		pkg, keys, err := parseKeys("--unset", text)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{pkg: pkg, unset: keys})
	}
	for _, text := range f.ha {
		pkg, on, err := parseHA(text)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{pkg: pkg, ha: &on})
	}
	return entries, nil
}

// merge returns the settings of the entries that have this package.
func merge(entries []entry, pkg string) (settings engine.Settings, err error) {
	var files [][]byte
	var sets []string
	for _, e := range entries {
		switch {
		case e.pkg != pkg:
		case e.ha != nil:
			settings.HA = e.ha
		case e.unset != nil:
			settings.Unset = append(settings.Unset, e.unset...)
		case e.set != "":
			sets = append(sets, e.set)
		default:
			files = append(files, e.file)
		}
	}
	settings.Values, err = engine.ParseValues(files, sets)
	return settings, err
}

func parseKeys(flag, entry string) (pkg string, keys []values.Key, err error) {
	pkg, text := cutPackage(entry)
	if keys, err = values.ParseKeys(text); err != nil {
		return "", nil, fmt.Errorf("%s: %w", flag, err)
	}
	return pkg, keys, nil
}

func parseHA(entry string) (pkg string, on bool, err error) {
	pkg, word := cutPackage(entry)
	if on, err = strconv.ParseBool(word); err == nil {
		return pkg, on, nil
	}
	if pkg != "" || word == "" {
		return "", false, fault.Invalid("--ha=%s is not understood\nWrite --ha, --ha=PACKAGE, --ha=false or --ha=PACKAGE:false.", entry)
	}
	return word, true, nil
}

// readValues parses the file once by itself, so that an error can name it.
func readValues(file string) ([]byte, error) {
	data, err := textfile.ReadFile(file, engine.MaxValuesSize)
	if fault.ExitStatus(err) == fault.ExitFailed {
		return nil, fault.Invalid("--values: %w\nName a YAML file of Helm values.", err)
	}
	if err == nil {
		data, err = textfile.Decode(file, data)
	}
	if err != nil {
		return nil, err
	}
	if _, err := engine.ParseValues([][]byte{data}, nil); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return data, nil
}

// resolve returns the settings for every package of the operation, and those for single ones.
func (f settingFlags) resolve(ctx context.Context, p install.Product, named []string) (common engine.Settings, own map[string]engine.Settings, err error) {
	entries, err := f.entries()
	if err != nil {
		return common, nil, err
	}
	if common, err = merge(entries, ""); err != nil {
		return common, nil, err
	}
	common.ResetValues, own = f.reset, map[string]engine.Settings{}
	for _, e := range entries {
		if e.pkg == "" {
			continue
		}
		if own[e.pkg], err = merge(entries, e.pkg); err != nil {
			return common, nil, err
		}
	}
	return common, own, refuseLookalikes(ctx, p, named, common.Values)
}

// narrow hands the common settings to the named packages alone, beneath their own.
func narrow(common engine.Settings, own map[string]engine.Settings, named []string) {
	for _, name := range named {
		own[name] = engine.Settings{
			Values: values.Merge(common.Values, own[name].Values), Unset: slices.Concat(common.Unset, own[name].Unset),
			HA: cmp.Or(own[name].HA, common.HA), ResetValues: common.ResetValues,
		}
	}
}

// refuseLookalikes stops --set core.logLevel=debug, which looks as if it reached
// package core. Helm would accept the key, and no chart would read it.
func refuseLookalikes(ctx context.Context, p install.Product, named []string, values map[string]any) error {
	if len(named) == 0 && len(values) > 0 {
		named = packageNames(ctx, p)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if slices.Contains(named, key) {
			return fault.Invalid("the values have a key %q, which is also a package's name\n"+
				"To reach that package, write --set %[1]s:KEY=VALUE or --values %[1]s:FILE. After such a prefix, a key is taken as it is.", key)
		}
	}
	return nil
}

// packageNames returns those that the feed knows, or none if it cannot be read: the operation says why.
func packageNames(ctx context.Context, p install.Product) (names []string) {
	p.Engine.DryRun, p.Engine.Notify, p.Engine.Warn = true, nil, nil
	read := p.ReadFeed
	if p.FeedURL != "" && len(p.Keys) > 0 {
		read = func(ctx context.Context) (*feed.Feed, error) {
			fetched, err := p.Source.Fetch(ctx, p.FeedURL, feed.Trust{Keys: p.Keys, AllowExpired: true})
			return fetched.Feed, err
		}
	}
	f, err := read(ctx)
	if err != nil {
		return nil
	}
	for _, channel := range f.Channels {
		for _, release := range channel.Releases {
			for _, pkg := range release.Packages {
				names = append(names, pkg.Name)
			}
		}
	}
	return names
}
