package schema

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/slipway/slipway/releaser/internal/publish/config"
)

func validator(t *testing.T) func(text string) error {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(JSON()))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("slipway.json", document); err != nil {
		t.Fatal(err)
	}
	compiled, err := compiler.Compile("slipway.json")
	if err != nil {
		t.Fatal(err)
	}
	return func(text string) error {
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			return err
		}
		return compiled.Validate(value)
	}
}

var (
	placeholder = regexp.MustCompile(`\$\{\w+\}`)
	yamlBlock   = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	hasProject  = regexp.MustCompile(`(?m)^project:`)
)

// yamlOfRepository returns every YAML file, also those inside test archives, and the manual's examples.
func yamlOfRepository(t *testing.T) map[string][]string {
	root, found := os.DirFS("../.."), map[string][]string{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (name == ".git" || name == "dist" || name == "bin") {
			return fs.SkipDir
		}
		if kind := path.Ext(name); err != nil || kind != ".yaml" && kind != ".txtar" && kind != ".md" {
			return err
		}
		data, err := fs.ReadFile(root, name)
		switch path.Ext(name) {
		case ".yaml":
			found[name] = []string{string(data)}
		case ".txtar":
			for _, file := range txtar.Parse(data).Files {
				found[name] = append(found[name], placeholder.ReplaceAllString(string(file.Data), "localhost:5000"))
			}
		case ".md":
			for _, block := range yamlBlock.FindAllStringSubmatch(string(data), -1) {
				if !hasProject.MatchString(block[1]) {
					block[1] += "project: tern\n"
				}
				found[name] = append(found[name], block[1])
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestEveryConfigurationThatLoadsIsValid(t *testing.T) {
	validate, loaded := validator(t), map[string]bool{}
	for name, texts := range yamlOfRepository(t) {
		for _, text := range texts {
			if _, err := config.Parse(name, []byte(text), ""); err != nil {
				continue
			}
			loaded[name] = true
			if err := validate(text); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	for _, name := range []string{"releaser/internal/publish/config/testdata/full.yaml", "releaser/internal/sample/tern.txtar",
		"testdata/linkerd/slipway.yaml", "docs/configuration.md"} {
		if !loaded[name] {
			t.Errorf("%s has no configuration that loads", name)
		}
	}
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	validate := validator(t)
	const image = "binaries: [{name: a}]\nimages: [{name: a, repositories: [ghcr.io/a/a], "
	for text, valid := range map[string]bool{
		"x-stamp: &stamp {a: b}": true,
		"sign: {keyless: false}": true,
		"sign: {keyless: {fulcio: 'https://f.example'}, trusted: [{identity: 'https://github.com/a/b/c@d'}]}": true,
		"hooks: {before: [[make, ui], {run: [sleep, 1]}]}":                                                    true,
		"feed: {validFor: 1h30m}": true,
		"pages: none":             true,
		image + "binaries: [a, {name: a, path: /b}], ports: [8080], files: [{src: a, mode: 0755}]}]": true,
		"gate: {suites: [{name: a, run: [b], timeout: 2d}]}":                                         true,
		"announce: {webhooks: [{name: chat, prereleases: true}]}":                                    true,

		"pages: gh-pages":                             false,
		"pages: {'-': true}":                          false,
		"binarys: []":                                 false,
		"gate: {x-key: 1}":                            false,
		"gate: {cluster: k3d}":                        false,
		"gate: {suites: [{name: a}]}":                 false,
		"feed: {validFor: 30}":                        false,
		"feed: {rollout: half}":                       false,
		"channels: {name: a}":                         false,
		"charts: {packages: [{name: a}]}":             false,
		image + "binaries: [a], platforms: [amd64]}]": false,
		image + "dockerfile: D, engine: kaniko}]":     false,
	} {
		text = "project: tern\n" + text
		_, loadErr := config.Parse(config.FileName, []byte(text), "")
		if schemaErr := validate(text); (loadErr == nil) != valid || (schemaErr == nil) != valid {
			t.Errorf("%s\nwant valid: %v\nloader: %v\nschema: %v", text, valid, loadErr, schemaErr)
		}
	}
}

func TestURL(t *testing.T) {
	for version, ref := range map[string]string{"v1.2.0": "v1.2.0", "v1.2.0-rc.1": "v1.2.0-rc.1", "devel": "main", "": "main",
		"v0.0.0-20260101000000-abcdefabcdef": "main", "v1.2.0+dirty": "main"} {
		_, file, found := strings.Cut(URL(version), "/slipway/"+ref+"/")
		if _, err := os.Stat("../../" + file); !found || err != nil {
			t.Errorf("URL(%q) = %s, want the schema's path at %s", version, URL(version), ref)
		}
	}
}
