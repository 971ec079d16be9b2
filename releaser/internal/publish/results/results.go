// Package results is what the jobs of a release hand to each other.
//
// A job leaves a [Part]: a folder of plain files, with a [ManifestName] that says
// what they were made from and lists each with its digest. So a part survives an
// artifact store that drops modes, links and hidden files, and may lie anywhere
// in the folder that is read.
//
// Parts are not signed, since the jobs that write them hold no key. Reading
// catches damage and mix-ups, and stays inside the part whatever it says.
package results

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/build"
	"github.com/slipway/slipway/releaser/internal/publish/record"
)

const (
	// Schema is the version of the manifest's format.
	Schema = 1
	// ManifestName is the file that makes a folder a part.
	ManifestName = "slipway-result.json"
	// MaxManifestSize is the size of the largest manifest that is read.
	MaxManifestSize = 16 << 20
)

// BuildName is the name of the part that holds everything that ships.
const BuildName = "build"

// ShardName is the name of the part that holds what one shard compiled.
func ShardName(shard string) string { return "shard-" + shard }

// GateName is the name of the part that says how one job of the gate ended.
func GateName(job string) string { return "gate-" + job }

// A Part is what one job left.
type Part struct {
	Schema int            `json:"schema"`
	Name   string         `json:"name"`
	Origin Origin         `json:"origin"`
	Files  []File         `json:"files,omitempty"`
	Build  *build.Summary `json:"build,omitempty"`
	Gate   *Gate          `json:"gate,omitempty"`

	dir string // where it was found
}

// An Origin is what a part was made from.
type Origin struct {
	Repository string `json:"repository"`
	Tag        string `json:"tag"`
	Commit     string `json:"commit"`
	// Config is a digest of the settings that shape the build and the gate.
	Config  string `json:"config"`
	Slipway string `json:"slipway"`
	DryRun  bool   `json:"dryRun,omitempty"`
}

// A File lies in the part's folder.
type File struct {
	Path       string `json:"path"` // slash-separated
	Size       int64  `json:"size"`
	Digest     string `json:"digest"`
	Executable bool   `json:"executable,omitempty"`
}

// A Gate is a job of the gate that did not fail.
type Gate struct {
	// Tested is the [Part.Digest] of the build.
	Tested string `json:"tested"`
	// Previous is the tag that the job took for the release before this one.
	Previous string      `json:"previous,omitempty"`
	Report   record.Gate `json:"report"`
}

// Digest identifies the part's content, every byte of its files included.
func (p *Part) Digest() string {
	content, _ := json.Marshal([]any{p.Files, p.Build}) // strings and numbers always encode
	return fmt.Sprintf("sha256:%x", sha256.Sum256(content))
}

// accepts returns why a part cannot serve a run with the origin o.
func (o Origin) accepts(p *Part) error {
	refuse := func(what, have, want, fix string) error {
		return fault.Refused("%s is for %s %s, but this run is for %s\n%s", p.dir, what, have, want, fix)
	}
	const again = "Remove it, and run that job again"
	switch have := p.Origin; {
	case !strings.EqualFold(have.Repository, o.Repository):
		return refuse("the repository", have.Repository, o.Repository, again+".")
	case have.Tag != o.Tag:
		return refuse("the tag", have.Tag, o.Tag, again+" with the same tag.")
	case have.Commit != o.Commit && o.DryRun:
		return refuse("the commit", have.Commit, o.Commit, "A work tree with changes is a new commit in each dry run. Commit them, and keep results outside it.")
	case have.Commit != o.Commit:
		return refuse("the commit", have.Commit, o.Commit, again+"; the tag has moved.")
	case have.Slipway != o.Slipway:
		return refuse("Slipway", have.Slipway, o.Slipway, "Give every job the same version of Slipway.")
	case have.Config != o.Config:
		return fault.Refused("%s was made with another configuration\n%s with the same --file and channels.", p.dir, again)
	case have.DryRun && !o.DryRun:
		return fault.Refused("%s is from a dry run\n%s without --dry-run.", p.dir, again)
	}
	return nil
}
