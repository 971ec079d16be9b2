package engine

import (
	"encoding/base64"
	"strings"

	"github.com/slipway/slipway/releaser/internal/manifest"
)

// A generatedKeeper is the part of a [postRenderer] for objects that are live though no revision
// has them. Where the chart generates a value, such as a password, it puts the live one
// into the manifest. A value counts as generated if it differs from that of the checks' rendering.
type generatedKeeper struct {
	*cluster
	namespace string
	checked   []manifest.Object
	// leftovers are the live objects.
	leftovers []manifest.Object
	// whole says that the entire package is live. Otherwise certificates are made anew, with those that match them.
	whole bool
}

func (g generatedKeeper) pin(o manifest.Object) {
	placed := o.DeepCopy()
	manifest.SetNamespace([]manifest.Object{placed}, g.namespace, nil)
	live, other := g.find(g.leftovers, placed), g.find(g.checked, placed)
	if live == nil || other == nil || !g.whole && !isSecret(o) {
		return
	}
	other = other.DeepCopy()
	manifest.FoldStringData(o)
	manifest.FoldStringData(other)
	manifest.PinGenerated(o, other, live, func(value any) bool { return g.whole || !isCertificate(value) })
}

func isCertificate(value any) bool {
	encoded, _ := value.(string)
	decoded, _ := base64.StdEncoding.DecodeString(encoded) // what is not base64 is no certificate
	return strings.Contains(string(decoded), "-----BEGIN")
}
