package release

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// distMark is the content of dist/.gitignore. It keeps the work tree clean, and
// shows that the folder is Slipway's to empty.
const distMark = "# Written by Slipway, which empties this folder before each build.\n*\n"

// checkDist refuses a folder that holds somebody else's files.
func checkDist(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0 {
		return nil
	}
	if mark, _ := os.ReadFile(filepath.Join(dir, ".gitignore")); string(mark) != distMark {
		return fault.Invalid("%s holds files that Slipway did not write\nMove them away, or name another folder with the key dist or with --dist.", dir)
	}
	return err
}

// ResetDist leaves dir empty but for its mark, which is there at every moment in between.
func ResetDist(dir string) error {
	if err := checkDist(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if len(entries) == 0 {
		return errors.Join(err, os.WriteFile(filepath.Join(dir, ".gitignore"), []byte(distMark), 0o644))
	}
	for _, entry := range entries {
		if entry.Name() != ".gitignore" {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
