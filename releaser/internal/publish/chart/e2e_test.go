//go:build e2e

package chart

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// helmCLI returns a function that runs the real helm with homes of its own.
func helmCLI(t *testing.T) func(args ...string) string {
	home := t.TempDir()
	return func(args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "helm", args...)
		cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "KUBECONFIG=" + filepath.Join(home, "none")}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("helm %s: %v\n%s", strings.Join(args, " "), err, out)
		}
		return string(out)
	}
}

func TestHelmUsesWhatIsPublished(t *testing.T) {
	helm := helmCLI(t)
	p := app(needs("name: db, version: 1.0.0, repository: 'file://../db', alias: store")).with(chartAt("db", "db", "1.0.0", ""))
	p["app/values.yaml"] = "\ufeffimage:\r\n  tag: # set at release"
	pkg := pinned(appPackage())
	pkg.Version = "2.0.0+b1"
	c := p.pack(t, Packager{}, pkg)
	helm("lint", "--strict", "--with-subcharts", c.Path)
	wantText(t, helm("template", c.Path), "app 2.0.0+b1 v2.0.0@"+digest, "store 1.0.0 dev")

	r := newRepository(t)
	r.files["index.yaml"] = []byte(oldIndex)
	r.publish(t, c)
	for _, from := range [][]string{{"app", "--repo", r.url}, {"oci://" + newRegistry(t, c) + "/charts/app", "--plain-http"}} {
		out := t.TempDir()
		helm(append([]string{"pull", "--version", "^2.0.0", "--destination", out}, from...)...)
		if got := sum(bytesOf(t, filepath.Join(out, c.File))); got != c.SHA256 {
			t.Errorf("pulled %s from %s, want %s", got, from, c.SHA256)
		}
	}
}

func TestAdoptingWhatHelmPublished(t *testing.T) {
	helm, out, host := helmCLI(t), t.TempDir(), newRegistry(t)
	helm("create", filepath.Join(out, "db"))
	helm("package", filepath.Join(out, "db"), "--destination", out)
	helm("push", filepath.Join(out, "db-0.1.0.tgz"), "oci://"+host+"/charts", "--plain-http")

	source := needingDB("~0.1.0", "oci://"+host+"/charts").write(t)
	helm("dependency", "update", filepath.Join(source, "app"), "--plain-http")
	helm("package", filepath.Join(source, "app"), "--destination", out)

	lock := project{"app/Chart.lock": string(bytesOf(t, filepath.Join(source, "app/Chart.lock")))}
	ours := needingDB("~0.1.0", "oci://"+host+"/charts").with(lock).pack(t, online(new(strings.Builder)), kept())
	if same, err := SameContent(bytesOf(t, filepath.Join(out, ours.File)), bytesOf(t, ours.Path)); !same || err != nil {
		t.Errorf("got %v, %v", same, err)
	}
}
