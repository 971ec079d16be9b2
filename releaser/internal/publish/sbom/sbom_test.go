package sbom

import (
	"encoding/json"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spdx/tools-golang/spdx/v2/common"
	spdx "github.com/spdx/tools-golang/spdx/v2/v2_3"
)

func release() Release {
	return Release{Tag: "v1.2.3", Time: time.Unix(1700000000, 0), SourceURL: "https://example.com/acme/app"}
}

func binary(sum string) []Binary {
	return []Binary{{Name: "app", SHA256: sum, Info: &debug.BuildInfo{
		GoVersion: "go1.26.8-X:fieldtrack", Main: debug.Module{Path: "example.com/app", Version: "(devel)"},
		Deps: []*debug.Module{
			{Path: "example.com/Old", Version: "v2.0.0+incompatible", Sum: "h1:x"},
			{Path: "example.com/up", Version: "v1.0.0", Replace: &debug.Module{Path: "example.com/fork", Version: "v1.0.1"}},
			{Path: "example.com/api", Version: "v0.0.0", Replace: &debug.Module{Path: "./api", Version: "(devel)"}},
		},
	}}}
}

// read parses a document and returns its namespace and its relationships, with
// each package called by its purl or else its name and checksum.
func read(t *testing.T, data []byte, err error) (string, []string) {
	t.Helper()
	var doc spdx.Document
	if err != nil || json.Unmarshal(data, &doc) != nil || doc.SPDXVersion != "SPDX-2.3" || doc.CreationInfo.Created != "2023-11-14T22:13:20Z" {
		t.Fatalf("%v\n%s", err, data)
	}
	names := map[common.ElementID]string{documentID: "document"}
	for _, pkg := range doc.Packages {
		id := pkg.PackageSPDXIdentifier
		if names[id] != "" || !regexp.MustCompile(`^[A-Za-z0-9.-]+$`).MatchString(string(id)) {
			t.Errorf("the identifier %s is repeated or malformed", id)
		}
		if len(pkg.PackageExternalReferences) > 0 {
			names[id] = pkg.PackageExternalReferences[0].Locator
		} else {
			names[id] = pkg.PackageName + "#" + pkg.PackageChecksums[0].Value
		}
	}
	var lines []string
	for _, r := range doc.Relationships {
		lines = append(lines, names[r.RefA.ElementRefID]+" "+r.Relationship+" "+names[r.RefB.ElementRefID])
	}
	return doc.DocumentNamespace, lines
}

func TestDownloads(t *testing.T) {
	files := []File{{Name: "app.tar.gz", SHA256: "aa", Binaries: binary("b1")}, {Name: "app", SHA256: "b1", Binaries: binary("b1")}}
	data, err := release().Downloads("app", files)
	namespace, got := read(t, data, err)
	if diff := cmp.Diff([]string{
		"document DESCRIBES app.tar.gz#aa",
		"app.tar.gz#aa CONTAINS app#b1",
		"app#b1 GENERATED_FROM pkg:golang/example.com/app@v1.2.3",
		"app#b1 DEPENDS_ON pkg:golang/stdlib@1.26.8",
		"app#b1 DEPENDS_ON pkg:golang/example.com/Old@v2.0.0%2Bincompatible",
		"app#b1 DEPENDS_ON pkg:golang/example.com/fork@v1.0.1",
		"app#b1 DEPENDS_ON pkg:golang/example.com/api@v1.2.3",
		"document DESCRIBES app#b1",
		"app#b1 CONTAINS app#b1",
	}, got); diff != "" {
		t.Error(diff)
	}
	data, err = release().Downloads("app", files[:1])
	if other, _ := read(t, data, err); other == namespace || !strings.HasPrefix(other, "https://example.com/acme/app/spdx/") {
		t.Errorf("two documents have the namespaces %s and %s", namespace, other)
	}
}

func TestImage(t *testing.T) {
	data, err := release().Image(Image{
		Repository: "r.example/app", Tag: "v1", Digest: "sha256:01", Base: &Image{Repository: "r.example/base", Digest: "sha256:02"},
		Members: []Member{{Platform: "linux/arm/v7", Digest: "sha256:03", Binaries: []Binary{{Name: "app", SHA256: "b1"}}}},
	})
	_, got := read(t, data, err)
	index := "pkg:oci/app@sha256%3A01?repository_url=r.example%2Fapp&tag=v1"
	member := "pkg:oci/app@sha256%3A03?arch=arm%2Fv7&repository_url=r.example%2Fapp&tag=v1"
	if diff := cmp.Diff([]string{
		"document DESCRIBES " + index,
		index + " DESCENDANT_OF pkg:oci/base@sha256%3A02?repository_url=r.example%2Fbase",
		index + " CONTAINS " + member,
		member + " CONTAINS app#b1",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestChartHoldsNoCredential(t *testing.T) {
	data, err := release().Chart(Chart{Name: "app", Version: "1.2.3", SHA256: "cc", Dependencies: []Chart{
		{Name: "db", Version: "2.0.0", Repository: "https://me:secret@charts.example/x?token=secret"},
		{Name: "partials", Version: "0.1.0", Repository: "file://../partials"},
	}})
	_, got := read(t, data, err)
	if diff := cmp.Diff([]string{
		"document DESCRIBES pkg:helm/app@1.2.3",
		"pkg:helm/app@1.2.3 CONTAINS pkg:helm/db@2.0.0?repository_url=https%3A%2F%2Fcharts.example%2Fx",
		"pkg:helm/app@1.2.3 CONTAINS pkg:helm/partials@0.1.0",
	}, got); diff != "" {
		t.Error(diff)
	}
}
