package pages

import (
	"context"
	"crypto"
	"errors"
	"slices"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/installscript"
	"github.com/slipway/slipway/releaser/internal/publish/reconcile"
)

// CheckInstallScripts refuses a configuration under which a script would replace somebody else's file.
func (s *Site) CheckInstallScripts(ctx context.Context) error {
	v, err := s.view(ctx)
	if err != nil {
		return err
	}
	foreign, err := s.foreignScripts(ctx, v)
	problems := []error{err}
	for _, finding := range foreign {
		problems = append(problems, fault.Refused("%s %s\nMove that file away, or set installScript.path. To have it replaced, add this line to it: %s",
			finding.Subject, finding.Detail, s.Config.GeneratedLine()))
	}
	return errors.Join(problems...)
}

// foreignScripts reports the files that are in a script's place. They hold up neither a withdrawal nor a renewal.
func (s *Site) foreignScripts(ctx context.Context, v *view) (findings []reconcile.Finding, err error) {
	for _, script := range s.Config.InstallScript {
		foreign, err := s.isForeignScript(ctx, v, script.Path)
		if err != nil {
			return nil, err
		}
		if foreign {
			detail := "on " + s.pagesPlace().name() + " was not written by Slipway, and is left as it is"
			findings = append(findings, reconcile.Finding{Surface: "pages", Subject: script.Path, State: reconcile.Waiting, Detail: detail})
		}
	}
	return findings, nil
}

func (s *Site) isForeignScript(ctx context.Context, v *view, name string) (bool, error) {
	branch := v.at[s.pagesPlace()]
	id, err := branch.BlobID(ctx, name)
	if errors.Is(err, fault.ErrInvalid) && !s.pagesPlace().isBucket() { // a folder, or a link that leads out
		return true, nil
	}
	if err != nil || id == "" || v.owned.has(s.pagesPlace(), name) {
		return false, err
	}
	data, err := readSmall(ctx, branch, name, feed.MaxSize)
	return !s.Config.IsGenerated(data), err
}

// addInstallScripts adds to files the scripts whose place is free or Slipway's.
func (s *Site) addInstallScripts(ctx context.Context, v *view, files map[string]git.File) error {
	if s.Unverified { // it has no keys to put in a script, and writes nothing
		return nil
	}
	for _, script := range s.Config.InstallScript {
		foreign, err := s.isForeignScript(ctx, v, script.Path)
		if err != nil {
			return err
		}
		if foreign {
			continue
		}
		data, err := s.installScript(ctx, v, script)
		if err != nil {
			return err
		}
		files[script.Path] = git.File{Data: data}
	}
	return nil
}

func (s *Site) installScript(ctx context.Context, v *view, script config.InstallScript) ([]byte, error) {
	project, err := s.Installer(ctx)
	if err != nil {
		return nil, err
	}
	// Whoever verifies may trust more keys than the project has. A script is then right with any of them.
	if s.KeysGiven {
		served, err := readSmall(ctx, v.at[s.pagesPlace()], script.Path, feed.MaxSize)
		if err != nil {
			return nil, err
		}
		if keys := installscript.KeysIn(served); len(keys) > 0 && allAmong(keys, slices.Concat(project.Keys, v.feed.Keys())) {
			project.Keys = keys
		}
	}
	return project.Render(script, v.feed)
}

func allAmong(keys, trusted []crypto.PublicKey) bool {
	return !slices.ContainsFunc(keys, func(key crypto.PublicKey) bool {
		return !slices.ContainsFunc(trusted, func(other crypto.PublicKey) bool { return envelope.SameKey(key, other) })
	})
}

func (s *Site) isInstallScript(name string) bool {
	return slices.ContainsFunc(s.Config.InstallScript, func(script config.InstallScript) bool { return script.Path == name })
}

// formerScripts lists the scripts that Slipway has written to a place, and no longer keeps.
func (s *Site) formerScripts(v *view, at place) []string {
	return slices.DeleteFunc(slices.Clone(v.owned.Files[at.key()]), func(name string) bool {
		return !config.MayBeInstallScript(name) || at.key() == s.pagesPlace().key() && s.isInstallScript(name)
	})
}
