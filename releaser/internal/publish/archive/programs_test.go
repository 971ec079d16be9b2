//go:build e2e

package archive

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestTarProgramUnpacks(t *testing.T) {
	entries, content := sample(t)
	var packed bytes.Buffer
	must(0, WriteTarGz(t.Context(), &packed, io.Discard, entries, commitTime()))
	tar := exec.Command("tar", "-xzf", "-")
	tar.Dir, tar.Stdin = t.TempDir(), &packed
	if out, err := tar.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for name, want := range content {
		if string(must(os.ReadFile(filepath.Join(tar.Dir, name)))) != want {
			t.Errorf("%s differs", name)
		}
	}
}
