package publisher

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
	"github.com/slipway/slipway/releaser/internal/publish/target"
)

// Check finds the scripts that the default branch lacks and, unless the publishers
// are skipped, the secrets and programs that this machine lacks. It starts no command.
func (t *Target) Check(ctx context.Context, _ *reconcile.Step, c target.Candidate) error {
	publishers := t.publishers(c.Tag)
	if len(publishers) == 0 {
		return nil
	}
	dir, err := os.MkdirTemp(t.Temp, "publisher-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	problems := []error{t.exportAndCheck(ctx, dir, publishers...)}
	for _, p := range publishers {
		if !t.Skip {
			problems = append(problems, t.checkMachine(p))
		}
	}
	return errors.Join(problems...)
}

func (t *Target) exportAndCheck(ctx context.Context, dir string, publishers ...config.Publisher) error {
	if err := t.Export(ctx, dir); err != nil {
		return err
	}
	return CheckFiles(t.Config, dir, publishers)
}

// CheckFiles reports the folders and scripts that the publishers name, and the tree at root lacks.
func CheckFiles(cfg *config.Config, root string, publishers []config.Publisher) error {
	var problems []error
	for _, p := range publishers {
		if info, err := os.Stat(filepath.Join(root, p.Dir)); err != nil || !info.IsDir() {
			problems = append(problems, cfg.Errorf(place(cfg, p, "dir"), "there is no folder %s\nCommit it to the default branch.", p.Dir))
			continue
		}
		for _, c := range commandsOf(p) {
			script, isProgram := c.script()
			if script == "" {
				continue
			}
			script = path.Join(p.Dir, script)
			switch info, err := os.Stat(filepath.Join(root, script)); {
			case err != nil || !filepath.IsLocal(script):
				problems = append(problems, cfg.Errorf(place(cfg, p, c.key), "the repository has no %s\n"+
					"Commit it to the default branch. Give each argument as an item of its own.", script))
			case isProgram && info.Mode()&0o100 == 0 && runtime.GOOS != "windows":
				problems = append(problems, cfg.Errorf(place(cfg, p, c.key), "%s is not executable\nRun `chmod +x` on it, and commit that.", script))
			}
		}
	}
	return errors.Join(problems...)
}

func (t *Target) checkMachine(p config.Publisher) error {
	const orSkip = "With --skip-publishers, `slipway publishers` can run it elsewhere."
	var problems []error
	for _, name := range p.Secrets {
		if t.Secret == nil || strings.TrimSpace(t.Secret(name)) == "" {
			problems = append(problems, t.Config.Errorf(place(t.Config, p, "secrets"), "%s is not set\nSet it. %s", name, orSkip))
		}
	}
	for _, c := range commandsOf(p) {
		if program := string(c.argv[0]); !strings.ContainsAny(program, "/{") {
			if _, err := exec.LookPath(program); err != nil {
				problems = append(problems, t.Config.Errorf(place(t.Config, p, c.key), "there is no program %q on PATH\n"+
					"Install it, or write ./ before a script of the repository. %s", program, orSkip))
			}
		}
	}
	return errors.Join(problems...)
}

type command struct {
	key  string
	argv []config.Template
}

func commandsOf(p config.Publisher) []command {
	all := []command{{"check", p.Check}, {"run", p.Run}, {"withdraw", p.Withdraw}}
	return slices.DeleteFunc(all, func(c command) bool { return len(c.argv) == 0 })
}

// script returns the file of the repository that a command starts, itself or by an interpreter, or "".
func (c command) script() (file string, isProgram bool) {
	file = string(c.argv[0])
	switch {
	case strings.Contains(file, "/"):
		isProgram = true
	case slices.Contains([]string{"sh", "bash", "python3", "node"}, file) && len(c.argv) > 1:
		file = string(c.argv[1])
	default:
		return "", false
	}
	if path.IsAbs(file) || filepath.IsAbs(file) || strings.HasPrefix(file, "-") || strings.Contains(file, "{{") {
		return "", false
	}
	return file, isProgram
}

// place returns where a publisher's key is in the configuration.
func place(cfg *config.Config, p config.Publisher, key string) string {
	return fmt.Sprintf("publishers[%d].%s", slices.IndexFunc(cfg.Publishers, func(other config.Publisher) bool { return other.Name == p.Name }), key)
}
