package schema

import (
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/publish/config"
)

var update = flag.Bool("update", false, "rewrite slipway.json")

func TestSchemaIsCurrent(t *testing.T) {
	g := generator{t, readComments(t, "../internal/publish/config")}
	root := g.of(reflect.TypeFor[config.Config]())
	root.Schema, root.Title, root.Description = "http://json-schema.org/draft-07/schema#", config.FileName, "How Slipway releases a project."
	root.PatternProperties = map[string]*node{"^x-": {Description: "Ignored; a place for YAML anchors."}}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(root); err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := os.WriteFile("slipway.json", []byte(text.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if JSON() != text.String() {
		t.Error("slipway.json is out of date; run `make generate`")
	}
}

// A node is the part of JSON Schema that is used.
type node struct {
	Schema            string           `json:"$schema,omitempty"`
	Title             string           `json:"title,omitempty"`
	Description       string           `json:"description,omitempty"`
	Type              any              `json:"type,omitempty"`
	Enum              []string         `json:"enum,omitempty"`
	Pattern           string           `json:"pattern,omitempty"`
	Examples          []string         `json:"examples,omitempty"`
	AnyOf             []*node          `json:"anyOf,omitempty"`
	Items             *node            `json:"items,omitempty"`
	Required          []string         `json:"required,omitempty"`
	Additional        any              `json:"additionalProperties,omitempty"`
	PatternProperties map[string]*node `json:"patternProperties,omitempty"`
	Properties        map[string]*node `json:"properties,omitempty"`
}

// choices and required hold what the validation knows and the types do not tell, by Type.Field.
func choices() map[string][]string {
	return map[string][]string{
		"Assets.Sign":           config.AssetKinds(),
		"Notes.From":            {config.NotesFromCommits, config.NotesFromGitHub},
		"Download.Format":       {config.FormatArchive, config.FormatTarGz, config.FormatZip, config.FormatFile},
		"Image.Engine":          config.Engines(),
		"Manifest.CRDs":         {config.CRDsOnly, config.CRDsSkip},
		"Gate.Cluster":          {config.ClusterKind, config.ClusterExisting, config.ClusterNone},
		"Website.AutoMerge":     {"merge", "squash", "rebase"},
		"Destination.AutoMerge": {"merge", "squash", "rebase"},
		"Edit.Value":            {"tag", "version"},
		"Live.Value":            {"tag", "version"},
		"Sign.DigestAlgorithm":  {"sha256", "sha512"},
		"Email.TLS":             {config.StartTLS, config.ImplicitTLS, config.NoTLS},
	}
}

var required = regexp.MustCompile(`^(Config\.Project|Channel\.(Name|Tag)|(Binary|Manifest|Image|ImageBinary|Package|Suite|Webhook)\.Name|Image\.Repositories|File\.Src|` +
	`Publisher\.(Name|Check|Run)|Acceptance\.(Since|IDs)|Package\.Path|Command\.Run|(Website|Destination)\.GitHub|KrewPlugin\.ShortDescription|Edit\.(File|Pattern)|Live\.(URL|Pattern)|Email\.(SMTP|From|To))$`)

type generator struct {
	t        *testing.T
	comments map[string]string // by Type and by Type.Field
}

func (g generator) of(t reflect.Type) *node {
	switch t {
	case reflect.TypeFor[config.Scalar]():
		return &node{Type: []string{"string", "number", "boolean", "null"}}
	case reflect.TypeFor[config.Platform]():
		return &node{Type: "string", Pattern: `^[a-z0-9]+/[a-z0-9]+(/v[0-9]+)?$`, Examples: []string{"linux/amd64", "linux/arm64", "linux/arm/v7", "darwin/amd64", "darwin/arm64", "windows/amd64"}}
	case reflect.TypeFor[config.Duration]():
		return &node{Type: "string", Pattern: `^([0-9]+d|([0-9.]+(ns|us|ms|s|m|h))+)$`, Examples: []string{"90s", "10m", "30d"}}
	case reflect.TypeFor[config.FileMode]():
		return &node{Type: []string{"string", "integer"}, Pattern: `^(0o)?[0-7]+$`}
	case reflect.TypeFor[config.ImageBinary]():
		return &node{AnyOf: []*node{g.of(reflect.TypeFor[string]()), g.object(t)}}
	case reflect.TypeFor[config.Command]():
		return &node{AnyOf: []*node{g.of(reflect.TypeFor[[]string]()), g.object(t)}}
	case reflect.TypeFor[config.Pages]():
		return &node{AnyOf: []*node{{Enum: []string{"none"}}, g.object(t)}}
	case reflect.TypeFor[config.Keyless]():
		return &node{AnyOf: []*node{{Type: "boolean"}, g.object(t)}}
	}
	if t.Implements(reflect.TypeFor[config.Shortenable]()) {
		return &node{AnyOf: []*node{g.of(t.Elem()), {Type: "array", Items: g.of(t.Elem())}}}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return g.of(t.Elem())
	case reflect.Struct:
		return g.object(t)
	case reflect.Map:
		return &node{Type: "object", Additional: g.of(t.Elem())}
	case reflect.Slice:
		return &node{Type: "array", Items: g.of(t.Elem())}
	case reflect.String: // text is kept as it is spelled, so 8080 and true need no quotes
		return &node{Type: []string{"string", "number", "boolean"}}
	case reflect.Bool:
		return &node{Type: "boolean"}
	case reflect.Int:
		return &node{Type: "integer"}
	case reflect.Interface:
		return &node{}
	}
	g.t.Fatalf("no schema for %s", t)
	return nil
}

func (g generator) object(t reflect.Type) *node {
	object := &node{Type: "object", Additional: false, Properties: map[string]*node{}}
	for _, field := range reflect.VisibleFields(t) {
		if !field.IsExported() || field.Anonymous || field.Tag.Get("yaml") == "-" {
			continue
		}
		owner := t
		if len(field.Index) > 1 {
			owner = t.FieldByIndex(field.Index[:len(field.Index)-1]).Type
		}
		id, key, property := owner.Name()+"."+field.Name, field.Tag.Get("yaml"), g.of(field.Type)
		if list := choices()[id]; list != nil && property.Items != nil {
			property.Items = &node{Enum: list}
		} else if list != nil {
			property = &node{Enum: list}
		}
		if required.MatchString(id) {
			object.Required = append(object.Required, key)
		}
		property.Description = g.describe(owner, field)
		object.Properties[key] = property
	}
	return object
}

var (
	capitalised = regexp.MustCompile(`\[[A-Z][\w.]*\]|\b[A-Z]\w*`)
	properNoun  = regexp.MustCompile(`^(GitHub|Dockerfile|App|Fulcio|Rekor|Markdown|Homebrew|[A-Z]+)$`)
)

// describe returns a field's comment, else its type's, with Go's names spelled as the file's keys.
func (g generator) describe(owner reflect.Type, field reflect.StructField) string {
	comment := g.comments[owner.Name()+"."+field.Name]
	if comment == "" {
		for owner = field.Type; owner.Kind() == reflect.Slice || owner.Kind() == reflect.Pointer; {
			owner = owner.Elem()
		}
		if owner.Kind() != reflect.Struct {
			return ""
		}
		comment = g.comments[owner.Name()]
	}
	first := true
	return capitalised.ReplaceAllStringFunc(comment, func(word string) string {
		opens := first && strings.HasPrefix(comment, word) && word == field.Name
		first, word = false, strings.Trim(word, "[]")
		if sibling, ok := owner.FieldByName(word); opens || ok && !properNoun.MatchString(word) && sibling.Tag.Get("yaml") != "" {
			if opens {
				sibling = field
			}
			return sibling.Tag.Get("yaml")
		}
		return word
	})
}

func readComments(t *testing.T, dir string) map[string]string {
	files, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		t.Fatal(err)
	}
	comments := map[string]string{}
	oneLine := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, file := range files {
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range parsed.Decls {
			group, ok := declaration.(*ast.GenDecl)
			if !ok || group.Tok != token.TYPE {
				continue
			}
			spec := group.Specs[0].(*ast.TypeSpec)
			comments[spec.Name.Name] = oneLine(group.Doc.Text())
			if structure, ok := spec.Type.(*ast.StructType); ok {
				for _, field := range structure.Fields.List {
					for _, name := range field.Names {
						comments[spec.Name.Name+"."+name.Name] = oneLine(field.Doc.Text() + field.Comment.Text())
					}
				}
			}
		}
	}
	return comments
}
