package release

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/releaser/feed"
	"github.com/slipway/slipway/releaser/internal/envelope"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/git"
	"github.com/slipway/slipway/releaser/internal/publish/pages"
	"github.com/slipway/slipway/releaser/internal/publish/record"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
	"github.com/slipway/slipway/releaser/internal/publish/tag"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// openTrust lists the remote's refs and reads the settings of its default branch.
func (r *run) openTrust(ctx context.Context) (err error) {
	r.refs, err = r.scratch.ListRefs(ctx, r.origin(), git.TagPrefix+"*", git.BranchPrefix+"*", record.RefPrefix+"*")
	if err != nil {
		return err
	}
	if r.refs.DefaultBranch == "" {
		return fault.Refused("%s has no default branch\nPush the project there first.", r.origin())
	}
	if err := r.scratch.Fetch(ctx, r.origin(), r.defaultBranch(), r.refs.Tag(r.Tag).ID); err != nil {
		return err
	}
	if r.trusted, err = r.readConfig(ctx, r.defaultBranch(), r.refs.DefaultBranch); err != nil {
		return err
	}
	r.scheme, err = r.trusted.Scheme()
	return err
}

func (r *run) defaultBranch() git.ID { return r.refs.Branch(r.refs.DefaultBranch) }

// readConfig loads the configuration of a commit. Where names the commit in messages.
func (r *run) readConfig(ctx context.Context, commit git.ID, where string) (*config.Config, error) {
	if r.Config != nil {
		return r.Config, nil
	}
	data, err := r.scratch.ReadFile(ctx, commit, r.ConfigFile, config.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Invalid("%s has no %s in %s\nA release reads it from the tag, and its trust settings from the default branch: commit and push it to both.",
			r.Repository, r.ConfigFile, where)
	} else if err != nil {
		return nil, err
	}
	return config.Parse(where+":"+r.ConfigFile, data, r.Repository)
}

// openCommit loads the configuration that the release is made with.
func (r *run) openCommit(ctx context.Context, commit git.ID, where string) error {
	tagged, err := r.readConfig(ctx, commit, where)
	if err != nil {
		return err
	}
	if !strings.EqualFold(tagged.GitHub, r.Repository) {
		return tagged.Errorf("github", "%s is for %s, but this run is for %s\nRun it in a checkout of %[1]s.", where, tagged.GitHub, r.Repository)
	}
	r.cfg = tagged.Under(r.trusted)
	r.site = &pages.Site{Config: r.cfg, Scratch: r.scratch, Remote: r.GitHub.Remote, Keys: r.awaitKeys, Adopt: r.adopt}
	return nil
}

// startSigning opens the keys and the identities beside the caller's requests,
// since a key's password takes as long to try as several of those. The caller
// must wait for the result before it returns.
func (r *run) startSigning(ctx context.Context) (wait func() error) {
	var err error
	r.openingKeys.Go(func() { err = errors.Join(r.openKeys(ctx), r.openIdentities(ctx)) })
	return func() error {
		r.openingKeys.Wait()
		return err
	}
}

func (r *run) awaitKeys() []crypto.PublicKey {
	r.openingKeys.Wait()
	return r.keys
}

// openKeys gathers the public keys that this project's signatures may be by.
func (r *run) openKeys(ctx context.Context) error {
	keys := slices.Clone(r.PublicKeys)
	if len(keys) == 0 {
		for _, reference := range append([]string{r.trusted.Sign.Key}, r.trusted.Feed.Keys...) {
			key, err := r.Key(reference)
			if err != nil {
				return err
			}
			keys = append(keys, key.Public())
		}
	}
	for i, trusted := range r.trusted.Sign.Trusted {
		if trusted.Key == "" {
			continue
		}
		at, pem := fmt.Sprintf("sign.trusted[%d].key", i), []byte(trusted.Key)
		var err error
		if !trusted.Inline() {
			if pem, err = r.scratch.ReadFile(ctx, r.defaultBranch(), trusted.Key, sign.MaxKeySize); errors.Is(err, fs.ErrNotExist) {
				return r.trusted.Errorf(at, "%s has no %s\nCommit and push the public key there.", r.refs.DefaultBranch, trusted.Key)
			} else if err != nil {
				return err
			}
		}
		parsed, err := envelope.ParseKeys(pem)
		if err != nil {
			return r.trusted.Errorf(at, "%w\nGive the content or the path of a cosign.pub.", err)
		}
		keys = append(keys, parsed...)
	}
	r.keys = keys
	return nil
}

// tagPolicy reads the signers from the default branch. Only a configuration
// that was handed in may name a file on this machine.
func (r *run) tagPolicy(ctx context.Context) (*tag.Policy, error) {
	var signers []byte
	var err error
	switch file := r.trusted.Tags.Signers; {
	case !path.IsAbs(file):
		signers, err = r.scratch.ReadFile(ctx, r.defaultBranch(), file, tag.MaxSignersSize)
	case r.Config == nil:
		err = r.trusted.Errorf("tags.signers", "%q is outside the repository\nWrite a path relative to its root.", file)
	default:
		signers, err = textfile.ReadFile(file, tag.MaxSignersSize)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return tag.NewPolicy(r.trusted, signers)
}

func (r *run) tagOrigin() tag.Origin {
	return tag.Origin{Remote: r.origin(), Refs: r.refs, Scratch: r.scratch}
}

func (r *run) seals() record.Store {
	return record.Store{Scratch: r.scratch, Remote: r.origin(), Repository: r.Repository, Trust: r.trust()}
}

// signFeed signs with the first of the feed's keys. The others can hand over to it.
func (r *run) signFeed(f *feed.Feed) ([]byte, error) {
	var keys []crypto.Signer
	for _, reference := range r.cfg.Feed.Keys {
		key, err := r.Key(reference)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	data, err := f.Sign(r.Now(), time.Duration(r.cfg.Feed.ValidFor), keys[0], keys[1:]...)
	if errors.Is(err, feed.ErrKeyChange) {
		return nil, r.trusted.Errorf("feed.keys", "%w\nList the new key first and the old one after it, for one release.", err)
	}
	return data, err
}
