package notice

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck"
)

func TestEachClustersNewsIsShownOnceAmongManyShells(t *testing.T) {
	cache := Cache(t.TempDir())
	tell := func(cluster, version string) {
		t.Helper()
		if err := os.MkdirAll(cache.mark(cluster, ""), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := cache.queue(cluster, []versioncheck.Finding{{Key: version}}, cluster+" "+version); err != nil {
			t.Fatal(err)
		}
	}
	shown := func(want ...string) {
		t.Helper()
		var shells [8]strings.Builder
		var showing sync.WaitGroup
		for i := range shells {
			showing.Go(func() { cache.Show(&shells[i]) })
		}
		showing.Wait()
		var all string
		for i := range shells {
			all += shells[i].String()
		}
		for _, line := range want {
			if !strings.Contains(all, line+"\n") {
				t.Errorf("%q is missing from %q", line, all)
			}
		}
		if _, err := os.Stat(cache.pendingDir()); err == nil || strings.Count(all, "\n") != len(want) {
			t.Errorf("got %q, want %q and no pending folder", all, want)
		}
	}
	tell("prod", "v1")
	tell("test", "v1")
	shown("prod v1", "test v1")
	tell("prod", "v1")
	shown()
	tell("prod", "v2")
	tell("prod", "v3")
	shown("prod v3")
}

// The samples are a VersionCheck as an API server returned it, and a cache that has its notice pending.
func TestStoredResultIsNotToldAgain(t *testing.T) {
	const samples = "../../../../../testdata/formats/"
	var check v1alpha1.VersionCheck
	cache := Cache(t.TempDir())
	data, err := os.ReadFile(samples + "versioncheck-1/versioncheck.yaml")
	if err := errors.Join(err, yaml.UnmarshalStrict(data, &check), os.CopyFS(string(cache), os.DirFS(samples+"notices-1"))); err != nil {
		t.Fatal(err)
	}
	findings := versioncheck.Findings(check.Status.VersionResult)
	var first, second strings.Builder
	cache.Show(&first)
	if sentence := versioncheck.Sentence(findings); sentence != check.Status.Summary || !strings.HasPrefix(first.String(), "Cluster testbed: "+sentence+". See") {
		t.Errorf("the findings are %q, and the notice is %q", sentence, &first)
	}
	err = cache.queue(check.Status.ControlPlane.Address, findings, "again")
	if cache.Show(&second); err != nil || second.Len() > 0 {
		t.Errorf("the same findings give %q and %v", &second, err)
	}
}

func TestTarget(t *testing.T) {
	for line, want := range map[string]string{
		"get pods": "  true",
		"--context prod --kubeconfig=/k apply -f x":   "/k prod true",
		"exec web -- tool --context other -s":         "  true",
		"config use-context prod":                     "  false",
		"version --client":                            "  false",
		"KUBECONFIG=/k kubectl get pods":              "  false",
		"get --help":                                  "  false",
		"get pods --server=https://elsewhere.example": "  false",
	} {
		kubeconfig, context, ok := Target(strings.Fields(line))
		if got := fmt.Sprintf("%s %s %t", kubeconfig, context, ok); got != want {
			t.Errorf("kubectl %s: got %q, want %q", line, got, want)
		}
	}
}
