package gitops

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/git"
)

// at puts a version where files have VERSION. A 1.0.0 that they spell out must stay.
func (u *upstream) at(files map[string]string, version string) map[string]string {
	filled := map[string]string{}
	for name, text := range files {
		filled[name] = u.expand(strings.ReplaceAll(text, "VERSION", version))
	}
	return filled
}

func TestOnlyTheVersionsChange(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.10.0")
	for name, files := range map[string]map[string]string{
		"HelmReleases move together": {"repository.yaml": helmRepository,
			"a/both.yml": helmRelease("tern-crds", `"VERSION" # was 1.0.0`) + "---\n" + helmRelease("tern", "vVERSION") + "---\n" + helmRelease("other", "1.0.0")},
		"an overlay's patch": {"base/all.yaml": helmRepository + "---\n" + helmRelease("tern", "X")[:strings.Index(helmRelease("tern", "X"), "      version")] +
			"      sourceRef: {kind: HelmRepository, name: acme}\n", "prod/patch.yaml": fluxRelease + "spec: {chart: {spec: {version: =VERSION}}}\n"},
		"a base that other clusters share": {"base/all.yaml": helmRepository + "---\n" + helmRelease("tern", "1.0.0") + "---\n" + fluxOCI + "  ref: {semver: 1.x}\n",
			"prod/kustomization.yaml": "patches: [{path: patch.yaml, target: {kind: HelmRelease}}]",
			"prod/patch.yaml":         fluxRelease + "spec: {chart: {spec: {version: VERSION}}}\n",
			"prod/source.yaml":        fluxOCI[:strings.Index(fluxOCI, "  url")] + "  ref: {semver: VERSION}\n"},
		"a HelmRepository that is a registry": {"a.yaml": strings.Replace(helmRepository, "SITE/", "oci://REGISTRY/charts", 1) + "---\n" + helmRelease("tern", "VERSION")},
		"chartRef to a HelmChart": {"a.yaml": helmRepository + "---\n" + fluxRelease + "spec: {chartRef: {kind: HelmChart, name: c}}\n---\n" +
			"apiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmChart\nmetadata: {name: c}\nspec: {chart: tern, version: VERSION, sourceRef: {kind: HelmRepository, name: acme}}"},
		"tag and digest":          {"a.yaml": fluxOCI + "  ref: {tag: VERSION, digest: 'DIGEST(tern-VERSION)'}\n"},
		"semver":                  {"a.yaml": fluxOCI + "  ref:\n    semver: 'VERSION'\n    tag: latest\n"},
		"a digest beside a range": {"a.yaml": fluxOCI + "  ref:\n    semver: 1.x\n    digest: DIGEST(tern-VERSION)\n"},
		"Argo CD's sources": {"a.yaml": argoApp + "spec:\n  sources:\n  - {repoURL: REGISTRY/charts, chart: tern-crds, targetRevision: VERSION}\n" +
			"  - {repoURL: oci://REGISTRY/charts/tern, path: ., targetRevision: 'DIGEST(tern-VERSION)'}\n" +
			"  - {repoURL: https://other.example, chart: tern, targetRevision: 1.0.0}\n  - {repoURL: https://git.example/a/b, ref: values, targetRevision: 1.0.0}\n"},
		"an ApplicationSet": {"a.yaml": "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {name: s}\nspec:\n  template:\n    spec:\n" +
			"      destination: {namespace: '{{.name}}'}\n      source: {repoURL: SITE, chart: tern, targetRevision: VERSION}\n"},
		"a List in JSON": {"a.yaml": `{"kind":"List","items":[{"apiVersion":"argoproj.io/v1alpha1","kind":"Application","metadata":{"name":"größe 🐦 1.0.0"},` +
			`"spec":{"source":{"repoURL":"SITE","chart":"tern","targetRevision":"VERSION"}}}]}`},
		"anchors and merges": {"a.yaml": argoApp + "x: &common\n  repoURL: SITE\n  targetRevision: &v !!str # 1.0.0\n    VERSION\nspec:\n  sources:\n" +
			"  - {<<: *common, chart: tern}\n  - {repoURL: SITE, chart: tern-crds, targetRevision: *v}\n"},
		"a block scalar": {"a.yaml": application(">- # 1.0.0\n      VERSION")},
		"a Chart.yaml": {"c/templates/a.yaml": "{{ not: yaml", "c/Chart.yaml": "apiVersion: v2\nname: mine\nversion: 1.0.0\ndependencies:\n" +
			"- {name: tern, alias: bird, version: VERSION, repository: oci://REGISTRY/charts}\n- {name: tern, version: 1.0.0, repository: file://../fork}\n"},
		"a kustomization": {"kustomization.yaml": "helmCharts:\n- {name: tern, repo: SITE, version: VERSION}\nimages:\n" +
			"- {name: REGISTRY/server, newTag: vVERSION, digest: 'DIGEST(server-VERSION)'}\n- {name: app, newName: REGISTRY/server, newTag: 'VERSION@DIGEST(server-VERSION)'}\n" +
			"- {name: REGISTRY/server, newName: fork.example/server, newTag: 1.0.0}\nresources:\n- PAGE/releases/download/vVERSION/tern-VERSION.yaml\n" +
			"- PAGE//config/default?timeout=90&ref=vVERSION\n- PAGE-fork/releases/download/v1.0.0/tern.yaml\n"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := u.folder(u.at(files, "1.0.0"))
			_, err := WorkTree{Root: dir}.Follow(t.Context(), u.request("."))
			must(t, err)
			if d := cmp.Diff(u.at(files, "1.10.0"), contents(t, dir)); d != "" {
				t.Error(d)
			}
			if again := u.follow(dir, u.request(".")); again.Changed || again.From != "v1.10.0" {
				t.Errorf("the second run gave %+v", again)
			}
		})
	}
}

func TestFilesStayAsTheyWereSaved(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.10.0")
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
			must(t, err)
			return encoded
		}
	}
	for name, save := range map[string]func(string) string{
		"CRLF":             strings.NewReplacer("\n", "\r\n").Replace,
		"CR":               strings.NewReplacer("\n", "\r").Replace,
		"mixed line ends":  func(s string) string { return strings.Replace(s, "\n", "\r\n", 3) },
		"trailing space":   strings.NewReplacer("\n", " \t\n").Replace,
		"BOM":              func(s string) string { return "\ufeff" + s },
		"no final newline": strings.TrimSpace,
		"empty documents":  func(s string) string { return "\n\n---\n---\n" + s + "...\n---\n\n" },
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
	} {
		t.Run(name, func(t *testing.T) {
			text := func(v string) string { return save(u.expand("# Größe 🐦\n" + application(v))) }
			dir := t.TempDir()
			must(t, os.WriteFile(filepath.Join(dir, "real"), []byte(text("1.0.0")), 0o440))
			must(t, os.Symlink("real", filepath.Join(dir, "link.yaml")))
			_, err := WorkTree{Root: dir}.Follow(t.Context(), u.request("link.yaml", "real"))
			must(t, err)
			if d := cmp.Diff(map[string]string{"real": text("1.10.0"), "link.yaml": text("1.10.0")}, contents(t, dir)); d != "" {
				t.Error(d)
			}
			info, err := os.Stat(filepath.Join(dir, "real"))
			if target, _ := os.Readlink(filepath.Join(dir, "link.yaml")); err != nil || target != "real" || info.Mode() != 0o440 {
				t.Errorf("the link leads to %q, and the file is %v, %v", target, info, err)
			}
		})
	}
}

func TestFilesThatCannotBeFollowed(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0", "1.2.0")
	for _, c := range []struct {
		text, want string
		status     int
	}{
		{application("1.x"), `b.yaml:8: Application tern has "1.x", which is not one version`, fault.ExitInvalid},
		{application("'<1.2'"), "The newest that fits is 1.1.0. Then give --range '<1.2'.", fault.ExitInvalid},
		{application("${TERN}"), "from the variable ${TERN}", fault.ExitInvalid},
		{application("'{{.version}}'"), "from the variable", fault.ExitInvalid},
		{fluxOCI, "names no version", fault.ExitInvalid},
		{application("0.9.0"), "--from TAG", fault.ExitInvalid},
		{application("1.1.0"), "a.yaml:8: Application tern is at v1.0.0\n  b.yaml:8: Application tern is at v1.1.0", fault.ExitRefused},
		{helmRelease("tern", "1.0.0"), "its HelmRepository acme is not in the files", fault.ExitInvalid},
		{fluxOCI + "  ref: {tag: 1.0.0, digest: 'DIGEST(other)'}", "a digest that the feed does not give", fault.ExitRefused},
		{"patches:\n- target: {kind: Application}\n  patch: '[{op: replace, path: /spec/source/targetRevision, value: 1.1.0}]'", "the patch at b.yaml:2", fault.ExitInvalid},
		{"spec:\n  patches:\n  - patch: '{kind: Application, metadata: {name: tern}, spec: {source: {targetRevision: 1.1.0}}}'", "the patch at b.yaml:3", fault.ExitInvalid},
		{application("1.0.0") + "sops: {mac: x}", "SOPS", fault.ExitInvalid},
		{application(`"1.0\x2e0"`), "with no escapes", fault.ExitInvalid},
		{argoApp + "spec:\n  sources:\n  - {repoURL: SITE, chart: tern, targetRevision: &v 1.0.0}\n  - {repoURL: SITE, chart: gull, targetRevision: *v}", "shares its version", fault.ExitRefused},
		{strings.ReplaceAll(application("1.0.0"), "  ", "\t"), "indented with a tab", fault.ExitInvalid},
		{strings.ReplaceAll(application("1.0.0"), "  ", "\u00a0\u00a0"), "no-break space", fault.ExitInvalid},
		{"```yaml\n" + application("1.0.0") + "```\n", "code fence", fault.ExitInvalid},
		{"# Gr\xf6\xdfe\n" + application("1.0.0"), "not UTF-8", fault.ExitInvalid},
	} {
		dir := u.folder(map[string]string{"a.yaml": application("1.0.0"), "b.yaml": c.text})
		before := contents(t, dir)
		_, err := WorkTree{Root: dir}.Follow(t.Context(), u.request("."))
		wantError(t, err, c.status, c.want)
		if d := cmp.Diff(before, contents(t, dir)); d != "" {
			t.Error(d)
		}
	}
}

func TestAPatchFileThatCannotBeEditedIsRefused(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0")
	for _, patch := range []string{
		"[{op: replace, path: /spec/chart/spec/version, value: 1.0.0}]",
		strings.Replace(fluxRelease, "name: tern", "name: not-used", 1) + "spec: {chart: {spec: {version: 1.0.0}}}",
	} {
		dir := u.folder(map[string]string{"base/a.yaml": helmRepository + "---\n" + helmRelease("tern", "1.0.0"), "prod/patch.yaml": patch,
			"prod/kustomization.yaml": "patches: [{path: ./patch.yaml, target: {kind: HelmRelease, name: tern}}]"})
		_, err := WorkTree{Root: dir}.Follow(t.Context(), u.request("."))
		wantError(t, err, fault.ExitInvalid, "the patch at prod/kustomization.yaml:1")
	}
}

func TestAChartFromElsewhereIsFollowedOnlyAsACopy(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0")
	dir := u.folder(map[string]string{"a.yaml": strings.Replace(application("1.0.0"), "SITE", "proxy.example/acme/charts", 1), "b.yaml": "a: b"})
	for name, want := range map[string]string{"a.yaml": "--repository", "b.yaml": "nothing in b.yaml installs tern", "c.yaml": "there is no file c.yaml"} {
		_, err := WorkTree{Root: dir}.Follow(t.Context(), u.request(name))
		wantError(t, err, fault.ExitInvalid, want)
	}
	r := u.request("a.yaml")
	r.Copies, r.SkipCopyCheck = []string{"oci://proxy.example/acme/"}, true
	if got := u.follow(dir, r); got.To != "v1.1.0" {
		t.Errorf("got %+v", got)
	}
}

func TestAChartReleaseMovesTheChartsAlone(t *testing.T) {
	u := newUpstream(t, "1.0.0")
	u.releaseCharts("1.0.0", "3.0.0")
	files := map[string]string{"kustomization.yaml": "helmCharts: [{name: tern, repo: SITE, version: VERSION}]\n" +
		"images: [{name: REGISTRY/server, newTag: v1.0.0, digest: 'DIGEST(server-1.0.0)'}]\nresources: [PAGE/releases/download/v1.0.0/crds.yaml]\n"}
	dir := u.folder(u.at(files, "1.0.0"))
	u.follow(dir, u.request("."))
	if d := cmp.Diff(u.at(files, "3.0.0"), contents(t, dir)); d != "" {
		t.Error(d)
	}
}

func TestUnlistedChartsWaitForAChartRelease(t *testing.T) {
	u := newUpstream(t, "1.0.0", "1.1.0")
	u.mark("v1.1.0", func(r *feed.Release) { r.Packages[1].Unlisted, r.Required, r.Breaking = true, true, true })
	r, dir := u.request("."), u.folder(map[string]string{"a.yaml": application("1.0.0")})
	if got := u.follow(dir, r); got.To != "" || !strings.Contains(got.Message, "next chart release") {
		t.Errorf("got %+v", got)
	}
	u.releaseCharts("1.1.0", "3.0.0")
	u.release("1.2.0")
	if got := u.follow(dir, r); got.To != "" || !strings.Contains(got.Message, "breaking") {
		t.Errorf("got %+v", got)
	}
	r.Approved = "v1.2.0"
	if got := u.follow(dir, r); got.To != "chart-v3.0.0" || got.Target != "v1.2.0" {
		t.Errorf("got %+v", got)
	}
}

func TestAFailedWriteChangesNoFile(t *testing.T) {
	u := newUpstream(t)
	dir := u.folder(map[string]string{"a.yaml": "old", "z": "a file"})
	before := contents(t, dir)
	for name, change := range map[string]git.File{"z/cannot-be-staged": {Data: []byte("new")}, "y-cannot-be-removed": {Remove: true}} {
		if err := folder(dir).write(map[string]git.File{"a.yaml": {Data: []byte("new")}, "b.yaml": {Data: []byte("new")}, name: change}); err == nil {
			t.Errorf("%s was written", name)
		}
		if d := cmp.Diff(before, contents(t, dir)); d != "" {
			t.Error(d)
		}
	}
}
