package chart

import (
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// setValues edits text. Each setting is path=string or path:=literal.
func setValues(text string, settings ...string) (string, error) {
	pkg := config.Package{Name: "app", Values: map[string]config.Scalar{}}
	for _, s := range settings {
		path, value, _ := strings.Cut(s, "=")
		path, literal := strings.CutSuffix(path, ":")
		pkg.Values[path] = config.Scalar{Text: config.Template(value), Literal: literal}
	}
	return edit(text, pkg)
}

func edit(text string, pkg config.Package) (string, error) {
	c := &tree{dir: "app", files: files{valuesFile: []byte(text), chartFile: []byte(needs("name: redis, alias: cache"))}}
	if err := c.loadMetadata(); err != nil {
		return "", err
	}
	err := c.editValues(pkg, testVars())
	return string(c.files[valuesFile]), err
}

var edits = []struct{ name, before, set, after string }{
	{"comments", "# head\n\na:\n  # why\n  b:   old   # note\n\n\n# foot\n", "a.b=new", "# head\n\na:\n  # why\n  b:   new   # note\n\n\n# foot\n"},
	{"double quotes", `a: "o\"ld" # "x"`, "a=new", `a: "new" # "x"`},
	{"single quotes", "a: 'o''ld'\nb: 'x'\n", "a=it's", "a: 'it''s'\nb: 'x'\n"},
	{"image", "a: x\n", `a={{"app"|image}}`, "a: registry.example/app:v2.0.0@" + digest + "\n"},
	{"string like a number", "a: x\n", "a=1.10", "a: \"1.10\"\n"},
	{"string like a YAML 1.1 boolean", "a: x\n", "a=off", "a: \"off\"\n"},
	{"string like a date", "a: x\n", "a=2026-01-02", "a: \"2026-01-02\"\n"},
	{"string like YAML", "a: 'x'\n", "a=1\nb:#", "a: \"1\\nb:#\"\n"},
	{"empty string", "a: x\n", "a=", "a: \"\"\n"},
	{"literals", "a: \"x\"\nb: x\nc: x\n", "a:=1.10 b:=true c:=", "a: 1.10\nb: true\nc: null\n"},
	{"blank", "a:\nb:   # note\nc : \n", "a=x b=z c=w", "a: x\nb: z   # note\nc : w \n"},
	{"null and empty", "a: ~\nb: null\nc: \"\"\n", "a=x b=x c=x", "a: x\nb: x\nc: \"x\"\n"},
	{"blank in flow", "a: {b: , c: }\n", "a.b=x a.c=z", "a: {b: x , c: z }\n"},
	{"blank item", "a:\n-\n- b\n", "a[0]=x", "a:\n- x\n- b\n"},
	{"flow", "a: {b: old, c: [1,  two]} # x\n", "a.b=r:1 a.c[1]=2,3", "a: {b: \"r:1\", c: [1,  \"2,3\"]} # x\n"},
	{"JSON", `{"a":{"b":"old"}}`, "a.b=new", `{"a":{"b":"new"}}`},
	{"other scripts", "é: {名前: \"😀\", b: old} # ü\n", "é.b=new", "é: {名前: \"😀\", b: new} # ü\n"},
	{"Unicode line separator", "a: \"x\u2028y\"\nb: old\n", "b=new", "a: \"x\u2028y\"\nb: new\n"},
	{"tab after the colon", "a:\told\t# x\n", "a=new", "a:\tnew\t# x\n"},
	{"value on the next line", "a: # x\n  old\nb: 1\n", "a=new", "a: # x\n  new\nb: 1\n"},
	{"plain over lines", "a: one\n  two one\nb: one\n", "a=new", "a: new\nb: one\n"},
	{"block scalar", "a: |- # a note\n  a\n  # text\n\n# real\nb: >\n  kept\n", "a=new", "a: \"new\" # a note\n\n# real\nb: >\n  kept\n"},
	{"empty block scalar", "a: |\nb: 1\n", "a=new", "a: \"new\"\nb: 1\n"},
	{"tags", "a: !!str 1\nb: !!int 1\n", "a=x b=x", "a: !!str x\nb:  x\n"},
	{"lists", "a:\n- b: [[1, 2]]\n- b: old\n", "a[0].b[0][1]:=3 a[1].b=new", "a:\n- b: [[1, 3]]\n- b: new\n"},
	{"escaped dots", "a:\n  x.io/b: old\n", `a.x\.io/b=new`, "a:\n  x.io/b: new\n"},
	{"keys that are not strings", "on: {80: old}\n", "on.80=new", "on: {80: new}\n"},
	{"repeated key", "a: 1\na: 2\n", "a=x", "a: 1\na: x\n"},
	{"document markers", "---\na: old\n...\n---\n", "a=new", "---\na: new\n...\n---\n"},
	{"empty map", "a: {} # x\n", "a.b=1 a.c.d=x", "a: {b: \"1\", c: {d: x}} # x\n"},
	{"null map", "a:\n  # b: 1\nc: 1\n", "a.b=x", "a: {b: x}\n  # b: 1\nc: 1\n"},
	{"subchart", "a: [1,\n  2, # ]\n] # x\n\n# foot\n", "cache.image.tag=x", "a: [1,\n  2, # ]\n] # x\ncache:\n  image:\n    tag: x\n\n# foot\n"},
	{"global", "global:\n    a:\n    - b:\nc: 1\n", "global.tag=x", "global:\n    a:\n    - b:\n    tag: x\nc: 1\n"},
	{"after a block scalar", "global:\n  a: |+\n    x\n\nc: 1\n", "global.b=x", "global:\n  b: x\n  a: |+\n    x\n\nc: 1\n"},
	{"unused anchor", "a: &v old\nb: &w\nc: 1\n", "a=new b=x", "a: &v new\nb: &w x\nc: 1\n"},
	{"alias", "a: &v old\nb: *v # x\n", "b=new", "a: &v old\nb: new # x\n"},
	{"anchor and alias", "a: &v old\nb: *v\n", "a=one b=two", "a: &v one\nb: two\n"},
	{"shared map", "a: &m {t: old}\nb: *m\n", "a.t=new b.t=new", "a: &m {t: new}\nb: *m\n"},
	{"merge key", "a: &m {t: old}\nb:\n  <<: *m\n", "b.t=new", "a: &m {t: old}\nb:\n  <<: *m\n  t: new\n"},
}

func TestEditsKeepEveryOtherByte(t *testing.T) {
	savedAs := map[string]func(string) string{
		"LF":               func(s string) string { return s },
		"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"BOM":              func(s string) string { return textfile.BOM + s },
		"no final newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
	}
	for _, c := range edits {
		for form, save := range savedAs {
			t.Run(c.name+"/"+form, func(t *testing.T) {
				got, err := setValues(save(c.before), strings.Split(c.set, " ")...)
				check(t, err)
				if want := save(c.after); got != want {
					t.Errorf("got  %q\nwant %q", got, want)
				}
			})
		}
	}
}

func TestValuesGoIntoAnEmptyFile(t *testing.T) {
	for before, want := range map[string]string{"": "a:\n  b: x\n", "# c": "# c\na:\n  b: x\n", "---\n": "---\na:\n  b: x\n", "{}\n": "{a: {b: x}}\n"} {
		if got, err := setValues(before, "a.b=x"); got != want || err != nil {
			t.Errorf("from %q got %q, %v; want %q", before, got, err, want)
		}
	}
}

func TestBadEditsAreExplained(t *testing.T) {
	for _, c := range []struct{ before, set, want string }{
		{"image: {tag: a, repository: b}", "image.tga=x", "nearest key is image.tag"},
		{"image: {tag: a}\nreplicas: 1", "imgae.tag=x", "nearest key is image."},
		{"a: {b: 1, x.io/team: 2}", "a.x.io/team=x", `nearest key is a.x\.io/team`},
		{"a: 1", "redis.tag=x", "has no redis.tag"}, // its alias is cache
		{"a: {b: 1}", "a=x", "is a map or a list"},
		{"a: 1", "a.b=x", "a is a single value"},
		{"a: [1]", "a[1]=x", "length of a is 1"},
		{"a: [1]", "a.0=x", "as in a[0]"},
		{"a: {b: 1}", "a[0]=x", "a is not a list"},
		{"a: 1", "a..b=x", "not the path of a value"},
		{"a: 1", "a[x]=x", "not the path of a value"},
		{"a: 1", `a={{image "gone"}}`, `no image "gone"`},
		{"a: &v old\nb: *v", "a=new", "values.yaml:2: b comes from the anchor &v"},
		{"a: &m {t: 1}\nb: *m", "b.t=new", "b.t comes from the anchor &m"},
		{"a: &m {i: {t: 1, u: 2}}\nb: {<<: *m}", "b.i.t=new", "comes from the anchor &m"},
		{"a: 1\n---\na: 2", "a=x", "values.yaml:2: a second YAML document"},
		{"a:\n\tb: 1", "a.b=x", "app/values.yaml: line 2"},
		{"- a", "a=x", "not a map"},
		{"a: caf\xe9", "a=x", "not UTF-8"},
		{"a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200), "a=x", "limit of 100"},
	} {
		t.Run(c.want, func(t *testing.T) {
			_, err := setValues(c.before, c.set)
			wantError(t, err, fault.ErrInvalid, c.want)
		})
	}
}

func TestReplace(t *testing.T) {
	pkg := config.Package{Replace: map[string]config.Template{"VER": "{{ .Tag }}", "VER_SHORT": "1.10", "TEXT": `a: "VER" #`}}
	got, err := edit("# VER\nVER: &v VER\nb: *v\nc: [VER_SHORT, 'x:VER']\nd: | # VER\n  run VER\n  TEXT\ne: TEXT\nf: \"TEXT\"\n", pkg)
	check(t, err)
	want := "# VER\nVER: &v v2.0.0\nb: *v\nc: [\"1.10\", 'x:v2.0.0']\nd: | # VER\n  run v2.0.0\n  a: \"VER\" #\ne: \"a: \\\"VER\\\" #\"\nf: \"a: \\\"VER\\\" #\"\n"
	if got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	_, err = edit("a: VER_SHORT # TEXT\n", pkg)
	wantError(t, err, fault.ErrInvalid, `placeholder "TEXT"`)
}

func FuzzEdit(f *testing.F) {
	for _, c := range edits {
		path, value, _ := strings.Cut(strings.Fields(c.set)[0], "=")
		f.Add(c.before, path, value)
	}
	f.Fuzz(func(t *testing.T, text, path, value string) {
		_, _ = edit(text, config.Package{Replace: map[string]config.Template{"old": config.Template(value)}})
		pkg := config.Package{Values: map[string]config.Scalar{path: {Text: config.Template(value)}}}
		once, err := edit(text, pkg)
		if err != nil {
			return
		}
		if twice, err := edit(once, pkg); err != nil || twice != once {
			t.Errorf("a second edit turned %q into %q, %v", once, twice, err)
		}
	})
}
