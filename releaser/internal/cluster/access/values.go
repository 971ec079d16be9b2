package access

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

// ValuesKey is where a Secret in valuesFrom holds its values, unless the spec names another key.
const ValuesKey = "values.yaml"

// ValuesFromDigest returns what spec.valuesFromDigest is compared with. It is empty if the packages
// name no Secret. The Secrets' UIDs go into it, so that their content cannot be guessed from it.
func ValuesFromDigest(packages []v1alpha1.Package, secrets map[string]*corev1.Secret) string {
	sum, named := sha256.New(), false
	for _, pkg := range packages {
		for _, ref := range pkg.ValuesFrom {
			secret := cmp.Or(secrets[ref.SecretName], &corev1.Secret{})
			data, found := secret.Data[cmp.Or(ref.Key, ValuesKey)]
			fmt.Fprintf(sum, "%s %t %x\n", secret.UID, found, sha256.Sum256(data))
			named = true
		}
	}
	if !named {
		return ""
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}
