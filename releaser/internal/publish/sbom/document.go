package sbom

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/spdx/tools-golang/spdx/v2/common"
	spdx "github.com/spdx/tools-golang/spdx/v2/v2_3"
)

const documentID common.ElementID = "DOCUMENT"

// A document lists each package and each relationship once, in the order of adding.
type document struct {
	spdx.Document
	release Release
	ids     map[common.ElementID]bool
	related map[spdx.Relationship]bool
}

func (r Release) newDocument(name string) *document {
	return &document{release: r, ids: map[common.ElementID]bool{}, related: map[spdx.Relationship]bool{}, Document: spdx.Document{
		SPDXVersion: spdx.Version, DataLicense: spdx.DataLicense, SPDXIdentifier: documentID, DocumentName: name,
		CreationInfo: &spdx.CreationInfo{
			Creators: []common.Creator{{CreatorType: "Tool", Creator: "slipway"}},
			Created:  r.Time.UTC().Format(time.RFC3339),
		},
	}}
}

var notInID = regexp.MustCompile(`[^A-Za-z0-9.]+`)

func (d *document) add(pkg *spdx.Package) common.ElementID {
	identity := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q",
		pkg.PrimaryPackagePurpose, pkg.PackageName, pkg.PackageVersion, pkg.PackageChecksums, pkg.PackageComment))
	id := common.ElementID(fmt.Sprintf("Package-%s-%x", notInID.ReplaceAllString(pkg.PackageName, "-"), identity[:8]))
	if !d.ids[id] {
		d.ids[id] = true
		pkg.PackageSPDXIdentifier, pkg.PackageDownloadLocation = id, "NOASSERTION"
		d.Packages = append(d.Packages, pkg)
	}
	return id
}

func (d *document) relate(from common.ElementID, kind string, to common.ElementID) {
	r := spdx.Relationship{RefA: common.DocElementID{ElementRefID: from}, Relationship: kind, RefB: common.DocElementID{ElementRefID: to}}
	if !d.related[r] {
		d.related[r] = true
		d.Relationships = append(d.Relationships, &r)
	}
}

// encode derives the namespace, which must be unique to the document, from its content.
func (d *document) encode() ([]byte, error) {
	content := sha256.New()
	if err := json.NewEncoder(content).Encode(&d.Document); err != nil {
		return nil, err
	}
	d.DocumentNamespace = fmt.Sprintf("%s/spdx/%x", d.release.SourceURL, content.Sum(nil))
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(&d.Document)
	return out.Bytes(), err
}

func checksum(sha256Hex string) []common.Checksum {
	if sha256Hex == "" {
		return nil
	}
	return []common.Checksum{{Algorithm: common.SHA256, Value: sha256Hex}}
}

// purl returns a package URL. The slashes in name part it from its namespace.
func purl(kind, name, version string, qualifiers url.Values) []*spdx.PackageExternalReference {
	locator := "pkg:" + kind + "/" + strings.ReplaceAll(url.QueryEscape(name), "%2F", "/")
	if version != "" {
		locator += "@" + url.QueryEscape(version)
	}
	if len(qualifiers) > 0 {
		locator += "?" + qualifiers.Encode()
	}
	// In a package URL a plus sign does not stand for a space.
	locator = strings.ReplaceAll(locator, "+", "%20")
	return []*spdx.PackageExternalReference{{Category: "PACKAGE-MANAGER", RefType: "purl", Locator: locator}}
}
