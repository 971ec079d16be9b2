package config

import (
	"io/fs"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

func (c *checker) binaries() []string {
	c.commands("hooks.before", c.Hooks.Before)
	c.commands("hooks.after", c.Hooks.After)
	for i, binary := range c.Binaries {
		at := item("binaries", i)
		c.inside(at+".dir", binary.Dir)
		c.inside(at+".main", path.Join(binary.Dir, binary.Main))
	}
	return names(c, "binaries", c.Binaries, func(b Binary) string { return b.Name })
}

func (c *checker) downloads(binaries []string) {
	for i, download := range c.Downloads {
		at := item("downloads", i)
		c.required(at+".name", download.Name != "", "name: install.yaml")
		c.oneOf(at+".format", "format", download.Format, []string{FormatArchive, FormatTarGz, FormatZip, FormatFile})
		for j, binary := range download.Binaries {
			c.oneOf(item(at+".binaries", j), "binary", binary, binaries)
		}
		distinct(c, at+".binaries", download.Binaries)
		distinct(c, at+".platforms", download.Platforms)
		for _, platform := range slices.Sorted(maps.Keys(download.Names)) {
			if !slices.Contains(download.Platforms, platform) {
				c.reject(at+".names."+string(platform), "this download is not built for %s\nAdd it to platforms, or remove its name.", platform)
			}
		}
		c.files(at+".files", download.Files)
		switch parts := len(download.Binaries) + len(download.Files); {
		case parts == 0:
			c.reject(at, "the download is empty\nList binaries or files.")
		case parts > 1 && download.Format == FormatFile:
			c.reject(at+".format", "a plain file cannot hold %d things\nList one binary or one file, or use the format archive.", parts)
		}
	}
}

func (c *checker) files(path string, files []File) {
	for i, file := range files {
		at := item(path, i) + ".src"
		c.required(at, file.Src != "", "src: LICENSE")
		c.inside(at, string(file.Src))
	}
}

var imageTagSyntax = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

func (c *checker) images(binaries []string) {
	names(c, "images", c.Images, func(m Image) string { return m.Name })
	for i, image := range c.Images {
		at := item("images", i)
		c.required(at+".repositories", len(image.Repositories) > 0, "repositories: [ghcr.io/acme/app]")
		distinct(c, at+".repositories", image.Repositories)
		distinct(c, at+".platforms", image.Platforms)
		for j, repository := range image.Repositories {
			c.registryPath(item(at+".repositories", j), repository)
		}
		if image.PullAs != "" && !slices.Contains(image.Repositories, image.PullAs) {
			c.registryPath(at+".pullAs", image.PullAs)
		}
		for j, binary := range image.Binaries {
			c.oneOf(item(at+".binaries", j), "binary", binary.Name, binaries)
		}
		switch {
		case image.Prebuilt != nil:
			c.prebuiltImage(at, image)
		case image.Dockerfile != "":
			c.dockerfileImage(at, image)
		default:
			c.assembledImage(at, image)
		}
		c.files(at+".files", image.Files)
		c.floating(i)
		c.imageVersion(at, image)
	}
}

func (c *checker) imageVersion(at string, image Image) {
	namesNumber := func(pattern string) bool {
		return strings.Contains(pattern, "{major}") || strings.Contains(pattern, "{minor}")
	}
	switch {
	case image.Version == "":
	case !imageTagSyntax.MatchString(image.Version) || image.Version == string(Next) || image.Version == string(Keep):
		c.reject(at+".version", "%q is not an image's version\nWrite the version itself, such as v1.4.0, and raise it when the image changes.", image.Version)
	case image.Tag != Template(image.Version):
		c.reject(at+".tag", "version is the image's tag already\nKeep one of the two.")
	case slices.ContainsFunc(image.Floating, namesNumber):
		c.reject(at+".floating", "{major} and {minor} are the release's numbers, and this image has a version of its own\nRemove those patterns.")
	}
}

func (c *checker) assembledImage(at string, image Image) {
	c.without(at, image.dockerfileKeys(), "only an image from a Dockerfile has this\nAdd dockerfile: Dockerfile, or remove it.")
	if _, err := name.ParseReference(image.Base); err != nil && image.Base != "" {
		c.reject(at+".base", "%q is not an image reference\nWrite scratch, or a reference such as gcr.io/distroless/static@sha256:....", image.Base)
	}
	c.required(at+".binaries", len(image.Binaries)+len(image.Files) > 0, "binaries: [server]")
	switch {
	case image.Cmd == nil:
	case len(image.Cmd) == 0 || image.Cmd[0] == "":
		c.reject(at+".cmd", "the command is empty\nWrite the program and its arguments, such as [/usr/local/bin/server, --verbose].")
	case len(image.Args) > 0:
		c.reject(at+".args", "cmd and args would both be the image's CMD\nAdd the arguments to cmd, and remove args.")
	}
	for j, binary := range image.Binaries {
		if !path.IsAbs(binary.Path) || strings.HasSuffix(binary.Path, "/") {
			c.reject(item(at+".binaries", j)+".path", "%q is not a file's absolute path\nWrite one such as /usr/local/bin/%s.", binary.Path, binary.Name)
		}
	}
}

func (c *checker) dockerfileImage(at string, image Image) {
	c.without(at, image.runtimeKeys(), "the Dockerfile decides this\nSet it there, and remove it here.")
	c.inside(at+".dockerfile", image.Dockerfile)
	c.inside(at+".context", image.Context)
	if image.Engine != "" {
		c.oneOf(at+".engine", "engine", image.Engine, Engines())
	}
	for j, binary := range image.Binaries {
		if p := binary.Path; p != "" && (!fs.ValidPath(path.Clean(p)) || path.Clean(p) == "." || strings.HasSuffix(p, "/") || strings.Contains(p, `\`)) {
			c.reject(item(at+".binaries", j)+".path", "%q is not a file in the build context\nWrite the path that the Dockerfile copies from, such as bin/%s.", p, binary.Name)
		}
	}
}

func (c *checker) prebuiltImage(at string, image Image) {
	const asItIs = "a prebuilt image ships as it is\nRemove this, or remove prebuilt."
	c.without(at, image.runtimeKeys(), asItIs)
	c.without(at, image.dockerfileKeys(), asItIs)
	c.without(at, map[string]bool{"binaries": len(image.Binaries) > 0, "files": len(image.Files) > 0, "annotations": len(image.Annotations) > 0}, asItIs)
	if (image.Prebuilt.Layout == "") == (image.Prebuilt.Reference == "") {
		c.reject(at+".prebuilt", "want one of layout and reference\nWrite {layout: out/image} or {reference: ghcr.io/acme/app@sha256:...}.")
	}
	c.inside(at+".prebuilt.layout", string(image.Prebuilt.Layout))
}

// runtimeKeys says which of the keys that shape an assembled image are set.
func (m Image) runtimeKeys() map[string]bool {
	return map[string]bool{"base": m.Base != "", "user": m.User != "", "workdir": m.Workdir != "",
		"entrypoint": len(m.Entrypoint) > 0, "args": len(m.Args) > 0, "cmd": len(m.Cmd) > 0,
		"env": len(m.Env) > 0, "ports": len(m.Ports) > 0}
}

func (m Image) dockerfileKeys() map[string]bool {
	return map[string]bool{"dockerfile": m.Dockerfile != "", "context": m.Context != "", "target": m.Target != "",
		"buildArgs": len(m.BuildArgs) > 0, "engine": m.Engine != ""}
}

// without rejects each of the keys that is set, since it could only be ignored.
func (c *checker) without(at string, set map[string]bool, why string) {
	for _, key := range slices.Sorted(maps.Keys(set)) {
		if set[key] {
			c.reject(at+"."+key, "%s", why)
		}
	}
}

// floating checks the floating tags of image i. Two images may share a
// repository, but no tag in it.
func (c *checker) floating(i int) {
	image, at := c.Images[i], item("images", i)+".floating"
	for j, pattern := range image.Floating {
		if !imageTagSyntax.MatchString(ExpandFloating(pattern, "stable", 1, 2)) {
			c.reject(item(at, j), "%q does not give an image tag\nUse letters, digits, dots and dashes, with {channel}, {major} and {minor}.", pattern)
		}
	}
	for _, earlier := range c.Images[:i] {
		if overlap(earlier.Repositories, image.Repositories) && overlap(earlier.Floating, image.Floating) {
			c.reject(at, "image %s has the same floating tags in the same repository\nGive each image its own, or write floating: [].", earlier.Name)
		}
	}
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(s string) bool { return slices.Contains(b, s) })
}

func (c *checker) charts() []string {
	distinct(c, "charts.oci", c.Charts.OCI)
	for i, repository := range c.Charts.OCI {
		c.registryPath(item("charts.oci", i), repository)
	}
	if index := c.Charts.Index; index != nil && (!c.Pages.None || index.Bucket != "") {
		c.inside("charts.index.path", string(index.Path))
		if index.Bucket != "" && (index.Bucket != c.Pages.Bucket || index.GitHub != "" || index.Branch != "") {
			c.bucket("charts.index", index.Bucket, index.GitHub, index.Branch)
		}
		if index.Bucket == "" && index.GitHub != c.Pages.GitHub {
			c.gitHub("charts.index.github", index.GitHub)
		}
		if index.Branch != c.Pages.Branch {
			c.branch("charts.index.branch", index.Branch)
		}
		if index.URL != c.Pages.URL {
			c.webAddress("charts.index.url", index.URL)
		}
	}
	if c.Charts.Tag != "" {
		c.required("charts.packages", len(c.Charts.Packages) > 0, "packages: [{name: core, path: charts/core}]")
	}
	if c.Charts.Umbrella != "" {
		c.label("charts.umbrella", c.Charts.Umbrella)
		c.required("charts.packages", len(c.Charts.Packages) > 0, "packages: [{name: core, path: charts/core}]")
	}
	packages := names(c, "charts.packages", c.Charts.Packages, func(p Package) string { return p.Name })
	for i, pkg := range c.Charts.Packages {
		at := item("charts.packages", i)
		c.required(at+".path", pkg.Path != "", "path: charts/app")
		c.inside(at+".path", pkg.Path)
		if pkg.ReleaseName != "" {
			c.label(at+".releaseName", pkg.ReleaseName)
		}
		if pkg.Namespace != "" {
			c.label(at+".namespace", pkg.Namespace)
		}
		for j, need := range pkg.Needs {
			c.oneOf(item(at+".needs", j), "package", need, packages)
		}
	}
	return packages
}

// orderPackages moves each package behind those that it needs, and otherwise keeps the file's order.
func (c *checker) orderPackages() {
	written := c.Charts.Packages
	var ordered []Package
	placed := map[string]bool{}
	ready := func(p Package) bool {
		return !placed[p.Name] && !slices.ContainsFunc(p.Needs, func(need string) bool { return !placed[need] })
	}
	moved := map[string]string{}
	for len(ordered) < len(written) {
		next := slices.IndexFunc(written, ready)
		if next < 0 {
			stuck := slices.IndexFunc(written, func(p Package) bool { return !placed[p.Name] })
			c.reject(item("charts.packages", stuck)+".needs", "following the needs of %s leads in a circle\nRemove one of the needs.", written[stuck].Name)
			return
		}
		moved[item("charts.packages", next)] = item("charts.packages", len(ordered))
		placed[written[next].Name] = true
		ordered = append(ordered, written[next])
	}
	c.Charts.Packages = ordered
	c.source.move(moved)
}

// templates tries every template on sample values, so that a misspelt variable
// or image is found with its line and before anything is built.
func (c *checker) templates() {
	vars := Vars{Project: c.Project, Tag: "v1.2.3", Version: "1.2.3", ChartVersion: "1.2.3", Channel: c.Channels[0].Name,
		Commit: strings.Repeat("0", 40), OS: "linux", Arch: "amd64"}
	built := vars
	built.Images = map[string]ImageRef{}
	for _, image := range c.Images {
		built.Images[image.Name] = ImageRef{image.PullAs, vars.Tag, "sha256:" + strings.Repeat("0", 64)}
	}
	eachTemplate("", reflect.ValueOf(*c.Config), func(path string, t Template) {
		seen := vars
		if strings.HasPrefix(path, "charts.packages") || strings.HasPrefix(path, "gate.") || strings.HasPrefix(path, "hooks.after") {
			seen = built
		}
		if templatedValues.MatchString(path) || strings.HasPrefix(path, "publishers") ||
			strings.HasPrefix(path, "manifests") && strings.Contains(path, ".allowImages") {
			seen = built
		}
		if strings.HasPrefix(path, "notes.") {
			seen = built
			seen.Previous = new("v1.2.2")
		}
		if _, err := seen.Expand(t); err != nil {
			c.reject(path, "%w", err)
		}
	})
}

func eachTemplate(path string, v reflect.Value, visit func(path string, t Template)) {
	switch v.Kind() {
	case reflect.String:
		if v.Type() == reflect.TypeFor[Template]() || templatedValues.MatchString(path) {
			visit(path, Template(v.String()))
		}
	case reflect.Pointer, reflect.Interface:
		eachTemplate(path, v.Elem(), visit)
	case reflect.Slice:
		for i := range v.Len() {
			eachTemplate(item(path, i), v.Index(i), visit)
		}
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			eachTemplate(path+"."+key.String(), v.MapIndex(key), visit)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
				eachTemplate(strings.Trim(path+"."+key, "."), value, visit)
			}
		}
	}
}
