package chart

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v3/pkg/repo"
	helmyaml "sigs.k8s.io/yaml"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// oldIndex has an entry that Helm skips.
const oldIndex = `apiVersion: v1
entries:
  app:
  - appVersion: "1.10"
    created: "2021-03-04T05:06:07.123456789+01:00"
    digest: aaa
    name: app
    urls:
    - https://old.example/app-3.0.0.tgz
    version: 3.0.0
  - annotations:
      changes: |
        - kind: fixed
    digest: bbb
    name: app
    urls:
    - app-v1.0.0.tgz
    version: v1.0.0
  - name: app
    version: nightly
generated: "2030-01-01T00:00:00Z"
`

func created() time.Time { return time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC) }

func metadata(name, version string) json.RawMessage {
	return fmt.Appendf(nil, `{"apiVersion": "v2", "name": %q, "version": %q, "appVersion": "1.20", "description": "yes"}`, name, version)
}

func parseIndex(t testing.TB, text string) *Index {
	t.Helper()
	x, err := ParseIndex("index.yaml", []byte(text))
	check(t, err)
	return x
}

func encode(t testing.TB, x *Index) string {
	t.Helper()
	data, err := x.Encode()
	check(t, err)
	return string(data)
}

func add(t testing.TB, x *Index, name, version string) {
	t.Helper()
	changed, err := x.Add(metadata(name, version), name+".tgz", "ccc", created())
	if !changed || err != nil {
		t.Fatalf("adding %s %s: %v, %v", name, version, changed, err)
	}
}

// helmIndex parses text as Helm does, strictly.
func helmIndex(t testing.TB, text string) *repo.IndexFile {
	t.Helper()
	index, err := repo.LoadIndexFile(filepath.Join(project{"index.yaml": text}.write(t), "index.yaml"))
	check(t, err)
	return index
}

func TestAddChangesOnlyItsOwnLines(t *testing.T) {
	want := strings.Replace(oldIndex, "  - annotations:", `  - apiVersion: v2
    appVersion: "1.20"
    created: "2026-01-02T03:04:05Z"
    description: "yes"
    digest: ccc
    name: app
    urls:
    - app.tgz
    version: 2.0.0
  - annotations:`, 1)
	for _, text := range []string{oldIndex, textfile.BOM + strings.ReplaceAll(oldIndex, "\n", "\r\n"), strings.Replace(oldIndex, `"1.10"`, "1.10", 1)} {
		x := parseIndex(t, text)
		add(t, x, "app", "2.0.0")
		if diff := cmp.Diff(want, encode(t, x)); diff != "" {
			t.Error(diff)
		}
		if got := helmIndex(t, encode(t, x)).Entries["app"]; len(got) != 3 {
			t.Errorf("Helm sees %d versions", len(got))
		}
		if !x.Remove("app", "2.0.0") || x.Remove("app", "2.0.0") || encode(t, x) != oldIndex {
			t.Errorf("after removal:\n%s", encode(t, x))
		}
	}
}

func TestNewIndexDoesNotDependOnOrder(t *testing.T) {
	a, b := parseIndex(t, ""), parseIndex(t, "apiVersion: v1\nentries: {}\n")
	charts := [][2]string{{"yes", "1.9.0"}, {"app", "1.10.0"}, {"app", "1.9.0"}, {"app", "1.10.0-rc1"}}
	for i := range charts {
		add(t, a, charts[i][0], charts[i][1])
		add(t, b, charts[len(charts)-1-i][0], charts[len(charts)-1-i][1])
	}
	if diff := cmp.Diff(encode(t, a), encode(t, b)); diff != "" {
		t.Error(diff)
	}
	index := helmIndex(t, encode(t, a))
	got, err := index.Get("yes", "1.9.0")
	check(t, err)
	if got.Digest != "ccc" || got.AppVersion != "1.20" || !got.Created.Equal(created()) || !index.Generated.Equal(created()) {
		t.Errorf("got:\n%s", encode(t, a))
	}
}

func TestListedVersionsNeverChange(t *testing.T) {
	x := parseIndex(t, oldIndex+"annotations: {}\n")
	if got, ok := x.Lookup("app", "1.0.0"); !ok || !cmp.Equal(got, Entry{"bbb", []string{"app-v1.0.0.tgz"}}) {
		t.Errorf("got %v, %v", got, ok)
	}
	for _, version := range []string{"3.0.1", "3.0.0+b", "3.x"} {
		if got, ok := x.Lookup("app", version); ok {
			t.Errorf("%s found %v", version, got)
		}
	}
	if changed, err := x.Add(metadata("app", "3.0.0"), "elsewhere.tgz", "sha256:aaa", created()); changed || err != nil {
		t.Errorf("adding it again: %v, %v", changed, err)
	}
	_, err := x.Add(metadata("app", "3.0.0"), "app.tgz", "ccc", created())
	wantError(t, err, fault.ErrRefused, "sha256:aaa", "sha256:ccc")
	_, err = parseIndex(t, "{apiVersion: v1, entries: {app: [{version: 1.0.0, urls: 7}]}}").Add(metadata("app", "1.0.0"), "app.tgz", "ccc", created())
	wantError(t, err, fault.ErrRefused, "no digest")
}

// oddIndexes hold what a careless rewrite would lose or alter.
var oddIndexes = []string{
	`{"apiVersion":"v1","generated":"2030-01-01T00:00:00Z","vendor":{"n":1e3,"ok":true},"entries":{"a":[null,{"name":"a","version":"1.0.0","description":"\ud83d\ude00\/"}]}}`,
	"apiVersion: v1\ngenerated: 2030-01-01T00:00:00Z\nvendor: {a: , b: on}\nentries:\n  # why\n  a:\n  - &e {version: 1.0.0, future: [1]}\n  - {<<: *e, version: 0.9.0}\n  b:\n",
	"apiVersion: v1\ngenerated: 2030-01-01T00:00:00Z\nentries:\n  a:\n  - a: >\n      one\n        two\n\n      three\n    b: |2\n        indented\n      less\n    c: |+\n\n      x\n\n    d: 'one\n\n      two'\n    e:\n    - |2\n       x\n",
}

func TestOldEntriesKeepEveryField(t *testing.T) {
	for _, text := range oddIndexes {
		x := parseIndex(t, text)
		add(t, x, "new", "1.0.0")
		x = parseIndex(t, encode(t, x))
		x.Remove("new", "1.0.0")
		unmarshal := func(data []byte, into any) error { return helmyaml.Unmarshal(data, into) }
		if json.Valid([]byte(text)) {
			unmarshal = json.Unmarshal
			helmIndex(t, encode(t, x)) // as YAML, its unknown field would be refused
		}
		var before, after any
		check(t, unmarshal([]byte(text), &before))
		check(t, unmarshal([]byte(encode(t, x)), &after))
		if diff := cmp.Diff(before, after); diff != "" {
			t.Error(diff)
		}
	}
}

func TestRemovingAnAnchorKeepsItsAliases(t *testing.T) {
	x := parseIndex(t, "apiVersion: v1\nentries:\n  a: [{version: 2.0.0, urls: &u [x]}, {version: 1.0.0, urls: *u}]\n")
	x.Remove("a", "2.0.0")
	if got, _ := parseIndex(t, encode(t, x)).Lookup("a", "1.0.0"); !cmp.Equal(got.URLs, []string{"x"}) {
		t.Errorf("got %v", got)
	}
}

func TestBrokenIndexIsNeverEmpty(t *testing.T) {
	for _, c := range [][2]string{
		{"<html>404</html>", "no apiVersion"},
		{"# nothing", "no apiVersion"},
		{"null", "no apiVersion"},
		{`{"apiVersion": "v1", "entries": {"a": [`, "index.yaml: "},
		{"apiVersion: v1\n<<<<<<< HEAD\nentries: {}\n", "line 2"},
		{"apiVersion: v1\nentries: [a]", "not a map"},
		{"apiVersion: v1\nentries: {a: b}", "not a list"},
		{"apiVersion: v1\nentries: {a: [], a: []}", "key a twice"},
		{oldIndex + "---\n" + oldIndex, "second YAML document"},
		{"apiVersion: &a [*a]", "nested deeper"},
		{strings.Repeat("[", 200) + strings.Repeat("]", 200), "nested deeper"},
		{"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 100) + "]", "aliases written out"},
		{strings.Repeat(" ", MaxIndexSize+1), "limit of 64 MiB"},
	} {
		_, err := ParseIndex("index.yaml", []byte(c[0]))
		wantError(t, err, fault.ErrInvalid, c[1])
	}
}

func FuzzIndex(f *testing.F) {
	for _, text := range append(oddIndexes, oldIndex) {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		x, err := ParseIndex("index.yaml", data)
		if err != nil {
			return
		}
		if _, err := x.Add(metadata("a", "1.5.0"), "a.tgz", "ccc", created()); err != nil {
			return
		}
		if got, _ := parseIndex(t, encode(t, x)).Lookup("a", "1.5.0"); got.Digest != "ccc" {
			t.Errorf("the entry is lost:\n%s", encode(t, x))
		}
	})
}

func TestLongListsAreWrittenAsTheyWere(t *testing.T) {
	const entry = "  - annotations:\n      changes: |\n        - one\n\n          two\n    keywords: [a, b]\n    urls:\n    - app.tgz\n    version: 1.%d.0\n"
	for title, extra := range map[string]string{"plain": "", "with a comment": "  # the old ones\n", "with a scalar": "  - stray\n"} {
		text := "apiVersion: v1\nentries:\n"
		for _, name := range []string{"app", "other"} {
			text += "  " + name + ":\n" + fmt.Sprintf(entry+entry, 5, 4) + extra + fmt.Sprintf(entry+entry+entry, 3, 2, 1)
		}
		text += "generated: \"2024-01-02T03:04:05Z\"\n"
		x := parseIndex(t, text)
		for range 2 {
			if got := encode(t, x); got != text {
				t.Errorf("%s: got\n%s\nwant\n%s", title, got, text)
			}
		}
	}
}

func BenchmarkAddToIndexOf3000(b *testing.B) {
	text := []byte("apiVersion: v1\nentries:\n  app:\n")
	for i := range 3000 {
		text = fmt.Appendf(text, "  - apiVersion: v2\n    appVersion: v1.%d.0\n    created: \"2024-01-02T03:04:05Z\"\n    description: A chart for a controller and what it needs\n"+
			"    digest: %s\n    home: https://app.example\n    keywords:\n    - one\n    - two\n    maintainers:\n    - email: team@app.example\n      name: Team\n"+
			"    name: app\n    urls:\n    - https://app.example/app-1.%[1]d.0.tgz\n    version: 1.%[1]d.0\n", 3000-i, sum(text[len(text)-20:]))
	}
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		x := parseIndex(b, string(text))
		add(b, x, "app", "2.0.0")
		encode(b, x)
	}
}
