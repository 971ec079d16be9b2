package pin

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/releaser/internal/fault"
)

func dependencyPins(doc node) (pins []Pin) {
	for _, dependency := range doc.get("dependencies").items() {
		name, repository := dependency.get("name").text(), dependency.get("repository").text()
		key := cmp.Or(dependency.get("alias").text(), name)
		p := Pin{File: doc.file.Name, Line: dependency.Line, Object: "dependency " + key, Dependency: true}
		p.setChart(repository, name)
		p.setVersion(dependency.get("version"))
		if strings.HasPrefix(repository, "@") || strings.HasPrefix(repository, "alias:") {
			p.Repository, p.Unresolved = "", "its repository is the alias "+repository+"\nWrite the repository's URL."
		}
		p.Releases = []Release{{Object: p.Object, Name: doc.get("name").text(),
			Values: []Values{{File: doc.beside("values.yaml"), Key: key, Optional: true}}}}
		pins = append(pins, p)
	}
	return pins
}

// A dependency has the fields, in the order, that Helm hashes for a Chart.lock.
type dependency struct {
	Name         string   `json:"name"`
	Version      string   `json:"version,omitempty"`
	Repository   string   `json:"repository"`
	Condition    string   `json:"condition,omitempty"`
	Tags         []string `json:"tags,omitempty"`
	Enabled      bool     `json:"enabled,omitempty"`
	ImportValues []any    `json:"import-values,omitempty"`
	Alias        string   `json:"alias,omitempty"`
}

func (f *File) dependencies() ([]dependency, error) {
	var read struct {
		Dependencies []dependency `json:"dependencies"`
	}
	if err := yaml.Unmarshal([]byte(f.text), &read); err != nil {
		return nil, fault.Invalid("%s: %w\nCorrect its dependencies.", f.Name, err)
	}
	return read.Dependencies, nil
}

func lockDigest(wanted, locked []dependency) string {
	data, _ := json.Marshal([2][]dependency{wanted, locked}) // they were read from JSON
	return fmt.Sprintf("sha256:%x", sha256.Sum256(data))
}

// Relock returns the edits that keep a Chart.lock right when its Chart.yaml changes from before to after.
func Relock(lock, before, after *File) ([]Edit, error) {
	locked, lockErr := lock.dependencies()
	was, beforeErr := before.dependencies()
	is, afterErr := after.dependencies()
	if err := cmp.Or(lockErr, beforeErr, afterErr); err != nil {
		return nil, err
	}
	if len(locked) != len(was) || len(was) == 0 || lock.roots()[0].get("digest").text() != lockDigest(was, locked) {
		return nil, fault.Invalid("%s is out of step with %s\nRun `helm dependency update`, and commit the result.", lock.Name, before.Name)
	}
	var edits []Edit
	root := lock.roots()[0]
	for i, entry := range root.get("dependencies").items() {
		if field := entry.get("version").field(); is[i].Version != was[i].Version && field.Text != "" {
			// The lock has the version as the repository spells it.
			locked[i].Version = strings.TrimLeft(is[i].Version, "=v")
			if strings.HasPrefix(field.Text, "v") {
				locked[i].Version = "v" + locked[i].Version
			}
			edits = append(edits, Edit{field, locked[i].Version})
		}
	}
	return append(edits, Edit{root.get("digest").field(), lockDigest(is, locked)}), nil
}
