package cli

import (
	"reflect"
	"testing"

	"github.com/slipway/slipway/releaser/internal/cluster/source"
)

// To the engine, nil means the remembered mirrors, and an empty list none.
func TestParseMirrors(t *testing.T) {
	for _, c := range []struct {
		flags []string
		want  []source.Mirror
		fails bool
	}{
		{},
		{flags: []string{"none"}, want: []source.Mirror{}},
		{flags: []string{"a=b", "c=d"}, want: []source.Mirror{{From: "a", To: "b"}, {From: "c", To: "d"}}},
		{flags: []string{"none", "a=b"}, fails: true},
	} {
		if got, err := parseMirrors(c.flags); !reflect.DeepEqual(got, c.want) || (err != nil) != c.fails {
			t.Errorf("%q: got %#v, %v", c.flags, got, err)
		}
	}
}
