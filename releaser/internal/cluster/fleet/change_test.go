package fleet

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

// useValues has the zones alone take values from a Secret.
func (s *sim) useValues() {
	s.secrets = append(s.secrets, corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "values"}, Data: map[string][]byte{"values.yaml": []byte("a: 1")}})
	s.fleet.Spec.Overrides = []v1alpha1.Override{{
		Selector: &s.wave("z").Selector, Packages: []v1alpha1.Package{{Name: "core", ValuesFrom: []v1alpha1.SecretKey{{SecretName: "values"}}}},
	}}
	s.expect("", allAtV1)
}

func TestValuesFrom(t *testing.T) {
	run(t, map[string]func(*sim){
		"a change takes turns, on the clusters that name the Secret": func(s *sim) {
			s.useValues()
			s.wave("z").MaxConcurrent, s.secret("values").Data["values.yaml"] = 1, []byte("a: 2")
			before := s.inst("z1").Spec.ValuesFromDigest
			s.pass()
			if c, z1, z2 := s.inst("c").Spec.ValuesFromDigest, s.inst("z1").Spec.ValuesFromDigest, s.inst("z2").Spec.ValuesFromDigest; c != "" || z1 == before || z2 != before {
				s.Errorf("from %q, the digests went to %q, %q and %q", before, c, z1, z2)
			}
			s.expect("", allAtV1)
		},
		"a change has a halted release tried again, and one of another key does not": func(s *sim) {
			s.useValues()
			s.haltAtCanary()
			s.crashes["c v2"], s.secret("values").Data["notes"] = false, []byte("b")
			s.expect("", haltedByC)
			s.secret("values").Data["values.yaml"] = []byte("a: 2")
			s.expect("c v2; z1 v2, z2 v2", allAtV2)
		},
	})
}

func TestAChangeMidwayKeepsToTheLimit(t *testing.T) {
	s := installed(t)
	s.wave("z").MaxConcurrent, s.slow["z2"] = 1, true
	s.release(2)
	s.expect("g v2; c v2; z1 v2; z2 v2", "g: g v2 Ready | c: c v2 Ready | z: z1 v2 Ready, z2 v1 Progressing")
	s.fleet.Spec.Template.Packages = []v1alpha1.Package{{Name: "viz"}}
	s.expect("", "g: g v2 Ready | c: c v2 Ready | z: z1 v2 Waiting, z2 v1 Progressing")
	s.slow["z2"] = false
	s.expect("", allAtV2)
}
