package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/publish/prepare"
	"github.com/slipway/slipway/releaser/internal/publish/project"
	"github.com/slipway/slipway/releaser/internal/publish/tag"
	"github.com/slipway/slipway/releaser/internal/publish/target/publisher"
	"github.com/slipway/slipway/releaser/internal/textfile"
	"github.com/slipway/slipway/releaser/version"
)

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Validate the configuration and the charts, offline",
		Long: `Validate the configuration and the charts, offline.

It reads the work tree as the next release of each channel would, and builds nothing.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			p, err := a.openProject(command.Context())
			if err != nil {
				return err
			}
			a.warnOfMissingSigners(p)
			if err := errors.Join(a.checkSource(command.Context(), p), p.checkFiles(), publisher.CheckFiles(p.cfg, p.checkout.Root, p.cfg.Publishers)); err != nil {
				return err
			}
			result := struct {
				Project  string `json:"project"`
				Binaries int    `json:"binaries"`
				Images   int    `json:"images"`
				Charts   int    `json:"charts"`
			}{p.cfg.Project, len(p.cfg.Binaries), len(p.cfg.Images), len(p.cfg.Charts.Packages)}
			return a.print(result, fmt.Sprintf("%s is valid (binaries: %d, images: %d, charts: %d)\n", p.file, result.Binaries, result.Images, result.Charts))
		},
	}
}

// checkSource stops at the first channel with problems, since the others would repeat most of them.
func (a *app) checkSource(ctx context.Context, p *workTree) error {
	for _, channel := range p.scheme.Channels() {
		now := time.Now().UTC()
		next, err := p.scheme.Next(nil, version.NextOptions{Channel: channel, Date: now})
		if err != nil {
			return err
		}
		vars := project.Vars(p.cfg, next, strings.Repeat("0", 40), now)
		if _, err := prepare.CheckSource(ctx, p.cfg, vars, p.checkout.Root, a.env.children(), a.warnf); err != nil {
			return err
		}
	}
	return nil
}

// checkFiles reads the files that the configuration names and no build does.
func (p *workTree) checkFiles() error {
	signers, err := textfile.ReadFile(p.inTree(p.cfg.Tags.Signers), tag.MaxSignersSize)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		_, err = tag.NewPolicy(p.cfg, signers)
	}
	found := []error{err}
	for _, named := range [][2]string{
		{"notes.file", p.cfg.Notes.File},
		{"gate.kind.config", p.cfg.Gate.Kind.Config},
		{"sign.trustedRoot", p.cfg.Sign.TrustedRoot},
		{"sign.signingConfig", p.cfg.Sign.SigningConfig},
	} {
		if _, err := os.Stat(p.inTree(named[1])); err != nil {
			found = append(found, p.cfg.Errorf(named[0], "there is no %s\nWrite a path relative to the repository's root.", named[1]))
		}
	}
	for i, trusted := range p.cfg.Sign.Trusted {
		if trusted.Identity != "" {
			continue
		}
		_, err := feed.ParseKeys([]byte(trusted.Key))
		if !trusted.Inline() {
			_, err = readPublicKeys(p.inTree(trusted.Key))
		}
		if err != nil {
			found = append(found, p.cfg.Errorf(fmt.Sprintf("sign.trusted[%d].key", i), "%w\nGive the content or the path of a cosign.pub.", err))
		}
	}
	return errors.Join(found...)
}

func (p *workTree) inTree(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(p.checkout.Root, name)
}

// warnOfMissingSigners is no error, so that a project can try a release before it has keys.
func (a *app) warnOfMissingSigners(p *workTree) {
	if _, err := os.Stat(p.inTree(p.cfg.Tags.Signers)); err != nil && !p.cfg.Tags.AllowUnsigned {
		a.warnf("there is no %s; a real release needs it to list the keys that may sign tags", p.cfg.Tags.Signers)
	}
}
