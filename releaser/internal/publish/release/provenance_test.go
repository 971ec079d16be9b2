package release_test

import (
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/chart"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git/gittest"
	"github.com/slipway/slipway/releaser/internal/publish/helmprov"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/sandbox"
)

const (
	signedChart = "charts: {provenance: {}, index: {}, oci: [ghcr.io/acme/charts], packages: [{name: core, path: chart}]}\ngate: {cluster: none}\n"
	keptPackage = "path: chart, version: keep, appVersion: keep"
)

func newChartKey() *helmprov.Key { return must(helmprov.GenerateKey("Gull", gittest.Time())) }

// signChartsWith gives every later run the key, or with nil none.
func (l *lab) signChartsWith(key *helmprov.Key) {
	earlier := l.adjust
	l.adjust = func(w *project.Clients) {
		if earlier != nil {
			earlier(w)
		}
		w.ChartKey = func(config.Provenance) (*helmprov.Key, error) {
			if key == nil {
				return nil, fault.Invalid("there is no key")
			}
			return key, nil
		}
	}
}

// provenanceLayer returns what the registry serves as a chart version's provenance file, or "".
func (l *lab) provenanceLayer(version string) string {
	for _, layer := range l.manifest(chartRepo, l.box.Registry.Tags(chartRepo)[version]).Layers {
		if layer.MediaType == chart.ProvenanceMediaType {
			return string(must(l.box.Registry.Read(chartRepo, layer.Digest.String())))
		}
	}
	return ""
}

func TestProvenanceShipsAndIsRestoredWithoutTheKey(t *testing.T) {
	l := newSmallLab(t, signedChart)
	l.tag("v1.0.0")
	l.signChartsWith(nil)
	l.refuses("v1.0.0", fault.ExitInvalid, "there is no key")
	key := newChartKey()
	l.signChartsWith(key)
	sealed := l.release("v1.0.0", untilSeal).Record.Charts[0]
	equal(t, "whether the key signed", key.Signed([]byte(sealed.Provenance), l.clients.Now()), true)

	l.signChartsWith(nil)
	ok(t, l.box.Registry.Drop(chartRepo, sealed.OCI[0].Digest))
	l.release("v1.0.0")
	const file = "charts/gull-1.0.0.tgz.prov"
	published, _ := l.box.GitHub.Release(repository, "v1.0.0")
	asset := string(must(l.box.GitHub.ReadAsset(repository, published.ID, "gull-1.0.0.tgz.prov")))
	equal(t, "the layer, the index's file and the asset", []string{l.provenanceLayer("1.0.0"), l.pages()[file], asset},
		[]string{sealed.Provenance, sealed.Provenance, sealed.Provenance})

	l.editPages(map[string]string{file: "damaged"})
	_, err := l.verify("v1.0.0")
	failsWith(t, err, fault.ExitFailed, file+" is stale")
	l.edit("refs/heads/gh-pages", func(clone *gittest.Repo) { clone.Git("rm", "--quiet", file) })
	must(l.renew(false))
	equal(t, "the repaired file", l.pages()[file], sealed.Provenance)
	l.finished("v1.0.0")

	l.withdrawn("v1.0.0")
	equal(t, "the file beside a withdrawn archive", l.pages()[file], sealed.Provenance)
}

func TestUnchangedChartKeepsItsManifestAndItsFirstProvenance(t *testing.T) {
	l := newSmallLab(t, strings.NewReplacer("path: chart", keptPackage, "provenance: {}, ", "").Replace(signedChart))
	l.tag("v1.0.0")
	unsigned := l.release("v1.0.0", untilSeal).Record.Charts[0]
	l.configure("charts: {", "charts: {provenance: {}, ")
	l.signChartsWith(newChartKey())
	l.tag("v1.0.1")
	first := l.release("v1.0.1", untilSeal).Record.Charts[0]
	equal(t, "the manifest that was claimed without a file", first.OCI, unsigned.OCI)

	l.signChartsWith(newChartKey())
	equal(t, "the chart under another key", l.ship("v1.0.2").Charts[0], first)
	equal(t, "the index's file", record.Digest([]byte(l.pages()["charts/gull-0.1.0.tgz.prov"])), l.feed().Channels["stable"].Releases[0].Packages[0].Provenance)

	l.origin.Git("update-ref", "-d", record.ClaimsRef) // as if another tool had published it
	equal(t, "the chart as the index has it", l.ship("v1.0.3").Charts[0], first)
}

func TestSomebodysProvenanceFileIsNotReplaced(t *testing.T) {
	l := newSmallLab(t, signedChart)
	l.editPages(map[string]string{"charts/gull-1.0.0.tgz.prov": "theirs"})
	l.tag("v1.0.0")
	l.refuses("v1.0.0", fault.ExitRefused, "charts/gull-1.0.0.tgz.prov is published already")
}

func TestFaultMatrixOfProvenance(t *testing.T) {
	t.Parallel()
	p, key := newSmallProject(t, signedChart), newChartKey()
	p.commitAndTag("v1.0.0")
	scenario{
		before: func(l *lab) { l.signChartsWith(key) },
		do:     releasing("v1.0.0"),
		covers: func(write string) bool {
			return strings.HasSuffix(write, ".prov") || strings.Contains(write, "gh-pages")
		},
		sound: func(l *lab) {
			served := l.pages()
			equal(l.t, "whether the archive has its file", served["charts/gull-1.0.0.tgz.prov"] != "", served["charts/gull-1.0.0.tgz"] != "")
		},
		after: func(l *lab, _ string, _ sandbox.FaultKind) {
			equal(l.t, "the layer", l.provenanceLayer("1.0.0"), l.pages()["charts/gull-1.0.0.tgz.prov"])
		},
	}.matrix(t, p)
}

func TestFaultMatrixOfProvenanceInABucket(t *testing.T) {
	t.Parallel()
	p, key := newSmallProject(t, strings.Replace(pagesInS3, "charts:\n", "charts:\n  provenance: {}\n", 1)), newChartKey()
	p.commitAndTag("v1.0.0")
	scenario{
		before: func(l *lab) { l.withBuckets().signChartsWith(key) },
		do:     releasing("v1.0.0"),
		covers: func(write string) bool {
			return strings.HasPrefix(write, "bucket") && strings.HasSuffix(write, ".prov")
		},
		sound: func(l *lab) {
			if l.pages()["charts/gull-1.0.0.tgz.prov"] == "" && len(l.indexedVersions()) > 0 {
				l.t.Error("the index lists a chart that lacks its provenance file")
			}
		},
	}.matrix(t, p)
}
