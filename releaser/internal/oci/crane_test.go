//go:build e2e

package oci_test

import (
	"os/exec"
	"testing"

	"github.com/slipway/slipway/releaser/internal/sandbox"
)

func TestCraneAcceptsWhatIsPushed(t *testing.T) {
	r := start(t, sandbox.Settings{})
	local := r.Registry.Host + "/acme/tern"
	must(t, r.client.Push(t.Context(), local, r.index))
	must(t, r.client.Tag(t.Context(), local, r.digest, "v1"))
	r.Set(sandbox.Settings{})
	for _, args := range [][]string{{"validate", "--remote", local + ":v1"}, {"copy", "--all-tags", local, local + "-copy"}} {
		cmd := exec.Command("crane", args...)
		cmd.Env = []string{"HOME=" + t.TempDir()}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("crane %v: %v\n%s", args, err, out)
		}
	}
	wantDigest(t, r.client, local+"-copy:v1", r.digest)
}
