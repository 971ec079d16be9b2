package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// action measures the action's set-up at a released commit. The release holds the real program.
func action(t *testing.T, repeats int) report {
	const scripts = ".github/actions/release"
	s := newSlipway(t, usual(), "The action's set-up")
	program, err := exec.LookPath("slipway")
	must(t, err)
	s.run("cp", program, "slipway")
	s.write("slipway.yaml", `project: tern
github: acme/tern
notes: {file: CHANGES.md}
downloads: [{name: "slipway-{{ .Tag }}-linux-amd64", format: tar.gz, files: [{src: slipway}]}]
`)
	must(t, os.CopyFS(filepath.Join(s.dir, scripts), os.DirFS(inSource(scripts))))
	s.write(scripts+"/release.pub", s.read(s.inHome("cosign.pub")))
	s.release(firstTag)

	for range repeats {
		temp := t.TempDir()
		folder := filepath.Join(temp, "slipway-program")
		measured := s.measure([][]string{{"bash", scripts + "/source.sh"}, {"bash", scripts + "/install.sh"}},
			"GITHUB_ACTION_PATH="+filepath.Join(s.dir, scripts), "GITHUB_OUTPUT="+filepath.Join(temp, "output"), "GITHUB_PATH="+filepath.Join(temp, "path"),
			"RUNNER_TEMP="+temp, "RUNNER_OS=Linux", "RUNNER_ARCH=X64", "ACTION_REF="+s.run("git", "rev-parse", "HEAD"), "ACTION_REPOSITORY="+repository,
			"INPUT_CACHE=false", "INPUT_SHARE=false", "INPUT_INSTALL_ONLY=true", "INPUT_PROGRAM=", "INPUT_PROGRAM_FOLDER=", "FROM=release", "FOLDER="+folder)
		must(t, measured.err)
		if s.sumFile(filepath.Join(folder, "slipway")) != s.sumFile(program) {
			t.Fatal("the action installed another program")
		}
		s.row.add(measured)
	}
	return report{rows: []*row{s.row}, targets: []target{{"CPU", s.row.median(cpuTime), 5, "%.1f s"}}}
}

// inSource returns the path of one of Slipway's own files. run.sh says where they are.
func inSource(name string) string { return filepath.Join(os.Getenv("SLIPWAY_SOURCE"), name) }
