package sample

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/internal/proc"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/tag"
)

// Create makes the sample's two repositories, and signs [Tag] with a new key
// that the project lists as its signer. The user's git settings play no part.
func Create(ctx context.Context, projectDir, websiteDir string, env []string, now time.Time) error {
	key, _, err := tag.GenerateKey()
	if err != nil {
		return err
	}
	files := Project()
	if files[config.DefaultSigners], err = key.SignersEntry("releases@example.org"); err != nil {
		return err
	}
	env = slices.DeleteFunc(slices.Clone(env), func(pair string) bool { return strings.HasPrefix(pair, "GIT_") })
	env = append(env, "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	if err := errors.Join(commitNew(ctx, projectDir, env, files), commitNew(ctx, websiteDir, env, Website())); err != nil {
		return err
	}
	checkout, err := git.Open(ctx, projectDir, env)
	if err != nil {
		return err
	}
	_, err = checkout.CreateTag(ctx, git.NewTag{Name: Tag, Commit: checkout.Head, Tagger: git.Author, Time: now}, key)
	return err
}

func commitNew(ctx context.Context, dir string, env []string, files map[string]string) error {
	for name, content := range files {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			return err
		}
	}
	for _, args := range [][]string{
		{"git", "init", "--quiet", "--initial-branch=main"},
		{"git", "add", "--all", "--force"},
		{"git", "-c", "user.name=Slipway", "-c", "user.email=slipway@slipway.invalid", "commit", "--quiet", "--message=Add the sample"},
	} {
		if err := proc.Run(ctx, dir, env, nil, args...); err != nil {
			return err
		}
	}
	return nil
}
